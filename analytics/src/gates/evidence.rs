//! The counts that the checks judge.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{Datelike, Days, NaiveDate};
use datafusion::prelude::*;
use itertools::Itertools;
use serde::Deserialize;
use uptake_schemas::{Attributes, Field, Interval, Plan, Table, Timestamp};

use super::Window;
use super::error_rate::Sessions;
use super::trend::median;
use crate::scan::scan;
use crate::selection::time_literal;
use crate::snapshot::holds;
use crate::sql::collect;
use crate::{Filter, QueryError, Snapshot, plural};

/// Two quarters, which is what `park` takes.
const HISTORY_DAYS: u64 = 26 * 7;

const TALLIES: &str = "
    SELECT local_day(time) AS day, environment, plan_tool AS tool, tier, emitter, errors_visible,
           audience = 'test' AS is_test, status <> 'ok' AS failed, is_excluded,
           status = 'ok' OR coalesce(tool_exists, false) AS reached_tool,
           set_aside, sum(seen) AS seen, sum(weight) AS calls,
           max(CASE WHEN status <> 'ok' THEN trace_id END) AS trace_id
    FROM selected WHERE kind = 'call' AND coalesce(twin, '') <> 'duplicate'
    GROUP BY 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11
    ORDER BY 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11";

/// The calls of one day that are alike in all that a check asks.
#[derive(Debug, Deserialize)]
pub(super) struct Tally {
    pub day: NaiveDate,
    environment: Option<String>,
    /// `None` for an attempt too: its name is whatever a caller typed.
    pub tool: Option<String>,
    #[serde(skip)]
    pub is_attempt: bool,
    /// An app's view made it, and no person or model.
    #[serde(skip)]
    pub is_polled: bool,
    pub tier: String,
    pub emitter: String,
    pub errors_visible: bool,
    pub is_test: bool,
    pub failed: bool,
    /// The plan leaves these errors out of `error_rate`.
    pub is_excluded: bool,
    /// They succeeded, or failed inside the tool.
    reached_tool: bool,
    set_aside: bool,
    pub seen: u64,
    /// Weighted by sampling.
    pub calls: f64,
    /// Of one of them, if they failed.
    pub trace_id: Option<String>,
}

pub(super) struct Evidence {
    /// Of the judged environments, from the start of history through the evaluation date.
    pub tallies: Vec<Tally>,
    /// Likewise, the sealed reports of format 1 that were set aside though they may have had no twin.
    pub set_aside: Vec<Tally>,
    /// Empty unless `error_rate` is among the checks.
    pub sessions: Sessions,
    /// The calls that are not judged only because they name no environment.
    pub unplaced: Vec<Tally>,
    /// The days of the window, or since the first call, on which the server sent no span of any kind.
    pub silent_days: BTreeSet<NaiveDate>,
    /// Where calls are, if none is where the plan looks.
    pub elsewhere: Option<String>,
}

impl Evidence {
    /// `window` is the longest that any check judges.
    pub async fn gather(
        snapshot: &Snapshot,
        plan: &Plan,
        window: Window,
        sessions: Sessions,
        until: Timestamp,
    ) -> Result<Self, QueryError> {
        let start_of = |day| Some(snapshot.calendar.start_of(day));
        let selection = snapshot.select(Filter {
            from: start_of(window.from.min(window.to - Days::new(HISTORY_DAYS))),
            to: Some(until),
            server: Some(plan.server.clone()),
            ..Filter::default()
        })?;
        let rows = selection.tallied()?.with_column("is_excluded", is_excluded(plan))?;
        let mut all: Vec<Tally> = collect(selection.query(rows, TALLIES).await?).await?;
        let known = snapshot.tools.known(Some(&plan.server));
        let reached: BTreeSet<_> =
            all.iter().filter(|it| it.reached_tool).filter_map(|it| it.tool.clone()).collect();
        let polled = snapshot.tools.listed_as(Some(&plan.server), |it| it.is_app_only);
        for it in &mut all {
            it.is_polled = it.tool.as_deref().is_some_and(|name| polled.contains(&name));
            let is_attempt =
                |name: &mut String| !known.contains(&**name) && !reached.contains(name);
            it.is_attempt = it.tool.take_if(is_attempt).is_some();
        }
        let (mut set_aside, mut tallies): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|it| it.set_aside);

        let found: BTreeSet<_> =
            tallies.iter().map(|tally| tally.environment.clone().unwrap_or_default()).collect();
        let names = found.iter().map(|name| format!("{name:?}")).join(", ");
        let names =
            names + if found.contains("") { r#", where "" is calls that name none"# } else { "" };
        if plan.environments.is_empty() && found.len() > 1 {
            return Err(QueryError::Unanswerable(format!(
                "the data has several environments ({names}); name those to judge with \
                 `environments` in the plan, or with --environment"
            )));
        }
        let unjudged = tallies.extract_if(.., |it| !is_judged(plan, it.environment.as_deref()));
        let unplaced = unjudged.filter(|it| it.environment.is_none()).collect();
        set_aside.retain(|tally| {
            tally.environment.is_none() || is_judged(plan, tally.environment.as_deref())
        });
        let servers = snapshot.servers();
        let elsewhere = if tallies.is_empty() && !found.is_empty() {
            Some(format!("The server's calls are all in other environments: {names}."))
        } else if !servers.is_empty() && !servers.contains(&plan.server) {
            let others = plural(servers.len() as u64, "other server");
            Some(format!(
                "No call is from {}. The data has {others}: {}.",
                plan.server,
                servers.join(", ")
            ))
        } else {
            None
        };

        let with_calls: BTreeSet<_> = tallies.iter().map(|tally| tally.day).collect();
        let from = with_calls.first().map_or(window.from, |&first| first.min(window.from));
        let mut silent_days: BTreeSet<_> =
            Window { from, ..window }.days().filter(|day| !with_calls.contains(day)).collect();
        for day in days_with_spans(snapshot, plan, &silent_days).await? {
            silent_days.remove(&day);
        }
        Ok(Self { tallies, set_aside, sessions, unplaced, silent_days, elsewhere })
    }

