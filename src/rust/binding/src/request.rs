//! What a recipe asks of a posterior, whether its prior is local or not.

use limpid_core::output::{Quantity, Request, Summary};

use crate::fields::{fields, words};

words!(Summary {
    "mean" => Self::Mean,
    "variance" => Self::Variance,
    "mode" => Self::Mode,
    "sample" => Self::Sample,
});

fields! {
    pub struct Asked {
        summary: Summary,
        seed: Option<u64>,
        // The number of the data set, from zero.
        draw: usize,
    }
}

impl Asked {
    pub fn request(&self, quantity: Quantity, zero_summary: Summary) -> Request {
        let Self { summary, seed, draw } = *self;
        Request { quantity, summary, zero_summary, seed: seed.unwrap_or_default(), draw }
    }
}
