//! Named R lists as structs. Each list that crosses from R is declared once, with [`fields!`].

use std::ops::Deref;

use extendr_api::prelude::*;
use ndarray::ArrayView2;

use crate::borrow::{Value, kind};
use crate::failure::{Failure, Fault, Outcome};

/// Declares the fields of a list; any other is refused. `cell_totals` is `cellTotals` in R, and an
/// `Option` may be absent or `NULL`.
///
/// A `#[stored]` field comes from a fit or a lazy assay, so a fault in it is damage and not a bug. A
/// `#[flat]` field is a struct whose own fields stand in the same list.
macro_rules! fields {
    ($(
        $(#[$doc:meta])*
        $visible:vis struct $name:ident$(<$life:lifetime>)? {
            $($(#[$how:ident])? $field:ident: $type:ty,)*
        }
    )*) => {$(
        $(#[$doc])*
        $visible struct $name$(<$life>)? {
            $($visible $field: $type,)*
        }

        $crate::fields::fields!(@take $name [$($life)? 'a] [$($life)?] $($field $($how)?,)*);
    )*};
    (@take $name:ident [$life:lifetime $($spare:lifetime)?] [$($own:lifetime)?] $($field:ident $($how:ident)?,)*) => {
        impl<$life> $crate::fields::Fields<$life> for $name$(<$own>)? {
            fn take(list: &mut $crate::fields::Named<$life>) -> $crate::failure::Outcome<Self> {
                Ok(Self { $($field: $crate::fields::fields!(@field list $field $($how)?),)* })
            }
        }
    };
    (@field $list:ident $field:ident) => { $list.field(stringify!($field))? };
    (@field $list:ident $field:ident stored) => { $list.stored(stringify!($field))? };
    (@field $list:ident $field:ident flat) => { $crate::fields::Fields::take($list)? };
}

/// Declares the words that stand for the values of a type; any other is refused.
macro_rules! words {
    ($type:ty { $($word:literal => $value:expr,)* }) => {
        impl $crate::fields::Read<'_> for $type {
            fn read(value: $crate::borrow::Value<'_>) -> $crate::failure::Outcome<Self> {
                match <&str as $crate::fields::Read>::read(value)? {
                    $($word => Ok($value),)*
                    _ => Err($crate::failure::Failure::unfit("")),
                }
            }
        }
    };
}

pub(crate) use {fields, words};

/// The type of a field.
pub trait Read<'a>: Sized {
    fn read(value: Value<'a>) -> Outcome<Self>;
}

/// A struct that takes its fields out of a list.
pub trait Fields<'a>: Sized {
    fn take(list: &mut Named<'a>) -> Outcome<Self>;
}

/// The fields of a list that are yet to be taken.
pub struct Named<'a> {
    left: Vec<(&'a [u8], Value<'a>)>,
    /// Whether a stored field was given.
    pub has_stored: bool,
}

impl<'a> Named<'a> {
    pub fn new(list: Value<'a>) -> Outcome<Self> {
        let mut names = list.attribute("names").and_then(Value::strings).into_iter().flatten();
        let left =
            fit(list.items())?.map(|item| (names.next().flatten().unwrap_or_default(), item));
        Ok(Self { left: left.collect(), has_stored: false })
    }

    pub fn field<T: Read<'a>>(&mut self, name: &str) -> Outcome<T> {
        T::read(self.remove(name)).map_err(|failure| within(name, failure))
    }

    pub fn stored<T: Read<'a>>(&mut self, name: &str) -> Outcome<T> {
        let value = self.remove(name);
        self.has_stored |= value.kind() != kind::NULL;
        T::read(value).map_err(|failure| match within(name, failure) {
            Failure::Field { path, fault: Fault::Unfit } => {
                Failure::Field { path, fault: Fault::Damaged }
            }
            other => other,
        })
    }

    /// Refuses whatever was not taken, which includes a second field of the same name.
    pub fn finish(&self) -> Outcome<()> {
        self.left.first().map_or(Ok(()), |(name, _)| {
            Err(Failure::Field {
                path: String::from_utf8_lossy(name).into(),
                fault: Fault::Unknown,
            })
        })
    }

    /// For a list whose names are data.
    pub fn into_pairs(self) -> Vec<(&'a [u8], Value<'a>)> {
        self.left
    }

    fn remove(&mut self, name: &str) -> Value<'a> {
        let found = self.left.iter().position(|(key, _)| key.iter().copied().eq(camel_case(name)));
        found.map_or_else(Value::null, |at| self.left.remove(at).1)
    }
}

fn camel_case(name: &str) -> impl Iterator<Item = u8> {
    name.trim_start_matches('_').split('_').enumerate().flat_map(|(word, letters)| {
        let raise = move |(at, letter): (usize, u8)| {
            if word > 0 && at == 0 { letter.to_ascii_uppercase() } else { letter }
        };
        letters.bytes().enumerate().map(raise)
    })
}

fn within(name: &str, mut failure: Failure) -> Failure {
    if let Failure::Field { path, .. } = &mut failure {
        let name: String = camel_case(name).map(char::from).collect();
        *path = if path.is_empty() { name } else { format!("{name}${path}") };
    }
    failure
}

/// The struct that holds the value will name it.
pub fn fit<T>(found: Option<T>) -> Outcome<T> {
    found.ok_or_else(|| Failure::unfit(""))
}

/// For an optional field that the others call for.
pub fn required<T>(field: Option<T>, name: &str) -> Outcome<T> {
    field.ok_or_else(|| Failure::unfit(name))
}

impl<'a, T: Fields<'a>> Read<'a> for T {
    fn read(value: Value<'a>) -> Outcome<Self> {
        let mut list = Named::new(value)?;
        let fields = T::take(&mut list)?;
        list.finish().map(|()| fields)
    }
}

