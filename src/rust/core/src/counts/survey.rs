//! The first pass over any input: is its structure sound, and what kind of values does it hold?

use super::{Counts, Entries, scan};
use crate::fingerprint::{canonical, key};
use crate::memory::Need;
use crate::random::mix;
use crate::{Error, Progress, Result};

/// A value this near to a whole number is that number, off by some other program's rounding.
pub(super) const WHOLE_TOLERANCE: f64 = 1e-6;

/// How many entries are of one kind, and where the first one is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Tally {
    pub count: u64,
    /// (gene, cell)
    pub first: Option<(usize, usize)>,
}

impl Tally {
    fn add(&mut self, other: Self) {
        self.count += other.count;
        self.first = self.first.or(other.first);
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Survey {
    pub cell_totals: Vec<f64>,
    pub cell_non_zeros: Vec<f64>,
    /// Of each cell's non-zero entries, with their rows. They are saved too.
    pub cell_keys: Vec<f64>,
    /// Of the dimensions and the non-zero entries. It is stored in fits, so it must never change.
    pub checksum: u64,
    pub non_zeros: u64,
    /// In absolute value.
    pub largest: f64,
    pub not_finite: Tally,
    pub negative: Tally,
    /// Not whole, even allowing for rounding.
    pub fractional: Tally,
    /// Nearly whole, but not exactly.
    pub nearly_whole: Tally,
}

#[derive(Clone, Copy, Default)]
struct CellSurvey {
    well_formed: bool,
    total: f64,
    hash: u64,
    non_zeros: u64,
    largest: f64,
    /// Not finite, negative, fractional, nearly whole.
    oddities: [Tally; 4],
}

/// From the dimensions alone, since nothing may be read yet.
pub fn survey_need(counts: &dyn Counts) -> Need {
    Need::plain(((size_of::<CellSurvey>() + 72) * counts.n_cells() + 48 * counts.n_genes()) as f64)
}

/// Checks the structure that every other reader of `counts` relies on, and describes the values.
pub fn survey(counts: &dyn Counts, progress: Progress<'_>) -> Result<Survey> {
    let mut cells = vec![CellSurvey::default(); counts.n_cells()];
    scan::by_cell(counts, &mut cells, progress, |cell, entries, row| {
        row[0] = survey_cell(cell, entries, counts.n_genes());
    })?;
    if let Some(cell) = cells.iter().position(|cell| !cell.well_formed) {
        return Err(Error::Malformed { cell: Some(cell) });
    }
    let mut all = Survey { checksum: mix(counts.n_genes() as u64), ..Survey::default() };
    for cell in cells {
        all.cell_totals.push(cell.total);
        all.cell_non_zeros.push(cell.non_zeros as f64);
        all.cell_keys.push(key(cell.hash));
        all.checksum = mix(all.checksum.wrapping_add(cell.hash));
        all.non_zeros += cell.non_zeros;
        all.largest = all.largest.max(cell.largest);
        let tallies =
            [&mut all.not_finite, &mut all.negative, &mut all.fractional, &mut all.nearly_whole];
        tallies.into_iter().zip(cell.oddities).for_each(|(tally, found)| tally.add(found));
    }
    Ok(all)
}

fn survey_cell(cell: usize, entries: Entries<'_>, n_genes: usize) -> CellSurvey {
    let rising = entries.genes.windows(2).fold(true, |rising, pair| rising & (pair[0] < pair[1]));
    let well_formed = rising && entries.genes.last().is_none_or(|&gene| (gene as usize) < n_genes);
    let mut found = CellSurvey { well_formed, ..CellSurvey::default() };
    for (gene, value) in entries.iter().filter(|&(_, value)| value != 0.0) {
        found.total += value;
        found.hash = found.hash.wrapping_add(mix(canonical(value) ^ gene as u64));
        found.non_zeros += 1;
        if value.abs() > found.largest {
            found.largest = value.abs();
        }
        // Adding 2^52 drops any fraction, so this passes just the plain counts.
        const NO_FRACTION: f64 = (1u64 << 52) as f64;
        if !(value > 0.0 && value < NO_FRACTION && (value + NO_FRACTION) - NO_FRACTION == value) {
            note_oddity(&mut found.oddities, value, (gene, cell));
        }
    }
    found
}

#[cold]
fn note_oddity(oddities: &mut [Tally; 4], value: f64, position: (usize, usize)) {
    let off = (value - value.round()).abs();
    let kinds = [
        !value.is_finite(),
        value < 0.0,
        off > WHOLE_TOLERANCE,
        off > 0.0 && off <= WHOLE_TOLERANCE,
    ];
    for (tally, _) in oddities.iter_mut().zip(kinds).filter(|&(_, applies)| applies) {
        tally.add(Tally { count: 1, first: Some(position) });
    }
}

/// The total of each gene over all cells, and its number of non-zeros.
pub fn gene_sums(counts: &dyn Counts, progress: Progress<'_>) -> Result<Vec<(f64, f64)>> {
    let mut sums = vec![(0.0, 0.0); counts.n_genes()];
    scan::by_gene(counts, &mut sums, progress, |_, entries, first_gene, sums| {
        entries.iter().for_each(|(gene, value)| add(&mut sums[gene - first_gene], value));
    })?;
    Ok(sums)
}

/// The same for each cell, over the genes that are marked.
pub fn cell_sums(
    counts: &dyn Counts,
    marks: &[bool],
    progress: Progress<'_>,
) -> Result<Vec<(f64, f64)>> {
    Error::unless(marks.len() == counts.n_genes(), "genes")?;
    let mut sums = vec![(0.0, 0.0); counts.n_cells()];
    scan::by_cell(counts, &mut sums, progress, |_, entries, row| {
        let marked = entries.iter().filter(|&(gene, _)| marks[gene]);
        marked.for_each(|(_, value)| add(&mut row[0], value));
    })?;
    Ok(sums)
}

#[inline(always)]
fn add((total, non_zeros): &mut (f64, f64), value: f64) {
    *total += value;
    *non_zeros += f64::from(value != 0.0);
}

pub fn gene_totals(counts: &dyn Counts, progress: Progress<'_>) -> Result<Vec<f64>> {
    Ok(gene_sums(counts, progress)?.into_iter().map(|(total, _)| total).collect())
}

/// The genes that are not zero everywhere, in order.
pub fn genes_seen(counts: &dyn Counts, progress: Progress<'_>) -> Result<Vec<usize>> {
    let sums = gene_sums(counts, progress)?;
    Ok((0..sums.len()).filter(|&gene| sums[gene].1 > 0.0).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Monitor;
    use crate::counts::Csc;

    fn of(offsets: &[u32], genes: &[u32], values: &[f64]) -> Result<Survey> {
        survey(&Csc::new(3, offsets, genes, values)?, Monitor::default().progress())
    }

    #[test]
    fn odd_values_are_counted_and_located() {
        let values = [1.0, 2.5, -3.0, f64::NAN, 4.0 + 1e-9, f64::INFINITY];
        let found = of(&[0, 3, 6], &[0, 1, 2, 0, 1, 2], &values).unwrap();
        assert_eq!(found.not_finite, Tally { count: 2, first: Some((0, 1)) });
        assert_eq!(found.negative, Tally { count: 1, first: Some((2, 0)) });
        assert_eq!(found.fractional, Tally { count: 1, first: Some((1, 0)) });
        assert_eq!(found.nearly_whole, Tally { count: 1, first: Some((1, 1)) });
    }

    #[test]
    fn sums_by_gene_and_by_cell_pass_over_stored_zeros() {
        let counts = Csc::new(3, &[0, 3, 5], &[0, 1, 2, 0, 2], &[1.0, 0.0, 2.0, 4.0, 8.0]).unwrap();
        let monitor = Monitor::default();
        let by_gene = gene_sums(&counts, monitor.progress()).unwrap();
        assert_eq!(by_gene, [(5.0, 2.0), (0.0, 0.0), (10.0, 2.0)]);
        let by_cell = cell_sums(&counts, &[false, true, true], monitor.progress()).unwrap();
        assert_eq!(by_cell, [(2.0, 1.0), (8.0, 1.0)]);
    }

    #[test]
    fn unsorted_repeated_and_stray_genes_are_errors() {
        for genes in [[0, 2, 1], [0, 1, 1], [0, 1, 3], [0, 1, u32::MAX]] {
            assert_eq!(of(&[0, 1, 3], &genes, &[1.0; 3]), Err(Error::Malformed { cell: Some(1) }));
        }
    }

    #[test]
    fn a_cell_has_the_same_key_wherever_it_stands() {
        let keys = of(&[0, 1, 2, 3, 4], &[0, 1, 0, 0], &[1.0, 1.0, 2.0, 1.0]).unwrap().cell_keys;
        assert!(keys[0] == keys[3] && keys[0] != keys[1] && keys[0] != keys[2]);
    }

    #[test]
    fn the_checksum_sees_every_change_but_not_stored_zeros() {
        let plain = of(&[0, 2, 3], &[0, 2, 1], &[1.0, 2.0, 3.0]).unwrap();
        assert_eq!(of(&[0, 3, 4], &[0, 1, 2, 1], &[1.0, 0.0, 2.0, 3.0]).unwrap(), plain);
        let changed = [
            of(&[0, 2, 3], &[0, 2, 1], &[2.0, 1.0, 3.0]),
            of(&[0, 2, 3], &[0, 1, 1], &[1.0, 2.0, 3.0]),
            of(&[0, 1, 3], &[1, 0, 2], &[3.0, 1.0, 2.0]),
            of(&[0, 2, 3, 3], &[0, 2, 1], &[1.0, 2.0, 3.0]),
        ];
        assert!(changed.into_iter().all(|other| other.unwrap().checksum != plain.checksum));
    }
}
