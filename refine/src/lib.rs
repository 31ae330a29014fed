//! Turns spans into calls.
//!
//! The tables are a pure function of the set of spans: order, batching, repetition and delay make no
//! difference. A *pass* takes a batch of spans from the inbox and recomputes only the calls that they
//! can affect. [`Refiner::rebuild`] runs the same pass over all stored spans.
//!
//! - `rules/` says what spans mean. It is plain functions with no storage.
//! - `pass/` loads the stored rows that a batch touches, applies the rules and writes the changes.
//! - `maintenance/` compacts, expires, erases, repairs and rebuilds the tables.
//! - `job` and `schedule` decide when each of those runs, and `reader` opens the tables for queries.
//!
//! This crate is internal: its API may change in any release.
//!
//! ```
//! # use uptake_refine::Refiner;
//! # #[tokio::main] async fn main() -> Result<(), uptake_refine::RefineError> {
//! let project = uptake_store::Project::in_memory();
//! let mut refiner = Refiner::new(project.clone(), uptake_schemas::Timestamp::now);
//! refiner.drain(|_spans| {}).await?;
//! assert!(project.inbox().list().await?.is_empty());
//! # Ok(()) }
//! ```

mod error;
mod job;
mod maintenance;
mod pass;
mod reader;
mod rules;
mod schedule;

pub use error::RefineError;
pub use job::Refiner;
pub use maintenance::compact::finished_calls;
pub use maintenance::erase::{Erased, Subject};
pub use maintenance::rebuild::spans_to_rebuild;
pub use maintenance::rewrite::RowEditor;
pub use pass::calls_in;
pub use reader::{read_acknowledged, read_committed, require_current_rules};
pub use rules::horizon::JOIN_WINDOW;
pub use schedule::Cadence;

/// The version of the counting rules. Raise it whenever the same spans would produce different
/// calls. Tables of an older version are rebuilt.
const RULES_VERSION: u32 = 3;

/// The most spans that one pass takes on, which bounds its memory.
const PASS_SPANS: usize = 40_000;
