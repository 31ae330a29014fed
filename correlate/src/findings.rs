//! Summarises and lists a correlation's rows.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::json::writer::{JsonArray, WriterBuilder};
use chrono::{DateTime, Utc};
use datafusion::datasource::MemTable;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uptake_query::{FromRow, PagedRows, QueryError, Record, RowRange, collect, deserialize};
use uptake_schemas::correlation_schema;

use crate::server_calls::texts;
use crate::{Compared, Correlation};

/// Groups the rows once. Every other count is a sum over this query's few rows.
const GROUPS: &str = "
    SELECT tool, date_trunc('hour', time) AS hour, class, matched_by, outcome_mismatch, side,
           coalesce(gateway_outcome NOT IN ('ok', 'answered'), false) AS is_logged_failure,
           gateway_outcome IS NOT NULL AS has_outcome, count(*) AS n
    FROM rows GROUP BY 1, 2, 3, 4, 5, 6, 7, 8";

/// Whether a count of failures can be given. It cannot if it would be 0 while some records do not say
/// how they ended.
const KNOWS_OUTCOMES: &str = "(bool_or(is_logged_failure OR coalesce(outcome_mismatch, false))
    OR bool_and(has_outcome OR class IN ('server_only', 'retried'))) IS NOT FALSE";

const COUNTS: &str = "
    coalesce(sum(n) FILTER (WHERE class NOT IN ('server_only', 'retried')), 0) AS records,
    coalesce(sum(n) FILTER (WHERE class = 'matched'), 0) AS matched,
    CASE WHEN {knows_outcomes} THEN coalesce(sum(n) FILTER (WHERE outcome_mismatch), 0) END AS outcome_mismatch,
    coalesce(sum(n) FILTER (WHERE class = 'gateway_only'), 0) AS gateway_only,
    CASE WHEN {knows_server_only} THEN coalesce(sum(n) FILTER (WHERE class = 'server_only'), 0) END AS server_only,
    coalesce(sum(n) FILTER (WHERE class = 'unobserved'), 0) AS unobserved,
    coalesce(sum(n) FILTER (WHERE class = 'ambiguous'), 0) AS ambiguous,
    coalesce(sum(n) FILTER (WHERE class = 'retried'), 0) AS retried,
    CASE WHEN {knows_outcomes} THEN coalesce(sum(n) FILTER (WHERE is_logged_failure), 0) END AS gateway_failures";

const SIDES: &str = "
    SELECT side, sum(n) AS failures, CASE WHEN {knows_outcomes} THEN coalesce(sum(n) FILTER (WHERE is_logged_failure), 0) END AS gateway_failures
    FROM groups WHERE side IS NOT NULL AND class <> 'retried' GROUP BY 1 ORDER BY 3 DESC NULLS LAST, 2 DESC, 1";

const KEYS: &str = "SELECT matched_by, sum(n) AS matched FROM groups WHERE matched_by IS NOT NULL GROUP BY 1 ORDER BY 2 DESC, 1";

/// How many records and calls fall in each class.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ClassCounts {
    /// The log's tool calls: `matched`, `gateway_only`, `unobserved` and `ambiguous` together.
    pub records: u64,
    pub matched: u64,
    /// The matches whose outcome differs between the log and the server. Null if the log has no
    /// outcomes.
    pub outcome_mismatch: Option<u64>,
    pub gateway_only: u64,
    /// The calls that bypassed the gateway. Null without a scope.
    pub server_only: Option<u64>,
    pub unobserved: u64,
    pub ambiguous: u64,
    /// The server's calls that were additional attempts at a matched request.
    pub retried: u64,
    /// The records that the log shows as failed. Null if it has no outcomes.
    pub gateway_failures: Option<u64>,
}

/// The totals of a correlation.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Summary {
    #[serde(flatten)]
    pub counts: ClassCounts,
    /// The number of log lines that were skipped because they are not relevant tool calls.
    #[serde(rename = "set_aside")]
    pub skipped: u64,
    pub bad_rows: u64,
    /// The gateway's clock minus the server's. Null if it is unknown.
    pub clock_offset_ms: Option<f64>,
    pub added_p50_ms: Option<f64>,
    pub added_p95_ms: Option<f64>,
}

/// The number of matches made by one kind of key.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct KeyCount {
    pub matched_by: String,
    pub matched: u64,
}

