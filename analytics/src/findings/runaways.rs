//! Findings of agents that call one tool over and over.

use std::cmp::Reverse;
use std::time::Duration;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{TimestampNanosecondType, UInt64Type};
use chrono::{DateTime, Utc};
use datafusion::prelude::*;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use serde::Deserialize;
use uptake_findings::{Finding, FindingKind, Slice};
use uptake_query::expr::holds;
use uptake_query::{
    CallPredicate, Condition, Dimension, QueryError, Selection, hash_of, is_among_hashes, map_texts,
};
use uptake_schemas::{Interval, Timestamp, count, plural};

use super::watched::{Example, HOUR, Watched};

/// A loop has at least this many calls, and this many in each clock hour that counts toward it.
const MIN_CALLS: u64 = 100;
const MIN_CALLS_IN_AN_HOUR: u64 = 30;
/// A tool in a loop has at least this share of its caller's calls, so a loop may go between two tools.
const MIN_SHARE: f64 = 0.4;
/// Calls repeat each other if they have no more than one set of arguments for so many of them.
const CALLS_PER_ARGUMENTS: u64 = 5;
/// A loop has stopped after this long with no call.
const STOPPED_AFTER: Duration = Duration::from_mins(30);
const MAX_RUNAWAYS: usize = 5;

const HOURS: &str = r#"
SELECT caller_hash AS caller, plan_tool AS tool, CAST(time AS BIGINT) / 3600000000000 AS hour, count(*) AS calls,
       count(DISTINCT arguments_hash) AS arguments, min(time) AS first, max(time) AS time, bool_or(is_write) AS is_write,
       max(user_id) AS "user", max(tenant_id) AS tenant, max(client) AS client,
       first_value(session_id ORDER BY time DESC, trace_id) AS session,
       first_value(trace_id ORDER BY time DESC, trace_id) AS trace_id
FROM selected GROUP BY 1, 2, 3 ORDER BY 1, 3, 2"#;

/// One caller's calls of one tool in one clock hour.
#[derive(Deserialize)]
struct Hour {
    caller: u64,
    tool: String,
    hour: i64,
    calls: u64,
    /// How many different sets of arguments they had. It is 0 if those are unknown.
    arguments: u64,
    first: DateTime<Utc>,
    is_write: bool,
    user: Option<String>,
    tenant: Option<String>,
    client: Option<String>,
    session: Option<String>,
    #[serde(flatten)]
    last: Example,
}

impl Hour {
    fn repeats(&self) -> bool {
        self.arguments > 0 && self.calls >= CALLS_PER_ARGUMENTS * self.arguments
    }
}

/// A caller's hash, and the number of a clock hour.
type CallerHour = (u64, i64);

/// The caller, the hour and the tool's hash of each call that could be part of a loop.
#[derive(Default)]
pub(super) struct CallsByHour(Vec<(CallerHour, u64)>);

/// The test for a call that an app's view made. A view polls by design.
fn is_polling(selection: &Selection) -> Result<Expr, QueryError> {
    selection.matching(CallPredicate::FromView).map(holds)
}

impl CallsByHour {
    /// What [`Self::add`] needs beside `time`, `caller_hash` and `plan_tool`.
    pub fn columns(selection: &Selection) -> Result<[Expr; 1], QueryError> {
        Ok([is_polling(selection)?.alias("is_polling")])
    }

    pub fn add(&mut self, batch: &RecordBatch) {
        let calls = itertools::izip!(
            batch["caller_hash"].as_primitive::<UInt64Type>().values(),
            batch["time"].as_primitive::<TimestampNanosecondType>().values(),
            map_texts([batch["plan_tool"].as_string_view()], |[it]| hash_of(
                it.unwrap_or_default()
            )),
            batch["is_polling"].as_boolean().values(),
        );
        for (&caller, time, tool, _) in calls.filter(|(.., is_polling)| !is_polling) {
            self.0.push(((caller, time / HOUR.as_nanos() as i64), tool));
        }
    }

    /// The hours and tools in which one tool had most of a caller's many calls. A caller with too few such
    /// calls for a loop has none.
    fn busy_hours(&self) -> HashSet<(CallerHour, u64)> {
        // A caller's calls are mostly next to each other, and then need one lookup.
        let runs = || self.0.chunk_by(|one, next| one.0 == next.0);
        let mut of_hours = HashMap::<_, u64>::default();
        runs().for_each(|run| *of_hours.entry(run[0].0).or_default() += run.len() as u64);
        of_hours.retain(|_, calls| *calls >= MIN_CALLS_IN_AN_HOUR);
        let mut of_tools = HashMap::<_, u64>::default();
        for &call in runs().filter(|run| of_hours.contains_key(&run[0].0)).flatten() {
            *of_tools.entry(call).or_default() += 1;
        }
        of_tools.retain(|(hour, _), calls| {
            *calls >= MIN_CALLS_IN_AN_HOUR && *calls as f64 >= MIN_SHARE * of_hours[hour] as f64
        });
        let of_callers = of_tools.iter().map(|(((caller, _), _), &calls)| (*caller, calls));
        let of_callers = of_callers.into_grouping_map().sum();
        of_tools.into_keys().filter(|((caller, _), _)| of_callers[caller] >= MIN_CALLS).collect()
    }
}

