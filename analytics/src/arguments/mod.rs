//! How agents' arguments differ from each tool's input schema.

mod schemas;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use chrono::{DateTime, NaiveDate, Utc};
use datafusion::prelude::*;
use foldhash::HashMap;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uptake_query::expr::is_during;
use uptake_query::{QueryError, Selection, why_empty};
use uptake_schemas::{ArgumentProblem, Interval, Mismatch, plural};

use crate::metrics::note_on_expiry;
use schemas::{Deployment, Schemas};

/// The most groups of calls that are judged at once.
const MAX_GROUPS: usize = 500_000;
/// The most changes of a schema at which a day's calls are divided.
const MAX_CUTS: usize = 100;

/// Calls that have one shape of arguments, and so are judged together.
#[derive(Deserialize)]
pub(crate) struct ShapeGroup {
    #[serde(flatten)]
    deployment: Deployment,
    /// The name that was called, and the tool's name in the plan.
    called: String,
    pub tool: String,
    pub client: Option<String>,
    pub arguments: Option<String>,
    pub day: NaiveDate,
    pub first: DateTime<Utc>,
    pub last: DateTime<Utc>,
    pub calls: f64,
    pub errors: f64,
    /// How the arguments differ from the schema. It is `None` if they cannot be judged.
    #[serde(skip)]
    pub mismatches: Option<Arc<[Mismatch]>>,
}

/// One way in which calls of a tool differ from its schema.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ArgumentMistake {
    pub tool: String,
    /// The argument, as in `filter.status` or `lines[].amount`. `…` stands for a name that is not stored.
    pub path: String,
    pub problem: ArgumentProblem,
    /// For an unknown argument, the real name that is closest, if any is close.
    pub nearest: Option<String>,
    /// For a wrong type, the types that the schema allows.
    pub expected: Option<String>,
    pub calls: u64,
    /// How many of those calls failed. In the others, the server let the mistake pass.
    pub errors: u64,
    /// The clients that made it, with the most calls first.
    pub clients: Vec<String>,
    pub first_seen: DateTime<Utc>,
    pub last_seen: DateTime<Utc>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ArgumentMistakes {
    /// With the most calls first.
    pub rows: Vec<ArgumentMistake>,
    /// The calls whose arguments and schema are both known.
    pub calls_judged: u64,
    /// How many of those have at least one mistake.
    pub calls_with_mistakes: u64,
    pub notes: Vec<String>,
}

/// The selection's calls by shape and day, each judged by the schema of its time.
pub(crate) async fn judged_shapes(
    selection: &Selection<'_>,
) -> Result<Vec<ShapeGroup>, QueryError> {
    let schemas = Schemas::of(selection).await?;
    let cuts = schemas.changes().into_iter().chain(schemas.first_listings()).sorted().dedup();
    let cuts = cuts.filter(|&time| selection.filter.holds(time));
    let cuts = cuts.tail(MAX_CUTS).collect_vec();
    let is_after = |&cut| cast(is_during(Some(cut), None), DataType::Int32);
    let part_of_day = cuts.iter().map(is_after).fold(lit(0), |sum, one| sum + one);
    let rollups = selection.call_rollups_cut_at(&cuts)?.with_column("part", part_of_day)?;
    let sql = format!(
        "SELECT server, environment, server_version, tool AS called, plan_tool AS tool, client, arguments,
                local_day(time) AS day, min(time) AS first, max(last_time) AS last, sum(weight) AS calls,
                coalesce(sum(weight) FILTER (WHERE status <> 'ok'), 0) AS errors
         FROM selected WHERE selected.tool IS NOT NULL GROUP BY 1, 2, 3, 4, 5, 6, 7, 8, part LIMIT {}",
        MAX_GROUPS + 1
    );
    let mut groups: Vec<ShapeGroup> = selection.fetch(rollups, &sql).await?;
    if groups.len() > MAX_GROUPS {
        let advice = "the calls have too many shapes of arguments to judge; choose a shorter range, or one tool";
        return Err(QueryError::InvalidRequest(advice.into()));
    }
    let mut judged = HashMap::default();
    for group in &mut groups {
        let time = Interval { first: group.first.into(), last: group.last.into() };
        let Some(shape) = &group.arguments else { continue };
        let Some(schema) = schemas.in_force(&group.deployment, &group.called, time) else {
            continue;
        };
        let judge = || Some(schema.mismatches(&serde_json::from_str(shape).ok()?)?.into());
        let key = (Arc::as_ptr(&schema).addr(), shape.clone());
        group.mismatches = Option::clone(judged.entry(key).or_insert_with(judge));
    }
    Ok(groups)
}

