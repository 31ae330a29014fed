//! `uptake gates` prints the verdict of each check.

use std::process::ExitCode;

use anyhow::Result;
use chrono::NaiveDate;
use itertools::Itertools;
use uptake_analytics::GatesRequest;
use uptake_dashboards::gate_as_junit;
use uptake_gates::{Check, Gate, Verdict};
use uptake_schemas::count;

use crate::options::Options;
use crate::output;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    question: GatesRequest,
    /// Exit with a non-zero code on this verdict or a worse one
    #[arg(long, value_enum, default_value = "inconclusive", ignore_case = true)]
    fail_on: FailOn,
    #[arg(long, value_enum, default_value = "table", ignore_case = true)]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum FailOn {
    Inconclusive,
    Fail,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    Csv,
    Junit,
}

pub async fn run(options: &Options, arguments: Arguments) -> Result<ExitCode> {
    let Arguments { question, fail_on, format } = arguments;
    let gate = options.answer(question).await?;
    if gate.plan_hash.is_none() {
        eprintln!("note: there is no plan, so this is stage 1, in UTC, with the default limits");
    }
    let fails_from = if fail_on == FailOn::Fail { Verdict::Fail } else { Verdict::Inconclusive };
    output::print(&match format {
        Format::Json => output::json(&gate)?,
        Format::Csv => output::csv_of(&gate.checks)?,
        Format::Junit => gate_as_junit(&gate, fails_from)?,
        Format::Table => summary(&gate),
    })?;
    Ok(ExitCode::from(match gate.verdict {
        Verdict::Fail => 1,
        verdict if verdict >= fails_from => 3,
        _ => 0,
    }))
}

fn describe(check: &Check, today: NaiveDate) -> Vec<String> {
    let counts = check.counts().map(|counts| format!(", {counts}"));
    let mut details = vec![check.reason.clone()];
    details.extend(check.next.as_ref().map(|next| format!("next: {next}")));
    let later = check.earliest_pass.filter(|&date| date > today);
    details.extend(later.map(|date| format!("It could pass on {date} at the earliest.")));
    details.extend(
        check
            .excluded
            .iter()
            .map(|(what, number)| format!("left out: {what} ({})", count(*number))),
    );
    details.extend(check.warnings.iter().map(|warning| format!("note: {warning}")));
    details.extend(check.counter_examples.iter().map(|it| format!("see {} ({})", it.link, it.day)));
    let title =
        format!("{}: {} ({}{})", check.id, check.verdict, check.basis, counts.unwrap_or_default());
    [String::new(), title]
        .into_iter()
        .chain(details.iter().map(|line| format!("  {line}")))
        .collect()
}

fn summary(gate: &Gate) -> String {
    let Gate { stage, verdict, window, timezone, recommendation, .. } = gate;
    let subject =
        gate.server.iter().chain(&gate.environments).map(|name| format!("{name}, ")).join("");
    let is_partial = if gate.not_checked.is_empty() { "" } else { " (only some checks were run)" };
    let mut lines = vec![
        format!("Stage {stage}: {verdict}. Recommendation: {recommendation}{is_partial}."),
        format!("{subject}{} ({timezone})", window.in_words()),
        format!("Checks of writes and tools also see the calls of {}.", window.to),
    ];
    if *stage != gate.stage_in_force {
        lines.push(format!("This is a preview: the stage in force is {}.", gate.stage_in_force));
    }
    let newest = gate.checks.first().and_then(|it| it.newest_span_age_seconds);
    lines
        .extend(newest.map(|seconds| {
            format!("The newest span is {:.1} hours old.", seconds as f64 / 3600.0)
        }));
    lines.extend(gate.checks.iter().flat_map(|check| describe(check, window.to)));
    if !gate.not_checked.is_empty() {
        lines.extend([String::new(), format!("Not checked: {}.", gate.not_checked.join(", "))]);
    }
    lines.iter().map(|line| output::printable(line) + "\n").collect()
}
