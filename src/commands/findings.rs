//! `uptake findings` says what needs attention.

use anyhow::Result;
use itertools::Itertools;
use serde_json::json;
use uptake_analytics::{Findings, FindingsRequest};
use uptake_findings::Finding;
use uptake_schemas::Calendar;

use crate::options::Options;
use crate::output::{self, Format, printable};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    question: FindingsRequest,
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
}

pub async fn run(options: &Options, Arguments { question, format }: Arguments) -> Result<()> {
    let found = options.answer(question).await?;
    found.notes.iter().for_each(|note| eprintln!("note: {}", printable(note)));
    output::print(&match format {
        Format::Json => output::json(&found)?,
        Format::Csv => csv(&found.findings)?,
        Format::Table => summary(&found),
    })
}

fn csv(findings: &[Finding]) -> Result<String> {
    const COLUMNS: [&str; 15] = [
        "kind",
        "state",
        "since",
        "until",
        "server",
        "tool",
        "client",
        "tenant",
        "user",
        "server_version",
        "failed_dependency",
        "callers",
        "summary",
        "next",
        "link",
    ];
    let row = |finding: &Finding| {
        let mut row = json!(finding);
        finding.slice.pairs().for_each(|(name, value)| row[name] = value.into());
        row
    };
    output::list(&COLUMNS, &findings.iter().map(row).collect_vec(), Format::Csv)
}

fn summary(found: &Findings) -> String {
    let block = |finding: &Finding| {
        let heading = format!(
            "{} on {} ({}). {}.",
            finding.kind.title(),
            finding.server,
            finding.state,
            finding.facts(Calendar(found.timezone))
        );
        let user = finding.slice.user.as_ref().map(|user| format!("The user is {user}."));
        let lines = [&finding.summary]
            .into_iter()
            .chain(&user)
            .chain(&finding.beside)
            .chain([&finding.next, &finding.link]);
        format!(
            "{}\n{}",
            printable(&heading),
            lines.map(|line| format!("  {}\n", printable(line))).join("")
        )
    };
    let all_clear = (found.open() == 0).then(|| format!("{}\n", found.all_clear()));
    all_clear.into_iter().chain(found.findings.iter().map(block)).join("\n")
}
