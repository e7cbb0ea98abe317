//! The graphs of a grid: built when they are first scored, and dropped when they lose.

use ndarray::{Array2, s};
use rayon::prelude::*;

use super::Setting;
use super::score::{Combination, Scorer};
use crate::graph::{Edges, Graph, Scratch, Walk, Weights};
use crate::neighbors::{Metric, Neighbors, Search, find_neighbors};
use crate::simd::Row;
use crate::{Progress, Result};

pub enum Source<'a> {
    /// Cells x dimensions; a setting uses its first `pcs` columns.
    Embedding(Array2<f32>, Metric, Search),
    Neighbors(&'a Neighbors),
    /// Serves as it is, for one setting whose fields mean nothing.
    Graph(&'a Graph),
}

pub struct Candidates<'a> {
    source: Source<'a>,
    pub settings: &'a [Setting],
    scorer: Scorer<'a>,
    holds_one_search: bool,
    /// By number of PCs.
    edges: Vec<(usize, Edges)>,
    /// By setting.
    weights: Vec<Option<Weights>>,
}

/// What one thread needs while it scores.
#[derive(Default)]
struct Workspace {
    row: Scratch,
    entries: Vec<(u32, Row)>,
    order: Vec<u64>,
    combination: Combination,
    sums: Vec<Row>,
}

impl Workspace {
    /// Scores `entries`, which are in any order.
    fn score(&mut self, scorer: &Scorer<'_>, lanes: usize) -> Result<[f64; Row::LEN]> {
        self.order.clear();
        self.order.extend(
            (0..).zip(&self.entries).map(|(at, (cell, _)): (u64, _)| u64::from(*cell) << 32 | at),
        );
        self.order.sort_unstable();
        let Combination { cells, weights, .. } = &mut self.combination;
        cells.clear();
        weights.clear();
        for &(cell, row) in self.order.iter().map(|&key| &self.entries[key as u32 as usize]) {
            cells.push(cell);
            weights.push(row);
        }
        self.combination.lanes = lanes;
        scorer.squared_lengths(&self.combination, &mut self.sums)
    }
}

impl<'a> Candidates<'a> {
    /// With `holds_one_search`, each neighbour search evicts the last, which is redone if it is needed.
    pub fn new(
        source: Source<'a>,
        settings: &'a [Setting],
        scorer: Scorer<'a>,
        holds_one_search: bool,
    ) -> Self {
        let weights = settings.iter().map(|_| None).collect();
        Self { source, settings, scorer, holds_one_search, edges: Vec::new(), weights }
    }

    pub fn holds_one_search(&self) -> bool {
        self.holds_one_search
    }

    /// Frees all that the given settings do not need.
    pub fn keep_only(&mut self, kept: &[usize]) {
        self.edges
            .retain(|(pcs, _)| kept.iter().any(|&setting| self.settings[setting].pcs == *pcs));
        self.weights
            .iter_mut()
            .enumerate()
            .filter(|(setting, _)| !kept.contains(setting))
            .for_each(|(_, weights)| *weights = None);
    }

    /// Readies settings that have the same number of PCs. Only a neighbour search counts as progress.
    fn build(&mut self, settings: &[usize], progress: Progress<'_>) -> Result<()> {
        let pcs = self.settings[settings[0]].pcs;
        if !self.edges.iter().any(|(built, _)| *built == pcs) {
            if self.holds_one_search {
                self.edges.clear();
            }
            let edges = match self.source {
                Source::Embedding(ref points, metric, search) => {
                    let others = self
                        .settings
                        .iter()
                        .map(|setting| setting.kernel.others)
                        .max()
                        .unwrap_or(1);
                    Edges::new(&find_neighbors(
                        points.slice(s![.., ..pcs]),
                        others,
                        metric,
                        search,
                        progress,
                    )?)?
                }
                Source::Neighbors(neighbors) => Edges::new(neighbors)?,
                Source::Graph(_) => return Ok(()),
            };
            self.edges.push((pcs, edges));
        }
        for &setting in settings {
            if self.weights[setting].is_none() {
                self.weights[setting] = Some(Weights::new(
                    self.edges_of(setting),
                    self.settings[setting].kernel,
                    progress,
                )?);
            }
        }
        Ok(())
    }

    fn edges_of(&self, setting: usize) -> &Edges {
        &self
            .edges
            .iter()
            .find(|(pcs, _)| *pcs == self.settings[setting].pcs)
            .expect("built before use")
            .1
    }

    fn weights_of(&self, setting: usize) -> &Weights {
        self.weights[setting].as_ref().expect("built before use")
    }