/// Whether a user made at least half as many calls on two earlier days, and so is simply busy.
async fn is_habit(
    history: &Selection<'_>,
    user: &str,
    since: Timestamp,
    calls: u64,
) -> Result<bool, QueryError> {
    #[derive(Deserialize)]
    struct Day {
        calls: f64,
    }
    let calendar = history.snapshot.calendar;
    let earlier =
        history.during(history.filter.from, Some(calendar.start_of(calendar.day_of(since))))?;
    let own = earlier.and(Condition::Is(Dimension::User, Some(user.into())))?;
    let days: Vec<Day> = own
        .fetch(
            own.call_rollups()?,
            "SELECT sum(weight) AS calls FROM selected GROUP BY local_day(time)",
        )
        .await?;
    Ok(days.iter().filter(|day| 2.0 * day.calls >= calls as f64).count() >= 2)
}

/// One caller's latest run of busy hours, if it is a loop.
fn latest_loop(mut hours: Vec<Hour>) -> Option<Vec<Hour>> {
    let last_pause =
        hours.iter().tuple_windows().positions(|(one, next)| next.hour > one.hour + 2).last();
    hours.drain(..last_pause.map_or(0, |place| place + 1));
    let is_loop = hours.iter().any(|it| it.repeats() || it.calls >= MIN_CALLS);
    (is_loop && hours.iter().map(|it| it.calls).sum::<u64>() >= MIN_CALLS).then_some(hours)
}

fn describe(
    watched: &Watched,
    hours: &[Hour],
    time: Interval,
    until: Option<Timestamp>,
) -> Finding {
    let busiest = hours.iter().max_by_key(|it| it.calls).expect("a loop has an hour");
    let (calls, tools) = (
        hours.iter().map(|it| it.calls).sum(),
        hours.iter().map(|it| &it.tool).unique().join(" and "),
    );
    let slice =
        Slice { tool: Some(busiest.tool.clone()), user: busiest.user.clone(), ..Slice::default() };
    let mut finding = watched.finding(FindingKind::Runaway, slice, time.first, until);
    let minutes = (time.last.0 - time.first.0) as u64 / 60_000_000_000;
    finding.summary = format!(
        "One caller made {} {} {tools} within {}{}.",
        count(calls),
        if hours.iter().all(|it| it.is_write) { "writes with" } else { "calls of" },
        if minutes < 120 {
            plural(minutes + 1, "minute")
        } else {
            plural(minutes / 60 + 1, "hour")
        },
        if busiest.repeats() { ", mostly with the same arguments" } else { "" },
    );
    finding.beside.extend(busiest.client.iter().map(|client| format!("Its client is {client}.")));
    finding.beside.extend(busiest.tenant.iter().map(|tenant| format!("Its tenant is {tenant}.")));
    finding.next = "Look at what the tool returns, since the agent may not see that it is done. Consider a rate limit.".into();
    finding.examples = watched.links_to(hours.iter().rev().map(|it| it.last.clone()));
    // A link goes into alerts, which never name a user.
    finding.link = match &busiest.session {
        Some(session) => watched.link("session", [("session", session.as_str())]),
        None => watched.link_around("adoption", [("tool", busiest.tool.as_str())], time.first),
    };
    Finding { callers: 1, ..finding }
}

/// `by_hour` must have been given all of `calls`.
pub(super) async fn find(
    watched: &Watched<'_>,
    calls: DataFrame,
    by_hour: CallsByHour,
) -> Result<Vec<Finding>, QueryError> {
    let busy = by_hour.busy_hours();
    if busy.is_empty() {
        return Ok(Vec::new());
    }
    let suspects = busy.iter().map(|((caller, _), _)| *caller).collect();
    let is_suspect = is_among_hashes(col("caller_hash"), suspects);
    let calls = calls.filter(is_suspect.and(not(is_polling(&watched.history)?)))?;
    let mut hours: Vec<Hour> = watched.history.fetch(calls, HOURS).await?;
    hours.retain(|it| busy.contains(&((it.caller, it.hour), hash_of(&it.tool))));

    let calls_of = |hours: &[Hour]| hours.iter().map(|it| it.calls).sum::<u64>();
    let loops =
        hours.into_iter().into_group_map_by(|it| it.caller).into_values().filter_map(latest_loop);
    let mut findings = Vec::new();
    for hours in loops
        .sorted_by_key(|hours| (Reverse(calls_of(hours)), hours[0].first))
        .take(4 * MAX_RUNAWAYS)
    {
        let times =
            hours.iter().map(|it| Interval { first: it.first.into(), last: it.last.time.into() });
        let time = times.reduce(Interval::hull).expect("a loop has an hour");
        // The calls of an hour that has only begun are too few to count.
        let counted_until = time.last
            + STOPPED_AFTER
            + if hours.len() > 1 { STOPPED_AFTER } else { Duration::ZERO };
        let until = Some(time.last).filter(|_| counted_until < watched.now);
        if findings.len() == MAX_RUNAWAYS || !watched.is_listed(until) {
            continue;
        }
        let days = 1 + (time.last.0 - time.first.0) as u64 / uptake_schemas::DAY.as_nanos() as u64;
        match &hours[0].user {
            Some(user)
                if is_habit(&watched.history, user, time.first, calls_of(&hours) / days)
                    .await? => {}
            _ => findings.push(describe(watched, &hours, time, until)),
        }
    }
    Ok(findings)
}
