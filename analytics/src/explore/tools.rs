//! What tools cost, and what they depend on.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::json;

use super::{Record, record, tally};
use crate::{Dimension, Filter, QueryError, Selection};

/// The usual rule of thumb for English and JSON. No model's tokenizer is run.
const BYTES_PER_TOKEN: f64 = 4.0;

impl Selection<'_> {
    /// Its tier, and its description as it was last listed.
    pub fn describe_tool(&self, name: &str) -> Option<String> {
        let only = || self.snapshot.servers().into_iter().exactly_one().ok();
        let (server, tools) = (self.filter.server.clone().or_else(only)?, &self.snapshot.tools);
        let description = tools.listed(&server, name).map_or("", |tool| &tool.description);
        Some(format!(
            "Tier: {}. {description}",
            tools.tier(Some(&server), Some(name)).replace('_', "-")
        ))
    }

    /// The known tool that a guessed name is most like.
    pub async fn nearest_tools(&self, names: &[&str]) -> Result<Vec<Option<String>>, QueryError> {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let real = self.real_tools().await?;
        let nearest = |name: &&str| {
            let name = name.chars().take(200).collect::<String>().to_lowercase();
            let likeness = |tool: &str| {
                let tool = tool.to_lowercase();
                // Agents often drop the service's prefix.
                let is_bare = name.len() > 3 && tool.ends_with(&name);
                strsim::normalized_damerau_levenshtein(&name, &tool).max(if is_bare {
                    0.9
                } else {
                    0.0
                })
            };
            let alike = real.iter().map(|tool| (likeness(tool), tool)).filter(|it| it.0 >= 0.5);
            alike.max_by(|one, other| one.0.total_cmp(&other.0)).map(|it| it.1.clone())
        };
        Ok(names.iter().map(nearest).collect())
    }

    /// Estimated tokens for each tool: of its entry in the list, and of its results.
    pub async fn token_costs(&self) -> Result<Vec<Record>, QueryError> {
        let sized = "has_size";
        let sql = format!(
            "SELECT plan_tool AS tool, {} AS calls_with_size,
                    round(sum(total_bytes) / {BYTES_PER_TOKEN:?} / sum(weight)) AS tokens_per_result,
                    round(sum(total_bytes) / {BYTES_PER_TOKEN:?}) AS result_tokens
             FROM selected WHERE {sized} AND plan_tool IS NOT NULL GROUP BY 1",
            tally(sized)
        );
        let name = |row: &Record| row["tool"].as_str().unwrap_or_default().to_owned();
        let results = self.records(self.call_rollups()?, &sql).await?;
        let mut costs: BTreeMap<_, _> = results.into_iter().map(|row| (name(&row), row)).collect();
        let Filter { server, environment, to, .. } = self.filter.clone();
        let mut listed = Vec::new();
        for server in server.map_or(self.snapshot.servers(), |only| vec![only]) {
            let own = Filter {
                server: Some(server.clone()),
                environment: environment.clone(),
                from: self
                    .snapshot
                    .tools
                    .listings_lost_until
                    .map(|lost| uptake_schemas::Timestamp(lost.0 + 1)),
                to,
                ..Filter::default()
            };
            let latest = self.snapshot.select(own)?.listings().await?.pop();
            listed
                .extend(latest.into_iter().flat_map(|it| it.tools).map(|it| (server.clone(), it)));
        }
        for (server, tool) in &listed {
            let name = self.snapshot.tools.planned_name(Some(server), &tool.name);
            if self.filter.allows_tool(name) {
                let row = costs.entry(name.into()).or_insert(record(json!({"tool": name})));
                let earlier = row.get("listing_tokens").and_then(|it| it.as_f64()).unwrap_or(0.0);
                let tokens = earlier + (tool.bytes as f64 / BYTES_PER_TOKEN).round();
                row.insert("listing_tokens".into(), tokens.into());
            }
        }
        Ok(costs.into_values().collect())
    }

    pub async fn dependencies(&self) -> Result<Vec<Record>, QueryError> {
        let sql = format!(
            "SELECT dependency, {} AS calls, sum(weight * ms) / sum(weight) FILTER (WHERE ms IS NOT NULL) AS mean_ms, {} AS errors
             FROM (SELECT dependency, TRY_CAST(spent AS DOUBLE) AS ms, weight, failed_dependency
                   FROM (SELECT unnest(map_keys(dependencies)) AS dependency, unnest(map_values(dependencies)) AS spent,
                                weight, failed_dependency FROM selected))
             GROUP BY dependency ORDER BY calls DESC, dependency",
            tally("true"),
            tally("failed_dependency = dependency"),
        );
        self.records(self.calls()?, &sql).await
    }

    /// Each tool's `last_call` on the server, whatever the other filters.
    pub async fn last_calls(&self) -> Result<Vec<Record>, QueryError> {
        let ever = Filter { server: self.filter.server.clone(), ..Filter::default() };
        let sql = format!(
            "SELECT {} AS tool, max(last_time) AS last_call FROM selected GROUP BY 1",
            Dimension::Tool.sql()
        );
        self.records(self.snapshot.select(ever)?.call_rollups()?, &sql).await
    }
}
