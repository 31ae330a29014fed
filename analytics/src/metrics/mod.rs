//! The figures of a selection of calls.

mod active;
mod attempts;
mod breakdown;
mod excluded;
mod figures;
mod fold;

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uptake_schemas::{Thresholds, Timestamp, count, percent, plural};

use crate::{Filter, QueryError, Selection};
pub use active::Active;
pub use attempts::Attempt;
pub use breakdown::{Dimension, Row};
pub use excluded::ExcludedCounts;
pub use figures::Figures;
pub(crate) use figures::MeasureSet;
pub(crate) use fold::Fold;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Metrics {
    pub server: Option<String>,
    pub environment: Option<String>,
    pub from: Option<DateTime<Utc>>,
    pub to: Option<DateTime<Utc>>,
    #[schemars(with = "String")]
    pub timezone: chrono_tz::Tz,
    /// The plan's.
    pub error_rate_limit: f64,
    pub totals: Figures,
    pub rows: Vec<Row>,
    pub active: Vec<Active>,
    pub apart: ExcludedCounts,
    /// What the figures rest on, and how to supply what is missing.
    pub notes: Vec<String>,
}

impl Selection<'_> {
    pub async fn metrics(&self, keys: &[Dimension], now: Timestamp) -> Result<Metrics, QueryError> {
        let active = async {
            if self.measures.has_distinct() { self.active(now).await } else { Ok(Vec::new()) }
        };
        // Each holds every distinct id, so they take turns.
        let figures = async { Ok::<_, QueryError>((self.totals().await?, self.by(keys).await?)) };
        let ((totals, rows), active, apart) = futures::try_join!(figures, active, self.apart())?;
        let mut notes = Vec::from_iter(self.why_empty(totals.calls).await?);
        notes.extend(self.note_on_expiry());
        notes.extend(self.note_on_future_calls(now).await?);
        notes.extend(note_on_sampling(&totals));
        notes.extend(notes_on_coverage(&totals));
        notes.extend(notes_on_rows_apart(&apart, &self.filter));
        Ok(Metrics {
            server: self.filter.server.clone(),
            environment: self.filter.environment.clone(),
            from: self.filter.from.map(Timestamp::to_utc),
            to: self.filter.to.map(Timestamp::to_utc),
            timezone: self.snapshot.calendar.0,
            error_rate_limit: (self.snapshot.plan.as_ref())
                .map_or(Thresholds::default().error_rate, |plan| plan.thresholds.error_rate),
            totals,
            rows,
            active,
            apart,
            notes,
        })
    }

    /// If the range reaches back to calls that have expired.
    pub fn note_on_expiry(&self) -> Option<String> {
        let end = self.snapshot.calls_expired_before().filter(|&it| self.filter.from < Some(it))?;
        Some(format!("These figures lack the calls before {}, which have expired.", end.utc_day()))
    }

    /// If the range reaches the present, and a sender's clock is ahead.
    pub async fn note_on_future_calls(&self, now: Timestamp) -> Result<Option<String>, QueryError> {
        const TOLERATED_MINUTES: u64 = 10;
        let future = now + std::time::Duration::from_mins(TOLERATED_MINUTES);
        let mut files = self.snapshot.tables.files(uptake_schemas::Table::Calls);
        if self.filter.to.is_some_and(|to| to < now) || !files.any(|file| file.time.last >= future)
        {
            return Ok(None);
        }
        let calls = self.during(Some(future), None)?.showing(&[]).totals().await?.calls;
        Ok((calls > 0).then(|| format!("Dated more than {TOLERATED_MINUTES} minutes in the future: {}. A sender's clock is probably ahead. Totals count them only if the range reaches that far, and no chart goes past today.", plural(calls, "call"))))
    }

    pub async fn notes_on_rows_apart(&self) -> Result<Vec<String>, QueryError> {
        Ok(notes_on_rows_apart(&self.apart().await?, &self.filter).collect())
    }

    /// Where a filter, or all of the data, has no call.
    pub async fn why_empty(&self, calls: u64) -> Result<Option<String>, QueryError> {
        let (servers, spans) = (self.snapshot.servers(), self.snapshot.spans());
        let note = match (&self.filter.server, &self.filter.environment) {
            _ if calls > 0 => return Ok(None),
            _ if self.snapshot.is_empty() => "No spans are stored yet.".into(),
            _ if servers.is_empty() => format!(
                "None of the {} stored is a tool call handled by a server. Instrument the server \
                 so that each call has a span with mcp.method.name=tools/call.",
                plural(spans, "span")
            ),
            (Some(server), _) if !servers.contains(server) => {
                format!(
                    "No call is from the server {server}. Those with calls: {}.",
                    servers.join(", ")
                )
            }
            (server, Some(environment)) => {
                let all = Filter { server: server.clone(), ..Filter::default() };
                let known = self.snapshot.select(all)?.environments().await?;
                if known.contains(environment) {
                    return Ok(None);
                }
                format!(
                    "No call is in the environment {environment:?}. Those with calls: {known:?}."
                )
            }
            _ => return Ok(None),
        };
        Ok(Some(note))
    }
}

pub fn note_on_sampling(totals: &Figures) -> Option<String> {
    totals.estimated.then(|| {
        format!(
            "Counts are estimates from {} sampled; users, tenants and sessions are lower bounds.",
            plural(totals.calls_seen, "call")
        )
    })
}

/// What the figures rest on, and how to supply what is missing.
pub fn notes_on_coverage(totals: &Figures) -> impl Iterator<Item = String> {
    let lacking = |have: u64, lack: &str, advice: &str| {
        let missing = totals.calls.checked_sub(have).filter(|&missing| missing > 0)?;
        let share = percent(missing as f64 / totals.calls as f64, None);
        Some(format!("{lack} for {share} of calls ({}). {advice}", count(missing)))
    };
    let notes = [
        lacking(
            totals.calls_with_errors_visible,
            "A returned isError or a refusal would go unseen",
            "The error rate is a lower bound; set error.type on failed calls.",
        ),
        lacking(totals.calls_with_client, "The client is unknown", "Set mcp.client.name."),
        lacking(
            totals.calls_with_user + totals.calls_erased,
            "The user is unknown",
            "Set user.id.",
        ),
        lacking(
            totals.calls.saturating_sub(totals.calls_erased),
            "The caller was erased",
            "They count toward no user.",
        ),
        lacking(
            totals.calls.saturating_sub(totals.needing_tier),
            "Whether the tool writes is unknown",
            "Give each tool a tier in the plan.",
        ),
        lacking(totals.calls_with_duration, "Latency is unknown", "No span times the handler."),
    ];
    notes.into_iter().flatten()
}

fn notes_on_rows_apart(apart: &ExcludedCounts, filter: &Filter) -> impl Iterator<Item = String> {
    let note = |rows: u64, text: &str| (rows > 0).then(|| format!("{text}: {}.", count(rows)));
    let client_side = if filter.include_client_side { 0 } else { apart.client_side };
    let notes = [
        note(
            apart.set_aside,
            "Duplicate reports from a second source, whose calls count once with the facts of both",
        ),
        note(client_side, "Calls left out because only a client or gateway saw them"),
        note(
            if filter.server.is_some() { apart.no_server } else { 0 },
            "Calls that only a client saw and that name no server, which count only over all servers",
        ),
        note(
            apart.look_alike,
            "Calls that an earlier release may have counted twice, and whose spans have expired",
        ),
        note(apart.unanswered, "Requests for input that were not answered, which are not calls"),
    ];
    notes.into_iter().flatten()
}
