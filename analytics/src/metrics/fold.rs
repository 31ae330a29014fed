//! One pass over the ids for all of a page's breakdowns. Tallies merge, so those of all days are first
//! merged by every key that the page shows, and each breakdown then reads those few.

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use datafusion::error::DataFusionError::ResourcesExhausted;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::prelude::DataFrame;
use itertools::Itertools;

use super::MeasureSet;
use crate::rollups::of_rollups;
use crate::{Dimension, QueryError, Selection};

/// With more, merging saves nothing.
const MAX_ROWS: usize = 10_000;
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
    keys: Vec<Dimension>,
    measures: MeasureSet,
    rollups: RecordBatch,
    _memory: MemoryReservation,
}

impl Selection<'_> {
    /// Makes totals and breakdowns quicker, where they take no other keys and figures than these.
    pub async fn fold(&self, keys: &[Dimension], figures: &[&str]) -> Result<(), QueryError> {
        let (keys, measures) = (
            Vec::from_iter(keys.iter().copied().filter(|it| it.is_in_rollups() && !it.is_time())),
            MeasureSet::among(figures),
        );
        let alike =
            keys.iter().map(|key| key.sql()).chain(ALIKE.map(Into::into)).unique().join(", ");
        let sums = measures.lists().chain([SUMS]).join(", ");
        let sql = format!("SELECT {alike}, {sums} FROM selected GROUP BY {alike} LIMIT {MAX_ROWS}");
        let batches = match self.query(self.call_rollups()?, &sql).await?.collect().await {
            // Each breakdown alone holds fewer ids.
            Err(error) if matches!(error.find_root(), ResourcesExhausted(_)) => return Ok(()),
            batches => batches?,
        };
        if (1..MAX_ROWS).contains(&batches.iter().map(RecordBatch::num_rows).sum()) {
            let rollups = concat_batches(batches[0].schema_ref(), &batches)?;
            let memory = self.snapshot.reservation("a page's merged tallies");
            if memory.try_grow(rollups.get_array_memory_size()).is_ok() {
                _ = self.folded.set(Fold { keys, measures, rollups, _memory: memory });
            }
        }
        Ok(())
    }

    /// Tallies of the calls that are enough for the selection's figures by these keys.
    pub(super) fn rollups_by(&self, keys: &[Dimension]) -> Result<DataFrame, QueryError> {
        let is_enough = |fold: &&Fold| {
            self.measures.is_within(fold.measures) && keys.iter().all(|it| fold.keys.contains(it))
        };
        match self.folded.get().filter(is_enough) {
            Some(fold) => of_rollups(self.snapshot.context().read_batch(fold.rollups.clone())?, []),
            None => self.call_rollups(),
        }
    }
}
