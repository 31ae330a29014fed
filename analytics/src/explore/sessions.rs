//! Lists of sessions.
//!
//! A repeat is a call with the tool and the arguments of an earlier call in its session.

use std::cmp::Reverse;
use std::time::Duration;

use arrow::array::AsArray;
use arrow::datatypes::{TimestampNanosecondType, UInt64Type};
use chrono::{DateTime, Utc};
use datafusion::prelude::col;
use foldhash::{HashMap, HashSet};
use serde::Deserialize;
use uptake_query::expr::is_during;
use uptake_query::{
    PagedRows, QueryError, RowRange, Selection, for_each_batch, for_each_id, is_among_hashes,
};
use uptake_schemas::{Interval, Table, Timestamp};

use super::newest::Extent;
use super::repeats::looping_in;
use super::{count_all, count_where};
use crate::metrics::Grouping;

#[derive(Deserialize)]
pub struct SessionRow {
    pub session: String,
    /// The time of the first call.
    pub started: DateTime<Utc>,
    pub client: Option<String>,
    pub user: Option<String>,
    pub calls: u64,
    pub errors: u64,
    /// From the start of the first call to the end of the last.
    pub length_ms: f64,
    /// The number of repeats. It is unknown if no call has a hash of its arguments.
    pub repeats: Option<u64>,
}

/// SQL for the one value that a column has in a group, or `(several)`.
fn only_value(column: &str) -> String {
    format!("CASE WHEN min({column}) < max({column}) THEN '(several)' ELSE min({column}) END")
}

/// A query of [`SessionRow`]s, in no order.
fn sessions_sql() -> String {
    format!(
        r#"SELECT session_id AS session, min(time) AS started, {client} AS client, {user} AS "user",
                  {calls} AS calls, {errors} AS errors,
                  max(CAST(time AS BIGINT) - CAST(origin AS BIGINT) + coalesce(duration_ms, 0) * 1e6) / 1e6 AS length_ms,
                  CASE WHEN count(arguments_hash) > 0 THEN count(arguments_hash) - count(DISTINCT alike) END AS repeats
           FROM (SELECT *, min(time) OVER (PARTITION BY session_id) AS origin,
                        concat(server, ' ', plan_tool, ' ') || arguments_hash AS alike
                 FROM selected WHERE session_id IS NOT NULL)
           GROUP BY session_id"#,
        client = only_value("client"),
        user = only_value("user_id"),
        calls = count_all(),
        errors = count_where("status <> 'ok'"),
    )
}

/// The rows of the sessions with these hashes, all of whose calls are in `times`.
async fn rows_of(
    selection: &Selection<'_>,
    sessions: HashSet<u64>,
    times: Vec<Interval>,
) -> Result<Vec<SessionRow>, QueryError> {
    // One query reads all the sessions that share files, so that no file is read twice.
    let times = Interval::union(times);
    let files = selection.snapshot.tables.files(Table::Calls).map(|file| file.time);
    let files = files.filter(|file| times.iter().any(|time| time.overlaps(*file)));
    let windows = Interval::union(files.chain(times.iter().copied()).collect());
    let calls = selection.calls()?.filter(is_among_hashes(col("session_hash"), sessions))?;
    let mut rows = Vec::new();
    for window in windows {
        let inside = times.iter().copied().filter(|time| time.overlaps(window));
        let Interval { first, last } = inside.reduce(Interval::hull).unwrap_or(window);
        let then =
            calls.clone().filter(is_during(Some(first), Some(last + Duration::from_nanos(1))))?;
        rows.extend(selection.fetch::<SessionRow>(then, &sessions_sql()).await?);
    }
    Ok(rows)
}

