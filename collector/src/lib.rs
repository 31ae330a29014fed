//! OTLP in; redacted spans durably in the inbox.
//!
//! - A request is acknowledged only after its spans are on stable storage. A fault that could
//!   pass is answered with a status that senders retry.
//! - A request's token decides its project, before its body is read.
//! - Each project has its own share of the collector, and every wait has a deadline.
//! - Redaction happens in memory, before anything is written.
//! - The collector never interprets a span, and holds no state but its limits' counts, so any number can run.
//!
//! This crate is internal: its API may change in any release.
//!
//! ```
//! # use uptake_collector::{Collector, Encoding, Settings};
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let project = uptake_store::Project::in_memory();
//! let collector = Collector::start(&project, &Settings::default()).await?;
//! let request = r#"{"resourceSpans": [{"scopeSpans": [{"spans": [{"traceId": "abc"}]}]}]}"#;
//! let batch = collector.decode(request.into(), Encoding::Json)?;
//! assert_eq!(batch.rejected.count, 1);
//! # Ok(()) }
//! ```

mod batch;
mod collector;
mod compression;
mod decode;
mod file;
mod gate;
mod intake;
mod permits;
mod redact;
mod refusal;
mod settings;
mod transport;
mod writer;

pub use batch::{Batch, Rejected};
pub use collector::Collector;
pub use decode::Encoding;
pub use file::{Found, read_file};
pub use intake::Intake;
pub use redact::{Pseudonyms, StoredRedactor};
pub use refusal::Refusal;
pub use settings::{ErrorText, Settings};
pub use transport::Transport;
