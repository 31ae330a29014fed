//! What the telemetry can and cannot show, and the easiest way to fix it.

mod fields;
mod fixes;

use std::collections::HashMap;

use chrono::{DateTime, NaiveDate, Utc};
use datafusion::prelude::*;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uptake_schemas::{DAY, Plan, Table, Timestamp, plural};

use crate::metrics::{note_on_future_calls, notes_on_excluded_rows};
use fields::{FIELDS, Needed};
use fixes::fixes;
use uptake_query::expr::time_literal;
use uptake_query::{CallField, Filter, QueryError, Selection, collect, scan, why_empty};

const EMITTERS: &str = "
    SELECT emitter, server,
           sum(CASE WHEN NOT set_aside AND vantage = 'server' THEN seen ELSE 0 END) AS calls,
           sum(CASE WHEN set_aside THEN seen ELSE 0 END) AS set_aside,
           sum(CASE WHEN vantage = 'client' THEN seen ELSE 0 END) AS client_side,
           max(last_time) AS last_seen
    FROM selected WHERE kind = 'call' GROUP BY emitter, server ORDER BY calls DESC, emitter, server";

const DROPPED: &str = "
    SELECT sum(TRY_CAST(attributes['uptake.dropped_spans'] AS BIGINT)) AS spans
    FROM selected WHERE scope = 'uptake.tap' AND NOT superseded";

