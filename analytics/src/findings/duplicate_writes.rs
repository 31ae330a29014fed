//! Findings of writes that timed out, and were then sent again. The first may have run all the same.

use chrono::TimeDelta;
use datafusion::functions::core::expr_fn::get_field;
use datafusion::prelude::*;
use itertools::Itertools;
use serde::Deserialize;
use uptake_findings::{Finding, FindingKind, Slice};
use uptake_query::expr::is_value;
use uptake_query::{QueryError, is_among, is_among_hashes};
use uptake_schemas::{DAY, Safeguard, Timestamp, plural};

use super::watched::{Example, Watched};

/// The longest time from a write to its retry.
const RETRIED_WITHIN: TimeDelta = TimeDelta::minutes(15);
/// The finding is fixed once it has not happened again for this many days.
const OPEN_DAYS: u32 = 3;

/// A write whose caller gave up on it, or that gave up on a request of its own.
const TIMEOUTS: &str = "
SELECT time, trace_id, caller_hash AS caller, plan_tool AS tool, arguments_hash AS arguments, session_id AS session
FROM selected
WHERE status <> 'ok' AND coalesce(approval, 'approved') = 'approved' AND (server_outcome <> 'failed' OR regexp_like(
    concat_ws(' ', error_type, error_code, error_message), '(?i)time[d _-]*out|deadline|-32001|\\b(408|504)\\b'))
ORDER BY time DESC, trace_id LIMIT 10000";
const SUCCESSES: &str = "
SELECT time, trace_id, caller_hash AS caller, plan_tool AS tool, arguments_hash AS arguments, session_id AS session
FROM selected WHERE status = 'ok' ORDER BY time, trace_id";

#[derive(Deserialize)]
struct Write {
    #[serde(flatten)]
    example: Example,
    caller: u64,
    tool: String,
    arguments: String,
    session: Option<String>,
}

impl Write {
    fn request(&self) -> (u64, &str, &str) {
        (self.caller, &self.tool, &self.arguments)
    }
}

/// `pairs` are a tool's timeouts with their retries, latest first.
fn describe(watched: &Watched, tool: &str, pairs: &[(&Write, &Write)]) -> Option<Finding> {
    let ((timeout, retry), (earliest, _)) = (pairs.first()?, pairs.last()?);
    let open_until = Timestamp::from(retry.example.time) + DAY * OPEN_DAYS;
    let until = (open_until < watched.now).then(|| retry.example.time.into());
    let slice = Slice { tool: Some(tool.into()), ..Slice::default() };
    let mut finding =
        watched.finding(FindingKind::DuplicateWrite, slice, earliest.example.time.into(), until);
    finding.summary = format!(
        "{} of {tool} timed out, and then succeeded when the caller sent the same arguments again. Both may have taken effect.",
        plural(pairs.len() as u64, "call")
    );
    finding.next =
        "Check your records for the duplicates. To prevent more, give the tool an idempotency key."
            .into();
    finding.callers = pairs.iter().map(|(timeout, _)| timeout.caller).unique().count() as u64;
    finding.examples = watched
        .links_to(pairs.iter().flat_map(|(one, other)| [one, other].map(|it| it.example.clone())));
    finding.link = match timeout.session.as_ref().filter(|_| timeout.session == retry.session) {
        Some(session) => watched.link("session", [("session", session.as_str())]),
        None => watched.link_around("writes", [("tool", tool)], timeout.example.time.into()),
    };
    watched.is_listed(Some(open_until)).then_some(finding)
}

pub(super) async fn find(watched: &Watched<'_>) -> Result<Vec<Finding>, QueryError> {
    let latest = watched.latest()?;
    let is_comparable = col("caller_hash")
        .is_not_null()
        .and(col("has_arguments_hash"))
        .and(col("plan_tool").is_not_null());
    let writes =
        latest.calls()?.filter(col("is_write").and(not(col("dry_run"))).and(is_comparable))?;
    let mut timeouts: Vec<Write> = latest.fetch(writes.clone(), TIMEOUTS).await?;
    timeouts.retain(|it| {
        !watched.plan.tools.get(&it.tool).is_some_and(|tool| tool.has(Safeguard::Idempotency))
    });
    let arguments = timeouts.iter().map(|it| it.arguments.as_str());
    let Some(has_arguments) = is_among("arguments_hash", arguments, timeouts.len()) else {
        return Ok(Vec::new());
    };
    let of_caller =
        is_among_hashes(col("caller_hash"), timeouts.iter().map(|it| it.caller).collect());
    let hint = cast(
        get_field(col("attributes"), "uptake.tool.idempotent"),
        arrow::datatypes::DataType::Utf8View,
    );
    let retries = writes.filter(has_arguments.and(of_caller).and(not(is_value(hint, "true"))))?;
    let successes: Vec<Write> = latest.fetch(retries, SUCCESSES).await?;

    let successes = successes.iter().into_group_map_by(|it| it.request());
    let pairs = timeouts.iter().filter_map(|timeout| {
        let later = successes
            .get(&timeout.request())?
            .iter()
            .find(|it| it.example.time > timeout.example.time)?;
        (later.example.time <= timeout.example.time + RETRIED_WITHIN).then_some((timeout, *later))
    });
    let by_tool = pairs.into_group_map_by(|(timeout, _)| timeout.tool.as_str());
    Ok(by_tool.into_iter().filter_map(|(tool, pairs)| describe(watched, tool, &pairs)).collect())
}
