//! The options that choose calls.

use uptake_analytics::{Filter, Snapshot};
use uptake_schemas::Moment;

#[derive(clap::Args)]
pub struct Selecting {
    /// The first instant: a date in the plan's time zone, or an RFC 3339 time
    #[arg(long)]
    from: Option<Moment>,
    /// The first instant left out
    #[arg(long)]
    to: Option<Moment>,
    /// [default: the plan's server, else all]
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// Every server, though the plan names one
    #[arg(long, conflicts_with = "server")]
    all_servers: bool,
    /// One environment; "" for calls that name none
    #[arg(long, value_name = "NAME")]
    environment: Option<String>,
    /// Leave out inspectors, scanners, and what the plan marks as test traffic
    #[arg(long)]
    exclude_test: bool,
}

impl Selecting {
    pub fn filter(self, snapshot: &Snapshot) -> Filter {
        let planned = snapshot.plan.as_ref().filter(|_| !self.all_servers);
        Filter {
            from: self.from.map(|bound| snapshot.calendar.instant(bound)),
            to: self.to.map(|bound| snapshot.calendar.instant(bound)),
            server: self.server.or(planned.map(|plan| plan.server.clone())),
            environment: self.environment,
            exclude_test: self.exclude_test,
            ..Filter::default()
        }
    }
}
