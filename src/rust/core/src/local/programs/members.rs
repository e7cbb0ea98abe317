//! The cells or the genes that are in a program, each with a probability.

use crate::logistic::{logistic, softplus};

/// At these log odds, a probability of 0.02, one stops being a member.
pub const LEAST_ODDS: f32 = -3.9;
/// The cells and the genes that a program is expected to have, and the most that is expected of either.
const EXPECTED: (f32, f32) = (20.0, 30.0);
const MOST_SHARE: f32 = 0.01;

/// The log odds of being a member, before any evidence.
#[derive(Clone, Copy)]
pub struct Priors {
    pub cell: f32,
    pub gene: f32,
}

impl Priors {
    pub fn new(n_cells: f32, n_genes: f32) -> Self {
        let odds = |expected: f32, total: f32| (expected / total).min(MOST_SHARE).ln();
        Self { cell: odds(EXPECTED.0, n_cells), gene: odds(EXPECTED.1, n_genes) }
    }
}

#[derive(Clone, Copy)]
pub struct Member {
    pub index: usize,
    pub odds: f32,
    pub share: f32,
}

impl Member {
    pub fn new(index: usize, odds: f32) -> Self {
        Self { index, odds, share: logistic(odds.into()) as f32 }
    }

    /// The probability, had `evidence` not been seen.
    pub fn without(&self, evidence: f32) -> f32 {
        let odds = self.odds - evidence;
        if odds > LEAST_ODDS { logistic(odds.into()) as f32 } else { 0.0 }
    }
}

/// By rising index.
#[derive(Clone, Default)]
pub struct Members(pub Vec<Member>);

impl Members {
    /// From the log odds of all, in order.
    pub fn of(odds: impl Iterator<Item = f32>) -> Self {
        let likely = odds.enumerate().filter(|&(_, odds)| odds > LEAST_ODDS);
        Self(likely.map(|(index, odds)| Member::new(index, odds)).collect())
    }

    #[must_use]
    pub fn likeliest(mut self, most: usize) -> Self {
        if self.0.len() > most {
            self.0.select_nth_unstable_by(most, |a, b| b.odds.total_cmp(&a.odds));
            self.0.truncate(most);
            self.0.sort_by_key(|member| member.index);
        }
        self
    }

    /// Those that are more likely in than not, the likeliest first.
    pub fn listed(&self) -> Vec<usize> {
        let mut likely: Vec<_> = self.0.iter().filter(|member| member.odds > 0.0).collect();
        likely.sort_by(|a, b| b.odds.total_cmp(&a.odds));
        likely.into_iter().map(|member| member.index).collect()
    }

    /// The share of the smaller that is in both.
    fn overlap(&self, other: &Self) -> f32 {
        let (mut rest, mut both) = (other.0.iter().peekable(), 0.0);
        for member in &self.0 {
            while rest.next_if(|other| other.index < member.index).is_some() {}
            if let Some(same) = rest.next_if(|other| other.index == member.index) {
                both += member.share.min(same.share);
            }
        }
        let size = |members: &Self| members.0.iter().map(|member| member.share).sum::<f32>();
        if both > 0.0 { both / size(self).min(size(other)) } else { 0.0 }
    }
}

#[derive(Clone, Default)]
pub struct Candidate {
    pub cells: Members,
    pub genes: Members,
    pub score: f32,
}

impl Candidate {
    /// The `cells` must follow from the `genes`.
    pub fn new(cells: Members, genes: Members, priors: Priors) -> Self {
        let of_cell = |cell: &Member| softplus(cell.odds.into());
        let of_gene = |gene: &Member| {
            softplus(gene.odds.into()) - f64::from(gene.share * (gene.odds - priors.gene))
        };
        let score = cells.0.iter().map(of_cell).chain(genes.0.iter().map(of_gene)).sum::<f64>();
        Self { cells, genes, score: score as f32 }
    }

    /// The score, less a unit for each likely member. Real counts stray from their law, and a large program
    /// could be pieced together from the little evidence that this adds to each entry.
    pub fn net_score(&self) -> f32 {
        let members = self.cells.0.iter().chain(&self.genes.0);
        self.score - members.filter(|member| member.odds > 0.0).count() as f32
    }

    /// Whether the two share a quarter of their entries.
    pub fn repeats(&self, other: &Self) -> bool {
        let genes = self.genes.overlap(&other.genes);
        genes > 0.25 && genes * self.cells.overlap(&other.cells) > 0.25
    }
}

/// The best of `candidates` that repeat no better one.
pub fn best_distinct<T>(
    mut all: Vec<T>,
    most: usize,
    candidate: impl Fn(&T) -> &Candidate,
) -> Vec<T> {
    all.sort_by(|a, b| candidate(b).score.total_cmp(&candidate(a).score));
    let mut kept: Vec<T> = Vec::new();
    for next in all {
        if kept.len() < most
            && !kept.iter().any(|better| candidate(&next).repeats(candidate(better)))
        {
            kept.push(next);
        }
    }
    kept
}
