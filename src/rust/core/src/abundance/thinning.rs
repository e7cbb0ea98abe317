//! Keeps the densities' time about linear in the cells.
//!
//! The queries of one region share a sum. In it each sample's components are ordered by the distance
//! of their regions. The nearest count one by one; of the rest, one stands for a run of others, and
//! the runs grow with the rank. So the sum stays unbiased, and costs a logarithm of the sample's size.

use std::ops::Range;

use super::Mixtures;
use crate::neighbors::Regions;

/// Even among very many samples, each keeps this many near components.
const LEAST_WHOLE: usize = 256;

pub struct Thinning<'a> {
    regions: &'a Regions,
    /// For each sample and region, its components there.
    slots: Vec<Vec<Vec<u32>>>,
    /// The components of a sample that all count.
    whole: usize,
}

/// The sum for one region.
pub struct Thinned {
    /// Slots, rising, with the number of components that each stands for.
    pub picks: Vec<(usize, usize)>,
    /// The picks of each sample.
    pub spans: Vec<Range<usize>>,
}

impl<'a> Thinning<'a> {
    /// A sum has about `terms` of them.
    pub fn new(mixtures: &Mixtures<'_>, regions: &'a Regions, terms: usize) -> Self {
        let by_region = |span: &Range<usize>| {
            let mut slots = vec![Vec::new(); regions.count()];
            for slot in span.clone() {
                slots[regions.region_of[mixtures.members[slot]] as usize].push(slot as u32);
            }
            slots
        };
        let whole = (terms / (5 * mixtures.spans.len())).max(LEAST_WHOLE);
        Self { regions, slots: mixtures.spans.iter().map(by_region).collect(), whole }
    }

    pub fn around(&self, region: usize) -> Thinned {
        let order = self.regions.around(region);
        let (mut picks, mut spans) = (Vec::new(), Vec::new());
        for by_region in &self.slots {
            let (first, total) = (picks.len(), by_region.iter().map(Vec::len).sum::<usize>());
            let (mut regions, mut current) = (order.iter(), &[][..]);
            let (mut rank, mut passed) = (0, 0);
            while rank < total {
                let run = (rank / self.whole + 1).min(total - rank);
                while rank + run / 2 >= passed + current.len() {
                    passed += current.len();
                    current = &by_region[*regions.next().expect("the regions hold all")];
                }
                picks.push((current[rank + run / 2 - passed] as usize, run));
                rank += run;
            }
            picks[first..].sort_unstable();
            spans.push(first..picks.len());
        }
        Thinned { picks, spans }
    }
}
