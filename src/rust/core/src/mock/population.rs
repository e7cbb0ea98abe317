//! Draws the genes and the cells of a simulation.

use ndarray::Array2;
use rand::RngExt;
use rand_distr::StandardNormal;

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

#[derive(Debug, Clone, Copy)]
pub struct MockOptions {
    pub n_genes: usize,
    pub n_cells: usize,
    /// Odd-numbered samples, from zero, are treated.
    pub n_samples: usize,
    /// The median expected count of a cell.
    pub depth: f64,
    pub seed: u64,
}

#[derive(Debug, Clone)]
pub struct Population {
    /// Profiles x genes; each row sums to 1.
    pub profiles: Array2<f64>,
    /// Samples x genes: multiplies the profile.
    pub batch: Array2<f64>,
    pub cell_type: Vec<u32>,
    /// How far each cell is along its type's stretch, from 0 to 1.
    pub position: Vec<f64>,
    pub sample: Vec<u32>,
    pub depth: Vec<f64>,
}

/// The profiles that a cell type runs from and to.
pub(super) fn stretch(cell_type: u32) -> Option<(usize, usize)> {
    STRETCHES.get(cell_type as usize).copied()
}

fn log_normal(stream: &mut Stream, sd: f64) -> f64 {
    (sd * stream.sample::<f64, _>(StandardNormal)).exp()
}

pub fn draw_population(options: &MockOptions) -> Population {
    let &MockOptions { n_genes, n_cells, n_samples, depth, seed } = options;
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
    Population { profiles, batch, cell_type, position, sample, depth }
}
