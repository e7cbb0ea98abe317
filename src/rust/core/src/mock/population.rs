//! Draws the genes and the cells of a simulation.

use ndarray::{Array2, Axis};
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::memory::Need;
use crate::random::{Key, Purpose, Stream};

/// Root, fork, the two fates, and the two types off the trajectory: each profile's parent.
const PARENTS: [Option<usize>; 6] = [None, Some(0), Some(1), Some(1), None, None];
/// The cell types (stem, fate A, fate B, common, rare), as the profiles that they run from and to.
const STRETCHES: [(usize, usize); 5] = [(0, 1), (1, 2), (1, 3), (4, 4), (5, 5)];
/// The weight of each type in the two conditions: treatment turns fate A into fate B.
const ABUNDANCE: [[f64; 5]; 2] = [[0.25, 0.3, 0.15, 0.25, 0.05], [0.25, 0.15, 0.3, 0.25, 0.05]];

/// Spreads on the natural-log scale, chosen to resemble droplet data.
const GENE_SD: f64 = 1.8;
const DEPTH_SD: f64 = 0.4;
const BATCH_SD: f64 = 0.1;
const ABUNDANCE_SD: f64 = 0.15;
const MARKER_SD: f64 = 1.5;
/// The share of genes in which a profile departs from its parent.
const MARKER_SHARE: f64 = 0.15;

/// What treatment multiplies or divides a disrupted gene by, from the fork on. At the root it is
/// the square root of this.
const DISRUPTION: f64 = 8.0;

#[derive(Debug, Clone, Copy)]
pub struct MockOptions {
    pub n_genes: usize,
    pub n_cells: usize,
    /// Odd-numbered samples, from zero, are treated.
    pub n_samples: usize,
    /// The median expected count of a cell.
    pub depth: f64,
    /// Genes whose course along the trajectory differs in treated samples; at most a quarter.
    pub n_disrupted: usize,
    pub seed: u64,
}

impl MockOptions {
    pub fn need(&self) -> Need {
        Need::plain(
            16.0 * self.n_genes as f64 * (self.n_samples + 12) as f64 + 64.0 * self.n_cells as f64,
        )
    }
}

#[derive(Debug, Clone)]
pub struct Population {
    /// Profiles x genes; each row sums to 1. If genes are disrupted, the treated profiles follow.
    pub profiles: Array2<f64>,
    pub disrupted: Vec<usize>,
    /// Samples x genes: multiplies the profile.
    pub batch: Array2<f64>,
    pub cell_type: Vec<u32>,
    /// How far each cell is along its type's stretch, from 0 to 1.
    pub position: Vec<f64>,
    pub sample: Vec<u32>,
    pub depth: Vec<f64>,
}

/// The profiles that a cell runs from and to.
pub(super) fn stretch(cell_type: u32, sample: u32, n_profiles: usize) -> Option<(usize, usize)> {
    let first = sample as usize % 2 * n_profiles.saturating_sub(PARENTS.len());
    STRETCHES.get(cell_type as usize).map(|(from, to)| (first + from, first + to))
}

/// Adds the treated profiles, in which every other gene that is given back rises and the rest fall.
fn disrupt(profiles: &mut Array2<f64>, n_disrupted: usize, key: Key) -> Vec<usize> {
    // The second quarter by abundance: genes that are seen, but too few to shift the others' shares.
    let mut ranked: Vec<usize> = (0..profiles.ncols()).collect();
    ranked.sort_by(|&a, &b| profiles[(1, b)].total_cmp(&profiles[(1, a)]));
    let quarter = ranked.len() / 4;
    let picks = key.permutation(quarter).into_iter().take(n_disrupted);
    let disrupted: Vec<usize> = picks.map(|at| ranked[quarter + at]).collect();
    let mut treated = profiles.clone();
    for (mut profile, power) in treated.rows_mut().into_iter().zip([0.5, 1.0, 1.0, 1.0]) {
        for (&gene, sign) in disrupted.iter().zip([1.0, -1.0].iter().cycle()) {
            profile[gene] *= DISRUPTION.powf(sign * power);
        }
        profile /= profile.sum();
    }
    *profiles = ndarray::concatenate![Axis(0), profiles.view(), treated];
    disrupted
}

fn log_normal(stream: &mut Stream, sd: f64) -> f64 {
    (sd * stream.sample::<f64, _>(StandardNormal)).exp()
}

pub fn draw_population(options: &MockOptions) -> Population {
    let &MockOptions { n_genes, n_cells, n_samples, depth, n_disrupted, seed } = options;
    let [mut genes, mut samples, mut cells] =
        [0, 1, 2].map(|part| Key::new(seed, Purpose::Mock).at(part).stream());

    let baseline =
        ndarray::Array1::from_shape_simple_fn(n_genes, || log_normal(&mut genes, GENE_SD));
    let mut profiles = Array2::zeros((PARENTS.len(), n_genes));
    for (index, parent) in PARENTS.into_iter().enumerate() {
        let inherited = parent.map_or(baseline.view(), |parent| profiles.row(parent));
        let profile = inherited.mapv(|mean: f64| {
            if genes.random_bool(MARKER_SHARE) {
                mean * log_normal(&mut genes, MARKER_SD)
            } else {
                mean
            }
        });
        profiles.row_mut(index).assign(&(&profile / profile.sum()));
    }
    let key = Key::new(seed, Purpose::Mock).at(4);
    let disrupted =
        if n_disrupted > 0 { disrupt(&mut profiles, n_disrupted, key) } else { Vec::new() };
    let batch =
        Array2::from_shape_simple_fn((n_samples, n_genes), || log_normal(&mut samples, BATCH_SD));
    let abundance: Vec<[f64; 5]> = (0..n_samples)
        .map(|sample| {
            ABUNDANCE[sample % 2].map(|weight| weight * log_normal(&mut samples, ABUNDANCE_SD))
        })
        .collect();

    let sample: Vec<u32> = (0..n_cells).map(|cell| (cell * n_samples / n_cells) as u32).collect();
    let mut pick_type = |&sample: &u32| {
        let weights = abundance[sample as usize];
        let mut left = cells.random::<f64>() * weights.iter().sum::<f64>();
        weights[..weights.len() - 1]
            .iter()
            .take_while(|&weight| {
                left -= weight;
                left >= 0.0
            })
            .count() as u32
    };
    let cell_type = sample.iter().map(&mut pick_type).collect();
    let position = (0..n_cells).map(|_| cells.random()).collect();
    let depth = (0..n_cells).map(|_| depth * log_normal(&mut cells, DEPTH_SD)).collect();
    Population { profiles, disrupted, batch, cell_type, position, sample, depth }
}
