pub mod demo;
pub mod gates;
pub mod import;
pub mod metrics;
pub mod rebuild;
pub mod serve;
pub mod sql;
