//! The posterior of each entry, as tiles.

use ndarray::ArrayView2;

use super::estimates::{SLAB_GENES, Slab};
use super::memory::slab_bytes;
use super::update::{Law, Parameters, chance, update};
use super::{ESTIMATES, Neighborhoods};
use crate::counts::Counts;
use crate::graph::tour;
use crate::output::mixture_mode::{Component, mixture_mode};
use crate::output::{Denoiser, Filler, GeneSelection, Quantity, Request, Summary};
use crate::random::{Key, NegativeBinomials, Purpose};
use crate::simd::Row;
use crate::{Error, Progress, Result};

/// The fitted prior of one block of cells.
pub struct Prior<'a> {
    /// The block's cells in the whole input.
    pub cells: &'a [usize],
    pub neighborhoods: Neighborhoods<'a>,
    /// Genes x estimates.
    pub coefficients: ArrayView2<'a, f64>,
    pub shapes: &'a [f64],
}

pub struct Local<'a> {
    counts: &'a dyn Counts,
    blocks: Vec<Prior<'a>>,
    /// Each cell's block, and its position there.
    homes: Vec<(usize, usize)>,
    capture: &'a [f64],
    request: Request,
}

/// A block's prior for the genes of a slab.
struct Prepared<'s, 'a> {
    slab: Slab<'s, 'a>,
    /// By panel.
    genes: Vec<Parameters>,
    /// The row of each place, or `usize::MAX` where there is none.
    rows: Vec<usize>,
    chance: f32,
}

impl<'a> Prior<'a> {
    fn prepare<'s>(
        &'s self,
        selection: &GeneSelection,
        cells: &[usize],
        progress: Progress<'_>,
    ) -> Result<Prepared<'s, 'a>> {
        let slab = Slab::new(&self.neighborhoods, selection, cells, progress)?;
        let mut genes = vec![Parameters::default(); slab.n_panels()];
        let mut rows = vec![usize::MAX; genes.len() * Row::LEN];
        for (row, (&gene, &place)) in selection.genes().iter().zip(&slab.places).enumerate() {
            let (panel, lane) = (&mut genes[place / Row::LEN], place % Row::LEN);
            for (coefficients, &value) in
                panel.coefficients.iter_mut().zip(self.coefficients.row(gene))
            {
                coefficients.0[lane] = value as f32;
            }
            panel.dispersion.0[lane] = self.shapes[gene].recip() as f32;
            rows[place] = row;
        }
        let chance = chance(self.neighborhoods.slopes.ncols(), self.cells.len());
        Ok(Prepared { slab, genes, rows, chance })
    }
}

impl<'a> Local<'a> {
    /// `capture` is needed only for molecules.
    pub fn new(
        counts: &'a dyn Counts,
        blocks: Vec<Prior<'a>>,
        capture: &'a [f64],
        request: Request,
    ) -> Result<Self> {
        let mut homes = vec![None; counts.n_cells()];
        for (block, prior) in blocks.iter().enumerate() {
            prior.neighborhoods.check()?;
            Error::unless(prior.coefficients.dim() == (counts.n_genes(), ESTIMATES), "weights")?;
            Error::unless(prior.shapes.len() == counts.n_genes(), "shape")?;
            for (position, &cell) in prior.cells.iter().enumerate() {
                *homes.get_mut(cell).ok_or(Error::Invalid("cells"))? = Some((block, position));
            }
        }
        let homes = homes.into_iter().collect::<Option<_>>().ok_or(Error::Invalid("cells"))?;
        match request.quantity {
            Quantity::Molecules => Error::unless(capture.len() == counts.n_cells(), "capture")?,
            Quantity::Counts => Error::unless(request.summary != Summary::Mode, "summary")?,
        }
        Ok(Self { counts, blocks, homes, capture, request })
    }

