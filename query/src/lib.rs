//! Runs queries over one project's tables with DataFusion.
//!
//! A process makes one [`QueryEngine`]. For each request it opens a [`Snapshot`], which is one
//! version of a project's tables with the plan joined to it. A [`Filter`] narrows the snapshot to a
//! [`Selection`] of calls, which `uptake-analytics` computes its figures from.
//!
//! - The plan is joined at query time, so editing it changes all history at once.
//! - A selection reads rollups where they can answer and single calls elsewhere, with the same result.
//! - Memory, spill space and turns to run are shared fairly among projects.
//!
//! This crate is internal: its API may change in any release.
//!
//! ```
//! # use uptake_query::{QueryEngine, QueryError, Snapshot, start_sql};
//! # #[tokio::main] async fn main() -> Result<(), QueryError> {
//! let project = uptake_store::Project::in_memory();
//! let snapshot = Snapshot::acknowledged(&QueryEngine::default(), &project, None).await?;
//! let result = start_sql(&snapshot, "SELECT count(*) AS calls FROM calls", None).await?;
//! assert_eq!(result.hold().await?.rows[0]["calls"], 0);
//! # Ok(()) }
//! ```

mod call_field;
mod cluster;
mod condition;
mod dimension;
mod empty;
mod engine;
mod error;
pub mod expr;
mod filter;
mod functions;
mod id_numbers;
mod id_sets;
mod limits;
mod paging;
mod period;
mod plan_source;
mod records;
mod resources;
mod rollups;
mod selection;
mod small_queries;
mod snapshot;
mod spreadsheet;
mod sql;
mod tables;
mod tool_catalog;
mod worker;

pub use call_field::CallField;
pub use cluster::{Cluster, ClusterCounters};
pub use condition::{CallPredicate, Condition};
pub use dimension::Dimension;
pub use empty::{environments_in, note_on_unknown_server, why_empty};
pub use engine::QueryEngine;
pub use error::QueryError;
pub use filter::Filter;
pub use functions::{IdKey, hash_of, is_among, is_among_hashes, map_texts};
pub use id_numbers::IdNumbers;
pub use id_sets::{IdSet, for_each_id_among};
pub use limits::{Limits, MAX_QUERY_TIME, QUERY_STACK_BYTES};
pub use paging::{PagedRows, RowRange};
pub use period::Period;
pub use plan_source::PlanSource;
pub use records::{FromRow, Record, collect, compute, deserialize, fold_batches, for_each_batch};
pub use resources::queue::{Queue, Turn};
pub use rollups::{
    Extract, ExtractPart, RollupJob, TimedWrite, WriteHour, build_all_rollups, session_sizes,
};
pub use selection::Selection;
pub use snapshot::Snapshot;
pub use spreadsheet::{csv, text_of};
pub use sql::{
    JsonText, Rows, SqlResult, UserTable, describe_tables, plain_type, result_columns, saved_rows,
    start_sql, user_tables,
};
pub use tables::scan::scan;
pub use tool_catalog::ToolCatalog;
pub use worker::worker_router;
