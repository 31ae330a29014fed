//! Reconciles a gateway's log with the server's calls. In names, "ours" is the server's side and
//! "theirs" is the gateway's.
//!
//! Each record of the log is paired with at most one call: first `by_id`, and then, once the clock
//! `offset` is known, `by_time`. `classes` classifies each record and call, `rows` builds the
//! result table, and `findings` summarises it.

mod by_id;
mod by_time;
mod classes;
mod customer;
mod findings;
mod fit;
mod names;
mod offset;
mod pairing;
mod request;
mod rows;
mod saved;
mod server_calls;
mod source;
mod watched;

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use bytes::Bytes;
use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use uptake_gateway_logs::{BadRow, Columns};
use uptake_gateway_logs::{Log, Mapping, Outcome};

pub use customer::WITHHELD;
pub use findings::{
    ClassCounts, Findings, HourCounts, KeyCount, Listed, PartLatency, SideCount, Summary,
    ToolCounts,
};
use fit::MILLISECOND;
use pairing::Pairing;
pub use request::CorrelateRequest;
use request::Scope;
pub use saved::{saved_correlation, saved_name};
use server_calls::ServerCalls;
use source::{gateway_log, mapping_for};
use uptake_query::{Filter, QueryError, Snapshot, why_empty};
use uptake_schemas::plural;

/// What was compared.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Compared {
    pub preset: String,
    #[serde(default)]
    pub columns: Columns,
    /// The time of the first record, by the server's clock. `to` is that of the last.
    pub from: DateTime<Utc>,
    pub to: DateTime<Utc>,
    pub server: Option<String>,
    pub environment: Option<String>,
    pub scope: Scope,
    /// The number of lines skipped because they are not relevant tool calls, by reason.
    #[serde(rename = "set_aside")]
    pub skipped: BTreeMap<String, u64>,
    pub bad_rows: Vec<BadRow>,
}

#[derive(Clone, Serialize, Deserialize)]
struct About {
    log: Compared,
    clock_offset_ms: Option<f64>,
    knows_server_only: bool,
    is_own: bool,
    notes: Vec<String>,
}

/// The result of matching a gateway's log with the server's calls.
pub struct Correlation<'a> {
    snapshot: &'a Snapshot,
    about: About,
    rows: Vec<RecordBatch>,
    /// How the log was read.
    mapping: Mapping,
}

/// Matches a gateway's log with the server's calls. `file` holds the log, unless the request names
/// a gateway service.
pub async fn correlate<'a>(
    snapshot: &'a Snapshot,
    request: &CorrelateRequest,
    file: Option<Bytes>,
) -> Result<Correlation<'a>, QueryError> {
    request
        .save
        .iter()
        .chain(&request.save_mapping)
        .try_for_each(|name| saved_name(name).map(drop))?;
    let mapping = mapping_for(snapshot, request)?;
    let log = gateway_log(snapshot, request, &mapping, file).await?;
    let (about, rows) = compare(snapshot, request, &log).await?;
    Ok(Correlation { snapshot, about, rows, mapping })
}

async fn compare(
    snapshot: &Snapshot,
    request: &CorrelateRequest,
    log: &Log,
) -> Result<(About, Vec<RecordBatch>), QueryError> {
    let server = request.server.clone().or(snapshot.plan.as_ref().map(|plan| plan.server.clone()));
    let filter = Filter {
        server: server.clone(),
        environment: request.environment.clone(),
        ..Filter::default()
    };
    let mut pairing = Pairing::new(
        log,
        ServerCalls::new(snapshot, filter.clone(), &request.scope, &log.services),
    );
    let given = request.clock_offset_ms.map(|ms| i64::from(ms) * MILLISECOND);
    (pairing.fit.offset, pairing.is_shared) =
        (given.unwrap_or(0), request.gateway_service.is_some());

    let seconds = watched::Seconds::ask(&pairing)?;
    let groups = pairing.by_ids().await?;
    if !pairing.knows_offset {
        pairing.find_offset(given).await?;
    }
    groups.into_iter().for_each(|group| pairing.settle(group));
    pairing.by_time().await?;
    let mut classed = pairing.classify(seconds).await?;

    let mut notes = log.notes.clone();
    if pairing.ours.held.is_empty() {
        notes.extend(why_empty(&snapshot.select(filter)?, 0).await?);
    }
    if pairing.fit.offset.abs() > 15 * 60_000 * MILLISECOND {
        notes.push(
            "The clocks are over 15 minutes apart, so the log's time zone may be wrong.".into(),
        );
    }
    if !log.bad_rows.is_empty() {
        let rows = plural(log.bad_rows.len() as u64, "row");
        notes.push(format!("{rows} of the log cannot be read, and any call there looks as if it went around the gateway."));
    }
    if let unknown @ 1.. = log.records.iter().filter(|it| it.outcome == Outcome::Unknown).count() {
        notes.push(format!("The log does not say how {} ended, so its failures among them are unknown. If a column says it, give --map status=COLUMN.", plural(unknown as u64, "request")));
    }
    notes.append(&mut pairing.notes);
    for (why, lines) in &log.skipped {
        *classed.skipped.entry(why.clone()).or_default() += lines;
    }
    let span = pairing.around(0);
    let about = About {
        log: Compared {
            preset: log.preset.clone(),
            columns: log.columns.clone(),
            from: span.first.to_utc(),
            to: span.last.to_utc(),
            server,
            environment: request.environment.clone(),
            scope: request.scope.clone(),
            skipped: classed.skipped,
            bad_rows: log.bad_rows.clone(),
        },
        clock_offset_ms: pairing
            .knows_offset
            .then(|| (pairing.fit.offset as f64 / 1e3).round() / 1e3),
        knows_server_only: classed.knows_server_only,
        is_own: classed.is_own,
        notes,
    };
    Ok((about, pairing.into_rows(&classed.lines)?))
}
