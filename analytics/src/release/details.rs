//! What explains a release's verdict: new errors, changed tools and example traces.

use std::collections::HashSet;

use chrono::{DateTime, Utc};
use datafusion::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uptake_gates::{Listing, ReleaseCheck, ReleaseCheckId, ToolChoice, Verdict, tool_choice};
use uptake_query::expr::{is_during, is_value};
use uptake_query::{Filter, QueryError, Selection};
use uptake_schemas::{ListedTool, Timestamp};

use super::calls::SideCalls;
use super::sides::SideOf;
use super::{ReleaseVerdict, Releases};
use crate::listings::listings_in;

const MAX_NEW_ERRORS: usize = 10;
/// So many of the failed checks each get an example.
const MAX_EXAMPLES: usize = 5;

const FAILURES: &str = "
    SELECT plan_tool AS tool, error_type, error_code, error_message,
           CAST(round(sum(weight)) AS BIGINT) AS errors, min(time) AS first_seen,
           first_value(trace_id ORDER BY time, trace_id) AS trace_id
    FROM selected WHERE status <> 'ok' GROUP BY 1, 2, 3, 4 ORDER BY errors DESC, 1, 2, 3, 4 LIMIT 10000";
const KINDS_OF_FAILURE: &str =
    "SELECT DISTINCT plan_tool AS tool, error_type, error_code, error_message FROM selected";
const SLOWEST: &str = "
    SELECT plan_tool AS tool, time, trace_id FROM selected
    WHERE status = 'ok' AND duration_ms IS NOT NULL ORDER BY duration_ms DESC, trace_id LIMIT 1";

#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct ErrorKind {
    pub tool: Option<String>,
    pub error_type: Option<String>,
    pub error_code: Option<String>,
    pub error_message: Option<String>,
}

/// A kind of error that the candidate has, and that the baseline never had.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct NewError {
    #[serde(flatten)]
    pub kind: ErrorKind,
    pub errors: u64,
    pub first_seen: DateTime<Utc>,
    /// The trace of the first one.
    pub trace_id: String,
}

/// A tool whose description or schema differs between the sides.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ToolChange {
    pub tool: String,
    pub description_before: String,
    pub description: String,
    pub has_new_schema: bool,
    /// The share of sessions that call the tool.
    pub chosen: ToolChoice,
}

/// One of the candidate's calls that shows why a check failed.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct TraceExample {
    pub check: ReleaseCheckId,
    pub tool: Option<String>,
    pub time: DateTime<Utc>,
    pub trace_id: String,
    pub link: String,
}

#[derive(Deserialize)]
struct Call {
    tool: Option<String>,
    time: DateTime<Utc>,
    trace_id: String,
}

impl<'a> Releases<'a> {
    /// The server's calls and requests with test traffic, which sees the same listings as any other.
    pub(super) fn all_traffic(&self) -> Result<Selection<'a>, QueryError> {
        self.real.snapshot.select(Filter { exclude_test: false, ..self.real.filter.clone() })
    }
}

pub(super) async fn add(
    releases: &Releases<'_>,
    sides @ [baseline, candidate]: &[SideOf; 2],
    calls: &SideCalls,
    verdict: &mut ReleaseVerdict,
) -> Result<(), QueryError> {
    let (real, all_traffic) = (&releases.real, releases.all_traffic()?);
    // All of the baseline's time counts, so that an error which is merely rare does not seem new.
    let end = (baseline.version == candidate.version).then(|| baseline.end());
    let of_baseline = real.during(None, end.or(real.filter.to))?.failure_rollups()?;
    let of_baseline = of_baseline.filter(baseline.is_its_version().and(is_during(None, end)))?;
    let of_candidate = real.failure_rollups()?.filter(candidate.is_its_version())?;
    let (known, ever_met, listings) = futures::try_join!(
        real.fetch::<ErrorKind>(of_baseline, KINDS_OF_FAILURE),
        real.fetch::<ErrorKind>(of_candidate, KINDS_OF_FAILURE),
        listings_in(&all_traffic),
    )?;

    let failed = verdict.checks.iter().filter(|check| check.verdict == Verdict::Fail);
    let known = HashSet::<ErrorKind>::from_iter(known);
    // Single calls are read again only if there may be something to show.
    let is_healthy = failed.clone().count() == 0 && ever_met.iter().all(|it| known.contains(it));
    let failures: Vec<NewError> = match is_healthy {
        true => Vec::new(),
        false => real.fetch(releases.calls_of(candidate)?, FAILURES).await?,
    };
    let mut examples = Vec::new();
    for check in failed.take(MAX_EXAMPLES) {
        let Some(Call { tool, time, trace_id }) =
            example_of(releases, candidate, check, &failures).await?
        else {
            continue;
        };
        let day = real.snapshot.calendar.day_of(time.into());
        let link = releases.plan.link_to(&real.snapshot.project, &trace_id, day);
        if examples.iter().all(|it: &TraceExample| it.trace_id != trace_id) {
            examples.push(TraceExample { check: check.id, tool, time, trace_id, link });
        }
    }
    verdict.examples = examples;
    let new_errors = failures.into_iter().filter(|error| !known.contains(&error.kind));
    verdict.new_errors = new_errors.take(MAX_NEW_ERRORS).collect();
    verdict.changes =
        changes(releases, sides.each_ref().map(|side| listing_of(side, &listings)), calls);
    Ok(())
}

/// A call with the commonest error, or the slowest call.
async fn example_of(
    releases: &Releases<'_>,
    candidate: &SideOf,
    check: &ReleaseCheck,
    failures: &[NewError],
) -> Result<Option<Call>, QueryError> {
    if check.id == ReleaseCheckId::ErrorRate {
        let commonest =
            failures.iter().find(|it| check.tool.is_none() || it.kind.tool == check.tool);
        let call = |it: &NewError| Call {
            tool: it.kind.tool.clone(),
            time: it.first_seen,
            trace_id: it.trace_id.clone(),
        };
        return Ok(commonest.map(call));
    }
    let is_its_tool =
        check.tool.as_ref().map_or(lit(true), |tool| is_value(col("plan_tool"), tool));
    Ok(releases
        .real
        .fetch(releases.calls_of(candidate)?.filter(is_its_tool)?, SLOWEST)
        .await?
        .pop())
}

/// The newest listing of a side's version that had been seen by the end of its time.
fn listing_of<'l>(side: &SideOf, listings: &'l [Listing]) -> &'l [ListedTool] {
    let is_its = |it: &&Listing| {
        (side.version.is_none() || it.version == side.version)
            && Timestamp::from(it.first) <= side.time.last
    };
    listings.iter().filter(is_its).max_by_key(|it| it.first).map_or(&[], |it| &it.tools)
}

fn changes(
    releases: &Releases,
    [old, new]: [&[ListedTool]; 2],
    calls: &SideCalls,
) -> Vec<ToolChange> {
    let release = calls.as_release(&releases.plan.release, false);
    let change = |new: &ListedTool| {
        let old = old.iter().find(|it| it.name == new.name)?;
        let name =
            releases.real.snapshot.tools.planned_name(Some(&releases.plan.server), &new.name);
        let number = release.tools.iter().position(|it| it == name).map(|it| it as u32);
        (old.description != new.description || old.schema != new.schema).then(|| ToolChange {
            tool: name.into(),
            description_before: old.description.clone(),
            description: new.description.clone(),
            has_new_schema: old.schema != new.schema,
            chosen: tool_choice(&release, number),
        })
    };
    new.iter().filter_map(change).collect()
}
