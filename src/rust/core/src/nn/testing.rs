//! What the networks' tests share.

use std::collections::HashMap;

use ndarray::{Array2, Axis, s};

pub use super::layers::dropout_factor;
use super::likelihood::Tallies;
use super::{Adam, Batch, Cells, Network, Pass, Scratch, Source, Split, Training, embed, train};
use crate::testing::{Matrix, negative_binomial, on_threads, stream};
use crate::{Monitor, Result};

pub type Named = HashMap<String, Array2<f64>>;

/// All genes, in order.
pub fn batch_of(counts: &Matrix, labels: Option<&[u32]>) -> Batch {
    let (genes, cells): (Vec<_>, Vec<_>) =
        ((0..counts.n_genes).collect(), (0..counts.n_cells()).collect());
    let (counts, mut batch) = (counts.counts(), Batch::default());
    Cells::new(&counts, &genes, labels).unwrap().read(&cells, &mut batch).unwrap();
    batch
}

pub fn whole_loss(network: &dyn Network, batch: &Batch, pass: &Pass) -> f64 {
    let mut tallies = Tallies::new(network.decoder().shape().n_genes);
    tallies.add(batch);
    network.loss(batch, pass, &mut Scratch::default()) + tallies.loss(&network.decoder().counts)
}

pub fn weights(network: &mut dyn Network) -> Named {
    network.parameters().iter().map(|one| (one.name().to_owned(), one.to_array())).collect()
}

/// The gradients that a fresh network's first step hands to Adam.
pub fn gradients(network: &mut dyn Network, batch: &Batch, pass: &Pass) -> Named {
    let adam = Adam { rate: 0.01, epsilon: 1e-8, clip: f32::INFINITY, decay: 0.0 };
    network.learn(batch, pass, adam.step(1), &mut Scratch::default());
    let all = network.parameters().into_iter();
    all.filter_map(|one| Some((one.name().to_owned(), one.first_gradient()?))).collect()
}

/// Trains on two types of cell, at sizes that fill no panel or block. Checks that the types part,
/// and that neither threads nor other cells change a bit.
pub fn check_training<N: Network>(
    n_genes: usize,
    build: impl Fn(&mut Source<'_>) -> Result<N> + Sync,
) {
    const CELLS: usize = 203;
    let mut stream = stream(1);
    let counts = Matrix::from_fn(n_genes, CELLS, |gene, cell| {
        negative_binomial(&mut stream, 4.0, if gene % 2 == cell % 2 { 1.0 } else { 0.1 })
    });
    let (counts, genes) = (counts.counts(), (0..n_genes).collect::<Vec<_>>());
    let (cells, monitor) = (Cells::new(&counts, &genes, None).unwrap(), Monitor::default());
    let training = Training { most_epochs: 60, batch_cells: 37, rate: 5e-3, patience: 10, seed: 3 };
    let run = |threads| {
        on_threads(threads, || {
            let (mut network, totals) = (build(&mut Source::fresh(3)).unwrap(), vec![1.0; n_genes]);
            let (split, progress) = (Split::random(21, CELLS, 3).unwrap(), monitor.progress());
            let history = train(&mut network, &cells, &split, &totals, training, progress).unwrap();
            (history, weights(&mut network), embed(&network, &cells, progress).unwrap(), network)
        })
    };
    let (history, weights, parts, network) = run(1);
    for threads in [2, 5] {
        let other = run(threads);
        assert!((&other.0, &other.1, &other.2) == (&history, &weights, &parts));
    }
    assert!(history.losses[history.kept] < 0.9 * history.losses[0], "{history:?}");

    let z = &parts[0];
    let centre = |kind: usize| z.slice(s![.., kind..;2]).mean_axis(Axis(1)).unwrap();
    let distance = |cell: usize, kind: usize| (&z.column(cell) - &centre(kind)).pow2().sum();
    assert!((0..CELLS).all(|cell| distance(cell, cell % 2) < distance(cell, 1 - cell % 2)));
    let few = crate::counts::CellSubset::new(&counts, &[150, 7]).unwrap();
    let few =
        embed(&network, &Cells::new(&few, &genes, None).unwrap(), monitor.progress()).unwrap();
    assert!(few.iter().zip(&parts).all(|(few, all)| few.column(1) == all.column(7)));
}
