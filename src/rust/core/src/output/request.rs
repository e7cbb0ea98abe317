//! What is asked of a method that has a posterior for each entry.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Summary {
    Mean,
    Variance,
    /// Only for [`Quantity::Molecules`].
    Mode,
    Sample,
}

/// What the posterior is of.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Quantity {
    /// The true count m.
    Molecules,
    /// The Poisson rate behind the observed count: expected counts at the cell's own depth.
    Counts,
}

#[derive(Debug, Clone, Copy)]
pub struct Request {
    pub quantity: Quantity,
    pub summary: Summary,
    /// Used in place of `summary` at the zeros of gated models.
    pub zero_summary: Summary,
    pub seed: u64,
    /// Numbers the independent data sets that one seed gives.
    pub draw: usize,
}
