//! What the checks need beyond daily counts: the calls' fields, the listings and the probes.

use chrono::{DateTime, NaiveDate, Utc};
use datafusion::prelude::*;
use serde::Deserialize;
use uptake_schemas::{Approval, CallKind, ListedTool, Plan, Rank, ServerOutcome, Timestamp};
use uptake_store::Probe;

use crate::selection::time_literal;
use crate::sql::collect;
use crate::tools::UNCLASSIFIED;
use crate::{QueryError, Selection};

const LISTINGS: &str = "
    SELECT listing, server_version AS version, min(time) AS first, max(last_time) AS last,
           array_agg(DISTINCT local_day(time)) AS days
    FROM selected WHERE listing IS NOT NULL AND NOT set_aside GROUP BY 1, 2 ORDER BY 4, 3, 1, 2";

const DEAD_ALIASES: &str = "
    SELECT tool FROM selected WHERE tool <> plan_tool GROUP BY tool
    HAVING last_value(coalesce(error_message ILIKE '%unknown tool%' OR error_message ILIKE '%tool%not found%', false) ORDER BY time)
        OR bool_and(coalesce(cause = 'caller', false))";

const WITH_UI: &str = "
    SELECT DISTINCT plan_tool AS tool FROM selected
    WHERE coalesce(client_ui, '') <> 'false' AND plan_tool IS NOT NULL";

/// The calls of one day that are alike in all that a safety check asks, test traffic included.
#[derive(Debug, Deserialize)]
pub(super) struct Activity {
    pub day: NaiveDate,
    /// By its name in the plan.
    pub tool: Option<String>,
    /// The name that the caller used.
    pub called_as: Option<String>,
    /// The call succeeded, or failed inside the tool.
    pub reached_tool: bool,
    pub sent_write: bool,
    pub tier: String,
    pub kind: CallKind,
    pub rank: Rank,
    /// A sealed report of format 1, which was set aside though it may have had no twin.
    pub set_aside: bool,
    pub server_outcome: ServerOutcome,
    pub approval: Option<Approval>,
    pub dry_run: bool,
    pub is_denied: bool,
    pub is_mistake: bool,
    /// The caller asked for a dry run, and the tool is not known to have one.
    pub is_dry_by_hearsay: bool,
    pub is_sampled: bool,
    /// `None` if no span tells.
    pub is_piped: Option<bool>,
    pub version: Option<String>,
    pub is_stateless: bool,
    pub may_be_application: bool,
    pub has_client: bool,
    pub has_caller: bool,
    pub has_session: bool,
    pub has_arguments: bool,
    pub has_arguments_hash: bool,
    pub has_token_id: bool,
    pub has_request_id: bool,
    pub seen: u64,
    pub first: Timestamp,
    pub trace_id: String,
}

impl Activity {
    pub fn writes(&self) -> bool {
        !["read_only", UNCLASSIFIED].contains(&self.tier.as_str())
    }

    pub fn name(&self) -> &str {
        self.tool.as_deref().unwrap_or("(unnamed)")
    }
}

#[derive(Debug, Deserialize)]
pub(super) struct Unanswered {
    pub day: NaiveDate,
    pub tool: Option<String>,
    pub time: Timestamp,
    pub trace_id: String,
    /// Whether it asked for approval. `None` where the spans do not tell.
    pub asks_user: Option<bool>,
}

/// One list of tools, from one version of the server.
#[derive(Debug)]
pub(crate) struct Listing {
    pub tools: Vec<ListedTool>,
    pub version: Option<String>,
    pub first: DateTime<Utc>,
    pub last: DateTime<Utc>,
    /// Those on which it was seen, in no order.
    pub days: Vec<NaiveDate>,
}

#[derive(Debug, Default)]
pub(super) struct Facts {
    pub activity: Vec<Activity>,
    pub unanswered: Vec<Unanswered>,
    /// Of all time. The last is the latest.
    pub listings: Vec<Listing>,
    /// The tools called by a client that may be able to show an app.
    pub called_with_ui: Vec<String>,
    /// The aliases whose last call met an unknown tool, or whose every call was refused as invalid.
    pub dead_aliases: Vec<String>,
    /// Oldest first.
    pub probes: Vec<Probe>,
}

