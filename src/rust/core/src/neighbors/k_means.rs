//! The one k-means: rough for many regions, and careful for a few clusters.

use ndarray::ArrayView2;
use rayon::prelude::*;

use super::targets::Targets;
use super::{Metric, Points, distance};
use crate::random::{Key, Purpose};
use crate::{Progress, Result};

/// Regions for each root of the number of cells, cells for each region in training, and rounds.
const REGIONS_PER_ROOT: f64 = 2.5;
const TRAINING_CELLS: usize = 32;
const REGION_ROUNDS: usize = 6;
/// Starts and rounds. A start can leave two centres in one cluster and none in another, so the tightest
/// of several is kept.
const CAREFUL: (usize, usize) = (10, 50);
const QUICK: (usize, usize) = (1, 15);
const TASK_CELLS: usize = 2048;

/// Cuts the rows of an embedding into compact regions of some hundred each.
pub struct Regions {
    pub region_of: Vec<u32>,
    pub(super) centres: Points,
}

impl Regions {
    pub fn new(embedding: ArrayView2<'_, f64>, progress: Progress<'_>) -> Result<Self> {
        Self::of(&Points::new(embedding, Metric::Euclidean), progress)
    }

    pub(super) fn of(points: &Points, progress: Progress<'_>) -> Result<Self> {
        let count = ((REGIONS_PER_ROOT * (points.len() as f64).sqrt()) as usize).min(points.len());
        let sample = &shuffled(points)[..points.len().min(TRAINING_CELLS * count)];
        Self::by_lloyd(points, &sample[..count], sample, REGION_ROUNDS, progress)
    }

    /// Lloyd's algorithm on a `sample`, from centres at the cells `seeds`.
    fn by_lloyd(
        points: &Points,
        seeds: &[usize],
        sample: &[usize],
        rounds: usize,
        progress: Progress<'_>,
    ) -> Result<Self> {
        let values = seeds.iter().flat_map(|&cell| points.get(cell)).copied().collect();
        let (mut centres, mut last) = (Points { values, ..*points }, Vec::new());
        for _ in 0..rounds {
            let homes = assign(&centres.targets(), points, sample, progress)?;
            if homes == last {
                break;
            }
            let mut sizes = vec![0.0; seeds.len()];
            for (&cell, &home) in sample.iter().zip(&homes) {
                let size = &mut sizes[home as usize];
                *size += 1.0;
                centres.values[home as usize * points.width()..]
                    .iter_mut()
                    .zip(points.get(cell))
                    .for_each(|(mean, x)| *mean += (x - *mean) / *size);
            }
            last = homes;
        }
        let cells = Vec::from_iter(0..points.len());
        Ok(Self { region_of: assign(&centres.targets(), points, &cells, progress)?, centres })
    }

    pub fn count(&self) -> usize {
        self.centres.len()
    }

    /// All regions, by the distance of their centres from this one's.
    pub fn around(&self, region: usize) -> Vec<usize> {
        let mut all: Vec<usize> = (0..self.count()).collect();
        let gap = |other| distance(self.centres.get(region), self.centres.get(other), false);
        all.sort_by_cached_key(|&other| (other != region, gap(other).to_bits()));
        all
    }
}

/// Each row's cluster among `count`, from the seeds of k-means++.
pub fn clusters(
    embedding: ArrayView2<'_, f64>,
    count: usize,
    key: Key,
    progress: Progress<'_>,
) -> Result<Vec<u32>> {
    tightest(embedding, count, CAREFUL, key, progress)
}

/// The same, where any fair partition will do.
pub fn quick_clusters(
    embedding: ArrayView2<'_, f64>,
    count: usize,
    key: Key,
    progress: Progress<'_>,
) -> Result<Vec<u32>> {
    tightest(embedding, count, QUICK, key, progress)
}

fn tightest(
    embedding: ArrayView2<'_, f64>,
    count: usize,
    (starts, rounds): (usize, usize),
    key: Key,
    progress: Progress<'_>,
) -> Result<Vec<u32>> {
    let points = Points::new(embedding, Metric::Euclidean);
    let cells = Vec::from_iter(0..points.len());
    let square =
        |cell, centre: &[f32]| f64::from(distance(points.get(cell), centre, false)).powi(2);
    let attempt = |start: usize| {
        let (mut seeds, mut gaps) = (Vec::new(), vec![1.0; points.len()]);
        for cluster in 0..count {
            progress.check()?;
            seeds.push(key.at(start).at(cluster).choose(&gaps));
            for (cell, gap) in gaps.iter_mut().enumerate() {
                let square = square(cell, points.get(seeds[cluster]));
                *gap = if cluster == 0 { square } else { square.min(*gap) };
            }
        }
        let Regions { region_of, centres } =
            Regions::by_lloyd(&points, &seeds, &cells, rounds, progress)?;
        let to_centre = |(cell, &home): (usize, &u32)| square(cell, centres.get(home as usize));
        Ok((region_of.iter().enumerate().map(to_centre).sum::<f64>(), region_of))
    };
    let attempts = (0..starts).into_par_iter().map(attempt).collect::<Result<Vec<_>>>()?;
    Ok(attempts.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).expect("there is a start").1)
}

/// The nearest centre of each of `cells`.
pub(super) fn assign(
    centres: &Targets,
    points: &Points,
    cells: &[usize],
    progress: Progress<'_>,
) -> Result<Vec<u32>> {
    let task = |cells: &[usize]| progress.check().map(|()| centres.nearest(points, cells, 1, 1));
    Ok(cells.par_chunks(TASK_CELLS).map(task).collect::<Result<Vec<_>>>()?.concat())
}

/// The regions are trained on the first of these cells.
pub(super) fn shuffled(points: &Points) -> Vec<usize> {
    Key::new(0, Purpose::Insertion).permutation(points.len())
}
