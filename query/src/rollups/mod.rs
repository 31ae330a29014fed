//! Rollups, which let figures be computed without reading every call. A rollup is one row that sums
//! up the calls of a day which agree in some columns.
//!
//! There are several [`Kind`]s, each with few columns, so that its size follows the answers that it
//! gives and not the traffic. They are built together, for a [`Batch`] of files of calls. A query
//! reads rollups where they can answer it, and treats every other call as a rollup of one. The SQL is
//! the same either way, and so is the answer.

mod basis;
mod batch;
mod build;
mod daily;
mod filter_size;
mod job;
mod keys;
mod kinds;
mod slices;
mod split;
mod summands;
mod values;
mod work;

pub(crate) use basis::RollupBasis;
pub(crate) use batch::Batch;
pub use daily::{Extract, ExtractPart, TimedWrite, WriteHour, session_sizes};
pub(crate) use filter_size::ShortBatches;
pub use job::{RollupJob, build_all_rollups};
pub(crate) use kinds::{Kind, RowSet, SESSION_PARTS};
pub(crate) use split::{Part, QUARTER, split};
