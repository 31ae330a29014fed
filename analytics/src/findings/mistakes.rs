//! Findings of argument mistakes that agents did not use to make.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use chrono::{Days, NaiveDate};
use datafusion::prelude::*;
use itertools::Itertools;
use serde::Deserialize;
use uptake_findings::{Finding, FindingKind, MistakeDay, Rise, Slice, new_mistake};
use uptake_query::expr::is_one_of;
use uptake_query::{Dimension, QueryError, is_among};
use uptake_schemas::{ArgumentProblem, DAY, Interval, Mismatch, Timestamp, count, plural};

use super::watched::{Example, HOUR, Watched};
use crate::arguments::{ShapeGroup, judged_shapes};

const MAX_MISTAKES: usize = 10;
const MIN_SESSIONS: usize = 4;
/// A tool is new if the server had calls for this long before its first.
const DAYS_WITHOUT_A_NEW_TOOL: u64 = 4;
/// The share of calls with a mistake that is taken as usual for a new tool.
const USUAL_RATE: f64 = 0.02;

const SESSIONS: &str = "
SELECT max(caller_hash) AS caller, max(time) AS time, first_value(trace_id ORDER BY time DESC, trace_id) AS trace_id
FROM selected GROUP BY cluster_hash, CASE WHEN cluster_hash IS NULL THEN span_id END ORDER BY 2 DESC, 3";

pub(super) struct NewMistake {
    pub finding: Finding,
    tools: BTreeSet<String>,
    errors: f64,
}

impl NewMistake {
    /// Whether a rise in errors is only this mistake being refused.
    pub fn explains(&self, rise: &Rise) -> bool {
        let clients = [&rise.slice.client, &self.finding.slice.client];
        rise.slice.tool.as_ref().is_none_or(|tool| self.tools.contains(tool))
            && (clients.iter().any(|it| it.is_none()) || clients[0] == clients[1])
            && rise.slice.failed_dependency.is_none()
            && rise.slice.tenant.is_none()
            && (self.finding.since - rise.since.to_utc()).abs().num_hours() < 3
            && self.errors >= 0.6 * (rise.observed - rise.usual) * rise.calls
    }
}

/// A group's mistakes, less each missing argument that was only misnamed.
fn causes(group: &ShapeGroup) -> impl Iterator<Item = &Mismatch> {
    let all = group.mismatches.as_deref().unwrap_or_default();
    let is_misnamed = |missing: &Mismatch| {
        let name = missing.path.rsplit('.').next();
        missing.problem == ArgumentProblem::Missing
            && all.iter().any(|it| it.nearest.as_deref() == name)
    };
    all.iter().filter(move |it| !is_misnamed(it))
}

fn words(mistake: &Mismatch, calls: &str) -> (String, String) {
    let Mismatch { path, nearest, expected, .. } = mistake;
    match (mistake.problem, nearest) {
        (ArgumentProblem::Unknown, Some(real)) => (
            format!("Agents send `{path}` for `{real}` in {calls}."),
            format!("Accept `{path}` too, or name `{real}` in the tool's description."),
        ),
        (ArgumentProblem::Unknown, None) => (
            format!("Agents send the unknown argument `{path}` in {calls}."),
            "Add the argument, or say in the tool's description that there is none.".into(),
        ),
        (ArgumentProblem::Missing, _) => (
            format!("Agents leave out the required argument `{path}` in {calls}."),
            "Give the argument a default, or say in the tool's description that it is required."
                .into(),
        ),
        (ArgumentProblem::WrongType, _) => (
            format!(
                "Agents send `{path}` with the wrong type in {calls}. It must be of type {}.",
                expected.as_deref().unwrap_or_default()
            ),
            "Accept that type too, or give an example in the argument's description.".into(),
        ),
    }
}

/// The calls of these tools on each day, and how many had the mistake, which are the groups `made`. A new tool
/// has no past, so the server's earlier calls are counted in its place, with mistakes at [`USUAL_RATE`].
fn by_day(
    all: &[ShapeGroup],
    tools: &BTreeSet<String>,
    made: &[&ShapeGroup],
) -> BTreeMap<NaiveDate, MistakeDay> {
    let judged = || all.iter().filter(|it| it.mismatches.is_some());
    let mut days = BTreeMap::<NaiveDate, MistakeDay>::new();
    judged()
        .filter(|it| tools.contains(&it.tool))
        .for_each(|it| days.entry(it.day).or_default().judged += it.calls);
    made.iter().for_each(|it| days.entry(it.day).or_default().mistaken += it.calls);
    let first_call = all.iter().filter(|it| tools.contains(&it.tool)).map(|it| it.day).min();
    let is_before = |day: NaiveDate| {
        first_call.is_some_and(|first| day + Days::new(DAYS_WITHOUT_A_NEW_TOOL) <= first)
    };
    for group in judged().filter(|it| is_before(it.day)) {
        let day = days.entry(group.day).or_default();
        day.judged += group.calls;
        day.mistaken += USUAL_RATE * group.calls;
    }
    days
}

/// Whether so many calls have come since the mistake was last made that it would have been made again.
async fn has_stopped(
    watched: &Watched<'_>,
    tools: &BTreeSet<String>,
    made: &[&ShapeGroup],
    days: &[MistakeDay],
    last: Timestamp,
) -> Result<bool, QueryError> {
    const SESSIONS_MISSED: f64 = 10.0;
    #[derive(Deserialize)]
    struct Later {
        client: Option<String>,
        calls: f64,
    }
    if watched.now < last + HOUR {
        return Ok(false);
    }
    let since =
        watched.between(last + HOUR / 4, watched.now)?.call_rollups_by(&[Dimension::Hour])?;
    let of_tools = since.filter(is_one_of(&tools.iter().map(String::as_str).collect_vec()))?;
    let later: Vec<Later> = watched
        .history
        .fetch(of_tools, "SELECT client, sum(weight) AS calls FROM selected GROUP BY 1")
        .await?;
    let calls: f64 = later
        .iter()
        .filter(|it| made.iter().any(|group| group.client == it.client))
        .map(|it| it.calls)
        .sum();
    let rate = days.iter().map(|it| it.mistaken).sum::<f64>()
        / days.iter().map(|it| it.judged).sum::<f64>();
    Ok(rate * calls >= SESSIONS_MISSED * watched.calls_per_session().await?)
}

