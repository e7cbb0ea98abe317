//! What the unit tests share.

use ndarray::{Array2, Axis};

use crate::Monitor;
use crate::counts::{Csc, Packed};
use crate::random::{Key, Purpose, Stream};

/// An owned sparse matrix.
pub struct Matrix {
    pub n_genes: usize,
    offsets: Vec<u32>,
    genes: Vec<u32>,
    values: Vec<f64>,
}

impl Matrix {
    pub fn from_fn(
        n_genes: usize,
        n_cells: usize,
        mut value: impl FnMut(usize, usize) -> f64,
    ) -> Self {
        let (mut offsets, mut genes, mut values) = (vec![0], Vec::new(), Vec::new());
        for cell in 0..n_cells {
            for (gene, value) in
                (0..n_genes).map(|gene| (gene, value(gene, cell))).filter(|entry| entry.1 != 0.0)
            {
                genes.push(gene as u32);
                values.push(value);
            }
            offsets.push(genes.len() as u32);
        }
        Self { n_genes, offsets, genes, values }
    }

    /// Overdispersed counts, a third of them zero.
    pub fn random(n_genes: usize, n_cells: usize, seed: u64) -> Self {
        let mut stream = stream(seed);
        Self::from_fn(n_genes, n_cells, |_, _| negative_binomial(&mut stream, 0.5, 8.0))
    }

    pub fn counts(&self) -> Csc<'_> {
        Csc::new(self.n_genes, &self.offsets, &self.genes, &self.values).unwrap()
    }

    pub fn n_cells(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn packed(&self) -> Packed {
        let genes: Vec<usize> = (0..self.n_genes).collect();
        Packed::new(&self.counts(), &genes, |_, _, value| value, Monitor::default().progress())
            .unwrap()
    }

    pub fn get(&self, gene: usize, cell: usize) -> f64 {
        let span = self.offsets[cell] as usize..self.offsets[cell + 1] as usize;
        self.genes[span.clone()]
            .binary_search(&(gene as u32))
            .map_or(0.0, |at| self.values[span.start + at])
    }
}

pub fn rownorm(matrix: Array2<f64>) -> Array2<f64> {
    &matrix / &matrix.sum_axis(Axis(1)).insert_axis(Axis(1))
}

/// M_t by its definition. A row that a step would empty stays as it was.
pub fn dense_diffusion(graph: &Array2<f64>, steps: usize) -> Array2<f64> {
    (1..steps).fold(graph.clone(), |before, _| {
        let mut after = before.dot(graph);
        after.diag_mut().fill(0.0);
        for (mut after, before) in after.rows_mut().into_iter().zip(before.rows()) {
            if after.sum() == 0.0 {
                after.assign(&before);
            }
        }
        rownorm(after)
    })
}

pub fn stream(seed: u64) -> Stream {
    Key::new(seed, Purpose::Mock).stream()
}

pub fn negative_binomial(stream: &mut Stream, shape: f64, odds: f64) -> f64 {
    let rate = stream.gamma(shape, odds);
    stream.poisson(rate)
}

pub fn on_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
}

#[track_caller]
pub fn assert_near(found: f64, expected: f64, tolerance: f64) {
    assert!(
        (found - expected).abs() <= tolerance * expected.abs().max(1.0),
        "{found} is not {expected}"
    );
}

/// A Kolmogorov-Smirnov test of whole-number draws, at the level 1e-4.
#[track_caller]
pub fn assert_follows(mut draws: Vec<f64>, cdf: impl Fn(f64) -> f64) {
    draws.sort_by(f64::total_cmp);
    let (n, mut seen) = (draws.len() as f64, 0.0);
    for tied in draws.chunk_by(|a, b| a == b) {
        let before = if tied[0] > 0.0 { cdf(tied[0] - 1.0) } else { 0.0 };
        let distance =
            (seen / n - before).abs().max(((seen + tied.len() as f64) / n - cdf(tied[0])).abs());
        assert!(
            tied[0].fract() == 0.0 && distance < 2.23 / n.sqrt(),
            "off by {distance} at {}",
            tied[0]
        );
        seen += tied.len() as f64;
    }
}
