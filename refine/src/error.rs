//! The errors of refining spans and of opening the tables for a query.

use uptake_store::StoreError;

/// Why spans could not be refined, or the tables could not be opened for a query.
#[derive(Debug, thiserror::Error)]
pub enum RefineError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(
        "{spans} spans are waiting to be refined, more than the {limit} that a query can refine; \
         wait for `uptake serve` to catch up, or run `uptake rebuild`"
    )]
    Backlog { spans: usize, limit: usize },
    #[error(
        "the calls must be recomputed after an upgrade, a repair or a new mapping; a running `uptake serve` is doing that, or else run `uptake rebuild`"
    )]
    Outdated,
}