impl<'a, T: Fields<'a>> Read<'a> for Vec<T> {
    fn read(value: Value<'a>) -> Outcome<Self> {
        fit(value.items())?.map(T::read).collect()
    }
}

impl<'a, T: Read<'a>> Read<'a> for Option<T> {
    fn read(value: Value<'a>) -> Outcome<Self> {
        (value.kind() != kind::NULL).then(|| T::read(value)).transpose()
    }
}

/// An R matrix, with its columns as rows.
pub type Table<'a, T = f64> = ArrayView2<'a, T>;

/// A field that a recipe holds for R's own use. Its name starts with `_` here.
pub type Unused<'a> = Value<'a>;

/// Positions count from one in R, and from zero here.
pub struct Positions(pub Vec<usize>);

/// The same, with `None` for `NA`.
pub struct Matches(pub Vec<Option<usize>>);

/// The same for the levels of a factor, where `NA` becomes a level too large for anything.
pub struct Levels(pub Vec<u32>);

impl Deref for Positions {
    type Target = [usize];

    fn deref(&self) -> &[usize] {
        &self.0
    }
}

fn position(code: u32) -> Option<usize> {
    (code as i32 > 0).then(|| code as usize - 1)
}

fn matched(code: u32) -> Option<Option<usize>> {
    if (code as i32).is_na() { Some(None) } else { position(code).map(Some) }
}

/// This runs before any check of memory, and may be as long as the cells.
fn each<T>(value: Value<'_>, convert: impl Fn(u32) -> Option<T>) -> Outcome<Vec<T>> {
    let (codes, mut all) = (fit(value.integers())?, Vec::new());
    all.try_reserve_exact(codes.len())
        .map_err(|_| Failure::Memory(codes.len() * size_of::<T>()))?;
    fit(codes.iter().try_for_each(|&code| convert(code).map(|one| all.push(one))))?;
    Ok(all)
}

fn number(value: Value<'_>) -> Option<f64> {
    match (value.reals(), value.integers()) {
        (Some(&[real]), _) if !real.is_nan() => Some(real),
        (_, Some(&[whole])) if !(whole as i32).is_na() => Some(f64::from(whole as i32)),
        _ => None,
    }
}

/// A vector without dimensions is one column.
fn table<'a, T>(value: Value<'a>, elements: &'a [T]) -> Option<Table<'a, T>> {
    let shape = match value.attribute("dim").and_then(Value::integers) {
        Some(&[rows, columns]) => (columns as usize, rows as usize),
        _ => (1, elements.len()),
    };
    ArrayView2::from_shape(shape, elements).ok()
}

macro_rules! readers {
    ($value:ident: $($type:ty => $view:expr,)*) => {$(
        impl<'a> Read<'a> for $type {
            fn read($value: Value<'a>) -> Outcome<Self> {
                fit($view)
            }
        }
    )*};
}

readers! { value:
    Value<'a> => Some(value),
    f64 => number(value),
    // A size, for which `Inf` is the largest.
    usize => number(value).filter(|&size| size >= 0.0).map(|size| size as usize),
    // A seed.
    u64 => number(value).map(|seed| seed as i64 as u64),
    bool => value.robj().as_bool(),
    &'a str => value.strings().filter(|all| all.len() == 1).and_then(|mut all| str::from_utf8(all.next()??).ok()),
    Function => value.robj().as_function(),
    &'a [f64] => value.reals(),
    // Codes that count from zero, as only those of recipes do.
    &'a [u32] => value.integers(),
    Table<'a> => value.reals().and_then(|all| table(value, all)),
    Table<'a, u8> => value.bytes().and_then(|all| table(value, all)),
    Vec<usize> => Some(each(value, |size| usize::try_from(size as i32).ok())?),
    // Marks: true where they are not zero.
    Vec<bool> => value.integers().or(value.logicals()).map(|all| all.iter().map(|&mark| mark != 0).collect()),
    Positions => Some(Positions(each(value, position)?)),
    Matches => Some(Matches(each(value, matched)?)),
    Levels => Some(Levels(each(value, |code| Some(matched(code)?.map_or(code, |level| level as u32)))?)),
}
