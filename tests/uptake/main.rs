//! Uptake as its users meet it: the real binary, on free ports, in a folder of its own.
//!
//! This is one test program because each would link DataFusion. Tests that need more than Rust are
//! marked `ignore`; `.ci/run` installs their peers and runs them.

mod harness;
mod peers;
mod spans;
mod wire;

mod arrival_order;
mod captures;
mod counting;
mod crash;
mod doctor;
mod exporters;
mod figures;
mod gates;
mod import;
mod ingest;
mod page;
mod proxy;
mod real_peers;
mod redaction;
mod sql;
mod wrap;