/// The finding for a mistake, if it is new. `made` are the groups that have it.
async fn examine(
    watched: &Watched<'_>,
    all: &[ShapeGroup],
    mistake: &Mismatch,
    mut made: Vec<&ShapeGroup>,
) -> Result<Option<NewMistake>, QueryError> {
    #[derive(Deserialize)]
    struct Session {
        caller: Option<u64>,
        #[serde(flatten)]
        example: Example,
    }
    let tools = BTreeSet::from_iter(made.iter().map(|it| it.tool.clone()));
    let judged = || all.iter().filter(|it| it.mismatches.is_some() && tools.contains(&it.tool));
    let (dates, days): (Vec<_>, Vec<_>) = by_day(all, &tools, &made).into_iter().unzip();
    let Some((first_day, is_fixed)) = new_mistake(&days, watched.calls_per_session().await?) else {
        return Ok(None);
    };
    made.retain(|it| it.day >= dates[first_day]);
    let times = made.iter().map(|it| Interval { first: it.first.into(), last: it.last.into() });
    let Some(time) = times.reduce(Interval::hull) else { return Ok(None) };
    let is_fixed =
        is_fixed || has_stopped(watched, &tools, &made, &days[first_day..], time.last).await?;
    let until = Some(time.last).filter(|_| is_fixed);
    // It may take a later day's calls to show that it is fixed.
    if !watched.is_listed(until.map(|until| until + DAY)) {
        return Ok(None);
    }

    let has_shape =
        is_among("arguments", made.iter().filter_map(|it| it.arguments.as_deref()), made.len());
    let is_made = is_one_of(&tools.iter().map(String::as_str).collect_vec())
        .and(has_shape.unwrap_or(lit(false)));
    let sessions: Vec<Session> = watched
        .history
        .fetch(watched.calls_before(time.first, time.end())?.filter(is_made)?, SESSIONS)
        .await?;
    if sessions.len() < MIN_SESSIONS {
        return Ok(None);
    }

    let only_client = made.iter().map(|it| &it.client).all_equal_value().ok().cloned().flatten();
    let client = only_client.filter(|only| judged().any(|it| it.client.as_ref() != Some(only)));
    let slice =
        Slice { tool: tools.iter().exactly_one().ok().cloned(), client, ..Slice::default() };
    let [calls, errors] =
        [made.iter().map(|it| it.calls).sum::<f64>(), made.iter().map(|it| it.errors).sum()];
    let mut finding = watched.finding(FindingKind::Arguments, slice.clone(), time.first, until);
    (finding.summary, finding.next) =
        words(mistake, &format!("{} {}", count(calls.round() as u64), slice.calls_in_words()));
    finding.summary += &match (calls - errors).round() as u64 {
        0 => " They all failed.".into(),
        passed => format!(
            " The server let {} pass, perhaps with the wrong result.",
            plural(passed, "call")
        ),
    };
    finding
        .beside
        .extend((tools.len() > 1).then(|| format!("The tools are {}.", tools.iter().join(", "))));
    finding.link = watched.link_around(
        "arguments",
        slice.pairs().map(|(name, value)| (name as &str, value)),
        time.first,
    );
    finding.callers = sessions.iter().filter_map(|it| it.caller).unique().count() as u64;
    finding.examples = watched.links_to(sessions.into_iter().map(|it| it.example));
    Ok(Some(NewMistake { finding, tools, errors }))
}

pub(super) async fn find(watched: &Watched<'_>) -> Result<Vec<NewMistake>, QueryError> {
    let snapshot = watched.history.snapshot;
    if snapshot.tools.listed_as(Some(&watched.plan.server), |tool| tool.input.is_some()).is_empty()
    {
        return Ok(Vec::new());
    }
    let groups = match judged_shapes(&watched.history).await {
        // There are too many shapes, as when a tool takes a free-form object.
        Err(QueryError::InvalidRequest(_)) => return Ok(Vec::new()),
        groups => groups?,
    };
    let mut by_mistake = BTreeMap::<&Mismatch, Vec<&ShapeGroup>>::new();
    for group in &groups {
        causes(group).for_each(|mistake| by_mistake.entry(mistake).or_default().push(group));
    }
    let calls_of = |made: &[&ShapeGroup]| made.iter().map(|it| it.calls).sum::<f64>() as u64;
    let mut found = Vec::new();
    for (mistake, made) in by_mistake.into_iter().sorted_by_key(|(_, made)| Reverse(calls_of(made)))
    {
        if found.len() >= MAX_MISTAKES || calls_of(&made) < MIN_SESSIONS as u64 {
            continue;
        }
        if let Some(in_all_tools) = examine(watched, &groups, mistake, made.clone()).await? {
            found.push(in_all_tools);
            continue;
        }
        // It may be new in one tool, and old in another.
        let by_tool = BTreeMap::from_iter(made.into_iter().into_group_map_by(|it| it.tool.clone()));
        if by_tool.len() > 1 {
            for made in by_tool.into_values() {
                found.extend(examine(watched, &groups, mistake, made).await?);
            }
        }
    }
    Ok(found)
}
