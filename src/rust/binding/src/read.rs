//! Typed, borrowed views of R values. They are taken on R's thread; workers see only the slices.

use extendr_api::AsTypedSlice;
use extendr_api::prelude::*;
use limpid_core::counts::Csc;
use limpid_core::{Error, Result};
use ndarray::ArrayView2;

use crate::borrow::{Element, elements};
use crate::store::Source;

/// A named R list. Its elements live as long as it does, and R never moves them.
pub struct Fields(Vec<(&'static str, Robj)>);

impl Fields {
    /// Anything but a list has no fields.
    pub fn new(list: &Robj) -> Self {
        Self(list.as_list().map(|list| list.iter().collect()).unwrap_or_default())
    }

    /// `None` if the field is absent or `NULL`.
    pub fn find(&self, name: &str) -> Option<&Robj> {
        self.0.iter().find(|(key, value)| *key == name && !value.is_null()).map(|(_, value)| value)
    }

    fn get<'a, T>(
        &'a self,
        name: &'static str,
        view: impl FnOnce(&'a Robj) -> Option<T>,
    ) -> Result<T> {
        self.find(name).and_then(view).ok_or(Error::Invalid(name))
    }

    /// Reads a field that may be absent.
    pub fn optional<'a, T>(
        &'a self,
        name: &'static str,
        read: fn(&'a Self, &'static str) -> Result<T>,
    ) -> Result<Option<T>> {
        self.find(name).map(|_| read(self, name)).transpose()
    }

    pub fn reals(&self, name: &'static str) -> Result<&[f64]> {
        self.get(name, |value| value.as_real_slice())
    }

    /// An R matrix, with its columns as rows.
    pub fn table(&self, name: &'static str) -> Result<ArrayView2<'_, f64>> {
        self.matrix(name)
    }

    pub fn matrix<T: Element>(&self, name: &'static str) -> Result<ArrayView2<'_, T>> {
        self.get(name, |value| {
            ArrayView2::from_shape((value.ncols(), value.nrows()), elements(value)?).ok()
        })
    }

    /// Integers that count from zero.
    pub fn codes(&self, name: &'static str) -> Result<&[u32]> {
        self.get(name, unsigned)
    }

    /// Integers that count from one in R.
    pub fn indices(&self, name: &'static str) -> Result<Vec<usize>> {
        self.codes(name)?
            .iter()
            .map(|&index| (index as usize).checked_sub(1).ok_or(Error::Invalid(name)))
            .collect()
    }

    /// Integers as flags: true where they are not zero.
    pub fn marks(&self, name: &'static str) -> Result<Vec<bool>> {
        Ok(self.codes(name)?.iter().map(|&mark| mark != 0).collect())
    }

    pub fn number(&self, name: &'static str) -> Result<f64> {
        self.get(name, |value| value.as_real().or(value.as_integer().map(f64::from)))
    }

    pub fn size(&self, name: &'static str) -> Result<usize> {
        self.number(name).map(|number| number as usize)
    }

    pub fn seed(&self, name: &'static str) -> Result<u64> {
        self.number(name).map(|number| number as i64 as u64)
    }

    pub fn flag(&self, name: &'static str) -> Result<bool> {
        self.get(name, |value| value.as_bool())
    }

    pub fn text(&self, name: &'static str) -> Result<&str> {
        self.get(name, |value| value.as_str())
    }

    pub fn nested(&self, name: &'static str) -> Result<Self> {
        self.get(name, |value| Some(Self::new(value)))
    }

    /// Every element, in order, as a list of its own.
    pub fn each(&self) -> impl Iterator<Item = Self> {
        self.0.iter().map(|(_, value)| Self::new(value))
    }

    pub fn function(&self, name: &'static str) -> Result<Function> {
        self.get(name, |value| value.as_function())
    }

    /// A dgCMatrix or a store.
    pub fn counts(&self, name: &'static str) -> Result<Source<'_>> {
        match self.get(name, Some)?.get_attrib("handle") {
            Some(handle) => Source::stored(handle),
            None => self.sparse(name).map(Source::Borrowed),
        }
    }

    /// The slots of a dgCMatrix, without a copy.
    pub fn sparse(&self, name: &'static str) -> Result<Csc<'_>> {
        let matrix = self.get(name, Some)?;
        let integers = |slot: &str| unsigned(&matrix.get_attrib(slot)?);
        let slots = || {
            Some((
                integers("Dim")?,
                integers("p")?,
                integers("i")?,
                matrix.get_attrib("x")?.as_typed_slice()?,
            ))
        };
        match slots() {
            Some((&[n_genes, n_cells], offsets, genes, values))
                if offsets.len() == n_cells as usize + 1 =>
            {
                Csc::new(n_genes as usize, offsets, genes, values)
            }
            _ => Err(Error::Malformed { cell: None }),
        }
    }
}

/// Negative values and `NA` become indices too large for anything, which the core refuses.
fn unsigned<'a>(vector: &Robj) -> Option<&'a [u32]> {
    vector.as_integer_slice().map(bytemuck::cast_slice)
}
