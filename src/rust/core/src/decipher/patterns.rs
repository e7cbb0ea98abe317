//! Expression along a trajectory: v gives a law of z, and the decoder gives each gene's share.

use ndarray::{Array2, ArrayView2};
use rayon::prelude::*;

use super::Decipher;
use super::network::Normal;
use crate::nn::{Matrix, Network, normal_noise};
use crate::random::{Key, Purpose};
use crate::simd::{Lanes, Row, Simd, arch};
use crate::{Error, Progress, Result};

/// Patterns are in counts per this many.
const DEPTH: f64 = 1e4;
/// The genes whose draws are held at a time.
const STRETCH_GENES: usize = 16;

/// Where patterns are wanted. Both tables are dimensions x points.
#[derive(Clone, Copy)]
pub struct Path<'a> {
    pub v: ArrayView2<'a, f64>,
    /// Added to the mean of z that v gives.
    pub shifts: Option<ArrayView2<'a, f64>>,
}

/// The quartiles over draws of z, each genes x points.
pub struct Bands {
    pub lower: Array2<f64>,
    pub upper: Array2<f64>,
}

/// Runs `work` on the law of z at sixteen points at a time.
fn by_panel<T: Send>(
    network: &Decipher,
    Path { v, shifts }: Path<'_>,
    progress: Progress<'_>,
    work: impl Fn(Normal) -> T + Sync,
) -> Result<Vec<T>> {
    let (dim_z, n_points) = (network.decoder().shape().dim_z, v.ncols());
    Error::unless(v.nrows() == network.dim_v(), "points")?;
    Error::unless(shifts.is_none_or(|shifts| shifts.dim() == (dim_z, n_points)), "shifts")?;
    let of_panel = |first: usize| {
        let len = Row::LEN.min(n_points - first);
        let panel = |table: ArrayView2<'_, f64>| {
            Matrix::from_fn(table.nrows(), len, |row, at| table[(row, first + at)] as f32)
        };
        let mut law = network.prior_of_z(panel(v));
        if let Some(shifts) = shifts {
            law.mean.combine(&panel(shifts), |_, mean, shift| mean + shift);
        }
        progress.advance(len as f64 / n_points as f64).map(|()| work(law))
    };
    (0..n_points).into_par_iter().step_by(Row::LEN).map(of_panel).collect()
}

/// The mean of z at each point: dimensions x points.
pub fn means_of_z(
    network: &Decipher,
    path: Path<'_>,
    progress: Progress<'_>,
) -> Result<Array2<f64>> {
    let panels = by_panel(network, path, progress, |law| law.mean)?;
    let shape = (network.decoder().shape().dim_z, path.v.ncols());
    Ok(Array2::from_shape_fn(shape, |(row, at)| panels[at / Row::LEN][(row, at % Row::LEN)].into()))
}

/// Like [`by_panel`], for `work` that gives `N` shares for each gene.
fn patterns<const N: usize>(
    network: &Decipher,
    path: Path<'_>,
    genes: &[usize],
    progress: Progress<'_>,
    work: impl Fn(Normal) -> Vec<[Row; N]> + Sync,
) -> Result<[Array2<f64>; N]> {
    Error::unless(genes.iter().all(|&gene| gene < network.decoder().shape().n_genes), "genes")?;
    let panels = by_panel(network, path, progress, work)?;
    Ok(std::array::from_fn(|part| {
        Array2::from_shape_fn((genes.len(), path.v.ncols()), |(gene, point)| {
            DEPTH * f64::from(panels[point / Row::LEN][gene][part].0[point % Row::LEN])
        })
    }))
}

/// What the logits are linear in, and the normaliser of each point.
fn decode(network: &Decipher, z: &Matrix) -> (Matrix, Row) {
    let features = network.decoder().features(z, &[], false).output().clone();
    let (mut row, normalizers) =
        (Row::default(), network.decoder().counts.log_normalizers(&features));
    row.0[..normalizers.len()].copy_from_slice(&normalizers);
    (features, row)
}

/// The patterns at the mean of z: genes x points.
pub fn pattern_means(
    network: &Decipher,
    path: Path<'_>,
    genes: &[usize],
    progress: Progress<'_>,
) -> Result<Array2<f64>> {
    let [means] = patterns(network, path, genes, progress, |law| {
        let (features, normalizers) = decode(network, &law.mean);
        let logits = network.decoder().counts.logits.forward(&features);
        let share = |gene: usize, lane: usize| (logits[(gene, lane)] - normalizers.0[lane]).exp();
        genes.iter().map(|&gene| [Row(std::array::from_fn(|lane| share(gene, lane)))]).collect()
    })?;
    Ok(means)
}

