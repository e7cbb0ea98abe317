//! The inner products of dense vectors.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use rayon::prelude::*;

use crate::{Error, Progress, Result};

/// Fixed, so that no sum depends on the number of threads.
const TASK_COLUMNS: usize = 128;

/// Adds the inner products of the columns of `vectors` to the lower triangle of `gram`. What it leaves
/// above the diagonal has no meaning.
pub fn add_products(
    vectors: MatRef<'_, f64>,
    gram: &mut [f64],
    progress: Progress<'_>,
) -> Result<()> {
    let size = vectors.ncols();
    Error::unless(gram.len() == size * size && size > 0, "gram")?;
    // The first tasks are the longest, so each is handed out alone.
    let tasks = gram.par_chunks_mut(TASK_COLUMNS * size).with_max_len(1);
    tasks.enumerate().try_for_each(|(task, columns)| {
        let (first, width) = (task * TASK_COLUMNS, columns.len() / size);
        let below = MatMut::from_column_major_slice_mut(columns, size, width)
            .subrows_mut(first, size - first);
        matmul(
            below,
            Accum::Add,
            vectors.subcols(first, size - first).transpose(),
            vectors.subcols(first, width),
            1.0,
            Par::Seq,
        );
        progress.advance(width as f64 / size as f64)
    })
}