    /// For each block, the positions in `cells` that belong to it, and their positions in the block.
    fn by_block(&self, cells: &[usize]) -> Vec<(Vec<usize>, Vec<usize>)> {
        let mut groups = vec![(Vec::new(), Vec::new()); self.blocks.len()];
        for (at, &cell) in cells.iter().enumerate() {
            let (block, position) = self.homes[cell];
            groups[block].extend([(at, position)]);
        }
        groups
    }

    fn fill(
        &self,
        selection: &GeneSelection,
        blocks: &[Option<Prepared<'_, '_>>],
        cells: &[usize],
        columns: &mut [&mut [f64]],
    ) -> Result<()> {
        // Molecules are those seen, plus those missed.
        if self.request.quantity == Quantity::Molecules {
            selection.densify(self.counts, cells, columns)?;
        }
        let (mut laws, mut sampler) = (Vec::new(), None);
        for (block, (members, positions)) in blocks.iter().zip(self.by_block(cells)) {
            let Some(block) = block else { continue };
            block.slab.visit(&positions, |member, first, panels| {
                laws.resize(panels.len(), Law::default());
                update(panels, &block.genes[first..], block.chance, &mut laws);
                let (at, rows) = (members[member], &block.rows[first * Row::LEN..]);
                let entries = Entries { laws: &laws, rows, column: columns[at] };
                self.summarize(cells[at], selection.genes(), entries, &mut sampler);
            })?;
        }
        columns.iter_mut().for_each(|column| selection.copy_repeats(column));
        Ok(())
    }

    fn summarize(
        &self,
        cell: usize,
        genes: &[usize],
        mut entries: Entries<'_>,
        sampler: &mut Option<Box<NegativeBinomials>>,
    ) {
        let Request { quantity, summary, seed, draw, .. } = self.request;
        // The missed molecules are Poisson, around this multiple of the expected count.
        let missed = (quantity == Quantity::Molecules).then(|| 1.0 / self.capture[cell] - 1.0);
        let key = Key::new(seed, Purpose::Local).at(draw).at(cell);
        let choose = |law: &Law, lane: usize, row: usize| {
            let is_tail = key.at(0).at(genes[row]).uniform() < law.tail.0[lane].into();
            component(law, lane, usize::from(is_tail), missed.unwrap_or(1.0))
        };
        match (summary, missed) {
            (Summary::Mean, None) => {
                entries.write(Law::mean, |mean, lane, _, _| mean.0[lane].into())
            }
            (Summary::Mean, Some(missed)) => entries
                .write(Law::mean, |mean, lane, _, seen| seen + missed * f64::from(mean.0[lane])),
            (Summary::Variance, _) => entries.write(
                |law| [law.mean(), law.variance()],
                |moments, lane, _, _| {
                    let [mean, variance] = moments.map(|moment| f64::from(moment.0[lane]));
                    missed.map_or(variance, |missed| missed * (mean + missed * variance))
                },
            ),
            (Summary::Mode, _) => entries.write(Law::clone, |law, lane, _, seen| {
                let [body, tail] =
                    [0, 1].map(|part| component(law, lane, part, missed.unwrap_or(0.0)));
                seen + mixture_mode(body, tail)
            }),
            (Summary::Sample, None) => entries.write(Law::clone, |law, lane, row, _| {
                let Component { shape, odds, .. } = choose(law, lane, row);
                key.at(1).at(genes[row]).stream().gamma(shape, odds)
            }),
            (Summary::Sample, Some(_)) => {
                let (mut shapes, mut odds, mut numbers) = (Vec::new(), Vec::new(), Vec::new());
                entries.write(Law::clone, |law, lane, row, seen| {
                    let chosen = choose(law, lane, row);
                    shapes.push(chosen.shape);
                    odds.push(chosen.odds);
                    numbers.push(genes[row]);
                    seen
                });
                let mut draws = vec![0.0; numbers.len()];
                sampler.get_or_insert_default().add_to(
                    &mut draws,
                    &shapes,
                    &odds,
                    key.at(1),
                    &numbers,
                );
                let mut draws = draws.into_iter();
                entries.write(|_| (), |(), _, _, seen| seen + draws.next().unwrap_or_default());
            }
        }
    }
}

