//! Who is asking, and whether they may. Every request passes through [`guard`] first.

pub(crate) mod caller;
pub(crate) mod cookies;
pub(crate) mod guard;
pub(crate) mod sign_in;
pub(crate) mod visit;
