//! Reads a gateway's log, in whatever format a customer sent it, into one [`Log`] of requests.
//!
//! - Each row becomes a record, is skipped and counted because it is not a tool call, or becomes a
//!   [`BadRow`] with its line number.
//! - Nothing is guessed. A time with no zone, or an ambiguous date or number, fails the whole file
//!   with an error that names the option to set.
//! - Everything specific to one gateway is in `presets.toml`.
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