/// The posteriors of one fold in one cell, and where their summaries go.
struct Entries<'a> {
    laws: &'a [Law],
    rows: &'a [usize],
    column: &'a mut [f64],
}

impl Entries<'_> {
    /// Replaces each entry by `value(of_panel(law), lane, row, old value)`.
    #[inline(always)]
    fn write<T>(
        &mut self,
        of_panel: impl Fn(&Law) -> T,
        mut value: impl FnMut(&T, usize, usize, f64) -> f64,
    ) {
        for (law, rows) in self.laws.iter().zip(self.rows.as_chunks::<{ Row::LEN }>().0) {
            let panel = of_panel(law);
            for (lane, &row) in rows.iter().enumerate() {
                if let Some(entry) = self.column.get_mut(row) {
                    *entry = value(&panel, lane, row, *entry);
                }
            }
        }
    }
}

/// The body (0) or the tail (1) of `factor` times the expected count.
fn component(law: &Law, lane: usize, part: usize, factor: f64) -> Component {
    let tail = f64::from(law.tail.0[lane]);
    Component {
        weight: [1.0 - tail, tail][part],
        shape: law.shape[part].0[lane].into(),
        odds: factor * f64::from(law.scale[part].0[lane]),
    }
}

impl Denoiser for Local<'_> {
    fn slab_genes(&self) -> usize {
        SLAB_GENES
    }

    fn order(&self) -> Result<Option<Vec<usize>>> {
        let mut order = Vec::with_capacity(self.homes.len());
        for prior in &self.blocks {
            let positions = tour(prior.neighborhoods.folds[0].near)?;
            order.extend(positions.into_iter().map(|position| prior.cells[position]));
        }
        Ok(Some(order))
    }

    fn bytes(&self, genes: &[usize], cells: usize) -> Result<f64> {
        let of_block = |prior: &Prior<'_>, slab: &[usize]| {
            let (around, n_cells) = (&prior.neighborhoods, prior.cells.len() as f64);
            let listed: usize = around.folds.iter().map(|fold| fold.wide.len()).sum();
            let reached = n_cells.min(cells as f64 * (1.0 + listed as f64 / n_cells));
            let means = slab.iter().map(|&gene| (around.slopes[[gene, 0]] / n_cells) as f32);
            // No law of counts has fewer zeros than Poisson's.
            let genes = means.map(|mean| (mean, -(-mean).exp_m1()));
            let (making, kept) = slab_bytes(genes, n_cells, reached, around.folds.len());
            (making - kept, kept + (slab.len() * (4 * around.slopes.ncols() + 64)) as f64)
        };
        // Blocks are prepared in turn, and all are kept.
        let of_slab = |slab| {
            let blocks = self.blocks.iter().map(|prior| of_block(prior, slab));
            let (beside, kept) =
                blocks.fold((0.0, 0.0), |sum, one| (one.0.max(sum.0), sum.1 + one.1));
            beside + kept
        };
        Ok(genes.chunks(SLAB_GENES).map(of_slab).fold(0.0, f64::max)
            + 32.0 * self.homes.len() as f64)
    }

    fn prepare<'s>(
        &'s self,
        selection: &'s GeneSelection,
        cells: &[usize],
        progress: Progress<'_>,
    ) -> Result<Filler<'s>> {
        let blocks = self.blocks.iter().zip(self.by_block(cells)).map(|(prior, (_, positions))| {
            (!positions.is_empty())
                .then(|| prior.prepare(selection, &positions, progress))
                .transpose()
        });
        let blocks = blocks.collect::<Result<Vec<_>>>()?;
        Ok(Box::new(move |cells, columns| self.fill(selection, &blocks, cells, columns)))
    }
}
