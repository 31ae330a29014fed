//! Gathers a server's calls by day, and the days on which it sent nothing.

use std::collections::BTreeSet;

use chrono::{Days, NaiveDate};
use datafusion::prelude::*;
use itertools::Itertools;
use serde::Deserialize;
use uptake_gates::{DailyCounts, Evaluation, GateInputs, Window};
use uptake_schemas::{Attributes, Field, Interval, Plan, Table, plural};

use uptake_query::expr::{is_excluded, time_literal};
use uptake_query::{Filter, QueryError, Selection, Snapshot, collect, scan};

use crate::metrics::real_tools;

/// Two quarters, which is what the recommendation `park` looks at.
const HISTORY_DAYS: u64 = 26 * 7;

const DAILY_COUNTS: &str = "
    SELECT local_day(time) AS day, environment, plan_tool AS tool, tier, emitter, errors_visible,
           audience = 'test' AS is_test, status <> 'ok' AS failed, is_excluded,
           set_aside, sum(seen) AS seen, sum(weight) AS calls,
           max(CASE WHEN status <> 'ok' THEN trace_id END) AS trace_id
    FROM selected WHERE kind = 'call' AND coalesce(twin, '') <> 'duplicate'
    GROUP BY 1, 2, 3, 4, 5, 6, 7, 8, 9, 10
    ORDER BY 1, 2, 3, 4, 5, 6, 7, 8, 9, 10";

/// One row of [`DAILY_COUNTS`].
#[derive(Deserialize)]
struct Row {
    #[serde(flatten)]
    counts: DailyCounts,
    environment: Option<String>,
    set_aside: bool,
}

/// A server's calls by day, in every environment.
pub(super) struct History {
    from: NaiveDate,
    rows: Vec<Row>,
}

impl History {
    /// Reads the calls of the window, or of [`HISTORY_DAYS`] if that is longer.
    pub async fn read(
        snapshot: &Snapshot,
        evaluation: &Evaluation<'_>,
        window: Window,
    ) -> Result<Self, QueryError> {
        let (plan, from) = (evaluation.plan, window.from.min(window.to - Days::new(HISTORY_DAYS)));
        let selection = snapshot.select(Filter {
            from: Some(snapshot.calendar.start_of(from)),
            to: Some(evaluation.until),
            server: Some(plan.server.clone()),
            ..Filter::default()
        })?;
        let calls = selection.rollups()?.with_column("is_excluded", is_excluded(plan))?;
        let mut rows: Vec<Row> = selection.fetch(calls, DAILY_COUNTS).await?;
        mark_tools(&selection, plan, &mut rows).await?;
        Ok(Self { from, rows })
    }
}

/// Call this once `inputs.sessions` are there. They decide how far back `error_rate` reaches, which for
/// a very quiet server is further than `history` does.
pub(super) async fn gather(
    snapshot: &Snapshot,
    evaluation: &Evaluation<'_>,
    history: History,
    inputs: &mut GateInputs,
) -> Result<(), QueryError> {
    let plan = evaluation.plan;
    let window = inputs.sessions.lengthen(
        evaluation.window,
        evaluation.earliest_day(),
        plan.thresholds.error_rate,
    );
    let rows = match window.from < history.from {
        true => History::read(snapshot, evaluation, window).await?.rows,
        false => history.rows,
    };

    let counted = rows.iter().filter(|row| !row.set_aside);
    let environments =
        BTreeSet::from_iter(counted.map(|row| row.environment.clone().unwrap_or_default()));
    refuse_several_environments(plan, &environments)?;
    for Row { counts, environment, set_aside, .. } in rows {
        let is_judged = is_judged(plan, environment.as_deref());
        match set_aside {
            true if is_judged || environment.is_none() => inputs.doubtful_duplicates.push(counts),
            false if is_judged => inputs.daily_counts.push(counts),
            false if environment.is_none() => inputs.without_environment.push(counts),
            _ => {}
        }
    }
    inputs.calls_elsewhere = calls_elsewhere(snapshot, plan, &inputs.daily_counts, &environments);
    inputs.silent_days = silent_days(snapshot, plan, window, &inputs.daily_counts).await?;
    Ok(())
}

/// Marks the calls that an app's view made, and those of names that are not the server's tools.
async fn mark_tools(
    selection: &Selection<'_>,
    plan: &Plan,
    rows: &mut [Row],
) -> Result<(), QueryError> {
    let tools = &selection.snapshot.tools;
    let polled = tools.listed_as(Some(&plan.server), |tool| tool.is_app_only);
    let known = tools.known(Some(&plan.server));
    let has_unknown =
        rows.iter().filter_map(|row| row.counts.tool.as_deref()).any(|it| !known.contains(it));
    let real_tools = if has_unknown { real_tools(selection).await? } else { BTreeSet::new() };
    for Row { counts, .. } in rows {
        counts.is_polled = counts.tool.as_deref().is_some_and(|name| polled.contains(&name));
        let is_attempt = |name: &mut String| !known.contains(&**name) && !real_tools.contains(name);
        counts.is_attempt = counts.tool.take_if(is_attempt).is_some();
    }
    Ok(())
}

/// Fails if the calls are from several environments, and the plan does not say which to judge.
pub(crate) fn refuse_several_environments(
    plan: &Plan,
    found: &BTreeSet<String>,
) -> Result<(), QueryError> {
    if plan.environments.is_empty() && found.len() > 1 {
        return Err(QueryError::InvalidRequest(format!(
            "the data has several environments ({}); name those to judge with `environments` in the \
             plan, or with --environment",
            list_of(found)
        )));
    }
    Ok(())
}

/// Names of environments, for a message.
fn list_of(environments: &BTreeSet<String>) -> String {
    let names = environments.iter().map(|name| format!("{name:?}")).join(", ");
    names + if environments.contains("") { r#", where "" is calls that name none"# } else { "" }
}

/// Says where the calls are, if none is of the plan's server and environments.
fn calls_elsewhere(
    snapshot: &Snapshot,
    plan: &Plan,
    judged: &[DailyCounts],
    environments: &BTreeSet<String>,
) -> Option<String> {
    if judged.is_empty() && !environments.is_empty() {
        return Some(format!(
            "The server's calls are all in other environments: {}.",
            list_of(environments)
        ));
    }
    let servers = snapshot.servers();
    (!servers.is_empty() && !servers.contains(&plan.server)).then(|| {
        let others = plural(servers.len() as u64, "other server");
        format!("No call is from {}. The data has {others}: {}.", plan.server, servers.join(", "))
    })
}

/// The days of the window, or since the first call, that have neither a call nor any other span.
async fn silent_days(
    snapshot: &Snapshot,
    plan: &Plan,
    window: Window,
    judged: &[DailyCounts],
) -> Result<BTreeSet<NaiveDate>, QueryError> {
    let with_calls = BTreeSet::from_iter(judged.iter().map(|counts| counts.day));
    let from = with_calls.first().map_or(window.from, |&first| first.min(window.from));
    let mut silent: BTreeSet<_> =
        Window { from, ..window }.days().filter(|day| !with_calls.contains(day)).collect();
    for day in days_with_spans(snapshot, plan, &silent).await? {
        silent.remove(&day);
    }
    Ok(silent)
}

fn is_judged(plan: &Plan, environment: Option<&str>) -> bool {
    plan.environments.is_empty()
        || plan.environments.iter().any(|it| it == environment.unwrap_or(""))
}

/// Which of these days have a span of the plan's server, in a judged environment.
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
