//! Counts the spans of large traces across requests, so that no trace grows without limit.

use quick_cache::sync::Cache;
use uptake_schemas::{Timestamp, TraceId};

/// The most spans that one trace may have on one UTC day. A refine pass holds in memory the whole of
/// every trace that it adds spans to.
const MAX_SPANS_IN_A_TRACE: u32 = 100_000;
const TRACES_REMEMBERED: usize = 10_000;
/// A trace with fewer spans than this in one request is not worth remembering.
const REMEMBERED_FROM: u32 = 16;

/// A trace, and the UTC midnight that starts the day of its spans.
type TraceDay = (TraceId, Timestamp);

/// The number of spans stored so far for each recent large trace.
pub struct TraceSizes(Cache<TraceDay, u32>);

/// The number of spans that each trace has in one batch.
#[derive(Debug, Default)]
pub struct TraceCounts(foldhash::HashMap<TraceDay, u32>);

impl Default for TraceSizes {
    fn default() -> Self {
        Self(Cache::new(TRACES_REMEMBERED))
    }
}

impl TraceSizes {
    /// Adds the counts of a batch. Call it once the batch is stored, since a batch that failed is
    /// sent again.
    pub fn add(&self, counts: TraceCounts) {
        for (trace, spans) in counts.0 {
            self.0.insert(trace, self.spans_in(&trace) + spans);
        }
    }

    fn spans_in(&self, trace: &TraceDay) -> u32 {
        self.0.get(trace).unwrap_or(0)
    }
}

impl TraceCounts {
    /// Counts one more span. Returns false, and counts nothing, if its trace is full.
    pub(crate) fn try_count(&mut self, id: TraceId, time: Timestamp, stored: &TraceSizes) -> bool {
        let trace = (id, time.utc_midnight());
        let in_batch = self.0.entry(trace).or_default();
        let is_full = *in_batch >= REMEMBERED_FROM
            && *in_batch + stored.spans_in(&trace) >= MAX_SPANS_IN_A_TRACE;
        *in_batch += u32::from(!is_full);
        !is_full
    }

    /// Drops the traces that are too small to be worth remembering.
    pub(crate) fn only_large(self) -> Self {
        Self(self.0.into_iter().filter(|&(_, spans)| spans >= REMEMBERED_FROM).collect())
    }

    pub(crate) fn append(&mut self, other: Self) {
        for (trace, spans) in other.0 {
            *self.0.entry(trace).or_default() += spans;
        }
    }
}
