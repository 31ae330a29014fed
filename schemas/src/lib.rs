//! The vocabulary of Uptake: the rows it stores, the plan, and the client catalogue.
//!
//! Nothing here does I/O. A row type and its Arrow schema come from one declaration, so they
//! cannot drift apart. This crate is internal: its API may change in any release.
//!
//! ```
//! use uptake_schemas::{Plan, Tier};
//!
//! let plan = Plan::parse(
//!     "server = 'acme-mcp'\nstage = 1\n[tools.acme_get_invoice]\ntier = 'read_only'",
//! )?;
//! assert_eq!(plan.tools["acme_get_invoice"].tier, Some(Tier::ReadOnly));
//! # Ok::<(), uptake_schemas::PlanError>(())
//! ```

#[macro_use]
mod row;
#[macro_use]
mod string_enum;

mod access;
mod argument_schema;
mod attributes;
mod by_keys;
mod calendar;
mod call;
mod clients;
mod column;
mod context;
mod correlation;
mod counters;
mod field;
mod golden;
mod ids;
mod joined_texts;
mod length;
mod listing;
mod packed;
mod payload;
mod plan;
mod probe;
mod span;
mod text;
mod time;

pub use access::{Principal, Role, Scope};
pub use argument_schema::{ArgumentProblem, ArgumentSchema, Mismatch};
pub use attributes::{Attributes, Keys};
pub use by_keys::ByKeys;
pub use calendar::Calendar;
pub use call::{
    Call, CallArguments, CallKind, CallOutcome, CallSource, CallTime, CallerSampling, READ_METHODS,
    Rank, ServerOutcome, Status, Twin, Vantage,
};
pub use clients::{Audience, Client, ClientCatalogue, deciding_user_agent, needs_user_agent};
/// The text in rows. One of up to 24 bytes needs no memory of its own.
pub use compact_str::CompactString;
pub use context::Context;
pub use correlation::correlation_schema;
pub use counters::{CallCounters, LATENCY_BOUNDS_MS, ToolCounts};
pub use field::{ERASED, ExtraNames, Field, TOKEN_ENVIRONMENT, is_placeholder, is_read_by_uptake};
pub use golden::GoldenRun;
pub use ids::{ProjectId, SpanId, TraceId};
pub use length::Length;
pub use listing::ListedTool;
pub use packed::{PackedSpans, SpanPacker, UnpackError};
pub use payload::{Kept, Payload};
pub use plan::*;
pub use probe::Probe;
pub use row::{Row, Table};
pub use span::{Event, Link, Span, SpanKind, SpanStatus};
pub use text::{count, duration, exact_percent, percent, plural, signed_percent};
pub use time::{DAY, Interval, Timestamp};
pub use uptake_conventions::{
    Approval, Cause, KEPT_PREFIX, KeptArgument, ProbeStep, STATELESS, TOOL_CALL, mask,
};
