//! Receives OTLP over gRPC and HTTP, and writes the spans durably to a project's inbox.
//!
//! A request passes through `transport` (its protocol), `registry` (its project), `admission` (the
//! project's limits), `uptake_otlp` (decoding and redaction) and `writer` (the inbox). The refine job
//! reads the inbox next.
//!
//! - A request is acknowledged only after its spans are on stable storage. A fault that could
//!   pass is answered with a status that senders retry.
//! - A request's token decides its project, before its body is read.
//! - Each project has its own share of the collector, and every wait has a deadline.
//! - Redaction happens in memory, before anything is written.
//! - A collector never interprets a span. Its only state is the counters behind its limits, so any
//!   number of collectors can run at once.
//!
//! This crate is internal: its API may change in any release.
//!
//! ```
//! # use uptake_collector::{Collector, Settings};
//! # use uptake_otlp::Encoding;
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let project = uptake_store::Project::in_memory();
//! let collector = Collector::start(&project, &Settings::default()).await?;
//! let batch = collector.decoder().decode(r#"{"resourceSpans": []}"#.into(), Encoding::Json)?;
//! collector.store(batch).await?;
//! # Ok(()) }
//! ```

mod admission;
mod collector;
mod error;
mod permits;
mod redaction;
mod registry;
mod settings;
mod transport;
mod writer;

pub use collector::Collector;
pub use error::IngestError;
pub use redaction::open_stored_redactor;
pub use registry::CollectorRegistry;
pub use settings::Settings;
pub use transport::Transport;
