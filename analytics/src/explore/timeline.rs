//! What happened in one session.

use std::collections::BTreeSet;

use chrono::{DateTime, Days, NaiveDate, Utc};
use foldhash::HashSet;
use serde::Deserialize;
use uptake_query::{
    Condition, Dimension, Filter, PagedRows, QueryError, RowRange, Selection, Snapshot,
    for_each_id_among,
};

const TIMELINE: &str = r#"
    SELECT time, coalesce(plan_tool, method) AS step, status, error_message, duration_ms, downstream_ms,
           CASE kind WHEN 'interim' THEN 'asked for input' WHEN 'in_process' THEN 'run by a tool' END AS role,
           map_keys(dependencies) AS dependencies, trace_id,
           (CAST(time AS BIGINT) - CAST(min(time) OVER () AS BIGINT)) / 1e6 AS offset_ms,
           CASE WHEN kind = 'call' AND arguments_hash IS NOT NULL THEN
                row_number() OVER (PARTITION BY local_day(time), server, kind, plan_tool, arguments_hash ORDER BY time, span_id) > 1 END AS repeat
    FROM selected WHERE NOT set_aside ORDER BY time, span_id"#;

/// One call or request in a session's timeline.
#[derive(Deserialize)]
pub struct Step {
    pub time: DateTime<Utc>,
    /// The tool, or else the request's method.
    pub step: Option<String>,
    pub status: String,
    pub error_message: Option<String>,
    pub duration_ms: Option<f64>,
    pub downstream_ms: Option<f64>,
    /// Why the step does not count as a call, if it does not.
    pub role: Option<String>,
    pub dependencies: Option<Vec<String>>,
    pub trace_id: String,
    /// The time since the session's first step.
    pub offset_ms: f64,
    pub repeat: Option<bool>,
}

/// Each of these sessions, by its hash, with each day on which it has a call or a request. Of the filter,
/// only the server, the side and the days that the range touches count.
pub(super) async fn active_days(
    snapshot: &Snapshot,
    filter: &Filter,
    sessions: &HashSet<u64>,
) -> Result<BTreeSet<(u64, NaiveDate)>, QueryError> {
    let (calendar, mut days) = (snapshot.calendar, BTreeSet::new());
    let Some(is_in_part) = Selection::parts_of_sessions(sessions.iter().copied()) else {
        return Ok(days);
    };
    let all = Filter {
        server: filter.server.clone(),
        from: filter.from.map(|from| calendar.start_of(calendar.day_of(from))),
        to: filter.to.map(|to| calendar.start_of(calendar.first_whole_day_from(to))),
        include_client_side: filter.include_client_side,
        ..Filter::default()
    };
    let rollups = snapshot.select(all)?.rollups()?.filter(is_in_part)?;
    let note = |time, session| _ = days.insert((session, calendar.day_of(time)));
    for_each_id_among(rollups, "session_ids", sessions.iter().copied().collect(), note).await?;
    Ok(days)
}

/// One session's calls and requests, on one server or on any. `None` if it has none there.
pub async fn one_session<'a>(
    snapshot: &'a Snapshot,
    server: Option<String>,
    id: &str,
) -> Result<Option<Selection<'a>>, QueryError> {
    // Rollups say on which days it was active, so that only those are read.
    let hashes = HashSet::from_iter([snapshot.id_key().hash(id)]);
    let mut filter = Filter { server, ..Filter::default() };
    let days = active_days(snapshot, &filter, &hashes).await?;
    let Some((&(_, first), &(_, last))) = days.first().zip(days.last()) else { return Ok(None) };
    [filter.from, filter.to] =
        [first, last + Days::new(1)].map(|day| Some(snapshot.calendar.start_of(day)));
    filter.conditions.push(Condition::Is(Dimension::Session, Some(id.into())));
    snapshot.select(filter).map(Some)
}

/// The calls and other requests, in order of time.
pub async fn timeline(
    selection: &Selection<'_>,
    range: RowRange,
) -> Result<PagedRows<Step>, QueryError> {
    selection.fetch_page(selection.rows()?, TIMELINE, range).await
}
