//! `uptake history` prints the gate's earlier verdicts.

use anyhow::Result;
use itertools::Itertools;
use uptake_store::GateRun;

use crate::options::Options;
use crate::output::{self, Format};

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
}

pub async fn run(options: &Options, Arguments { format }: Arguments) -> Result<()> {
    let runs = &match options.remote()? {
        Some(remote) => remote.get(&["history"]).await?,
        None => options.read().await?.metadata().await?.gate_history.clone(),
    };
    let row = |it: &GateRun| {
        let mut open = it
            .checks
            .iter()
            .filter(|(_, verdict)| ["fail", "inconclusive"].contains(&verdict.as_str()))
            .map(|it| it.0);
        vec![
            it.date.clone(),
            it.stage.to_string(),
            it.verdict.clone(),
            it.recommendation.clone(),
            open.join(", "),
        ]
    };
    output::print(&match format {
        Format::Json => output::json(runs)?,
        Format::Csv => output::csv_of(runs)?,
        Format::Table => {
            let headings =
                ["date", "stage", "verdict", "recommendation", "not passing"].map(str::to_owned);
            output::table(&headings, runs.iter().map(row), |_| false)
        }
    })
}
