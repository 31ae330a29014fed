//! The questions that users ask of a project: figures, findings, gate inputs, the report and `doctor`.
//!
//! - Each question is a function of a `Selection` or a `Snapshot` from `uptake-query`.
//! - Each figure is defined once. The command line, the API and the pages show the same typed results.
//! - The gates are judged in `uptake-gates`. This crate only gathers their inputs.
//!
//! This crate is internal: its API may change in any release.
//!
//! ```
//! # use uptake_analytics::{Measure, figures_by};
//! # use uptake_query::{Dimension, Filter, QueryEngine, QueryError, Snapshot};
//! # #[tokio::main] async fn main() -> Result<(), QueryError> {
//! let project = uptake_store::Project::in_memory();
//! let snapshot = Snapshot::acknowledged(&QueryEngine::default(), &project, None).await?;
//! let all_calls = snapshot.select(Filter::default())?;
//! assert!(figures_by(&all_calls, &[Dimension::Tool], Measure::ALL).await?.is_empty());
//! # Ok(()) }
//! ```

mod alerts;
mod arguments;
mod baseline;
mod counters;
mod coverage;
mod digest;
mod doctor;
mod drift;
pub mod explore;
mod export;
mod findings;
mod gates;
mod golden;
mod listings;
mod metrics;
mod numbering;
mod release;
mod report;
mod requests;
mod rounds;
mod statement;
mod users;
mod volume;

pub use alerts::{finding_alerts, judge_newest_release, threshold_alerts};
pub use arguments::{ArgumentMistake, ArgumentMistakes, argument_mistakes};
pub use baseline::{first_day_of, observed_tools, propose_thresholds};
pub use counters::call_counters;
pub use coverage::{covers_start, newest_request};
pub use digest::{Digest, Driver, WeeksRelease};
pub use doctor::{Diagnosis, Emitter, FieldCoverage, diagnose_at};
pub use drift::drift;
pub use export::{ExportArgs, ExportFormat, export_tables};
pub use findings::{Findings, FindingsScope, find};
pub use gates::{evaluate_gate, gate_run_of, validate_custom_checks};
pub use golden::GoldenResults;
pub use metrics::{
    Active, Attempt, BreakdownRow, CallerTotals, ExcludedCounts, Figures, Measure, Metrics,
    Tallies, Tally, active_callers, figures_by, note_on_expiry, note_on_future_calls,
    note_on_sampling, notes_on_coverage, notes_on_excluded_rows, tallies, total_figures,
};
pub use release::{
    BareVerdict, ErrorKind, JudgedSide, NewError, ReleaseChoice, ReleaseVerdict, Releases,
    ToolChange, TraceExample, VersionUse,
};
pub use report::{
    Change, Cohort, Report, SegmentRow, Stamp, breadth_of, build_report, cohorts_of, segments_of,
    stamp_for,
};
pub use requests::{
    ArgumentsRequest, CompareRequest, DigestRequest, FilterArgs, FindingsRequest, GateArgs,
    GatesRequest, MetricsRequest, Request, SqlRequest, StatementRequest,
};
pub use statement::{Statement, Usage};
