//! Reads the ids once for all of a page's breakdowns. The rollups of all days are first merged by
//! every dimension that the page shows, and each breakdown then reads those few rows.

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use datafusion::error::DataFusionError::ResourcesExhausted;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::prelude::DataFrame;
use itertools::Itertools;
use uptake_query::{Dimension, QueryError, Selection, of_rollups};

use super::measure::Measure;
use super::measure_set::MeasureSet;

/// The most merged rollups. With more, merging saves nothing.
const MAX_ROWS: usize = 10_000;
/// The columns that `figures.sql` filters on, which merging must keep apart.
const ALIKE: [&str; 10] = [
    "is_write",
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

/// A selection's rollups, merged over all days by a few dimensions and held in memory.
pub struct MergedRollups {
    dimensions: Vec<Dimension>,
    measures: MeasureSet,
    rollups: RecordBatch,
    _memory: MemoryReservation,
}

impl MergedRollups {
    /// Gives `None` if the result would be too large to save any work, or to hold.
    pub async fn read(
        selection: &Selection<'_>,
        dimensions: &[Dimension],
        measures: &[Measure],
    ) -> Result<Option<Self>, QueryError> {
        let can_merge_by =
            |dimension: &Dimension| dimension.is_in_rollups() && !dimension.is_time();
        let dimensions = Vec::from_iter(dimensions.iter().copied().filter(can_merge_by));
        let measures = MeasureSet::of(measures);
        let keys = dimensions
            .iter()
            .map(|dimension| dimension.sql())
            .chain(ALIKE.map(Into::into))
            .unique()
            .join(", ");
        let sums = measures.merge_sql().chain([SUMS]).join(", ");
        let sql = format!("SELECT {keys}, {sums} FROM selected GROUP BY {keys} LIMIT {MAX_ROWS}");
        let batches = match selection.query(selection.call_rollups()?, &sql).await?.collect().await
        {
            // Each breakdown alone holds fewer ids, and may still fit.
            Err(error) if matches!(error.find_root(), ResourcesExhausted(_)) => return Ok(None),
            batches => batches?,
        };
        if !(1..MAX_ROWS).contains(&batches.iter().map(RecordBatch::num_rows).sum()) {
            return Ok(None);
        }
        let rollups = concat_batches(batches[0].schema_ref(), &batches)?;
        let memory = selection.snapshot.reservation("a page's merged rollups");
        let fits = memory.try_grow(rollups.get_array_memory_size()).is_ok();
        Ok(fits.then_some(Self { dimensions, measures, rollups, _memory: memory }))
    }

    pub(super) fn can_answer(&self, dimensions: &[Dimension], measures: MeasureSet) -> bool {
        measures.is_subset_of(self.measures)
            && dimensions.iter().all(|dimension| self.dimensions.contains(dimension))
    }

    pub(super) fn rows(&self, selection: &Selection) -> Result<DataFrame, QueryError> {
        of_rollups(selection.snapshot.context().read_batch(self.rollups.clone())?, [])
    }
}
