//! `uptake digest` sums up one week.

use anyhow::Result;
use uptake_analytics::DigestRequest;
use uptake_dashboards::{ReportFormat, digest_as_html, digest_as_markdown};

use crate::options::Options;
use crate::output;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    question: DigestRequest,
    #[arg(long, value_enum, default_value = "md", ignore_case = true)]
    format: ReportFormat,
}

pub async fn run(options: &Options, Arguments { question, format }: Arguments) -> Result<()> {
    let digest = options.answer(question).await?;
    output::print(&match format {
        ReportFormat::Md => digest_as_markdown(&digest),
        ReportFormat::Html => digest_as_html(&digest)?,
        ReportFormat::Json => output::json(&digest)?,
    })
}
