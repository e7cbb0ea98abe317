//! The edges of every k-nearest-neighbour graph up to some k, in both directions.

use rayon::prelude::*;

use crate::neighbors::Neighbors;
use crate::{Error, Result};

/// The rank of a cell that is not in the list at all.
const ABSENT: u16 = u16::MAX;

#[derive(Debug, Clone, Copy, Default)]
pub struct Edge {
    pub other: u32,
    pub distance: f32,
    /// The other cell's place in this cell's list, from zero.
    pub forward: u16,
    /// This cell's place in the other's list.
    pub backward: u16,
}

impl Edge {
    fn rank(self) -> usize {
        self.forward.min(self.backward).into()
    }
}

/// A cell's edges are in the order in which they appear as k grows, so a smaller k is a prefix.
pub struct Edges {
    per_cell: usize,
    rows: Vec<Vec<Edge>>,
}

impl Edges {
    pub fn new(neighbors: &Neighbors) -> Result<Self> {
        let (n_cells, per_cell) = (neighbors.n_cells(), neighbors.per_cell());
        Error::unless(per_cell < ABSENT.into() && u32::try_from(n_cells * per_cell).is_ok(), "k")?;
        // The lists' entries, by the cell that they point at.
        let listed = (0..n_cells).flat_map(|cell| neighbors.of(cell)).zip(0u32..);
        let (starts, incoming) =
            counting_sort(listed.map(|(to, entry)| (to.cell as usize, entry)), n_cells);
        let row = |place: &mut Vec<u16>, cell: usize| {
            let own = (0..).zip(neighbors.of(cell));
            let mut edges: Vec<Edge> = own
                .map(|(forward, other)| Edge {
                    other: other.cell,
                    distance: other.distance,
                    forward,
                    backward: ABSENT,
                })
                .collect();
            edges.iter().for_each(|edge| place[edge.other as usize] = edge.forward);
            for entry in &incoming[starts[cell]..starts[cell + 1]] {
                let (other, backward) = (entry / per_cell as u32, (entry % per_cell as u32) as u16);
                match place[other as usize] {
                    ABSENT => {
                        let distance = neighbors.of(other as usize)[usize::from(backward)].distance;
                        edges.push(Edge { other, distance, forward: ABSENT, backward });
                    }
                    forward => edges[usize::from(forward)].backward = backward,
                }
            }
            neighbors.of(cell).iter().for_each(|other| place[other.cell as usize] = ABSENT);
            counting_sort(edges.iter().map(|&edge| (edge.rank(), edge)), per_cell).1
        };
        let rows = (0..n_cells).into_par_iter().map_init(|| vec![ABSENT; n_cells], row).collect();
        Ok(Self { per_cell, rows })
    }

    pub fn n_cells(&self) -> usize {
        self.rows.len()
    }

    pub fn per_cell(&self) -> usize {
        self.per_cell
    }

    /// The edges that a cell has, in either direction, when each lists `per_cell` others.
    pub fn of(&self, cell: usize, per_cell: usize) -> &[Edge] {
        let row = &self.rows[cell];
        &row[..row.partition_point(|edge| edge.rank() < per_cell)]
    }
}

/// A stable sort by keys below `n_keys`, with the offset at which each key begins.
fn counting_sort<T: Copy + Default>(
    keyed: impl Iterator<Item = (usize, T)> + Clone,
    n_keys: usize,
) -> (Vec<usize>, Vec<T>) {
    // Each key's cursor sits one place up, and ends as the start of the next key.
    let mut starts = vec![0; n_keys + 2];
    keyed.clone().for_each(|(key, _)| starts[key + 2] += 1);
    (2..starts.len()).for_each(|key| starts[key] += starts[key - 1]);
    let mut sorted = vec![T::default(); starts[n_keys + 1]];
    keyed.for_each(|(key, edge)| {
        sorted[starts[key + 1]] = edge;
        starts[key + 1] += 1;
    });
    starts.pop();
    (starts, sorted)
}
