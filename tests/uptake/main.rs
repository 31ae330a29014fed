//! Uptake as its users meet it: the real binary, on free ports, in a folder of its own.
//!
//! This is one test program because each would link DataFusion. Tests that need more than Rust are
//! marked `ignore`; `.ci/run` installs their peers and runs them.

#![allow(clippy::disallowed_methods, reason = "mocks have routes of their own")]

mod backend;
mod harness;
mod hosted;
mod minio;
mod mock;
mod node;
mod peers;
mod spans;
mod verdicts;
mod wire;

mod access;
mod alerts;
mod api;
mod arguments;
mod arrival_order;
mod auth_probe;
mod bucket;
mod captures;
mod causes;
mod cluster;
mod correlation;
mod correlation_outputs;
mod correlation_truth;
mod counting;
mod crash;
mod daily_tables;
mod dashboard;
mod dashboard_changes;
mod dashboard_tasks;
mod dashboard_wording;
mod demo;
mod doctor;
mod drafting;
mod exporters;
mod figures;
mod findings;
mod fuzz;
mod gates;
mod gateway_logs;
mod growth;
mod hosting;
mod hours;
mod import;
mod ingest;
mod isolation;
mod limits;
mod long_history;
mod messy_logs;
mod middleware;
mod overload;
mod page_figures;
mod page_ranges;
mod pipelines;
mod plan_checks;
mod privacy;
mod prometheus;
mod proxy;
mod real_gateways;
mod real_peers;
mod rebuild;
mod redaction;
mod releases;
mod report;
mod roles;
mod rollups;
mod safety;
mod settings;
mod shipping;
mod sign_in;
mod simulation;
mod sql;
mod statements;
mod third_party;
mod tutorial;
mod upgrades;
mod upkeep;
mod vectors;
mod web_nodes;
mod workers;
mod wrap;
