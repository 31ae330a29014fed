//! One pass over the ids for all of a page's breakdowns. Tallies merge, so those of all days are first
//! merged by every key that the page shows, and each breakdown then reads those few.

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use datafusion::error::DataFusionError::ResourcesExhausted;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::prelude::DataFrame;
use itertools::Itertools;

use super::Costly;
use crate::tallies::of_tallies;
use crate::{Key, QueryError, Selection};

/// With more, merging saves nothing.
const MOST_ROWS: usize = 10_000;
/// What `figures.sql` tells calls apart by.
const ALIKE: [&str; 9] = [
    "status",
    "tier",
    "cause",
    "client",
    "has_duration",
    "has_user",
    "erased",
    "has_session",
    "errors_visible",
];
const SUMS: &str = "sum(weight) AS weight, sum(total_ms) AS total_ms, sum(total_downstream_ms) AS total_downstream_ms, \
                    sum(seen) AS seen, max(call_weight) AS call_weight";

pub(crate) struct Fold {
    keys: Vec<Key>,
    costly: Costly,
    tallies: RecordBatch,
    _memory: MemoryReservation,
}

impl Selection<'_> {
    /// Makes totals and breakdowns quicker, where they take no other keys and figures than these.
    pub async fn fold(&self, keys: &[Key], figures: &[&str]) -> Result<(), QueryError> {
        let (keys, costly) = (
            Vec::from_iter(keys.iter().copied().filter(|it| it.is_tallied() && !it.is_time())),
            Costly::among(figures),
        );
        let alike =
            keys.iter().map(|key| key.sql()).chain(ALIKE.map(Into::into)).unique().join(", ");
        let sums = costly.lists().chain([SUMS]).join(", ");
        let sql =
            format!("SELECT {alike}, {sums} FROM selected GROUP BY {alike} LIMIT {MOST_ROWS}");
        let batches = match self.query(self.tallied_calls()?, &sql).await?.collect().await {
            // Each breakdown alone holds fewer ids.
            Err(error) if matches!(error.find_root(), ResourcesExhausted(_)) => return Ok(()),
            batches => batches?,
        };
        if (1..MOST_ROWS).contains(&batches.iter().map(RecordBatch::num_rows).sum()) {
            let tallies = concat_batches(batches[0].schema_ref(), &batches)?;
            let memory = self.snapshot.reservation("a page's merged tallies");
            if memory.try_grow(tallies.get_array_memory_size()).is_ok() {
                _ = self.folded.set(Fold { keys, costly, tallies, _memory: memory });
            }
        }
        Ok(())
    }

    /// Tallies of the calls that are enough for the selection's figures by these keys.
    pub(super) fn tallies_by(&self, keys: &[Key]) -> Result<DataFrame, QueryError> {
        let is_enough = |fold: &&Fold| {
            self.costly.is_within(fold.costly) && keys.iter().all(|it| fold.keys.contains(it))
        };
        match self.folded.get().filter(is_enough) {
            Some(fold) => of_tallies(self.snapshot.context().read_batch(fold.tallies.clone())?, []),
            None => self.tallied_calls(),
        }
    }
}
