//! The queries that only the dashboard's pages run. Each gives typed rows, whose field names are
//! those of the pages' JSON and CSV.

pub mod adoption;
pub mod busiest_hours;
pub mod calls;
pub mod changes;
pub mod clients;
pub mod customers;
pub mod errors;
mod newest;
pub mod quality;
pub mod reads;
mod repeats;
pub mod search;
pub mod sessions;
pub mod steps;
pub mod timeline;
pub mod tools;
pub mod trace;
pub mod values;
pub mod writes;

use serde::Deserialize;

/// Values for one minute, hour, day or week.
#[derive(Deserialize)]
pub struct ByPeriod<T> {
    /// The [key](uptake_query::Period::key) of the period.
    pub period: String,
    #[serde(flatten)]
    pub values: T,
}

/// SQL for the number of calls for which `test` holds, weighted by sampling.
fn count_where(test: &str) -> String {
    format!("CAST(round(coalesce(sum(weight) FILTER (WHERE {test}), 0)) AS BIGINT)")
}

/// SQL for the number of calls, weighted by sampling.
fn count_all() -> String {
    count_where("true")
}
