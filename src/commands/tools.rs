//! `uptake tools` compares a server's tools with the plan.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use uptake_analytics::drift;
use uptake_schemas::{Calendar, Timestamp, plural};

use crate::listing::Source;
use crate::options::Options;
use crate::output::{self, Format};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Compare a server's tools with the plan; exits 1 on drift
    Check {
        #[arg(long, value_enum, default_value_t, ignore_case = true)]
        format: Format,
        #[command(flatten)]
        source: Source,
    },
}

pub async fn run(
    options: &Options,
    Command::Check { format, source }: Command,
) -> Result<ExitCode> {
    let plan = options.require_plan().await?;
    let listed = source.read(options, Some(plan.server.clone())).await?.tools;
    let is_listing = listed.iter().all(|tool| !tool.schema.is_empty());
    ensure!(is_listing, "the telemetry holds no listing; give --upstream, --listing or -- CMD");
    let findings = drift(&plan, &listed, Calendar(plan.timezone).day_of(Timestamp::now()));
    let has_drifted = findings.iter().any(|it| it.is_drift);
    output::print(&match format {
        Format::Json => output::json(&findings)?,
        Format::Csv => output::csv_of(&findings)?,
        Format::Table => {
            let lines = findings.iter().map(|it| {
                format!(
                    "{}: {} {}",
                    if it.is_drift { "drift" } else { "note" },
                    it.tool,
                    it.finding
                )
            });
            let verdict = (!has_drifted)
                .then(|| format!("No drift in {}.", plural(listed.len() as u64, "tool")));
            lines.chain(verdict).map(|line| output::printable(&line) + "\n").collect()
        }
    })?;
    Ok(ExitCode::from(u8::from(has_drifted)))
}