/// The failures that are one side's fault.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SideCount {
    pub side: String,
    /// The requests that failed in the log, or on the server, or in both.
    pub failures: u64,
    /// The requests that failed in the log.
    pub gateway_failures: Option<u64>,
}

/// The time that matched requests spent in one part of their path.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PartLatency {
    /// `gateway`, `added`, `server` or `downstream`.
    pub part: String,
    pub requests: usize,
    pub p50_ms: Option<f64>,
    pub p95_ms: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ToolCounts {
    pub tool: Option<String>,
    #[serde(flatten)]
    pub counts: ClassCounts,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct HourCounts {
    pub hour: DateTime<Utc>,
    #[serde(flatten)]
    pub counts: ClassCounts,
}

/// The whole result of a correlation.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Findings {
    pub summary: Summary,
    pub log: Compared,
    pub by_key: Vec<KeyCount>,
    pub by_side: Vec<SideCount>,
    /// Where the time of the matched, answered requests went.
    pub latency: Vec<PartLatency>,
    pub by_tool: Vec<ToolCounts>,
    /// By UTC hour.
    pub by_hour: Vec<HourCounts>,
    pub notes: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rows: Vec<Record>,
}

impl Findings {
    /// Describes the used and ignored columns in a note, for formats that cannot show them as a
    /// table.
    pub fn note_on_columns(&self) -> Option<String> {
        let columns = Some(&self.log.columns).filter(|it| !it.used.is_empty())?;
        let used = Vec::from_iter(
            columns.used.iter().map(|(column, field)| format!("{column} as {field}")),
        );
        let ignored =
            if columns.ignored.is_empty() { "none".into() } else { columns.ignored.join(", ") };
        Some(format!("Columns used: {}. Columns ignored: {ignored}.", used.join(", ")))
    }
}

/// Which rows the output lists.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Listed {
    #[default]
    All,
    /// All rows except the matches that failed on neither side
    Problems,
    None,
}

fn io(error: impl ToString) -> QueryError {
    QueryError::Engine(error.to_string())
}