/// One page of sessions. `candidates` holds each one's rank, with the greatest first in the list, its
/// hash and its time. Equal ranks go by id.
async fn page_of<R: Ord + Copy>(
    selection: &Selection<'_>,
    mut candidates: Vec<(R, u64, Interval)>,
    range: RowRange,
) -> Result<Vec<SessionRow>, QueryError> {
    candidates.sort_unstable_by_key(|(rank, ..)| Reverse(*rank));
    let end = candidates.len().min(range.skip + range.most);
    let Some(page @ [(best, ..), ..]) = candidates.get(range.skip..end) else {
        return Ok(Vec::new());
    };
    // Only their ids can say which of the sessions that tie at either end are on the page.
    let first = candidates.partition_point(|(rank, ..)| rank > best);
    let with_ties = &candidates
        [first..candidates.partition_point(|(rank, ..)| *rank >= page[page.len() - 1].0)];
    let ranks: HashMap<u64, R> =
        with_ties.iter().map(|&(rank, session, _)| (session, rank)).collect();
    let times = with_ties.iter().map(|(_, _, time)| *time).collect();
    let mut rows = rows_of(selection, ranks.keys().copied().collect(), times).await?;
    let key = selection.snapshot.id_key();
    rows.sort_by_cached_key(|row| {
        (Reverse(ranks.get(&key.hash(&row.session)).copied()), row.session.clone())
    });
    Ok(rows.into_iter().skip(range.skip - first).take(range.most).collect())
}

/// The sessions whose first selected call is at `start` or later, each with the time of its calls.
async fn sessions_started_from(
    selection: &Selection<'_>,
    start: Timestamp,
) -> Result<HashMap<u64, Interval>, QueryError> {
    let mut sessions = HashMap::<u64, Interval>::default();
    let calls = selection.calls()?.filter(is_during(Some(start), None))?;
    for_each_batch(calls.select_columns(&["session_hash", "time"])?, |batch| {
        let times = batch["time"].as_primitive::<TimestampNanosecondType>().values();
        for (session, &time) in batch["session_hash"].as_primitive::<UInt64Type>().iter().zip(times)
        {
            let Some((session, time)) = session.zip(Some(Interval::at(Timestamp(time)))) else {
                continue;
            };
            sessions
                .entry(session)
                .and_modify(|so_far| *so_far = so_far.hull(time))
                .or_insert(time);
        }
        Ok(())
    })
    .await?;
    let earlier = selection.call_rollups_cut_at(&[start])?.filter(is_during(None, Some(start)))?;
    for_each_id(earlier, "session_ids", |_, session| _ = sessions.remove(&session)).await?;
    Ok(sessions)
}

/// The sessions, latest first.
pub async fn latest_sessions(
    selection: &Selection<'_>,
    range: RowRange,
) -> Result<PagedRows<SessionRow>, QueryError> {
    let rollups = selection.call_rollups()?;
    let extent = Extent::of(selection, rollups.clone().filter(col("has_session"))?).await?;
    let total = Grouping { selection, rollups, dimensions: &[] }
        .sessions()
        .await?
        .into_values()
        .sum::<u64>() as usize;
    let wanted = total.min(range.skip + range.most);
    let mut latest = HashMap::default();
    for start in extent.starts(wanted as f64 / total as f64) {
        if latest.len() >= wanted {
            break;
        }
        latest = sessions_started_from(selection, start).await?;
    }
    let candidates =
        latest.into_iter().map(|(session, time)| (time.first, session, time)).collect();
    Ok(PagedRows { rows: page_of(selection, candidates, range).await?, total })
}

/// The sessions that have repeats, with the most repeats first.
pub async fn looping_sessions(
    selection: &Selection<'_>,
    range: RowRange,
) -> Result<PagedRows<SessionRow>, QueryError> {
    let looping = looping_in(selection).await?;
    let candidates = looping
        .iter()
        .map(|(session, it)| ((it.repeats, it.time.first), *session, it.time))
        .collect();
    Ok(PagedRows { rows: page_of(selection, candidates, range).await?, total: looping.len() })
}