    /// The calls that each weekday usually has, from Monday: the median of its days with calls in
    /// the last 12 weeks. Counting the silent ones too would let a long outage make itself the norm.
    pub fn usual_calls(&self, before: NaiveDate) -> [Option<f64>; 7] {
        let mut calls = BTreeMap::<NaiveDate, f64>::new();
        let weeks = before - Days::new(12 * 7)..before;
        for tally in self.tallies.iter().filter(|tally| weeks.contains(&tally.day)) {
            *calls.entry(tally.day).or_default() += tally.calls;
        }
        usual_calls(&calls, before)
    }

    /// Says why, if the calls that `counts` are too old, or too new, to judge by.
    pub fn staleness(&self, window: Window, counts: impl Fn(&Tally) -> bool) -> Option<String> {
        let days = self.tallies.iter().filter(|tally| counts(tally)).map(|tally| tally.day);
        let (before, today): (Vec<_>, Vec<_>) = days.partition(|day| *day < window.to);
        match before.into_iter().max() {
            Some(newest) if window.last(3).contains(newest) => None,
            _ if window.from == window.to => Some("The stage has not had a whole day yet.".into()),
            Some(newest) if window.contains(newest) || today.is_empty() => Some(format!(
                "The data is stale: no call in the window's last 3 days; the last before them was on {newest}."
            )),
            _ if !today.is_empty() => {
                Some("Calls began today, and the window holds only whole days.".into())
            }
            _ => Some("The window has no calls.".into()),
        }
    }
}

/// Of a call: the plan leaves its error out of `error_rate`. It then leaves both sides of the rate, so
/// that it cannot dilute the others.
pub(super) fn is_excluded(plan: &Plan) -> Expr {
    let (causes, codes) = (&plan.error_rate.exclude_causes, &plan.error_rate.exclude_codes);
    let by_cause = causes.iter().map(|cause| col("cause").eq(lit(cause.as_str())));
    let by_code =
        codes.iter().flat_map(|code| ["error_code", "error_type"].map(|it| col(it).eq(lit(code))));
    by_cause.chain(by_code).reduce(Expr::or).map_or(lit(false), holds)
}

pub(super) fn usual_calls(calls: &BTreeMap<NaiveDate, f64>, before: NaiveDate) -> [Option<f64>; 7] {
    // With under a week of data, a weekday that has not come round yet is taken to be like the rest.
    let is_young = calls.keys().next().is_some_and(|&first| first + Days::new(7) > before);
    std::array::from_fn(|weekday| {
        let alike = calls.iter().filter(|(day, _)| weekday_of(**day) == weekday);
        median(alike.map(|(_, &calls)| calls).collect())
            .or_else(|| median(calls.values().copied().collect()).filter(|_| is_young))
    })
}

pub(super) fn weekday_of(day: NaiveDate) -> usize {
    day.weekday().num_days_from_monday() as usize
}

fn is_judged(plan: &Plan, environment: Option<&str>) -> bool {
    plan.environments.is_empty()
        || plan.environments.iter().any(|it| it == environment.unwrap_or(""))
}

async fn days_with_spans(
    snapshot: &Snapshot,
    plan: &Plan,
    days: &BTreeSet<NaiveDate>,
) -> Result<Vec<NaiveDate>, QueryError> {
    #[derive(Deserialize)]
    struct Sender {
        day: NaiveDate,
        resource: String,
    }
    let start_of = |day| snapshot.calendar.start_of(day);
    let whole = |&day| Interval { first: start_of(day), last: start_of(day + Days::new(1)) };
    let times: Vec<_> = days.iter().map(whole).collect();
    let Some(hull) = times.iter().copied().reduce(Interval::hull) else { return Ok(Vec::new()) };
    let is_wanted = |file: &uptake_store::DataFile| times.iter().any(|it| it.overlaps(file.time));
    let day = snapshot.functions.local_day.call(vec![col("time")]).alias("day");
    let senders = scan(&snapshot.context(), &snapshot.tables, Table::Spans, is_wanted)?
        .filter(col("service").eq(lit(&plan.server)))?
        .filter(col("time").between(time_literal(hull.first), time_literal(hull.last)))?
        .aggregate(vec![day, col("resource")], vec![])?;

    let extra = snapshot.tables.rules.names.get(&Field::Environment).into_iter().flatten();
    let names =
        extra.map(String::as_str).chain(Field::Environment.attribute_names().iter().copied());
    let mut found = Vec::new();
    for Sender { day, resource } in collect(senders).await? {
        let resource: Attributes = serde_json::from_str(&resource)?;
        if is_judged(plan, names.clone().find_map(|name| resource.get(name))) {
            found.push(day);
        }
    }
    Ok(found)
}
