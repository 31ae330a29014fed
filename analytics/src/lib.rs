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
//! let breakdown = snapshot.select(Filter::default())?.by(&[Key::Tool]).await?;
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
mod doctor;
mod drift;
mod engine;
mod error;
mod explore;
mod export;
mod functions;
mod gates;
mod limits;
mod listings;
mod metrics;
mod one_caller;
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

pub use cluster::{Cluster, cluster_counters, worker_router};
pub use condition::{CallPredicate, Condition};
pub use correlate::{
    Columns, Compared, CorrelateRequest, Correlation, Findings, Listed, Summary, saved_name,
};
pub use doctor::Diagnosis;
pub use drift::drift;
pub use error::QueryError;
pub use explore::{Kind, PagedRows, Record, RowRange, record};
pub use export::{ExportArgs, ExportFormat};
pub use gates::{gate_run_of, validate_custom_checks};
pub use limits::{Limits, MAX_QUERY_TIME, deadline};
pub use metrics::{
    Active, Attempt, Dimension, ExcludedCounts, Figures, Metrics, Row, note_on_sampling,
    notes_on_coverage,
};
pub use plan_source::PlanSource;
pub use queue::{Queue, Turn};
pub use report::{Change, Report, Stamp};
pub use requests::{FilterArgs, GateArgs, GatesRequest, MetricsRequest, Request, SqlRequest};
pub use rollups::{RollupJob, build_all_rollups};
pub use selection::{Filter, Selection};
pub use snapshot::Snapshot;
pub use spreadsheet::{csv, text_of};
pub use sql::QUERY_STACK_BYTES;
pub use sql_result::{JsonText, Rows, SqlResult};
