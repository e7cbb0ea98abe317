//! DEWAKSS (Tjärnberg et al. 2021): each cell becomes a weighted mean of other cells.
//!
//! The distance from that mean to the cell is then a prediction error, so the graph that gives the
//! smallest can be chosen without any truth.

mod candidates;
mod memory;
mod race;
mod score;
mod shrink;
#[cfg(test)]
mod tests;

use ndarray::{Array2, ArrayView2};

use candidates::{Candidates, Source};
pub use memory::fit_need;
use race::{FIRST_SAMPLE, Race};
use score::Scorer;
pub use shrink::{GeneSpread, Prior, Shrinkage, gene_spreads};

use crate::counts::{Counts, Packed, genes_seen};
use crate::graph::{Graph, Kernel, Normalization, power_coefficients};
use crate::neighbors::{Metric, Neighbors, Search};
use crate::pca::{Effort, pca, pca_of_counts};
use crate::random::{Key, Purpose};
use crate::simd::Row;
use crate::{Error, Progress, Result};

/// One point of the grid, but for its steps.
#[derive(Debug, Clone, Copy)]
pub struct Setting {
    pub pcs: usize,
    pub kernel: Kernel,
}

/// How far along the way from values to graph the caller's input is.
#[derive(Clone, Copy)]
pub enum Start<'a> {
    /// PCA of the genes that are marked, or of all.
    Values(Option<&'a [bool]>),
    /// Cells x dimensions.
    Embedding(ArrayView2<'a, f64>),
    Neighbors(&'a Neighbors),
    Graph(&'a Graph),
}

#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub normalization: Normalization<'a>,
    pub start: Start<'a>,
    pub metric: Metric,
    pub search: Search,
    pub settings: &'a [Setting],
    /// Without them, the best settings take steps until their error rises.
    pub steps: Option<&'a [usize]>,
    pub exhaustive: bool,
    pub seed: u64,
    /// With more cells, the PCA rests on a sample of this many. Unless every cell or further steps are
    /// asked for, the race then takes one step, and ends on a sample too.
    pub exact_cells: usize,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Score {
    pub setting: usize,
    pub steps: usize,
    pub mse: f64,
    /// Of the difference from the best; zero if every cell was scored.
    pub se: f64,
    pub cells: usize,
}

#[derive(Debug, PartialEq)]
pub struct Fit {
    pub scores: Vec<Score>,
    pub best: usize,
    /// The best setting's graph, for one step.
    pub graph: Graph,
    /// What takes that graph to the best number of steps, if that is more than one.
    pub powers: Option<Array2<f64>>,
    /// Each cell's mean squared error; NaN if it was not scored.
    pub cell_errors: Vec<f64>,
    /// Of the PCs, if any were computed.
    pub variances: Vec<f64>,
}

/// The edges of this many listed neighbours take about 100 MB. Beyond it, one search is held at a time.
const MANY_NEIGHBORS: usize = 5_000_000;
/// Where a race ends that does not run to every cell.
const LAST_SAMPLE: usize = 8192;

pub fn fit(counts: &dyn Counts, options: &Options<'_>, progress: Progress<'_>) -> Result<Fit> {
    fit_holding(counts, options, holds_one_search(options, counts.n_cells()), progress)
}

fn holds_one_search(options: &Options<'_>, n_cells: usize) -> bool {
    n_cells * most_others(options) > MANY_NEIGHBORS
}

/// Whether the race ends on a sample, and so needs no copy of the counts.
fn is_sampled(options: &Options<'_>, n_cells: usize) -> bool {
    n_cells > options.exact_cells
        && !options.exhaustive
        && options.steps.is_none_or(|steps| steps == [1])
}

fn most_others(options: &Options<'_>) -> usize {
    options.settings.iter().map(|setting| setting.kernel.others).max().unwrap_or(0)
}

fn fit_holding(
    counts: &dyn Counts,
    options: &Options<'_>,
    one_search: bool,
    progress: Progress<'_>,
) -> Result<Fit> {
    let &Options {
        normalization,
        start,
        metric,
        search,
        settings,
        steps,
        exhaustive,
        seed,
        exact_cells,
    } = options;
    let n_cells = counts.n_cells();
    Error::unless(normalization.factors.len() == n_cells && n_cells > 1, "factors")?;
    Error::unless(
        !settings.is_empty() && steps.is_none_or(|steps| steps.iter().min() > Some(&0)),
        "settings",
    )?;
    let genes = genes_seen(counts, progress.part(0.01))?;
    let transform = |_, cell, value| normalization.apply(cell, value);
    let pcs = settings.iter().map(|setting| setting.pcs).max().unwrap_or(0);
    let is_large = n_cells > exact_cells;
    let is_sampled = is_sampled(options, n_cells);

    // The copy behind a PCA of some genes or cells is gone again before the whole one is made.
    let mut components = None;
    if let Start::Values(marked) = start
        && (is_large || marked.is_some())
    {
        Error::unless(marked.is_none_or(|marked| marked.len() == counts.n_genes()), "subsetRow")?;
        let mut genes = genes.clone();
        genes.retain(|&gene| marked.is_none_or(|marked| marked[gene]));
        let wanted = (pcs, Effort::Converged);
        components = Some(pca_of_counts(
            counts,
            &genes,
            transform,
            wanted,
            exact_cells,
            progress.part(0.35),
        )?);
    }
    let matrix = (!is_sampled)
        .then(|| Packed::new(counts, &genes, transform, progress.part(0.02)))
        .transpose()?;
    let mut variances = Vec::new();
    let source = match start {
        Start::Values(_) => {
            let embed =
                || pca(matrix.as_ref().expect("a small input is packed"), pcs, progress.part(0.35));
            let found = components.map_or_else(embed, Ok)?;
            variances = found.variances;
            Source::Embedding(found.scores.mapv(|score| score as f32), metric, search)
        }
        Start::Embedding(points) if points.nrows() == n_cells && pcs <= points.ncols() => {
            // Moved near zero first, so that single precision keeps its differences. Angles need the origin.
            let offset =
                &points.row(0) * f64::from(matches!(metric, Metric::Euclidean | Metric::Manhattan));
            Source::Embedding((&points - &offset).mapv(|x| x as f32), metric, search)
        }
        Start::Neighbors(neighbors) if neighbors.n_cells() == n_cells => {
            Source::Neighbors(neighbors)
        }
        Start::Graph(graph) if graph.rows() == n_cells => Source::Graph(graph),
        _ => return Err(Error::Invalid("graph")),
    };

    let mut order = if exhaustive {
        (0..n_cells).collect()
    } else {
        Key::new(seed, Purpose::Race).permutation(n_cells)
    };
    let scorer = match &matrix {
        Some(matrix) => Scorer::new(matrix, rows_to_add(options, n_cells), progress)?,
        None => {
            order.truncate(LAST_SAMPLE.min(exact_cells));
            Scorer::Streamed(counts, normalization)
        }
    };
    let mut race =
        Race::new(Candidates::new(source, settings, scorer, one_search), &order, exhaustive);
    let mut best = race.run(steps.unwrap_or(&[1]), progress.part(0.55))?;
    if steps.is_none() && !is_sampled {
        best = race.run_to_best(best, progress.part(0.05))?;
    }

    let scores = race.scores(best, counts.n_genes());
    let mut cell_errors = vec![f64::NAN; n_cells];
    order
        .iter()
        .zip(&race.trials[best].errors)
        .for_each(|(&cell, error)| cell_errors[cell] = error / counts.n_genes() as f64);
    let graph = race.candidates.graph(scores[best].setting, progress.uncounted())?;
    drop(race);
    let powers = (scores[best].steps > 1)
        .then(|| power_coefficients(&graph, scores[best].steps, progress.uncounted()))
        .transpose()?;
    Ok(Fit { scores, best, graph, powers, cell_errors, variances })
}

/// Roughly how many sparse rows the search would add up to score its cells directly.
fn rows_to_add(options: &Options<'_>, n_cells: usize) -> f64 {
    let passes = (options.settings.len() as f64 / 10.0).max(1.0);
    let sample = if options.exhaustive { n_cells } else { FIRST_SAMPLE.min(n_cells) } as f64;
    let walks = options.steps.map_or(1, |steps| {
        options.settings.len() * steps.iter().filter(|&&steps| steps > 1).count()
    });
    // A symmetrised row is half as long again, and a walk soon reaches every cell.
    1.5 * most_others(options) as f64 * (passes * sample + n_cells as f64)
        + walks as f64 * sample * (n_cells / Row::LEN) as f64
}
