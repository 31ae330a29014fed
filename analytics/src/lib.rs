//! Figures, SQL and gates, computed by DataFusion over a [`Snapshot`] of one project.
//!
//! - Each figure is defined once, over `calls`. The command line and the pages render the same
//!   typed results.
//! - The plan joins here, at query time, so editing it changes all history at once.
//! - A check is a pure function of counts and the plan. Without evidence it never passes.
//!
//! This crate is internal: its API may change in any release.
//!
//! ```
//! # use uptake_analytics::{Filter, Key, Snapshot};
//! # #[tokio::main] async fn main() -> Result<(), uptake_analytics::QueryError> {
//! let snapshot = Snapshot::acknowledged(&uptake_store::Project::in_memory(), None).await?;
//! let breakdown = snapshot.select(Filter::default())?.figures_by(&[Key::Tool], Measure::ALL).await?;
//! assert!(breakdown.is_empty());
//! # Ok(()) }
//! ```

mod alerts;
mod baseline;
mod budget;
mod cluster;
mod condition;
mod correlate;
mod coverage;
mod dimension;
mod doctor;
mod drift;
mod empty;
mod engine;
mod error;
pub mod explore;
mod export;
mod functions;
mod gates;
mod limits;
mod listings;
mod metrics;
mod one_caller;
mod paging;
mod parquet_reader;
mod plan_source;
mod queue;
mod report;
mod requests;
mod rollups;
mod scan;
mod selection;
mod snapshot;
mod spill;
mod spreadsheet;
mod sql;
mod sql_result;
mod tools;

pub use alerts::current_alerts;
pub use baseline::{first_day_of, observed_tools, propose_thresholds};
pub use cluster::{Cluster, cluster_counters, worker_router};
pub use condition::{CallPredicate, Condition};
pub use correlate::{
    BadRow, ClassCounts, Columns, Compared, CorrelateRequest, Correlation, Findings, HourCounts,
    KeyCount, Listed, PartLatency, SideCount, Summary, ToolCounts, saved_name,
};
pub use coverage::{covers_start, newest_request};
pub use dimension::Dimension;
pub use doctor::{Diagnosis, Emitter, FieldCoverage, diagnose_at};
pub use drift::drift;
pub use empty::why_empty;
pub use error::QueryError;
pub use export::{ExportArgs, ExportFormat, export_tables};
pub use gates::{evaluate_gate, gate_run_of, validate_custom_checks};
pub use limits::{Limits, MAX_QUERY_TIME, deadline};
pub use metrics::{
    Active, Aggregator, Attempt, BreakdownRow, ExcludedCounts, Figures, Measure, MergedRollups,
    Metrics, active_callers, figures_by, note_on_expiry, note_on_future_calls, note_on_sampling,
    notes_on_coverage, notes_on_excluded_rows, total_figures,
};
pub use paging::{PagedRows, RowRange};
pub use plan_source::PlanSource;
pub use queue::{Queue, Turn};
pub use report::{
    Change, Cohort, Report, SegmentRow, Stamp, breadth_of, build_report, cohorts_of, segments_of,
    stamp_for,
};
pub use requests::{FilterArgs, GateArgs, GatesRequest, MetricsRequest, Request, SqlRequest};
pub use rollups::{RollupJob, build_all_rollups};
pub use selection::{Filter, Selection};
pub use snapshot::Snapshot;
pub use spreadsheet::{csv, text_of};
pub use sql::{QUERY_STACK_BYTES, Record};
pub use sql_result::{JsonText, Rows, SqlResult};