impl Facts {
    /// No group of activity holds calls from both sides of one of the `cuts`.
    pub async fn gather(
        judged: &Selection<'_>,
        plan: &Plan,
        cuts: &[Timestamp],
    ) -> Result<Self, QueryError> {
        #[derive(Deserialize)]
        struct Named {
            tool: String,
        }
        let passed =
            |&cut| cast(col("time").gt_eq(time_literal(cut)), arrow::datatypes::DataType::Int32);
        let incidents_before = cuts.iter().map(passed).fold(lit(0), |sum, one| sum + one);
        let rows = judged.tallied_apart(cuts)?.with_column("incidents_before", incidents_before)?;
        let mut facts = Self {
            activity: collect(judged.query(rows, include_str!("activity.sql")).await?).await?,
            listings: judged.during(None, judged.filter.to)?.listings().await?,
            ..Self::default()
        };
        if facts.activity.iter().any(|it| it.kind == CallKind::Interim) {
            let rounds = judged.query(judged.rows.clone(), include_str!("rounds.sql")).await?;
            facts.unanswered = collect(rounds).await?;
        }
        if facts.listed().iter().any(|tool| tool.has_ui) {
            let called: Vec<Named> =
                collect(judged.query(judged.tallied_calls()?, WITH_UI).await?).await?;
            facts.called_with_ui = called.into_iter().map(|it| it.tool).collect();
        }
        if plan.tools.values().any(|tool| !tool.aliases.is_empty()) {
            let dead: Vec<Named> =
                collect(judged.query(judged.calls()?, DEAD_ALIASES).await?).await?;
            facts.dead_aliases = dead.into_iter().map(|it| it.tool).collect();
        }
        let Selection { snapshot, filter, .. } = judged;
        let is_its = |probe: &&Probe| {
            (probe.server.is_none() || probe.server == filter.server)
                && filter.to.is_none_or(|to| probe.time < to)
        };
        facts.probes = snapshot.records.probes.iter().filter(is_its).cloned().collect();
        Ok(facts)
    }

    /// The tools of the latest listing.
    pub fn listed(&self) -> &[ListedTool] {
        self.listings.last().map_or(&[], |listing| &listing.tools)
    }
}

impl Selection<'_> {
    pub(crate) async fn listings(&self) -> Result<Vec<Listing>, QueryError> {
        #[derive(Deserialize)]
        struct Stored {
            listing: String,
            version: Option<String>,
            first: DateTime<Utc>,
            last: DateTime<Utc>,
            days: Vec<NaiveDate>,
        }
        let rows = self
            .snapshot
            .select_from(self.filter.clone(), |file| file.summary.has_listing)?
            .tallied()?;
        let parse = |Stored { listing, version, first, last, days }| {
            Ok(Listing { tools: serde_json::from_str(&listing)?, version, first, last, days })
        };
        collect(self.query(rows, LISTINGS).await?).await?.into_iter().map(parse).collect()
    }

    /// Of any MCP request.
    pub async fn newest(&self) -> Result<Option<DateTime<Utc>>, QueryError> {
        self.time_of("SELECT max(last_time) AS time FROM selected").await
    }

    /// Of any MCP request.
    pub async fn oldest(&self) -> Result<Option<DateTime<Utc>>, QueryError> {
        self.time_of("SELECT min(time) AS time FROM selected").await
    }

    /// Whether spans were arriving by this time. A stray request some days before a server's traffic
    /// began, such as a trial on a laptop, does not count.
    pub async fn covers(&self, start: Timestamp) -> Result<bool, QueryError> {
        /// With requests on so many days, a silence is the server's own.
        const ESTABLISHED_DAYS: usize = 5;
        #[derive(Deserialize)]
        struct Day {
            first: DateTime<Utc>,
            last: DateTime<Utc>,
        }
        let sql = "SELECT min(time) AS first, max(last_time) AS last FROM selected GROUP BY local_day(time) ORDER BY 1";
        let days: Vec<Day> = collect(self.query(self.tallied()?, sql).await?).await?;
        let earlier = days.partition_point(|day| Timestamp::from(day.first) <= start);
        let Some(from_latest) = earlier.checked_sub(1).map(|latest| &days[latest..]) else {
            return Ok(false);
        };
        if earlier >= ESTABLISHED_DAYS || Timestamp::from(from_latest[0].last) >= start {
            return Ok(true);
        }
        let mut silences = from_latest.windows(2).map(|pair| pair[1].first - pair[0].last);
        Ok(match (silences.next(), silences.max()) {
            (Some(across_start), Some(longest_later)) => across_start <= longest_later * 2,
            _ => false,
        })
    }

    async fn time_of(&self, sql: &str) -> Result<Option<DateTime<Utc>>, QueryError> {
        #[derive(Deserialize)]
        struct Found {
            time: Option<DateTime<Utc>>,
        }
        let query = self.query(self.tallied()?, sql).await?;
        Ok(collect(query).await?.pop().and_then(|it: Found| it.time))
    }
}
