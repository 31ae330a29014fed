//! What spans mean, as functions of plain data. A span meets these modules in this order:
//!
//! 1. [`observed`] sorts its attributes into fields, such as the tool's name and the user's id.
//! 2. [`trace`] picks a winner among copies of the span, and links the winners to their parents.
//! 3. [`dialect`] recognises which library emitted it, and what MCP request it reports.
//! 4. [`assemble`] decides which spans of a trace are one call, and fills in that call's row.
//!    [`failure`] says whether a span failed, and [`causes`] says whose fault that was.
//! 5. [`twins`] pairs reports of one call that are in different traces.
//!
//! [`horizon`] holds the time limits that keep each of these steps local.

pub(crate) mod assemble;
pub(crate) mod causes;
pub(crate) mod dialect;
pub(crate) mod failure;
pub(crate) mod horizon;
pub(crate) mod observed;
pub(crate) mod trace;
pub(crate) mod twins;
