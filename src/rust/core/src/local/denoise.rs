//! The posterior of each entry, as tiles.

use super::estimates::SLAB_GENES;
use super::memory::slab_bytes;
use super::prior::{Prepared, Prior};
use super::update::{Law, chance, update};
use crate::counts::Counts;
use crate::graph::tour;
use crate::output::mixture_mode::{Component, mixture_mode};
use crate::output::{Denoiser, Filler, GeneSelection, Quantity, Request, Summary};
use crate::random::{Key, NegativeBinomials, Purpose};
use crate::simd::Row;
use crate::{Error, Progress, Result};

pub struct Block<'s, 'a> {
    /// The fitted cells in the whole input.
    pub cells: &'a [usize],
    /// The block's other cells, each with the position of the fitted cell that it repeats.
    pub repeats: Vec<(usize, usize)>,
    pub prior: Prior<'s, 'a>,
}

pub struct Local<'s, 'a> {
    counts: &'a dyn Counts,
    blocks: Vec<Block<'s, 'a>>,
    /// Each cell's block, and its position there.
    homes: Vec<(usize, usize)>,
    capture: &'a [f64],
    request: Request,
}

struct PreparedBlock<'s, 'a> {
    prior: Prepared<'s, 'a>,
    /// The row of each place, or `usize::MAX` where there is none.
    rows: Vec<usize>,
    /// The rows of genes that have no count in the block, and so are zero without any work.
    unseen: Vec<usize>,
    chance: f32,
}

impl<'s, 'a> Block<'s, 'a> {
    fn prepare(
        &self,
        selection: &GeneSelection,
        cells: &[usize],
        progress: Progress<'_>,
    ) -> Result<PreparedBlock<'s, 'a>> {
        let genes = selection.genes();
        let is_seen = |&row: &usize| self.prior.neighborhoods.slopes[[genes[row], 0]] != 0.0;
        let (seen, unseen): (Vec<usize>, _) = (0..genes.len()).partition(is_seen);
        let selection = GeneSelection::new(&seen.iter().map(|&row| genes[row]).collect::<Vec<_>>());
        let prior = self.prior.prepare(&selection, cells, progress)?;
        let mut rows = vec![usize::MAX; prior.slab.n_panels() * Row::LEN];
        prior.slab.places.iter().zip(seen).for_each(|(&place, row)| rows[place] = row);
        let chance = chance(self.prior.neighborhoods.slopes.ncols(), self.cells.len());
        Ok(PreparedBlock { prior, rows, unseen, chance })
    }
}

impl<'s, 'a> Local<'s, 'a> {
    /// `capture` is needed only for molecules.
    pub fn new(
        counts: &'a dyn Counts,
        blocks: Vec<Block<'s, 'a>>,
        capture: &'a [f64],
        request: Request,
    ) -> Result<Self> {
        let mut homes = vec![None; counts.n_cells()];
        for (block, Block { cells, repeats, prior }) in blocks.iter().enumerate() {
            prior.check()?;
            for (cell, position) in cells.iter().copied().zip(0..).chain(repeats.iter().copied()) {
                Error::unless(position < cells.len(), "repeats")?;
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
        blocks: &[Option<PreparedBlock<'_, '_>>],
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
            for &at in &members {
                block.unseen.iter().for_each(|&row| columns[at][row] = 0.0);
            }
            block.prior.visit(&positions, |member, strand, means| {
                laws.resize(means.len(), Law::default());
                update(strand, means, block.chance, &mut laws);
                let (at, rows) = (members[member], &block.rows[strand.first * Row::LEN..]);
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

/// The posteriors of one strand in one cell, and where their summaries go.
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

impl Denoiser for Local<'_, '_> {
    fn slab_genes(&self) -> usize {
        SLAB_GENES
    }

    fn order(&self) -> Result<Option<Vec<usize>>> {
        let mut order = Vec::with_capacity(self.homes.len());
        for Block { cells, repeats, prior } in &self.blocks {
            let positions = tour(prior.neighborhoods.folds[0].near)?;
            order.extend(positions.into_iter().map(|position| cells[position]));
            order.extend(repeats.iter().map(|&(cell, _)| cell));
        }
        Ok(Some(order))
    }

    fn bytes(&self, genes: &[usize], cells: usize) -> Result<f64> {
        let of_block = |Block { cells: own, prior, .. }: &Block<'_, '_>, slab: &[usize]| {
            let (around, n_cells) = (&prior.neighborhoods, own.len() as f64);
            let listed: usize = around.folds.iter().map(|fold| fold.wide.len()).sum();
            let reached = n_cells.min(cells as f64 * (1.0 + listed as f64 / n_cells));
            let means = slab.iter().map(|&gene| (around.slopes[[gene, 0]] / n_cells) as f32);
            // No law of counts has fewer zeros than Poisson's.
            let genes = means.map(|mean| (mean, -(-mean).exp_m1()));
            let (making, kept) = slab_bytes(genes, n_cells, reached, around.folds.len());
            (making - kept, kept + prior.bytes(slab.len()))
        };
        // Blocks are prepared in turn, and all are kept.
        let of_slab = |slab| {
            let blocks = self.blocks.iter().map(|block| of_block(block, slab));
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
        let blocks = self.blocks.iter().zip(self.by_block(cells)).map(|(block, (_, positions))| {
            (!positions.is_empty())
                .then(|| block.prepare(selection, &positions, progress))
                .transpose()
        });
        let blocks = blocks.collect::<Result<Vec<_>>>()?;
        Ok(Box::new(move |cells, columns| self.fill(selection, &blocks, cells, columns)))
    }
}
