//! The DEWAKSS method. A fit concerns the cells of one block.

use extendr_api::prelude::*;
use limpid_core::counts::Counts;
use limpid_core::dewakss::{
    Options, Prior, Score, Setting, Shrinkage, Start, fit, fit_need, gene_spreads,
};
use limpid_core::graph::{GraphView, Kernel, Mode, Normalization, Smoother, from_affinities};
use limpid_core::memory::Need;
use limpid_core::neighbors::Metric;
use limpid_core::output::{Adjusted, Denoiser};

use crate::allocate::{columns_of, slots_of};
use crate::embedding::{NeighborLists, Route};
use crate::failure::Outcome;
use crate::fields::{Table, Unused, fields, words};
use crate::reply::reply;
use crate::source::BlockOfCells;

#[derive(PartialEq, Eq)]
enum Bandwidth {
    Neighbor,
    Global,
}

words!(Bandwidth {
    "neighbor" => Self::Neighbor,
    "global" => Self::Global,
});

words!(Mode {
    "distances" => Self::Distances { global: false },
    "connectivities" => Self::Connectivities,
    "unweighted" => Self::Unweighted,
});

fields! {
    struct GridPoint {
        pcs: usize,
        others: usize,
        mode: Mode,
        bandwidth: Bandwidth,
        decay: f64,
        symmetrize: bool,
    }

    struct FitCall<'a> {
        #[flat] block: BlockOfCells<'a>,
        factors: &'a [f64],
        freeman_tukey: bool,
        grid: Vec<GridPoint>,
        steps: Option<Vec<usize>>,
        // The search starts from the first of these that is given, or from all genes.
        affinities: Option<GraphView<'a>>,
        neighbors: Option<NeighborLists<'a>>,
        embedding: Option<Table<'a>>,
        embedded: Option<Vec<bool>>,
        metric: Metric,
        search: Route,
        exhaustive: bool,
        seed: u64,
    }

    pub struct StoredPrior<'a> {
        means: &'a [f64],
        shapes: &'a [f64],
    }

    pub struct Recipe<'a> {
        graph: GraphView<'a>,
        powers: Option<Table<'a>>,
        factors: &'a [f64],
        freeman_tukey: bool,
        rescale: &'a [f64],
        // One for each block. Without them the averages stay as they are.
        priors: Option<Vec<StoredPrior<'a>>>,
        block_of: Option<&'a [u32]>,
        _by_genes: Unused<'a>,
    }
}

impl GridPoint {
    fn setting(&self) -> Setting {
        let Self { pcs, others, mut mode, decay, symmetrize, .. } = *self;
        if let Mode::Distances { global } = &mut mode {
            *global = self.bandwidth == Bandwidth::Global;
        }
        Setting { pcs, kernel: Kernel { others, mode, decay, symmetrize } }
    }
}

#[extendr]
fn native_fit_dewakss(call: Robj) -> List {
    reply(&call, |call: FitCall, session| {
        let settings: Vec<Setting> = call.grid.iter().map(GridPoint::setting).collect();
        // What the user brings is copied first.
        let listed = call.neighbors.as_ref().map_or(0, |lists| lists.index.len());
        let linked = call.affinities.map_or(0, GraphView::n_edges);
        session.admit(Need::plain((8 * listed + 24 * linked) as f64), 0)?;
        let graph = call.affinities.map(from_affinities).transpose()?;
        let neighbors = call.neighbors.map(|lists| lists.neighbors()).transpose()?;
        let start = match (&graph, &neighbors, call.embedding) {
            (Some(graph), ..) => Start::Graph(graph),
            (_, Some(neighbors), _) => Start::Neighbors(neighbors),
            (.., Some(embedding)) => Start::Embedding(embedding.reversed_axes()),
            _ => Start::Values(call.embedded.as_deref()),
        };
        let options = Options {
            normalization: Normalization {
                factors: call.factors,
                freeman_tukey: call.freeman_tukey,
            },
            start,
            metric: call.metric,
            search: call.search.search(session),
            settings: &settings,
            steps: call.steps.as_deref(),
            exhaustive: call.exhaustive,
            seed: call.seed,
            exact_cells: session.exact_cells(),
        };
        let counts = call.block.counts()?;
        let need = fit_need(&session.size(&counts)?, &options);
        let (fit, spreads) = session.run(need, |progress| {
            let fit = fit(&counts, &options, progress)?;
            Ok((fit, gene_spreads(&counts, call.factors, progress.uncounted())?))
        })?;

        let whole = |get: fn(&Score) -> usize| {
            fit.scores.iter().map(|score| get(score) as i32).collect::<Vec<_>>()
        };
        let real = |get: fn(&Score) -> f64| fit.scores.iter().map(get).collect::<Vec<_>>();
        let scores = list!(
            setting = whole(|score| score.setting + 1),
            steps = whole(|score| score.steps),
            mse = real(|score| score.mse),
            se = real(|score| score.se),
            cells = whole(|score| score.cells)
        );
        Ok(list!(
            scores = scores,
            best = fit.best as i32 + 1,
            graph = slots_of(&fit.graph)?,
            powers = fit.powers.as_ref().map_or(Ok(().into()), columns_of)?,
            cellErrors = fit.cell_errors,
            variances = fit.variances,
            geneMeans = spreads.iter().map(|gene| gene.mean).collect::<Vec<_>>(),
            geneVariations = spreads.iter().map(|gene| gene.variation).collect::<Vec<_>>()
        )
        .into())
    })
}

impl Recipe<'_> {
    pub fn with_denoiser(
        &self,
        counts: &dyn Counts,
        work: impl FnOnce(&dyn Denoiser) -> Outcome<Robj>,
    ) -> Outcome<Robj> {
        let Self { graph, factors, freeman_tukey, rescale, block_of, .. } = *self;
        let (normalization, powers) =
            (Normalization { factors, freeman_tukey }, self.powers.map(Table::reborrow));
        let denoiser = &Smoother { counts, normalization, graph, powers, rescale };
        let adjustment = self.priors.as_ref().map(|priors| {
            let priors =
                priors.iter().map(|&StoredPrior { means, shapes }| Prior { means, shapes });
            Shrinkage { graph, factors, priors: priors.collect(), block_of }
        });
        work(&Adjusted { denoiser, adjustment })
    }
}

extendr_module! {
    mod dewakss;
    fn native_fit_dewakss;
}
