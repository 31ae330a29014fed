//! What tools cost, what they depend on, and how a change moved their use.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::{DateTime, Utc};
use futures::future::try_join_all;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::json;
use uptake_schemas::Timestamp;

use super::{Record, record, tally};
use crate::sql::collect;
use crate::{Condition, Key, QueryError, Selection};

/// The usual rule of thumb for English and JSON. No model's tokenizer is run.
const BYTES_PER_TOKEN: f64 = 4.0;
const COMPARED: Duration = Duration::from_hours(7 * 24);
const MOST_CHANGES: usize = 8;

#[derive(Deserialize)]
struct Change {
    time: DateTime<Utc>,
    change: String,
}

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
        let sized = "result_bytes IS NOT NULL";
        let sql = format!(
            "SELECT plan_tool AS tool, {} AS calls_with_size,
                    round(sum(weight * result_bytes) / {BYTES_PER_TOKEN:?} / sum(weight)) AS tokens_per_result,
                    round(sum(weight * result_bytes) / {BYTES_PER_TOKEN:?}) AS result_tokens
             FROM selected WHERE {sized} AND plan_tool IS NOT NULL GROUP BY 1",
            tally(sized)
        );
        let name = |row: &Record| row["tool"].as_str().unwrap_or_default().to_owned();
        let results = self.records(self.calls()?, &sql).await?;
        let mut costs: BTreeMap<_, _> = results.into_iter().map(|row| (name(&row), row)).collect();
        let server = self.filter.server.as_deref();
        let listings = self.of_server()?.during(None, self.filter.to)?.listings().await?;
        for tool in listings.last().into_iter().flat_map(|it| &it.tools) {
            let name = self.snapshot.tools.planned_name(server, &tool.name);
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

    /// When each release, and each description or schema of the tool, was first seen.
    async fn changes(&self, tool: &str) -> Result<(Option<Timestamp>, Vec<Change>), QueryError> {
        let server = self.of_server()?;
        let sql = "SELECT min(time) AS time, coalesce(server_version, '') AS change FROM selected GROUP BY 2 ORDER BY 1, 2";
        let versions: Vec<Change> = collect(server.query(server.rows.clone(), sql).await?).await?;
        let began = versions.first().map(|it| it.time.into());
        let releases = versions.into_iter().skip(1).filter(|it| !it.change.is_empty());
        let mut changes = releases
            .map(|it| Change { change: format!("Release {}", it.change), ..it })
            .collect_vec();

        let listings = server.listings().await?;
        let entries = (listings.iter().sorted_by_key(|it| it.first)).filter_map(|listing| {
            Some((listing.first, listing.tools.iter().find(|it| it.name == tool)?))
        });
        for ((_, old), (time, new)) in entries.tuple_windows() {
            if old.description != new.description {
                changes
                    .push(Change { time, change: format!("New description: {}", new.description) });
            } else if old.schema != new.schema {
                changes.push(Change { time, change: "New schema".into() });
            }
        }
        changes.sort_by_key(|it| std::cmp::Reverse(it.time));
        Ok((began, changes))
    }

    /// The figures of equal times before and after each of the latest changes in the range, and how
    /// many changes the range has.
    pub async fn around_changes(
        &self,
        tool: &str,
        now: Timestamp,
    ) -> Result<(Vec<Record>, usize), QueryError> {
        let (began, mut changes) = self.changes(tool).await?;
        changes.retain(|it| self.filter.holds(it.time.into()) && Timestamp::from(it.time) < now);
        let compare = async |Change { time, change }: &Change| {
            let at = Timestamp::from(*time);
            let room = (now.0 - at.0).min(at.0 - began.unwrap_or(at).0).max(0);
            let length = COMPARED.min(Duration::from_nanos(room as u64));
            let before = self.during(Some(at - length), Some(at))?.totals().await?;
            let after = self.during(Some(at), Some(at + length))?.totals().await?;
            Ok::<_, QueryError>(record(json!({
                "time": time, "change": change, "compared_ms": length.as_millis() as u64,
                "from": (at - length).to_utc(), "to": (at + length).to_utc(),
                "calls_before": before.calls, "calls_after": after.calls,
                "error_rate_before": before.error_rate, "error_rate_after": after.error_rate,
                "p95_ms_before": before.p95_ms, "p95_ms_after": after.p95_ms,
            })))
        };
        let mut compared = Vec::new();
        for change in changes.iter().take(MOST_CHANGES) {
            compared.push(compare(change));
        }
        Ok((try_join_all(compared).await?, changes.len()))
    }

    /// Each tool's `last_call`, at any time.
    pub async fn last_calls(&self) -> Result<Vec<Record>, QueryError> {
        let ever = self.without(Condition::is_of_time)?;
        let sql = format!(
            "SELECT {} AS tool, max(time) AS last_call FROM selected GROUP BY 1",
            Key::Tool.sql()
        );
        self.records(ever.during(None, self.filter.to)?.calls()?, &sql).await
    }
}
