//! The time that a selection's telemetry covers.

use chrono::{DateTime, Utc};
use serde::Deserialize;
use uptake_query::{QueryError, Selection, collect};
use uptake_schemas::{Table, Timestamp};

/// The time of the latest MCP request of any method.
pub async fn newest_request(
    selection: &Selection<'_>,
) -> Result<Option<DateTime<Utc>>, QueryError> {
    time_of(selection, "SELECT max(last_time) AS time FROM selected").await
}

/// The time of the earliest MCP request of any method.
pub async fn oldest_request(
    selection: &Selection<'_>,
) -> Result<Option<DateTime<Utc>>, QueryError> {
    time_of(selection, "SELECT min(time) AS time FROM selected").await
}

/// Whether spans were arriving by this time. A stray request some days before a server's traffic
/// began, such as a trial on a laptop, does not count.
pub async fn covers_start(selection: &Selection<'_>, start: Timestamp) -> Result<bool, QueryError> {
    /// With requests on this many earlier days, a silence means that the server was idle.
    const ESTABLISHED_DAYS: usize = 5;
    #[derive(Deserialize)]
    struct Day {
        first: DateTime<Utc>,
        last: DateTime<Utc>,
    }
    if selection.snapshot.tables.files(Table::Calls).all(|file| start < file.time.first) {
        return Ok(false);
    }
    let sql = "SELECT min(time) AS first, max(last_time) AS last FROM selected GROUP BY local_day(time) ORDER BY 1";
    let days: Vec<Day> = collect(selection.query(selection.rollups()?, sql).await?).await?;
    let earlier = days.partition_point(|day| Timestamp::from(day.first) <= start);
    let Some(from_latest) = earlier.checked_sub(1).map(|latest| &days[latest..]) else {
        return Ok(false);
    };
    if earlier >= ESTABLISHED_DAYS || Timestamp::from(from_latest[0].last) >= start {
        return Ok(true);
    }
    let mut silences = from_latest.windows(2).map(|pair| pair[1].first - pair[0].last);
    Ok(match (silences.next(), silences.max()) {
        (Some(across_start), Some(longest_later)) => across_start <= longest_later * 2,
        _ => false,
    })
}

async fn time_of(
    selection: &Selection<'_>,
    sql: &str,
) -> Result<Option<DateTime<Utc>>, QueryError> {
    #[derive(Deserialize)]
    struct Found {
        time: Option<DateTime<Utc>>,
    }
    let query = selection.query(selection.rollups()?, sql).await?;
    Ok(collect(query).await?.pop().and_then(|it: Found| it.time))
}
