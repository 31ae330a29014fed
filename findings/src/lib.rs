//! Finds what changed in a server's traffic, since when, and the smallest slice of it that explains the
//! change.
//!
//! - Nothing here reads storage or the clock. `uptake-analytics` fills a [`Traffic`] with SQL.
//! - Evidence is counted in sessions, so one unlucky session is never a finding.
//! - Calls are compared with like calls, so a change in the mix of tools or clients is not one either.
//!
//! This crate is internal: its API may change in any release.
//!
//! ```
//! use uptake_findings::{Periods, Traffic, error_rises};
//! use uptake_schemas::{DAY, Timestamp};
//!
//! let now = Timestamp(1 << 60);
//! let no_calls = Traffic::new(Periods::new(now - DAY * 14, now));
//! assert!(error_rises(&no_calls).is_empty());
//! ```

mod customers;
mod finding;
mod mistakes;
mod periods;
mod search;
#[cfg(test)]
mod simulation;
mod statistics;
mod suspects;
mod telemetry;
mod traffic;

pub use customers::{CustomerState, Customers, Silence, Standing, TenantDay};
pub use finding::{Finding, FindingKind, FindingState, Slice};
pub use mistakes::{MistakeDay, new_mistake};
pub use periods::Periods;
pub use search::{Rise, SessionLatency, Slowdown, error_rises, slowdowns};
pub use suspects::suspect_tenants;
pub use telemetry::{CarriedField, LostField, lost_fields, server_silence};
pub use traffic::{CallKey, Failure, Name, Sums, Traffic};
