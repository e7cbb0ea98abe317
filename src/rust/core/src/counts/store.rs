//! Counts that are too many for memory, in a scratch file: three bytes an entry, where genes and counts
//! are small. The system's file cache decides how much of it stays in memory.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;

use bytemuck::{Pod, cast_slice, pod_read_unaligned};

use super::{Block, Counts, Entries};
use crate::{Error, Progress, Result};

/// Cells that follow each other are read together, up to about this many bytes.
const READ_BYTES: u64 = 1 << 18;

/// A cell is its genes, then its values in the fewest bytes that hold all of them exactly.
pub struct Store {
    file: File,
    n_genes: usize,
    offsets: Vec<u64>,
    value_bytes: Vec<u8>,
}

impl Store {
    /// The file loses its name at once, so it cannot outlive the store or the process.
    pub fn create(path: &Path, n_genes: usize) -> Result<Self> {
        let file = File::options()
            .read(true)
            .append(true)
            .create_new(true)
            .open(path)
            .map_err(Error::scratch)?;
        std::fs::remove_file(path).map_err(Error::scratch)?;
        Ok(Self { file, n_genes, offsets: vec![0], value_bytes: Vec::new() })
    }

    fn gene_bytes(&self) -> usize {
        if self.n_genes <= 1 << 16 { 2 } else { 4 }
    }

    /// Adds all the cells of `counts`, which must have been surveyed.
    pub fn append(&mut self, counts: &dyn Counts, progress: Progress<'_>) -> Result<()> {
        Error::unless(counts.n_genes() == self.n_genes, "counts")?;
        let (all_cells, mut bytes): (Vec<usize>, _) = ((0..counts.n_cells()).collect(), Vec::new());
        for cells in all_cells.chunks(256) {
            let start = self.offsets[self.n_cells()];
            for entries in counts.read(cells, 0..self.n_genes)?.cells() {
                self.value_bytes.push(encode(entries, self.gene_bytes(), &mut bytes));
                self.offsets.push(start + bytes.len() as u64);
            }
            self.file.write_all(&bytes).map_err(Error::scratch)?;
            bytes.clear();
            progress.advance(cells.len() as f64 / all_cells.len() as f64)?;
        }
        Ok(())
    }

    /// Appends the entries of one cell that lie within `wanted`.
    fn decode(
        &self,
        cell: usize,
        bytes: &[u8],
        wanted: &Range<usize>,
        into: &mut (Vec<u32>, Vec<f64>),
    ) {
        let width = usize::from(self.value_bytes[cell]);
        let (genes, values) =
            bytes.split_at(bytes.len() / (self.gene_bytes() + width) * self.gene_bytes());
        let span = if self.gene_bytes() == 2 {
            decode_genes::<u16, 2>(genes, wanted, &mut into.0)
        } else {
            decode_genes::<u32, 4>(genes, wanted, &mut into.0)
        };
        let values = &values[span.start * width..span.end * width];
        match width {
            1 => into.1.extend(numbers::<u8, f64>(values)),
            2 => into.1.extend(numbers::<u16, f64>(values)),
            4 => into.1.extend(numbers::<f32, f64>(values)),
            _ => into.1.extend(numbers::<f64, f64>(values)),
        }
    }
}

/// Returns the bytes of a value.
fn encode(Entries { genes, values }: Entries<'_>, gene_bytes: usize, bytes: &mut Vec<u8>) -> u8 {
    fn put<T: Pod + Into<f64>>(
        values: &[f64],
        narrow: impl Fn(f64) -> T,
        bytes: &mut Vec<u8>,
    ) -> Option<u8> {
        values.iter().all(|&value| narrow(value).into() == value).then(|| {
            bytes.extend(cast_slice(&values.iter().copied().map(&narrow).collect::<Vec<T>>()));
            size_of::<T>() as u8
        })
    }
    if gene_bytes == 2 {
        bytes.extend(genes.iter().flat_map(|&gene| (gene as u16).to_ne_bytes()));
    } else {
        bytes.extend(cast_slice(genes));
    }
    put(values, |value| value as u8, bytes)
        .or_else(|| put(values, |value| value as u16, bytes))
        .or_else(|| put(values, |value| value as f32, bytes))
        .unwrap_or_else(|| {
            bytes.extend(cast_slice(values));
            8
        })
}

