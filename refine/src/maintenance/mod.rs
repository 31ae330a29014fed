//! Work on the stored tables other than adding spans.

pub(crate) mod compact;
pub(crate) mod erase;
pub(crate) mod rebuild;
pub(crate) mod repair;
pub(crate) mod retention;
pub(crate) mod rewrite;
