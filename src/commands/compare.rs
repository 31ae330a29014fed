//! `uptake compare` judges a release.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use serde_json::json;
use tokio::time::Instant;
use uptake_analytics::{CompareRequest, ReleaseVerdict};
use uptake_dashboards::{SIDE_HEADINGS, release_as_markdown, release_details, side_cells};
use uptake_gates::{ReleaseCheck, Verdict};
use uptake_schemas::Length;

use crate::options::Options;
use crate::output;

/// The first pause between two looks. Each later one is half as long again, up to the longest.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    question: CompareRequest,
    /// Keep looking for up to this long, such as 30m, and return as soon as there is a verdict
    #[arg(long, value_name = "DURATION", conflicts_with = "as_of")]
    wait: Option<Length>,
    #[arg(long, value_enum, default_value = "table", ignore_case = true)]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    Csv,
    Md,
}

pub async fn run(
    options: &Options,
    Arguments { question, wait, format }: Arguments,
) -> Result<ExitCode> {
    let end = Instant::now() + wait.map_or(Duration::ZERO, |it| it.0);
    let mut release = options.answer(question.clone()).await?;
    let mut pause = FIRST_PAUSE;
    while release.verdict == Verdict::Inconclusive && Instant::now() < end {
        if pause == FIRST_PAUSE {
            eprintln!("Waiting for a verdict. {}", output::printable(&release.summary));
        }
        tokio::time::sleep_until(end.min(Instant::now() + pause)).await;
        pause = LONGEST_PAUSE.min(pause * 3 / 2);
        // A restart of the server must not end a long wait. The last look's error does count.
        match options.answer(question.clone()).await {
            Ok(latest) => release = latest,
            Err(error) if Instant::now() < end => eprintln!("warning: {error:#}"),
            Err(error) => return Err(error),
        }
    }
    output::print(&match format {
        Format::Json => output::json(&release)?,
        Format::Csv => csv(&release.checks)?,
        Format::Md => release_as_markdown(&release),
        Format::Table => summary(&release),
    })?;
    Ok(ExitCode::from(match release.verdict {
        Verdict::Pass => 0,
        Verdict::Fail => 1,
        _ => 3,
    }))
}

fn csv(checks: &[ReleaseCheck]) -> Result<String> {
    let row = |ReleaseCheck { id, tool, verdict, change, margin, reason, .. }: &ReleaseCheck| json!({"id": id, "tool": tool, "verdict": verdict, "change": change, "margin": margin, "reason": reason});
    let columns = ["id", "tool", "verdict", "change", "margin", "reason"];
    output::list(&columns, &checks.iter().map(row).collect_vec(), output::Format::Csv)
}

fn summary(release: &ReleaseVerdict) -> String {
    let lines =
        |lines: Vec<String>| lines.iter().map(|line| output::printable(line) + "\n").join("");
    let head = [format!("Verdict: {}.", release.verdict), release.summary.clone()];
    let mut blocks = vec![lines(head.into_iter().chain(release.next.clone()).collect())];
    if !release.sides.is_empty() {
        let headings = SIDE_HEADINGS.map(String::from);
        blocks.push(output::table(&headings, release.sides.iter().map(side_cells), |index| {
            index > 1
        }));
        let time = |it: &uptake_analytics::JudgedSide| {
            format!(
                "The {}'s calls are from {} to {}.",
                it.side,
                it.from.format("%F %R"),
                it.to.format("%F %R UTC")
            )
        };
        blocks.push(lines(release.sides.iter().map(time).collect()));
    }
    let examples = release.examples.iter().map(|it| it.link.clone()).collect_vec();
    let lists = release_details(release).into_iter().chain([("Example traces", examples)]);
    for (heading, items) in lists.filter(|(_, items)| !items.is_empty()) {
        let items = items.iter().map(|item| format!("  {item}"));
        blocks.push(lines([format!("{heading}:")].into_iter().chain(items).collect()));
    }
    blocks.join("\n")
}
