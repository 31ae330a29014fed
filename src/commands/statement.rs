//! `uptake statement` writes one customer's usage and write audit.

use anyhow::Result;
use uptake_analytics::StatementRequest;
use uptake_dashboards::{StatementFormat, statement_as_csv, statement_as_html};

use crate::options::Options;
use crate::output::{self, printable};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    question: StatementRequest,
    #[arg(long, value_enum, default_value = "html", ignore_case = true)]
    format: StatementFormat,
}

pub async fn run(options: &Options, Arguments { question, format }: Arguments) -> Result<()> {
    let statement = options.answer(question).await?;
    statement.notes.iter().for_each(|note| eprintln!("note: {}", printable(note)));
    output::print(&match format {
        StatementFormat::Html => statement_as_html(&statement)?,
        StatementFormat::Csv => statement_as_csv(&statement)?,
        StatementFormat::Json => output::json(&statement)?,
    })
}
