use std::process::ExitCode;

use anyhow::Result;
use itertools::Itertools;
use uptake_analytics::{CheckId, Gate, GateRequest, Verdict};
use uptake_schemas::{Date, Stage, Timestamp};

use crate::options::{Options, word};
use crate::output::{self, Format};

#[derive(clap::Args)]
pub struct Arguments {
    /// Judge the whole days before this date, at the stage then in force [default: today]
    #[arg(long, value_name = "DATE")]
    as_of: Option<Date>,
    /// Preview another stage
    #[arg(long, value_name = "N")]
    stage: Option<Stage>,
    /// Run this check alone; may be repeated
    #[arg(long, value_name = "ID", value_delimiter = ',', value_parser = word::<CheckId>(), ignore_case = true)]
    check: Vec<CheckId>,
    /// The mildest verdict that exits with other than 0
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    fail_on: FailOn,
    /// [default: the plan's server, else the only one]
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// [default: the plan's environments, else the only one]
    #[arg(long, value_name = "NAME")]
    environment: Option<String>,
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum FailOn {
    #[default]
    Inconclusive,
    Fail,
}

pub async fn run(options: &Options, arguments: Arguments) -> Result<ExitCode> {
    let Arguments { as_of, stage, check: checks, fail_on, server, environment, format } = arguments;
    let gate = options
        .ask(async |snapshot| {
            if snapshot.plan.is_none() {
                eprintln!(
                    "note: there is no plan, so this is stage 1, in UTC, with the default limits"
                );
            }
            let as_of =
                as_of.map_or_else(|| snapshot.calendar.day_of(Timestamp::now()), |date| date.0);
            Ok(snapshot.gate(&GateRequest { as_of, stage, checks, server, environment }).await?)
        })
        .await?;
    output::print(&match format {
        Format::Json => output::json(&gate)?,
        Format::Csv => output::csv_of(&gate.checks)?,
        Format::Table => summary(&gate),
    })?;
    Ok(ExitCode::from(match (gate.verdict, fail_on) {
        (Verdict::Pass, _) | (Verdict::Inconclusive, FailOn::Fail) => 0,
        (Verdict::Fail, _) => 1,
        (Verdict::Inconclusive, FailOn::Inconclusive) => 3,
    }))
}

fn summary(gate: &Gate) -> String {
    let Gate { stage, verdict, window, timezone, recommendation, .. } = gate;
    let subject =
        gate.server.iter().chain(&gate.environments).map(|name| format!("{name}, ")).join("");
    let mut lines = vec![
        format!("Stage {stage}: {verdict}"),
        format!("{subject}from {} and before {} ({timezone})", window.from, window.to),
    ];
    for check in &gate.checks {
        lines.extend([
            String::new(),
            format!("{}: {}", check.id, check.verdict),
            format!("  {}", check.reason),
        ]);
        lines.extend(
            check.earliest_pass.map(|date| format!("  It could pass on {date} at the earliest.")),
        );
        lines.extend(check.warnings.iter().map(|warning| format!("  warning: {warning}")));
    }
    let not_checked = gate.not_checked.join(", ");
    lines.extend([
        String::new(),
        format!("Recommendation: {recommendation}. Not checked: {not_checked}."),
    ]);
    lines.iter().map(|line| output::printable(line) + "\n").collect()
}