impl Correlation<'_> {
    pub fn columns() -> Vec<String> {
        correlation_schema().fields().iter().map(|it| it.name().clone()).collect()
    }

    /// The exact latency percentiles of one part of the path, by nearest rank.
    fn latency(&self, part: &str, column: &str) -> PartLatency {
        let mut values = Vec::new();
        for batch in &self.rows {
            let [added, own] = ["added_ms", column]
                .map(|it| batch[it].as_primitive::<arrow::datatypes::Float64Type>());
            values.extend(added.iter().zip(own).filter_map(|(added, own)| added.and(own)));
        }
        let [p50, p95] = [50, 95].map(|rank| {
            let place = (values.len() * rank).div_ceil(100).checked_sub(1)?;
            Some(*values.select_nth_unstable_by(place, f64::total_cmp).1)
        });
        PartLatency { part: part.into(), requests: values.len(), p50_ms: p50, p95_ms: p95 }
    }

    pub async fn findings(&self) -> Result<Findings, QueryError> {
        let context = self.snapshot.context();
        context.register_table(
            "rows",
            Arc::new(MemTable::try_new(correlation_schema(), vec![self.rows.clone()])?),
        )?;
        context.register_table("groups", context.sql(GROUPS).await?.cache().await?.into_view())?;
        async fn run<T: FromRow>(
            context: &datafusion::prelude::SessionContext,
            sql: &str,
        ) -> Result<Vec<T>, QueryError> {
            collect(context.sql(&sql.replace("{knows_outcomes}", KNOWS_OUTCOMES)).await?).await
        }
        let counts =
            COUNTS.replace("{knows_server_only}", &self.about.knows_server_only.to_string());
        let by = |key: &str, order: &str| {
            format!(
                "SELECT * FROM (SELECT {key}, {counts} FROM groups GROUP BY 1) ORDER BY {order}"
            )
        };
        let worst_first = "coalesce(outcome_mismatch, 0) + gateway_only + coalesce(server_only, 0) DESC, records DESC, tool";
        let added = self.latency("added", "added_ms");
        let latency = [
            self.latency("gateway", "gateway_ms"),
            added.clone(),
            self.latency("server", "duration_ms"),
            self.latency("downstream", "downstream_ms"),
        ];
        let log = self.about.log.clone();
        Ok(Findings {
            summary: Summary {
                skipped: log.skipped.values().sum(),
                bad_rows: log.bad_rows.len() as u64,
                clock_offset_ms: self.about.clock_offset_ms,
                added_p50_ms: added.p50_ms,
                added_p95_ms: added.p95_ms,
                counts: run(&context, &format!("SELECT {counts} FROM groups"))
                    .await?
                    .pop()
                    .unwrap_or_default(),
            },
            log,
            by_key: run(&context, KEYS).await?,
            by_side: run(&context, SIDES).await?,
            latency: latency.into_iter().filter(|it| it.requests != 0).collect(),
            by_tool: run(&context, &by("tool", worst_first)).await?,
            by_hour: run(&context, &by("hour", "hour")).await?,
            notes: self.about.notes.clone(),
            rows: Vec::new(),
        })
    }

    fn batches(&self, listed: Listed) -> impl Iterator<Item = Result<RecordBatch, QueryError>> {
        self.rows.iter().filter(move |_| listed != Listed::None).map(move |batch| {
            let rows = texts(batch, "class").iter().zip(texts(batch, "side"));
            let is_listed = rows.map(|(class, side)| {
                Some(listed == Listed::All || class != Some("matched") || side.is_some())
            });
            Ok(filter_record_batch(batch, &BooleanArray::from_iter(is_listed))?)
        })
    }

    pub fn part(&self, listed: Listed, slice: RowRange) -> Result<PagedRows<Record>, QueryError> {
        Self::part_of(self.batches(listed), slice)
    }

    /// Some of the rows that [`ClassCounts`] counts under this name.
    pub fn part_in_class(
        &self,
        class: &str,
        slice: RowRange,
    ) -> Result<PagedRows<Record>, QueryError> {
        let of_class = |batch: &RecordBatch| {
            let rows = itertools::izip!(
                texts(batch, "class"),
                batch["outcome_mismatch"].as_boolean(),
                texts(batch, "gateway_outcome")
            );
            let is_in_class = rows.map(|(own, differs, outcome)| {
                Some(match class {
                    "records" => !matches!(own, Some("server_only" | "retried")),
                    "outcome_mismatch" => differs == Some(true),
                    "gateway_failures" => !matches!(outcome, None | Some("ok" | "answered")),
                    _ => own == Some(class),
                })
            });
            Ok(filter_record_batch(batch, &BooleanArray::from_iter(is_in_class))?)
        };
        Self::part_of(self.rows.iter().map(of_class), slice)
    }

    fn part_of(
        batches: impl Iterator<Item = Result<RecordBatch, QueryError>>,
        slice: RowRange,
    ) -> Result<PagedRows<Record>, QueryError> {
        let mut part = PagedRows::default();
        for batch in batches {
            let batch = batch?;
            let start = slice.skip.saturating_sub(part.total).min(batch.num_rows());
            let length = (slice.most - part.rows.len()).min(batch.num_rows() - start);
            if length > 0 {
                part.rows.extend(deserialize(&batch.slice(start, length))?);
            }
            part.total += batch.num_rows();
        }
        Ok(part)
    }

    pub fn write_csv(&self, listed: Listed, out: &mut impl Write) -> Result<(), QueryError> {
        let columns = Self::columns();
        let header = uptake_query::csv(&columns, &[]).map_err(io)?;
        out.write_all(header.as_bytes()).map_err(io)?;
        for batch in self.batches(listed) {
            let text = uptake_query::csv(&columns, &deserialize(&batch?)?).map_err(io)?;
            out.write_all(&text.as_bytes()[header.len()..]).map_err(io)?;
        }
        Ok(())
    }

    /// Writes the findings as JSON, streaming their `rows`, which are too many to build in memory.
    pub fn write_json(
        &self,
        findings: &Findings,
        listed: Listed,
        out: &mut impl Write,
    ) -> Result<(), QueryError> {
        let head = serde_json::to_string_pretty(findings)?;
        write!(out, "{},\n  \"rows\": ", head.trim_end_matches('}').trim_end()).map_err(io)?;
        let mut writer =
            WriterBuilder::new().with_explicit_nulls(true).build::<_, JsonArray>(&mut *out);
        for batch in self.batches(listed) {
            writer.write(&batch?)?;
        }
        writer.finish()?;
        out.write_all(b"\n}\n").map_err(io)
    }
}
