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
mod questions;
mod queue;
mod report;
mod scan;
mod selection;
mod snapshot;
mod spill;
mod spreadsheet;
mod sql;
mod sql_result;
mod tallies;
mod tools;

pub use cluster::{Cluster, cluster_counters, worker_router};
pub use condition::{Condition, Mark};
pub use correlate::{
    Columns, Compared, CorrelateQuestion, Correlation, Findings, Listed, Summary, saved_name,
};
pub use doctor::Diagnosis;
pub use drift::drift;
pub use error::QueryError;
pub use explore::{Kind, Part, Record, Slice, record};
pub use export::{ExportFormat, Exporting};
pub use gates::{gate_run_of, validate_custom_checks};
pub use limits::{LONGEST_QUERY, Limits, deadline};
pub use metrics::{
    Active, Apart, Attempt, Figures, Key, Metrics, Row, note_on_sampling, notes_on_coverage,
};
pub use plan_source::PlanSource;
pub use questions::{GateQuestion, Judging, MetricsQuestion, Question, Selecting, SqlQuestion};
pub use queue::{Queue, Turn};
pub use report::{Change, Report, Stamp};
pub use selection::{Filter, Selection};
pub use snapshot::Snapshot;
pub use spreadsheet::{csv, text_of};
pub use sql::QUERY_STACK_BYTES;
pub use sql_result::{JsonText, Rows, SqlResult};
pub use tallies::{Tallier, tally_all};
