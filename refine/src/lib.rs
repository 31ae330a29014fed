//! Spans in, calls out.
//!
//! The tables are a pure function of the set of spans: order, batching, repetition and delay make
//! no difference. A pass recomputes only what its spans can affect, which the horizons bound, and
//! [`Refiner::rebuild`] runs the same pass over everything.
//!
//! A span goes through `pass`, which calls in turn `trace` (copies and parents), `dialect` (what
//! each span says), `assemble` (which spans are one call), `session` (who made it) and
//! `twins` (which unrelated reports are one call).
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

mod assemble;
mod causes;
mod compact;
mod dialect;
mod erase;
mod error;
mod horizon;
mod index;
mod job;
mod observed;
mod pass;
mod reader;
mod rebuild;
mod repair;
mod retention;
mod rewrite;
mod schedule;
mod session;
mod tables;
mod trace;
mod twins;

pub use erase::{Erased, Subject};
pub use error::RefineError;
pub use horizon::JOIN_WINDOW;
pub use job::Refiner;
pub use pass::calls_in;
pub use reader::{read_acknowledged, read_committed, require_current_rules};
pub use rebuild::spans_to_rebuild;
pub use rewrite::RowEditor;
pub use schedule::Cadence;

/// Rises whenever the same spans would give other calls. Tables of an older version are rebuilt.
const RULES_VERSION: u32 = 2;

/// The most spans that one pass takes on, which bounds its memory.
const PASS_SPANS: usize = 40_000;
