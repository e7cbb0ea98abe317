//! Diffusion without matrix powers: M_1 = M, and M_t is M_(t-1) M with its diagonal removed and its
//! rows normalised. A row of M_t needs only the same row of M_(t-1), so cells walk independently.

use ndarray::Array2;
use rayon::prelude::*;

use super::Graph;
use crate::simd::{Row, Simd, arch};
use crate::{Progress, Result};

/// A walk of which less than this has avoided its start keeps its last row. It is trapped, as are two
/// cells that see only each other, and the rest is too small for [`power_coefficients`] to resolve.
const TRAPPED: f64 = 1e-9;

type Masses = [f64; Row::LEN];

/// The rows of M_t for up to [`Row::LEN`] cells, one in each lane.
pub struct Walk<'a> {
    graph: &'a Graph,
    starts: &'a [usize],
    /// For each cell, the weight that each lane gives it.
    pub rows: Vec<Masses>,
    next: Vec<Masses>,
    /// The probability that a plain walk has not come back to its start; zero once it is trapped.
    away: Masses,
}

impl<'a> Walk<'a> {
    /// At step 0, where each cell is all its own.
    pub fn new(graph: &'a Graph, starts: &'a [usize]) -> Self {
        let empty = vec![[0.0; Row::LEN]; graph.rows()];
        let mut rows = empty.clone();
        starts.iter().enumerate().for_each(|(lane, &cell)| rows[cell][lane] = 1.0);
        Self { graph, starts, rows, next: empty, away: [1.0; Row::LEN] }
    }

    /// Takes a step. For each lane that moved, gives the probabilities that a plain walk first comes
    /// back at this step, and that it is still away.
    pub fn step(&mut self) -> [Option<(f64, f64)>; Row::LEN] {
        spread(self.graph, &self.rows, &mut self.next);
        let (mut returned, mut kept) = ([0.0; Row::LEN], [0.0; Row::LEN]);
        for (lane, &cell) in self.starts.iter().enumerate() {
            returned[lane] = std::mem::take(&mut self.next[cell][lane]);
        }
        self.next
            .iter()
            .for_each(|masses| kept = std::array::from_fn(|lane| kept[lane] + masses[lane]));
        let moves: [_; Row::LEN] = std::array::from_fn(|lane| {
            Some((self.away[lane] * returned[lane], self.away[lane] * kept[lane]))
                .filter(|&(_, away)| away > TRAPPED)
        });
        self.away = moves.map(|moved| moved.map_or(0.0, |(_, away)| away));
        let per_kept = kept.map(f64::recip);
        for (row, next) in self.rows.iter_mut().zip(&self.next) {
            *row = std::array::from_fn(|lane| {
                if self.away[lane] > 0.0 { next[lane] * per_kept[lane] } else { row[lane] }
            });
        }
        moves
    }
}

#[pulp::with_simd(spread = arch())]
#[inline(always)]
fn spread_with<S: Simd>(_simd: S, graph: &Graph, rows: &[Masses], next: &mut [Masses]) {
    next.fill([0.0; Row::LEN]);
    for (&masses, edges) in rows.iter().zip(graph.outer_iterator()) {
        if masses != [0.0; Row::LEN] {
            for (&other, weight) in edges.indices().iter().zip(edges.data()) {
                for (sum, mass) in next[other as usize].iter_mut().zip(masses) {
                    *sum += weight * mass;
                }
            }
        }
    }
}

/// Cells x (steps + 1): the row of M_t is the sum over s of coefficient s times the row of M^s.
///
/// A plain walk of t steps either stays away from its start, or first comes back at step l and then
/// walks t - l more. Taking those returns out leaves M_t, which can then be applied by t products.
pub fn power_coefficients(
    graph: &Graph,
    steps: usize,
    progress: Progress<'_>,
) -> Result<Array2<f64>> {
    let cells: Vec<usize> = (0..graph.rows()).collect();
    let mut table = vec![0.0; cells.len() * (steps + 1)];
    table.par_chunks_mut(Row::LEN * (steps + 1)).zip(cells.par_chunks(Row::LEN)).try_for_each(
        |(table, starts)| {
            let mut walk = Walk::new(graph, starts);
            let history = (0..steps)
                .map(|_| progress.check().map(|()| walk.step()))
                .collect::<Result<Vec<_>>>()?;
            for (lane, coefficients) in table.chunks_mut(steps + 1).enumerate() {
                let moves: Vec<(f64, f64)> =
                    history.iter().map_while(|moves| moves[lane]).collect();
                let away = moves.last().map_or(1.0, |&(_, away)| away);
                coefficients[moves.len()] = away.recip();
                coefficients
                    .iter_mut()
                    .zip(moves.iter().rev())
                    .for_each(|(power, (returned, _))| *power = -returned / away);
            }
            progress.advance(starts.len() as f64 / cells.len() as f64)
        },
    )?;
    Ok(Array2::from_shape_vec((cells.len(), steps + 1), table).expect("whole rows"))
}
