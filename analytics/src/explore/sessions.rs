//! Lists of sessions.
//!
//! A repeat is a call with the tool and the arguments of an earlier call in its session on the same day.

use std::cmp::Reverse;

use arrow::array::AsArray;
use arrow::datatypes::{TimestampNanosecondType, UInt64Type};
use chrono::{DateTime, Utc};
use datafusion::prelude::col;
use foldhash::{HashMap, HashSet};
use serde::Deserialize;
use uptake_query::expr::is_during;
use uptake_query::{PagedRows, QueryError, RowRange, Selection, for_each_batch, for_each_id_among};
use uptake_schemas::{Interval, Timestamp};

use super::newest::Extent;
use super::repeats::{Looping, looping_in};
use super::timeline::active_days;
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
                        concat(local_day(time), ' ', server, ' ', plan_tool, ' ') || arguments_hash AS alike
                 FROM selected WHERE session_id IS NOT NULL)
           GROUP BY session_id"#,
        client = only_value("client"),
        user = only_value("user_id"),
        calls = count_all(),
        errors = count_where("status <> 'ok'"),
    )
}

/// The sessions that may be on one page of a list.
struct Candidates<R> {
    /// Each one's rank, by its hash. The greatest comes first in the list.
    ranks: HashMap<u64, R>,
    /// Where the page is among them.
    page: RowRange,
}

impl<R: Ord + Copy> Candidates<R> {
    /// `all` holds each session's rank and hash.
    fn of(mut all: Vec<(R, u64)>, range: RowRange) -> Self {
        all.sort_unstable_by_key(|(rank, _)| Reverse(*rank));
        let end = all.len().min(range.skip + range.most);
        let Some(page @ [(best, _), ..]) = all.get(range.skip..end) else {
            return Self { ranks: HashMap::default(), page: range };
        };
        // Only their rows can say which of the sessions that tie at either end are on the page.
        let first = all.partition_point(|(rank, _)| rank > best);
        let end = all.partition_point(|(rank, _)| *rank >= page[page.len() - 1].0);
        let ranks = all[first..end].iter().map(|&(rank, session)| (session, rank)).collect();
        Self { ranks, page: RowRange { skip: range.skip - first, ..range } }
    }

    /// The page's rows, given each candidate's hash with times that hold all its calls. Of equal ranks,
    /// the session that started last comes first.
    async fn page(
        self,
        selection: &Selection<'_>,
        times: &[(u64, Interval)],
    ) -> Result<Vec<SessionRow>, QueryError> {
        if times.is_empty() {
            return Ok(Vec::new());
        }
        let calls = selection.calls_of_sessions(times).await?;
        let mut rows: Vec<SessionRow> = selection.fetch(calls, &sessions_sql()).await?;
        let key = selection.snapshot.id_key();
        rows.sort_by_cached_key(|row| {
            let rank = self.ranks.get(&key.hash(&row.session)).copied();
            (Reverse((rank, row.started)), row.session.clone())
        });
        Ok(rows.into_iter().skip(self.page.skip).take(self.page.most).collect())
    }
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
    let earlier = selection.call_rollups_between(None, Some(start), &[])?;
    let found = sessions.keys().copied().collect();
    for_each_id_among(earlier, "session_ids", found, |_, it| _ = sessions.remove(&it)).await?;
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
    let all = latest.iter().map(|(&session, time)| (time.first, session)).collect();
    let candidates = Candidates::of(all, range);
    let times = Vec::from_iter(candidates.ranks.keys().map(|&session| (session, latest[&session])));
    Ok(PagedRows { rows: candidates.page(selection, &times).await?, total })
}

/// The sessions that have repeats, with the most repeats first, and then by their last day with one.
pub async fn looping_sessions(
    selection: &Selection<'_>,
    range: RowRange,
) -> Result<PagedRows<SessionRow>, QueryError> {
    let Selection { snapshot, filter } = selection;
    let looping = looping_in(selection).await?;
    let day_of = |time: &Interval| snapshot.calendar.day_of(time.first);
    let rank = |it: &Looping| (it.repeats, it.times.iter().map(day_of).max());
    let candidates =
        Candidates::of(looping.iter().map(|(&hash, it)| (rank(it), hash)).collect(), range);

    let sessions: HashSet<u64> = candidates.ranks.keys().copied().collect();
    let times_of =
        |&session: &u64| looping[&session].times.iter().map(move |&time| (session, time));
    let mut times = Vec::from_iter(sessions.iter().flat_map(times_of));
    // On a day without repeats, a session's calls may be at any time.
    for (session, day) in active_days(snapshot, filter, &sessions).await? {
        if !looping[&session].times.iter().any(|time| day_of(time) == day) {
            times.push((session, snapshot.calendar.whole(day)));
        }
    }
    Ok(PagedRows { rows: candidates.page(selection, &times).await?, total: looping.len() })
}