    pub fn graph(&mut self, setting: usize, progress: Progress<'_>) -> Result<Graph> {
        if let Source::Graph(graph) = self.source {
            return Ok(graph.clone());
        }
        self.build(&[setting], progress)?;
        self.weights_of(setting).graph(self.edges_of(setting), progress)
    }

    /// For each of `settings`, which have the same number of PCs, the errors of `cells` after one step.
    pub fn errors_after_one_step(
        &mut self,
        settings: &[usize],
        cells: &[usize],
        progress: Progress<'_>,
    ) -> Result<Vec<Vec<f64>>> {
        self.build(settings, progress)?;
        // Cells that share their lowest neighbour share many, and find them in the cache.
        let mut order: Vec<usize> = (0..cells.len()).collect();
        if !matches!(self.source, Source::Graph(_)) {
            let (edges, others) =
                (self.edges_of(settings[0]), self.settings[settings[0]].kernel.others);
            order.sort_by_cached_key(|&at| {
                edges.of(cells[at], others).iter().map(|edge| edge.other).min()
            });
        }
        let mut errors = Vec::new();
        for settings in settings.chunks(Row::LEN) {
            let of_cell = |workspace: &mut Workspace, &at: &usize| {
                let cell = cells[at];
                self.write_rows(settings, cell, workspace);
                workspace.entries.push((cell as u32, Row([-1.0; Row::LEN])));
                progress.check().and_then(|()| workspace.score(&self.scorer, settings.len()))
            };
            let scored = order
                .par_iter()
                .map_init(Workspace::default, of_cell)
                .collect::<Result<Vec<_>>>()?;
            let mut by_cell = vec![[0.0; Row::LEN]; cells.len()];
            order.iter().zip(scored).for_each(|(&at, lanes)| by_cell[at] = lanes);
            errors.extend(
                (0..settings.len()).map(|lane| by_cell.iter().map(|lanes| lanes[lane]).collect()),
            );
        }
        Ok(errors)
    }

    /// Puts the cell's row of each setting's graph in a lane.
    fn write_rows(
        &self,
        settings: &[usize],
        cell: usize,
        Workspace { entries, row, .. }: &mut Workspace,
    ) {
        entries.clear();
        if let Source::Graph(graph) = self.source {
            let row = graph.outer_view(cell).expect("a row for each cell");
            return entries.extend(
                row.iter().map(|(other, &weight)| (other as u32, Row([weight as f32; Row::LEN]))),
            );
        }
        let edges = self.edges_of(settings[0]);
        let others =
            settings.iter().map(|&setting| self.settings[setting].kernel.others).max().unwrap_or(0);
        entries.extend(edges.of(cell, others).iter().map(|edge| (edge.other, Row::default())));
        for (lane, &setting) in settings.iter().enumerate() {
            let weights = self.weights_of(setting).row(edges, cell, row);
            entries
                .iter_mut()
                .zip(weights)
                .for_each(|((_, lanes), &weight)| lanes.0[lane] = weight as f32);
        }
    }

    /// For each of `steps`, which rise, the errors of `cells` after that many steps of one setting.
    pub fn errors_after_steps(
        &mut self,
        setting: usize,
        steps: &[usize],
        cells: &[usize],
        progress: Progress<'_>,
    ) -> Result<Vec<Vec<f64>>> {
        let graph = self.graph(setting, progress)?;
        let of_cells = |workspace: &mut Workspace, starts: &[usize]| {
            let (mut walk, mut taken) = (Walk::new(&graph, starts), 0);
            let after = |&steps: &usize| {
                (std::mem::replace(&mut taken, steps)..steps)
                    .try_for_each(|_| progress.check().map(|()| _ = walk.step()))?;
                let mut rows: Vec<Row> =
                    walk.rows.iter().map(|masses| Row(masses.map(|mass| mass as f32))).collect();
                starts.iter().enumerate().for_each(|(lane, &cell)| rows[cell].0[lane] = -1.0);
                workspace.entries.clear();
                workspace.entries.extend((0..).zip(rows).filter(|(_, row)| *row != Row::default()));
                workspace.score(&self.scorer, starts.len())
            };
            steps.iter().map(after).collect::<Result<Vec<_>>>()
        };
        let by_batch = cells
            .par_chunks(Row::LEN)
            .map_init(Workspace::default, of_cells)
            .collect::<Result<Vec<_>>>()?;
        Ok((0..steps.len())
            .map(|step| by_batch.iter().flat_map(|batch| batch[step]).take(cells.len()).collect())
            .collect())
    }
}
