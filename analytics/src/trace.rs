//! The spans of one trace.

use chrono::{DateTime, Utc};
use datafusion::prelude::*;
use serde::Deserialize;
use uptake_schemas::Table;

use crate::scan::scan;
use crate::sql::collect;
use crate::{QueryError, Snapshot};

const MOST_SPANS: usize = 500;

#[derive(Debug, Deserialize)]
pub struct TraceSpan {
    pub time: DateTime<Utc>,
    pub duration_ns: Option<i64>,
    pub service: String,
    pub name: String,
    pub status: String,
    pub attributes: uptake_schemas::Attributes,
}

impl Snapshot {
    /// The first of them, in order of time.
    pub async fn trace(&self, id: &str) -> Result<Vec<TraceSpan>, QueryError> {
        let spans = scan(&self.context(), &self.draft, Table::Spans, |_| true)?
            .filter(col("trace_id").eq(lit(id.to_ascii_lowercase())).and(not(col("superseded"))))?
            .select_columns(&["time", "duration_ns", "service", "name", "status", "attributes"])?;
        collect(spans.sort_by(vec![col("time")])?.limit(0, Some(MOST_SPANS))?).await
    }
}
