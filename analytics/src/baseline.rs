//! What a plan can be drafted from: the tools in the telemetry, and the first month's rates.

use chrono::{Days, NaiveDate};
use itertools::Itertools;
use uptake_gates::GateRequest;
use uptake_query::{Dimension, Filter, QueryError, Snapshot, environments_in};
use uptake_schemas::{ListedTool, Plan, Table, count, percent, plural};

use crate::alerts::busiest_writers;
use crate::coverage::oldest_request;
use crate::gates::{evaluate_gate_of, judged_plan};
use crate::listings::listings_in;
use crate::metrics::{Measure, figures_by};

const MONTH: u64 = 28;
/// The proposed limit as a multiple of the first month's upper bound, so that a month like it
/// passes.
const HEADROOM: f64 = 1.5;
/// The fewest sessions that can show an error rate under 2%.
const FEWEST: u64 = 149;

pub struct Proposal {
    pub threshold: &'static str,
    pub value: f64,
    pub reason: String,
}

/// The server, its environments, and its latest listing or else the tools that calls have reached.
pub async fn observed_tools(
    snapshot: &Snapshot,
    server: Option<String>,
) -> Result<(String, Vec<String>, Vec<ListedTool>), QueryError> {
    // A new server may have been listed, and not called yet.
    let sources = snapshot.tables.files(Table::Calls).flat_map(|file| &file.summary.coverage);
    let only = sources.map(|it| &*it.server).all_equal_value().ok().map(str::to_owned);
    let server = server.or(only.filter(|_| snapshot.plan.is_none()));
    let server = judged_plan(snapshot, &GateRequest { server, ..GateRequest::default() })?.server;
    let all = snapshot.select(Filter { server: Some(server.clone()), ..Filter::default() })?;
    let mut tools = listings_in(&all).await?.pop().map(|it| it.tools).unwrap_or_default();
    if tools.is_empty() {
        let rows = figures_by(&all, &[Dimension::Tool], Measure::ALL)
            .await?
            .into_iter()
            .filter(|it| it.figures.calls > 0 && !it.is_attempt());
        let names: Vec<_> = rows
            .filter_map(|row| Some(serde_json::json!({"name": row.key(Dimension::Tool)?})))
            .collect();
        tools = ListedTool::all_in(&names)
            .into_iter()
            .map(|it| ListedTool { schema: String::new(), ..it })
            .collect();
    }
    Ok((server, environments_in(&all).await?, tools))
}

/// The day of the server's first stored request, in UTC.
pub async fn first_day_of(
    snapshot: &Snapshot,
    server: &str,
) -> Result<Option<NaiveDate>, QueryError> {
    let all = snapshot.select(Filter { server: Some(server.into()), ..Filter::default() })?;
    Ok(oldest_request(&all).await?.map(|time| time.date_naive()))
}

pub async fn propose_thresholds(
    snapshot: &Snapshot,
    plan: &Plan,
    today: NaiveDate,
) -> Result<Vec<Proposal>, QueryError> {
    let days = figures_by(
        &snapshot.select(Filter { exclude_test: true, ..Filter::of_plan(plan) })?,
        &[Dimension::Day],
        Measure::ALL,
    )
    .await?;
    let first = days.first().and_then(|row| row.key(Dimension::Day)?.parse::<NaiveDate>().ok());
    let refuse = |reason: String| Err(QueryError::InvalidRequest(reason));
    let Some(first) = first else { return refuse(format!("{} has no calls", plan.server)) };
    let as_of = first + Days::new(MONTH);
    if as_of > today {
        return refuse(format!("the first month is not over; run this on {as_of} or later"));
    }
    // The checks decide what each rate is made of.
    let mut whole_month =
        Plan { incidents: Vec::new(), stage_started: Default::default(), ..plan.clone() };
    whole_month.thresholds.window_days = MONTH as u16;
    let request =
        GateRequest { as_of, checks: vec!["error_rate".into()], ..GateRequest::default() };
    let check = evaluate_gate_of(snapshot, &whole_month, &request).await?.checks.remove(0);
    let [errors, calls] = [check.numerator, check.denominator].map(Option::unwrap_or_default);
    let Some(confidence) = check.confidence.filter(|it| it.effective_sessions >= FEWEST as f64)
    else {
        let sessions = check.confidence.map_or(0, |it| it.effective_sessions as u64);
        return refuse(format!(
            "the first month's {} are as much evidence as {} of equal length, and a baseline needs {FEWEST}",
            plural(calls, "call"),
            plural(sessions, "session")
        ));
    };
    let upper = confidence.upper;
    let mut reason = format!(
        "From {first} to {as_of}, {} of {} failed: at most {} with 95% confidence. The proposal is {HEADROOM} times that.",
        count(errors),
        plural(calls, "call"),
        percent(upper, None)
    );
    let value = ((upper * HEADROOM * 1000.0).ceil() / 1000.0).min(0.999);
    let observed = errors as f64 / calls as f64;
    if observed >= plan.thresholds.error_rate {
        reason +=
            " The month is over the present limit, so this would accept its errors as normal.";
    }
    let mut proposals = vec![Proposal { threshold: "error_rate", value, reason }];

    let month = Filter { to: Some(snapshot.calendar.start_of(as_of)), ..Filter::of_plan(plan) };
    if let Some(busiest) = busiest_writers(&snapshot.select(month)?).await?.first() {
        let reason = format!(
            "The most writes by one caller in a clock hour were {}. The proposal is 3 times that.",
            busiest.writes
        );
        proposals.push(Proposal {
            threshold: "runaway_writes",
            value: (3 * busiest.writes).max(20) as f64,
            reason,
        });
    }
    Ok(proposals)
}
