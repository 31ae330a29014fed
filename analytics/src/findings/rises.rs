//! Findings of more errors and of slower calls.

use datafusion::prelude::*;
use foldhash::HashSet;
use itertools::Itertools;
use serde::Deserialize;
use uptake_findings::{Finding, FindingKind, FindingState, Rise, SessionLatency, Slice, Slowdown};
use uptake_query::QueryError;
use uptake_query::expr::{is_one_of, is_value};
use uptake_schemas::{Cause, Interval, count, duration, percent};

use super::watched::{Example, Watched};

const LATEST_FAILURES: &str = "
SELECT time, trace_id, cause, coalesce(error_code, error_type) AS error, error_message AS message
FROM selected WHERE status <> 'ok' ORDER BY time DESC, trace_id LIMIT 200";
const SESSIONS: &str = "
SELECT cluster_hash AS session, plan_tool AS tool, max(caller_hash) AS caller, sum(weight) AS calls,
       sum(total_log_ms) AS log_ms, max(duration_ms) AS slowest_ms,
       first_value(time ORDER BY duration_ms DESC, trace_id) AS time,
       first_value(trace_id ORDER BY duration_ms DESC, trace_id) AS trace_id
FROM selected WHERE status = 'ok' AND has_duration
GROUP BY 1, 2, CASE WHEN cluster_hash IS NULL THEN span_id END";

/// The test for a slice's calls, whatever their dependency.
fn is_in(slice: &Slice) -> Expr {
    let values = [
        ("plan_tool", &slice.tool),
        ("client", &slice.client),
        ("tenant_id", &slice.tenant),
        ("server_version", &slice.server_version),
    ];
    let tests = values
        .into_iter()
        .filter_map(|(column, value)| Some(is_value(col(column), value.as_ref()?)));
    tests.fold(lit(true), Expr::and)
}

fn finding_of(watched: &Watched, kind: FindingKind, rise: &Rise) -> Finding {
    let mut finding = watched.finding(kind, rise.slice.clone(), rise.since, rise.until);
    if rise.is_back && rise.until.is_none() {
        finding.state = FindingState::Back;
    }
    finding
}

/// The slice's filters, less its version. The page then shows the other versions beside it.
fn filters_of(slice: &Slice) -> impl Iterator<Item = (&str, &str)> {
    slice
        .pairs()
        .filter(|(name, _)| *name != "server_version")
        .map(|(name, value)| (name as &str, value))
}

fn next_step(cause: Option<Cause>, rise: &Rise) -> String {
    match (&rise.blamed, &rise.slice.server_version, cause) {
        (_, Some(version), _) => format!("Judge the release with `uptake compare --candidate {version}`, and roll it back if it fails."),
        (Some(dependency), ..) => format!("Check the health of {dependency}."),
        (_, _, Some(Cause::Denied)) => "The calls are being refused. Check the callers' credentials and permissions.".into(),
        (_, _, Some(Cause::Caller)) => "The server blames the caller. Check the tool's description and schema, and the Arguments page.".into(),
        _ => "Open an example trace to see where the call fails.".into(),
    }
}

