//! The statistical tests that checks use.

pub(crate) mod binomial;
pub(crate) mod sequential;
pub(crate) mod trend;
