//! What tools cost, and what they depend on.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use serde::Deserialize;
use uptake_query::{Filter, QueryError, Selection};
use uptake_schemas::{ListedTool, Timestamp};

use super::{count_all, count_where};
use crate::listings::listings_in;
use crate::metrics::real_tools;

/// The usual rule of thumb for English and JSON. No model's tokenizer is run.
const BYTES_PER_TOKEN: f64 = 4.0;
/// A name is offered as what an agent meant only if it is at least this similar, from 0 to 1.
const MIN_SIMILARITY: f64 = 0.5;

/// The estimated tokens that one tool costs a model.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TokenCost {
    pub tool: String,
    /// The tool's entry in the latest listing.
    pub listing_tokens: Option<f64>,
    /// The calls whose result's size is known.
    pub calls_with_size: Option<u64>,
    pub tokens_per_result: Option<f64>,
    /// All the results together.
    pub result_tokens: Option<f64>,
}

/// A service or tool that the selected calls sent requests to.
#[derive(Deserialize)]
pub struct Dependency {
    pub dependency: String,
    pub calls: u64,
    /// The mean time that a call spent waiting for it.
    pub mean_ms: Option<f64>,
    /// The calls that failed because of it.
    pub errors: u64,
}

/// A tool's tier, and its description as it was last listed. `None` if it is not clear whose tool it is.
pub fn describe_tool(selection: &Selection, name: &str) -> Option<String> {
    let only_server = || selection.snapshot.servers().into_iter().exactly_one().ok();
    let server = selection.filter.server.clone().or_else(only_server)?;
    let tools = &selection.snapshot.tools;
    let description = tools.listed(&server, name).map_or("", |tool| &tool.description);
    Some(format!(
        "Tier: {}. {description}",
        tools.tier(Some(&server), Some(name)).replace('_', "-")
    ))
}

/// How similar a name that an agent guessed is to a tool's, from 0 to 1.
fn similarity(guess: &str, tool: &str) -> f64 {
    let guess = guess.chars().take(200).collect::<String>().to_lowercase();
    let tool = tool.to_lowercase();
    // Agents often drop the service's prefix.
    let lacks_only_prefix = guess.len() > 3 && tool.ends_with(&guess);
    strsim::normalized_damerau_levenshtein(&guess, &tool).max(if lacks_only_prefix {
        0.9
    } else {
        0.0
    })
}

/// For each guessed name, the server's tool that it is most like, if any is like it.
pub async fn nearest_tools(
    selection: &Selection<'_>,
    guesses: &[&str],
) -> Result<Vec<Option<String>>, QueryError> {
    if guesses.is_empty() {
        return Ok(Vec::new());
    }
    let tools = real_tools(selection).await?;
    let nearest = |guess: &&str| {
        let scored = tools.iter().map(|tool| (similarity(guess, tool), tool));
        let (score, tool) = scored.max_by(|one, other| one.0.total_cmp(&other.0))?;
        (score >= MIN_SIMILARITY).then(|| tool.clone())
    };
    Ok(guesses.iter().map(nearest).collect())
}

/// The tools of a server's last listing before the end of the selection's range.
async fn last_listed(
    selection: &Selection<'_>,
    server: &str,
) -> Result<Vec<ListedTool>, QueryError> {
    let Selection { snapshot, filter } = selection;
    let until_then = snapshot.select(Filter {
        server: Some(server.into()),
        environment: filter.environment.clone(),
        from: snapshot.tools.listings_lost_until.map(|lost| Timestamp(lost.0 + 1)),
        to: filter.to,
        ..Filter::default()
    })?;
    Ok(listings_in(&until_then).await?.pop().map(|listing| listing.tools).unwrap_or_default())
}

/// The cost of each tool that is listed, or has results of a known size, in order of name.
pub async fn token_costs(selection: &Selection<'_>) -> Result<Vec<TokenCost>, QueryError> {
    let Selection { snapshot, filter } = selection;
    let sql = format!(
        "SELECT plan_tool AS tool, {calls} AS calls_with_size,
                round(sum(total_bytes) / {BYTES_PER_TOKEN:?} / sum(weight)) AS tokens_per_result,
                round(sum(total_bytes) / {BYTES_PER_TOKEN:?}) AS result_tokens
         FROM selected WHERE has_size AND plan_tool IS NOT NULL GROUP BY 1",
        calls = count_all()
    );
    let results: Vec<TokenCost> = selection.fetch(selection.call_rollups()?, &sql).await?;
    let mut costs = BTreeMap::from_iter(results.into_iter().map(|cost| (cost.tool.clone(), cost)));
    for server in filter.server.clone().map_or_else(|| snapshot.servers(), |only| vec![only]) {
        for tool in last_listed(selection, &server).await? {
            let name = snapshot.tools.planned_name(Some(&server), &tool.name);
            if filter.allows_tool(name) {
                let cost = costs
                    .entry(name.into())
                    .or_insert(TokenCost { tool: name.into(), ..TokenCost::default() });
                *cost.listing_tokens.get_or_insert(0.0) +=
                    (tool.bytes as f64 / BYTES_PER_TOKEN).round();
            }
        }
    }
    Ok(costs.into_values().collect())
}

/// The dependencies of the selected calls, with the most used first.
pub async fn dependencies(selection: &Selection<'_>) -> Result<Vec<Dependency>, QueryError> {
    let sql = format!(
        "SELECT dependency, {calls} AS calls, {errors} AS errors,
                sum(dependency_ms) / sum(timed_weight) AS mean_ms
         FROM selected GROUP BY dependency ORDER BY calls DESC, dependency",
        calls = count_all(),
        errors = count_where("failed_dependency = dependency"),
    );
    selection.fetch(selection.dependency_rollups()?, &sql).await
}

/// The time of each tool's last call on the selection's server, whatever its other filters.
pub async fn last_calls(
    selection: &Selection<'_>,
) -> Result<BTreeMap<String, DateTime<Utc>>, QueryError> {
    #[derive(Deserialize)]
    struct LastCall {
        tool: String,
        time: DateTime<Utc>,
    }
    let ever = selection
        .snapshot
        .select(Filter { server: selection.filter.server.clone(), ..Filter::default() })?;
    let sql = "SELECT plan_tool AS tool, max(last_time) AS time FROM selected WHERE plan_tool IS NOT NULL GROUP BY 1";
    let rows: Vec<LastCall> = ever.fetch(ever.call_rollups()?, sql).await?;
    Ok(rows.into_iter().map(|row| (row.tool, row.time)).collect())
}
