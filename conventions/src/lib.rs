//! What the tap and the rest of Uptake must agree on: how user data is masked, and the words that
//! attributes hold.
//!
//! It is apart from `uptake-schemas` so that the tap builds without Arrow. Nothing here does I/O.
//! This crate is internal: its API may change in any release.
//!
//! ```
//! assert_eq!(uptake_conventions::mask::text("No such invoice: INV-42"), "No such invoice: …");
//! ```

pub mod mask;

mod kept_argument;
mod string_enum;

use serde::{Deserialize, Serialize};

pub use kept_argument::{KEPT_PREFIX, KeptArgument};

/// The MCP method of a call.
pub const TOOL_CALL: &str = "tools/call";

/// The first revision of MCP that has no sessions. Revisions are dates, so they sort as text.
pub const STATELESS: &str = "2026-07-28";

string_enum!(Cause { Caller, Denied, Server, Downstream, Unknown });

string_enum! {
    /// The result of asking the user for approval. If one call has several results, the one listed
    /// last here wins.
    Approval {
        /// An answer came that may or may not have been for this call.
        Unclear,
        Approved, Timeout, Error, Declined }
}

/// One thing that a probe of a server tried.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProbeStep {
    pub name: String,
    /// Whether the step passed. `None` if it could not be tried, or the response was inconclusive.
    pub passed: Option<bool>,
    pub detail: String,
}

/// Completes an address to listen on: one that is only a port, such as `:8080`, means loopback.
pub fn on_loopback_by_default(address: &str) -> String {
    if address.starts_with(':') { format!("127.0.0.1{address}") } else { address.to_owned() }
}