/// Every point takes the same `n_draws` standard scores, so the bands are smooth.
pub fn pattern_bands(
    network: &Decipher,
    path: Path<'_>,
    genes: &[usize],
    (n_draws, seed): (usize, u64),
    progress: Progress<'_>,
) -> Result<Bands> {
    Error::unless(n_draws >= 2, "draws")?;
    let draws: Vec<usize> = (0..n_draws).collect();
    let scores = normal_noise(Key::new(seed, Purpose::Patterns).at(0), network.n_draws(), &draws);
    let [lower, upper] = patterns(network, path, genes, progress, |law| {
        let decode_draw = |&draw: &usize| {
            let noise =
                Matrix::from_fn(law.sd.n_rows(), law.sd.n_columns(), |row, _| scores[(row, draw)]);
            decode(network, &law.draw(&noise))
        };
        let decoded: Vec<_> = draws.iter().map(decode_draw).collect();
        let (mut bands, mut logs) = (Vec::new(), vec![Row::default(); STRETCH_GENES * n_draws]);
        for stretch in genes.chunks(STRETCH_GENES) {
            let layer = network.decoder().counts.logits.select(stretch);
            let mut logits = layer.empty_panel();
            for (draw, (features, normalizers)) in decoded.iter().enumerate() {
                layer.write_panel(features.panel(0), &mut logits);
                for (gene, logits) in logits.iter().enumerate() {
                    logs[gene * n_draws + draw].0 =
                        std::array::from_fn(|lane| logits.0[lane] - normalizers.0[lane]);
                }
            }
            let by_gene = logs.chunks(n_draws).take(stretch.len());
            bands.extend(by_gene.map(quartiles));
        }
        bands
    })?;
    Ok(Bands { lower, upper })
}

/// Of the exponentials, lane by lane, as R's `quantile()` defines them.
#[pulp::with_simd(quartiles = arch())]
#[inline(always)]
fn quartiles_with<S: Simd>(simd: S, logs: &[Row]) -> [Row; 2] {
    let places = [0.25, 0.75].map(|level| level * (logs.len() - 1) as f32);
    // For each quartile, the draws on either side of it.
    let mut sides = [[Row::default(); 2]; 2];
    let mut draws = Vec::with_capacity(logs.len());
    for lane in 0..Row::LEN {
        draws.clear();
        draws.extend(logs.iter().map(|logs| logs.0[lane]));
        for ([below, above], place) in sides.iter_mut().zip(places) {
            let (_, &mut at, later) = draws.select_nth_unstable_by(place as usize, f32::total_cmp);
            (below.0[lane], above.0[lane]) =
                (at, later.iter().copied().fold(f32::INFINITY, f32::min));
        }
    }
    let mut quartiles = [Row::default(); 2];
    for ((quartile, [below, above]), place) in quartiles.iter_mut().zip(sides).zip(places) {
        for at in Lanes::<S, f32>::strides(Row::LEN) {
            let (below, above) = (below.lanes(simd, at).exp(), above.lanes(simd, at).exp());
            (below + (above - below) * place.fract()).store(&mut quartile.0, at);
        }
    }
    quartiles
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Monitor;
    use crate::decipher::tests::shape;
    use crate::nn::Source;
    use crate::testing::assert_near;

    #[test]
    fn bands_are_the_quartiles_of_the_decoded_draws() {
        let network = Decipher::new(&mut Source::fresh(1), shape(40, &[8], &[6])).unwrap();
        let points = Array2::from_shape_fn((2, 19), |(axis, point)| (axis + point) as f64 / 5.0);
        let (genes, monitor): (Vec<usize>, _) =
            ((3..40).rev().step_by(2).collect(), Monitor::default());
        for n_draws in [2, 3, 17, 64, 100] {
            let progress = monitor.progress();
            let bands = pattern_bands(
                &network,
                Path { v: points.view(), shifts: None },
                &genes,
                (n_draws, 4),
                progress,
            )
            .unwrap();
            let draws: Vec<usize> = (0..n_draws).collect();
            let scores = normal_noise(Key::new(4, Purpose::Patterns).at(0), 3, &draws);
            for point in [0, 18] {
                let v = Matrix::from_fn(2, n_draws, |axis, _| points[(axis, point)] as f32);
                let trace =
                    network.decoder().features(&network.prior_of_z(v).draw(&scores), &[], false);
                let logits = network.decoder().counts.logits.forward(trace.output());
                let odds = |gene, draw| f64::from(logits[(gene, draw)]).exp();
                for (row, &gene) in genes.iter().enumerate() {
                    let share = |&draw: &usize| {
                        odds(gene, draw) / (0..40).map(|g| odds(g, draw)).sum::<f64>()
                    };
                    let mut shares: Vec<f64> = draws.iter().map(share).collect();
                    shares.sort_by(f64::total_cmp);
                    for (found, level) in [(&bands.lower, 0.25), (&bands.upper, 0.75)] {
                        let place = level * (n_draws - 1) as f64;
                        let (below, above) = (shares[place as usize], shares[place as usize + 1]);
                        let expected = DEPTH * (below + (above - below) * place.fract());
                        assert_near(found[(row, point)], expected, 1e-5);
                    }
                }
            }
        }
    }
}