pub(super) async fn of_errors(
    watched: &Watched<'_>,
    rises: Vec<Rise>,
) -> Result<Vec<Finding>, QueryError> {
    #[derive(Deserialize)]
    struct Failed {
        #[serde(flatten)]
        example: Example,
        cause: Option<Cause>,
        error: Option<String>,
        message: Option<String>,
    }
    let mut findings = Vec::new();
    for rise in rises {
        let blames =
            rise.blamed.as_ref().map_or(lit(true), |name| is_value(col("failed_dependency"), name));
        let calls = watched.calls_before(rise.since, Interval::at(rise.last).end())?;
        let latest: Vec<Failed> = watched
            .history
            .fetch(calls.filter(is_in(&rise.slice).and(blames))?, LATEST_FAILURES)
            .await?;
        let kind_of = |it: &Failed| (it.cause, it.error.clone(), it.message.clone());
        let commonest = latest
            .iter()
            .map(kind_of)
            .counts()
            .into_iter()
            .max_by_key(|(kind, count)| (*count, kind.clone()));
        let commonest = commonest.map(|(kind, _)| kind).unwrap_or_default();

        let mut finding = finding_of(watched, FindingKind::Errors, &rise);
        finding.summary = format!(
            "{} of {} failed ({} of {}), against a usual {}.",
            percent(rise.observed, None),
            rise.slice.calls_in_words(),
            count((rise.observed * rise.calls).round() as u64),
            count(rise.calls.round() as u64),
            match rise.usual {
                _ if !rise.has_past => "rate that is not known yet".into(),
                // So low a rate is an estimate from few errors or none.
                ..0.001 => "rate near zero".into(),
                usual => percent(usual, None),
            },
        );
        let error = [&commonest.1, &commonest.2].into_iter().flatten().join(": ");
        finding.beside.extend(
            rise.blamed
                .iter()
                .map(|name| format!("Most of the failures come from the dependency {name}.")),
        );
        finding.beside.extend(
            (!error.is_empty())
                .then(|| format!("The commonest of the latest errors is “{error}”.")),
        );
        finding.next = next_step(commonest.0, &rise);
        finding.link = watched.link_around("errors", filters_of(&rise.slice), rise.since);
        finding.examples = watched.links_to(
            latest.iter().filter(|it| kind_of(it) == commonest).map(|it| it.example.clone()),
        );
        findings.push(Finding { callers: rise.callers, ..finding });
    }
    Ok(findings)
}

pub(super) async fn of_latency(
    watched: &Watched<'_>,
    slowdowns: Vec<Slowdown>,
) -> Result<Vec<Finding>, QueryError> {
    #[derive(Deserialize)]
    struct Session {
        session: Option<u64>,
        tool: Option<String>,
        caller: Option<u64>,
        calls: f64,
        log_ms: f64,
        slowest_ms: f64,
        #[serde(flatten)]
        example: Example,
    }
    let mut findings = Vec::new();
    for slowdown in slowdowns.into_iter().filter(|it| watched.lists(&it.rise)) {
        let (rise, slice) = (&slowdown.rise, &slowdown.rise.slice);
        let of_its_tools = slice
            .failed_dependency
            .as_ref()
            .map_or(lit(true), |_| is_one_of(&slowdown.tools().collect_vec()));
        let calls =
            watched.calls_before(rise.since, rise.last)?.filter(is_in(slice).and(of_its_tools))?;
        let sessions: Vec<Session> = watched.history.fetch(calls, SESSIONS).await?;
        let latency_of = |it: &Session| SessionLatency {
            session: it.session,
            tool: it.tool.clone(),
            calls: it.calls,
            log_ms: it.log_ms,
        };
        if !slowdown.is_borne_out(&sessions.iter().map(latency_of).collect_vec()) {
            continue;
        }

        let mut finding = finding_of(watched, FindingKind::Latency, rise);
        finding.summary = format!(
            "The {} were {:.1} times as slow as usual: typically {}, against {}.",
            slice.calls_in_words(),
            rise.observed / rise.usual.max(0.01),
            duration(rise.observed),
            duration(rise.usual),
        );
        finding.callers =
            HashSet::from_iter(sessions.iter().filter_map(|it| it.caller)).len() as u64;
        finding.next = match &slice.server_version {
            Some(_) => next_step(None, rise),
            None => "Open an example trace to see where the time goes.".into(),
        };
        let filters =
            filters_of(slice).map(|(name, value)| (name.trim_start_matches("failed_"), value));
        finding.link = watched.link_around(
            if slice.tool.is_some() { "tool" } else { "tools" },
            filters,
            rise.since,
        );
        let slowest = sessions.into_iter().sorted_by(|one, other| {
            other
                .slowest_ms
                .total_cmp(&one.slowest_ms)
                .then(one.example.trace_id.cmp(&other.example.trace_id))
        });
        finding.examples = watched.links_to(slowest.map(|it| it.example));
        findings.push(finding);
    }
    Ok(findings)
}
