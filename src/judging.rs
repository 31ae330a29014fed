//! The options that choose a gate.

use uptake_analytics::{GateRequest, Snapshot};
use uptake_schemas::{Date, Stage, Timestamp};

#[derive(clap::Args)]
pub struct Judging {
    /// Judge the whole days before this date, at the stage then in force [default: today]
    #[arg(long, value_name = "DATE")]
    as_of: Option<Date>,
    /// Preview another stage
    #[arg(long, value_name = "N")]
    stage: Option<Stage>,
    /// [default: the plan's server, else the only one]
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// [default: the plan's environments, else the only one]
    #[arg(long, value_name = "NAME")]
    environment: Option<String>,
}

impl Judging {
    pub fn request(self, snapshot: &Snapshot) -> GateRequest {
        if snapshot.plan.is_none() {
            eprintln!(
                "note: there is no plan, so this is stage 1, in UTC, with the default limits"
            );
        }
        let (Self { as_of, stage, server, environment }, now) = (self, Timestamp::now());
        let as_of = as_of.map_or(snapshot.calendar.day_of(now), |date| date.0);
        GateRequest { as_of, now, stage, server, environment, ..GateRequest::default() }
    }
}