/// What `uptake doctor` prints. Its counts are of the calls received, and are not weighted by
/// sampling.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Diagnosis {
    pub calls: u64,
    pub writes: u64,
    pub emitters: Vec<Emitter>,
    pub fields: Vec<FieldCoverage>,
    /// Spans that a tap says it could not deliver.
    pub dropped_spans: u64,
    /// Attributes that no rule names, and whose values were redacted for being long or JSON objects.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub suspected_payloads: Vec<String>,
    /// The project's requests of metrics or logs on these UTC days, which were answered and dropped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metrics_and_logs: Option<u64>,
    pub notes: Vec<String>,
    /// Steps that would supply the missing fields. The one that supplies the most comes first.
    pub fixes: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Emitter {
    pub emitter: String,
    pub server: Option<String>,
    pub calls: u64,
    pub set_aside: u64,
    pub client_side: u64,
    pub last_seen: DateTime<Utc>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct FieldCoverage {
    pub field: String,
    pub attribute: String,
    pub calls: u64,
    pub share: Option<f64>,
    pub share_of_writes: Option<f64>,
    /// The figures that are incomplete, or impossible, because some calls lack the field.
    pub figures: Vec<String>,
    pub checks: Vec<String>,
    /// Only earlier calls than this lack the field, so it needs no fix any more.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub supplied_since: Option<DateTime<Utc>>,
    /// The calls' transport has no such thing, as stdio has no token.
    #[serde(skip)]
    pub cannot_be_supplied: bool,
}

impl FieldCoverage {
    fn needs_a_fix(&self) -> bool {
        self.supplied_since.is_none() && !(self.figures.is_empty() && self.checks.is_empty())
    }
}

/// Named counts of calls, and times in nanoseconds or 0, for writes and for all other calls.
struct Counts(Vec<(bool, HashMap<String, u64>)>);

impl Counts {
    fn of(&self, name: &str) -> [u64; 2] {
        let sum = |writes_only: bool| {
            let groups = self.0.iter().filter(|(is_write, _)| *is_write || !writes_only);
            groups.map(|(_, counts)| counts[name]).sum()
        };
        [sum(false), sum(true)]
    }

    /// The last call that failed a test, if the calls since show that this is over: none passed before it, or
    /// all have passed for a day.
    fn holds_since(&self, name: &str) -> Option<Timestamp> {
        let times = |time: &str| {
            let known =
                self.0.iter().map(|(_, all)| all[&format!("{name} {time}")]).filter(|&it| it > 0);
            known.map(|it| Timestamp(it as i64)).minmax().into_option()
        };
        let (_, last_failed) = times("last failed")?;
        let ((first, _), (_, last)) = (times("first")?, times("last")?);
        (first > last_failed || last >= last_failed + DAY).then_some(last_failed)
    }

    /// Whether the calls are known to come over stdio, which has no token.
    fn is_over_stdio(&self) -> bool {
        let [tapped, piped, on_http] = ["tapped", "piped", "on_http"].map(|it| self.of(it)[0] > 0);
        (tapped || piped) && !on_http
    }

    fn coverage(&self, needed: &Needed, plan: Option<&Plan>) -> FieldCoverage {
        let [calls, writes] = self.of("seen");
        let [with, writes_with] = self.of(needed.field.name());
        let share = |part: u64, whole: u64| (whole > 0).then(|| part as f64 / whole as f64);
        let may_write = writes > 0 || self.of("tier")[0] < calls;
        let is_lacking = match needed.field {
            // Only some writes ask for approval, so one answer shows that it is instrumented.
            CallField::Approval => {
                with == 0 && plan.map_or(may_write, Plan::asks_for_approval) && calls > 0
            }
            CallField::Tier => self.of("needing_tier")[0] > 0,
            _ => with < calls,
        };
        // These checks judge writes alone.
        let is_of_writes = |check: &str| ["attribution", "audit_trail"].contains(&check);
        let is_spared = |check: &str| is_of_writes(check) && writes > 0 && writes_with == writes;
        FieldCoverage {
            field: needed.field.name().into(),
            attribute: needed.attribute.into(),
            supplied_since: self
                .holds_since(needed.field.name())
                .filter(|_| is_lacking && needed.field != CallField::Tier)
                .map(Timestamp::to_utc),
            cannot_be_supplied: needed.field == CallField::TokenId && self.is_over_stdio(),
            calls: with,
            share: share(with, calls),
            share_of_writes: share(writes_with, writes),
            figures: needed
                .figures
                .iter()
                .copied()
                .filter(|_| is_lacking)
                .map(Into::into)
                .collect(),
            checks: needed
                .checks
                .iter()
                .copied()
                .filter(|it| is_lacking && !is_spared(it))
                .map(Into::into)
                .collect(),
        }
    }
}

/// Diagnoses the selection as of `now`. It adds the notes that a report leaves out, because they
/// would change after the report is made.
pub async fn diagnose_at(
    selection: &Selection<'_>,
    now: Timestamp,
) -> Result<Diagnosis, QueryError> {
    let mut diagnosis = diagnose(selection).await?;
    diagnosis.notes.extend(note_on_future_calls(selection, now).await?);
    let files = selection
        .snapshot
        .tables
        .files(Table::Spans)
        .filter(|file| file.time.overlaps(selection.filter.time()));
    let names = files.flat_map(|file| &file.summary.suspected_payloads).sorted().dedup();
    diagnosis.suspected_payloads = names.cloned().collect();
    if !diagnosis.suspected_payloads.is_empty() {
        diagnosis.notes.push(format!("Values of these attributes were over 256 bytes or JSON objects, so only their size and shape are stored: {}. To store one as sent, name it in collector.keep_attributes.", diagnosis.suspected_payloads.join(", ")));
    }
    let is_in_range = |day: &NaiveDate| {
        selection.filter.from.is_none_or(|from| from.utc_day() <= *day)
            && selection.filter.to.is_none_or(|to| *day <= Timestamp(to.0 - 1).utc_day())
    };
    let by_day = selection.snapshot.metadata.other_signals.iter();
    diagnosis.metrics_and_logs = by_day.filter(|it| is_in_range(it.0)).map(|it| *it.1).sum1();
    diagnosis.notes.extend(diagnosis.metrics_and_logs.map(|requests| {
        format!("Uptake keeps only traces, so it dropped {} of metrics or logs. To stop them, set OTEL_METRICS_EXPORTER=none and OTEL_LOGS_EXPORTER=none.", plural(requests, "request"))
    }));
    Ok(diagnosis)
}

pub(crate) async fn diagnose(selection: &Selection<'_>) -> Result<Diagnosis, QueryError> {
    let both_sides = Filter { include_client_side: true, ..selection.filter.clone() };
    let emitters: Vec<Emitter> = collect(
        selection.query(selection.snapshot.select(both_sides)?.rollups()?, EMITTERS).await?,
    )
    .await?;
    let counts = field_counts(selection).await?;
    let [calls, writes] = counts.of("seen");
    let fields = FIELDS
        .iter()
        .map(|field| counts.coverage(field, selection.snapshot.plan.as_ref()))
        .collect_vec();

    let mut notes = Vec::from_iter(why_empty(selection, calls).await?);
    notes.extend(notes_on_excluded_rows(selection).await?);
    let [sampled, _] = counts.of("sampled");
    notes.extend((sampled > 0).then(|| {
        format!(
            "{} came from sampled traces, so counts are estimates and no safety check can pass.",
            plural(sampled, "call")
        )
    }));
    notes.extend(notes_on_callers_sampling(&counts));
    notes.extend(note_on_mended_fields(selection, &fields));
    let dropped_spans = count_dropped_spans(selection).await?;
    notes.extend((dropped_spans > 0).then(|| {
        format!(
            "The tap could not deliver {}, so counts are too low.",
            plural(dropped_spans, "span")
        )
    }));
    let server =
        selection.filter.server.as_deref().or(emitters.iter().find_map(|it| it.server.as_deref()));
    let fixes = fixes(&fields, &counts, server.unwrap_or("NAME"));
    Ok(Diagnosis {
        calls,
        writes,
        emitters,
        fields,
        dropped_spans,
        suspected_payloads: Vec::new(),
        metrics_and_logs: None,
        notes,
        fixes,
    })
}

async fn field_counts(selection: &Selection<'_>) -> Result<Counts, QueryError> {
    #[derive(Deserialize)]
    struct Group {
        is_write: bool,
        #[serde(flatten)]
        counts: HashMap<String, u64>,
    }
    let others = [
        ("seen", "true"),
        ("needing_tier", "selected.tier = 'unclassified' AND coalesce(cause, '') <> 'caller'"),
        ("sampled", "is_sampled"),
        ("rate_unstated", "caller_sampling = 'unstated'"),
        ("rate_of_caller", "caller_sampling = 'stated'"),
        ("tapped", "rank IN ('tap', 'middleware')"),
        ("piped", "transport = 'pipe'"),
        ("on_http", "transport = 'tcp'"),
    ];
    let tests = FIELDS
        .iter()
        .map(|needed| (needed.field.name(), needed.field.sql()))
        .chain(others.map(|(name, sql)| (name, sql.to_owned())));
    let counts = tests
        .map(|(name, test)| {
            let time = |aggregate: &str, cases: &str, label: &str| {
format!("greatest(CAST({aggregate}(CASE WHEN {test} THEN {cases} END) AS BIGINT), 0) AS \"{name} {label}\"")
};
let count = format!("sum(CASE WHEN {test} THEN selected.seen ELSE 0 END) AS \"{name}\"");
if name != "tapped" && FIELDS.iter().all(|needed| needed.field.name() != name) { return count; }
let times = [time("min", "time", "first"), time("max", "last_time", "last"), time("max", "NULL ELSE last_time", "last failed")];
format!("{count}, {}", times.join(", "))
        })
        .join(", ");
    let sql = format!("SELECT is_write, {counts} FROM selected GROUP BY 1");
    let groups: Vec<Group> =
        collect(selection.query(selection.call_rollups()?, &sql).await?).await?;
    Ok(Counts(groups.into_iter().map(|group| (group.is_write, group.counts)).collect()))
}

async fn count_dropped_spans(selection: &Selection<'_>) -> Result<u64, QueryError> {
    #[derive(Deserialize)]
    struct Dropped {
        spans: Option<i64>,
    }
    let (time, server) = (selection.filter.time(), &selection.filter.server);
    let spans =
        scan(&selection.snapshot.context(), &selection.snapshot.tables, Table::Spans, |it| {
            it.time.overlaps(time) && !it.summary.has_no_drops
        })?
        .filter(col("time").between(time_literal(time.first), time_literal(time.last)))?
        .filter(server.as_ref().map_or(lit(true), |server| col("service").eq(lit(server))))?;
    let dropped: Vec<Dropped> = collect(selection.query(spans, DROPPED).await?).await?;
    Ok(dropped.iter().filter_map(|it| it.spans).sum::<i64>().max(0) as u64)
}

/// Notes on spans that continue their caller's trace, and so may have let the caller decide how
/// they are sampled.
fn notes_on_callers_sampling(counts: &Counts) -> impl Iterator<Item = String> {
    let note = |name: &str, text: &str| {
        let [calls, _] = counts.of(name);
        (calls > 0).then(|| {
            format!("The caller's trace context came with {}, {text}", plural(calls, "call"))
        })
    };
    let notes = [
        note(
            "rate_unstated",
            "whose spans state no sampling probability. With OpenTelemetry's default sampler, a caller \
             that sends the traceparent flag 00 turns recording off, so counts may be too low.",
        ),
        note(
            "rate_of_caller",
            "whose sampling probability (ot=th: in tracestate) may be the caller's own. If the server \
             records every call all the same, counts are too high.",
        ),
    ];
    notes.into_iter().flatten()
}

fn note_on_mended_fields(selection: &Selection, fields: &[FieldCoverage]) -> Option<String> {
    let since = fields.iter().filter_map(|field| field.supplied_since).max()?;
    let names =
        fields.iter().filter(|it| it.supplied_since.is_some()).map(|it| &it.field).join(", ");
    let since = selection.snapshot.calendar.format_time(since);
    Some(format!(
        "Every call after {since} carries {names}. Only earlier calls lack that, so there is nothing more to fix for it."
    ))
}