fn calls_of<'a>(groups: impl IntoIterator<Item = &'a ShapeGroup>) -> u64 {
    groups.into_iter().map(|group| group.calls).sorted_by(f64::total_cmp).sum::<f64>().round()
        as u64
}

/// `groups` are those that have the mistake, each with how it has it.
fn mistake_of(groups: Vec<(&ShapeGroup, &Mismatch)>) -> ArgumentMistake {
    let (latest, mismatch) =
        *groups.iter().max_by_key(|(group, it)| (group.last, *it)).expect("not empty");
    let groups = groups.iter().map(|(group, _)| *group).collect_vec();
    let by_client = groups.iter().filter_map(|it| Some((it.client.clone()?, *it))).into_group_map();
    let by_client =
        by_client.into_iter().map(|(client, groups)| (Reverse(calls_of(groups)), client));
    ArgumentMistake {
        tool: latest.tool.clone(),
        path: mismatch.path.clone(),
        problem: mismatch.problem,
        nearest: mismatch.nearest.clone(),
        expected: mismatch.expected.clone(),
        errors: groups.iter().map(|group| group.errors).sum::<f64>().round() as u64,
        clients: by_client.sorted().map(|(_, client)| client).collect(),
        first_seen: groups.iter().map(|group| group.first).fold(latest.first, DateTime::min),
        last_seen: latest.last,
        calls: calls_of(groups),
    }
}

/// Every mistake in the selection's calls, whether they failed or not.
pub async fn argument_mistakes(selection: &Selection<'_>) -> Result<ArgumentMistakes, QueryError> {
    let groups = judged_shapes(selection).await?;
    let mut by_mistake = BTreeMap::<_, Vec<_>>::new();
    for group in &groups {
        for it in group.mismatches.iter().flat_map(|it| it.iter()) {
            by_mistake.entry((&group.tool, &it.path, it.problem)).or_default().push((group, it));
        }
    }
    let rows =
        by_mistake.into_values().map(mistake_of).sorted_by_key(|it| Reverse(it.calls)).collect();

    let count = |test: fn(&ShapeGroup) -> bool| calls_of(groups.iter().filter(|it| test(it)));
    let mut notes = Vec::from_iter(why_empty(selection, count(|_| true)).await?);
    notes.extend(note_on_expiry(selection));
    let unjudged = [
        (
            count(|it| it.arguments.is_none()),
            "carry no arguments. Set `gen_ai.tool.call.arguments` on your spans",
        ),
        (
            count(|it| it.arguments.is_some() && it.mismatches.is_none()),
            "have no known schema for their time, or their arguments were cut short. Set `uptake.tools.listing` on your spans",
        ),
    ];
    for (calls, reason) in unjudged.into_iter().filter(|(calls, _)| *calls > 0) {
        notes.push(format!(
            "Not judged: {} that {reason}, or run the server behind `uptake wrap` or `uptake proxy`.",
            plural(calls, "call")
        ));
    }
    Ok(ArgumentMistakes {
        rows,
        calls_judged: count(|it| it.mismatches.is_some()),
        calls_with_mistakes: count(|it| it.mismatches.as_ref().is_some_and(|it| !it.is_empty())),
        notes,
    })
}
