//! What the queries of all projects share: memory, spill space and turns to run.

pub(crate) mod budget;
pub(crate) mod queue;
pub(crate) mod spill;