fn numbers<T: Pod + Into<U>, U>(bytes: &[u8]) -> impl Iterator<Item = U> {
    bytes.chunks_exact(size_of::<T>()).map(|bytes| pod_read_unaligned::<T>(bytes).into())
}

/// Returns the positions of the wanted genes.
fn decode_genes<T: Pod + Into<u32>, const N: usize>(
    bytes: &[u8],
    wanted: &Range<usize>,
    genes: &mut Vec<u32>,
) -> Range<usize> {
    let all = bytes.as_chunks::<N>().0;
    let seek = |gene: usize| {
        all.partition_point(|bytes| (pod_read_unaligned::<T>(bytes).into() as usize) < gene)
    };
    let span = seek(wanted.start)..seek(wanted.end);
    genes.extend(numbers::<T, u32>(all[span.clone()].as_flattened()));
    span
}

/// Threads and forked processes share the file, so no read may rely on its cursor.
#[cfg(unix)]
fn read_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, bytes, offset)
}

#[cfg(windows)]
fn read_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    let len = std::os::windows::fs::FileExt::seek_read(file, bytes, offset)?;
    if len == bytes.len() { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

impl Counts for Store {
    fn n_genes(&self) -> usize {
        self.n_genes
    }

    fn n_cells(&self) -> usize {
        self.value_bytes.len()
    }

    fn read(&self, cells: &[usize], genes: Range<usize>) -> Result<Block<'_>> {
        Error::unless(cells.iter().all(|&cell| cell < self.n_cells()), "cells")?;
        let stored: u64 =
            cells.iter().map(|&cell| self.offsets[cell + 1] - self.offsets[cell]).sum();
        let most = (stored as usize / 3).min(cells.len() * genes.len());
        let mut entries = (Vec::with_capacity(most), Vec::with_capacity(most));
        let (mut spans, mut buffer) = (Vec::with_capacity(cells.len()), Vec::new());
        let page = |cell: usize| self.offsets[cell] / READ_BYTES;
        for run in cells.chunk_by(|&cell, &next| next == cell + 1 && page(cell) == page(next)) {
            let first = self.offsets[run[0]];
            let place = |cell: usize| (self.offsets[cell] - first) as usize;
            let len = place(run[0] + run.len());
            buffer.resize(len.max(buffer.len()), 0);
            read_at(&self.file, &mut buffer[..len], first).map_err(Error::scratch)?;
            for &cell in run {
                let start = entries.0.len();
                self.decode(cell, &buffer[place(cell)..place(cell + 1)], &genes, &mut entries);
                spans.push(start..entries.0.len());
            }
        }
        Ok(Block { genes: Cow::Owned(entries.0), values: Cow::Owned(entries.1), spans })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Monitor;
    use crate::testing::Matrix;

    #[test]
    fn every_read_equals_that_of_the_source() {
        for n_genes in [300, 70_000] {
            let kinds = [0.0, 255.0, 65_535.0, 0.5, -1e9, 0.1];
            let value =
                |gene: usize, cell: usize| kinds[cell % 6] * f64::from((gene + cell) % 7 < 3);
            let matrix = Matrix::from_fn(n_genes, 13, value);
            let path =
                std::env::temp_dir().join(format!("limpid-{}-{n_genes}", std::process::id()));
            let mut store = Store::create(&path, n_genes).unwrap();
            assert!(!path.exists());
            (0..2).for_each(|_| {
                store.append(&matrix.counts(), Monitor::default().progress()).unwrap()
            });
            let pairs = |block: Block<'_>| -> Vec<Vec<_>> {
                block.cells().map(|cell| cell.iter().collect()).collect()
            };
            for cells in [(0..26).collect(), vec![25, 3, 3, 4, 0], vec![]] {
                let originals: Vec<usize> = cells.iter().map(|cell| cell % 13).collect();
                for genes in [0..n_genes, 5..5, 17..n_genes - 1] {
                    let expected = pairs(matrix.counts().read(&originals, genes.clone()).unwrap());
                    assert_eq!(pairs(store.read(&cells, genes).unwrap()), expected);
                }
            }
        }
    }
}
