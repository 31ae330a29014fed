//! Decodes OTLP, the OpenTelemetry protocol, into rows of redacted spans.
//!
//! - Redaction happens in memory, as each span is decoded. No caller sees a span before that.
//! - A bad span is rejected alone, with a reason. The other spans of its request are kept.
//! - Nothing here touches storage or the network. The collector sends a [`Batch`] on to the inbox.
//!
//! This crate is internal: its API may change in any release.
//!
//! ```
//! # use uptake_otlp::{Decoder, Encoding};
//! let request = r#"{"resourceSpans": [{"scopeSpans": [{"spans": [{"traceId": "abc"}]}]}]}"#;
//! let batch = Decoder::standalone().decode(request.into(), Encoding::Json)?;
//! assert_eq!(batch.rejected.count, 1);
//! # Ok::<(), uptake_otlp::DecodeError>(())
//! ```

mod batch;
mod compression;
mod decode;
mod error;
mod file;
mod redact;
mod trace_sizes;

pub use batch::{Batch, Rejected};
pub use compression::Compression;
pub use decode::{DEFAULT_MAX_REQUEST_MIB, Decoder, Encoding};
pub use error::DecodeError;
pub use file::{FileRecord, read_file};
pub use redact::{ErrorText, Pseudonyms, RedactionSettings, Redactor, StoredRedactor};
pub use trace_sizes::{TraceCounts, TraceSizes};
