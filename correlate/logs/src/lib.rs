//! A gateway's log, in whatever form a customer sent it, as one [`Log`] of requests.
//!
//! - Each row ends as a record, as a count of what is no tool call, or as a [`BadRow`] with its line.
//! - Nothing is guessed. A time with no zone, or a date or number that reads two ways, stops the
//!   whole file with the option that settles it.
//! - What is particular to one gateway is in `presets.toml`.
//!
//! This crate is internal: its API may change in any release.
//!
//! ```
//! # #[tokio::main] async fn main() -> Result<(), uptake_gateway_logs::Unreadable> {
//! let csv = "Time;Tool;Duration (ms)\n2026-03-02T12:00:00Z;get;12,5\n";
//! let log = uptake_gateway_logs::read(csv.into(), Default::default()).await?;
//! assert_eq!(log.records[0].duration_ms, Some(12.5));
//! # Ok(()) }
//! ```

mod formats;
mod log;
mod mapping;
mod outcome;
mod reader;
mod spans;
mod time;
mod twice;
mod values;

pub use formats::{MAX_BYTES, read};
pub use log::{BadRow, Columns, Log, Record, Text};
pub use mapping::Mapping;
pub use outcome::Outcome;
pub use spans::of_spans;

/// Why a whole file cannot be read, and what to do.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unreadable(String);

impl Unreadable {
    fn of(reason: impl ToString) -> Self {
        Self(reason.to_string())
    }
}
