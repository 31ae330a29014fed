//! Lists that start with the newest rows. They read only the end of the range, however long it is.

use std::time::Duration;

use chrono::{DateTime, Utc};
use datafusion::prelude::DataFrame;
use serde::Deserialize;
use uptake_query::expr::is_during;
use uptake_query::{FromRow, PagedRows, QueryError, RowRange, Selection, collect};
use uptake_schemas::Timestamp;

/// The first try covers this many times the wanted rows, if those came at an even rate.
const MARGIN: f64 = 3.0;
/// How much longer each further try is.
const GROWTH: u32 = 8;

/// How many rows some rollups stand for, and when those came.
#[derive(Default, Deserialize)]
pub(super) struct Extent {
    pub rows: usize,
    first: Option<DateTime<Utc>>,
    last: Option<DateTime<Utc>>,
}

impl Extent {
    pub async fn of(selection: &Selection<'_>, rollups: DataFrame) -> Result<Self, QueryError> {
        let sql = "SELECT coalesce(sum(seen), 0) AS rows, min(time) AS first, max(last_time) AS last FROM selected";
        selection.fetch_one(rollups, sql).await
    }

    /// The time just after the last row.
    pub fn end(&self) -> Option<Timestamp> {
        self.last.map(|last| Timestamp::from(last) + Duration::from_nanos(1))
    }

    /// Ever earlier times to read from, in order to find the newest `share` of the rows. The last one
    /// covers them all.
    pub fn starts(&self, share: f64) -> Vec<Timestamp> {
        let Some((first, last)) = self.first.zip(self.last) else { return Vec::new() };
        let whole = (last - first).to_std().unwrap_or_default();
        let shortest = whole.mul_f64((MARGIN * share).min(1.0)).max(Duration::from_secs(1));
        let lengths = std::iter::successors(Some(shortest), |length| Some(*length * GROWTH));
        let starts = lengths
            .take_while(|length| *length < whole)
            .map(|length| Timestamp::from(last) - length);
        starts.chain([first.into()]).collect()
    }
}

/// Some of `rows`, as `sql` lists them. It must keep every row, and order them by falling time.
/// `rollups` are the same rows summed up.
pub(super) async fn newest_first<T: FromRow>(
    selection: &Selection<'_>,
    [rows, rollups]: [DataFrame; 2],
    sql: &str,
    range: RowRange,
) -> Result<PagedRows<T>, QueryError> {
    let extent = Extent::of(selection, rollups).await?;
    let mut found = PagedRows { rows: Vec::new(), total: extent.rows };
    let wanted = range.most.min(extent.rows.saturating_sub(range.skip));
    for start in extent.starts((range.skip + wanted) as f64 / extent.rows as f64) {
        if found.rows.len() == wanted {
            break;
        }
        let newest = selection
            .query(rows.clone().filter(is_during(Some(start), extent.end()))?, sql)
            .await?;
        found.rows = collect(newest.limit(range.skip, Some(wanted))?).await?;
    }
    Ok(found)
}
