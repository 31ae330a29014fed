//! A release's verdict as Markdown, for a pipeline's summary.

use itertools::Itertools;
use uptake_analytics::{JudgedSide, NewError, ReleaseVerdict, ToolChange};
use uptake_gates::{Direction, Estimate, ReleaseCheck, Verdict};
use uptake_schemas::{count, duration, percent, plural};

use super::md;

/// The headings of [`side_cells`].
pub const SIDE_HEADINGS: [&str; 7] = [
    "side",
    "version",
    "sessions",
    "calls",
    "errors",
    "error rate (95% interval)",
    "median latency",
];

fn with_interval(estimate: Option<Estimate>) -> String {
    let text = |it: Estimate| {
        let [value, lower, upper] =
            [it.value, it.lower, it.upper].map(|share| percent(share, None));
        format!("{value} ({lower} to {upper})")
    };
    estimate.map_or("-".into(), text)
}

pub fn side_cells(JudgedSide { side, version, figures, .. }: &JudgedSide) -> Vec<String> {
    vec![
        side.clone(),
        version.clone().unwrap_or("-".into()),
        count(figures.sessions),
        count(figures.calls),
        count(figures.errors),
        with_interval(figures.error_rate),
        figures.median_ms.map_or("-".into(), duration),
    ]
}

/// The verdict's details as lists of sentences, each under a heading. No list is empty.
pub fn release_details(release: &ReleaseVerdict) -> Vec<(&'static str, Vec<String>)> {
    let is_shown = |check: &&ReleaseCheck| check.tool.is_none() || check.verdict == Verdict::Fail;
    let check = |it: &ReleaseCheck| format!("{}: {}. {}", it.id, it.verdict, it.reason);
    let error = |NewError { kind, errors, .. }: &NewError| {
        let what = [&kind.error_type, &kind.error_code, &kind.error_message]
            .into_iter()
            .flatten()
            .join(", ");
        format!(
            "{}: {what} ({})",
            kind.tool.as_deref().unwrap_or("(unknown)"),
            plural(*errors, "call")
        )
    };
    let change = |it: &ToolChange| {
        let what = if it.description == it.description_before { "schema" } else { "description" };
        let finding = match it.chosen.direction {
            Direction::Unclear => "That is no clear change".into(),
            direction => format!("Agents choose it {direction} often"),
        };
        let [before, now] = [it.chosen.baseline, it.chosen.candidate].map(with_interval);
        format!(
            "{} has a new {what}. It is called in {now} of sessions, against {before}. {finding}.",
            it.tool
        )
    };
    let lists = [
        ("Checks", release.checks.iter().filter(is_shown).map(check).collect_vec()),
        ("Errors that only the candidate has", release.new_errors.iter().map(error).collect()),
        ("Changed tools", release.changes.iter().map(change).collect()),
        ("Notes", release.notes.clone()),
    ];
    lists.into_iter().filter(|(_, lines)| !lines.is_empty()).collect()
}

pub fn release_as_markdown(release: &ReleaseVerdict) -> String {
    let name = release.candidate.iter().map(|it| format!(" {}", md(it))).join("");
    let mut blocks = vec![
        format!("## {}{name}: {}", md(&release.server), release.verdict),
        md(&release.summary),
    ];
    blocks.extend(release.next.iter().map(md));
    if !release.sides.is_empty() {
        let row = |cells: Vec<String>| format!("| {} |", cells.iter().map(md).join(" | "));
        let head =
            [row(SIDE_HEADINGS.map(Into::into).into()), "|---".repeat(SIDE_HEADINGS.len()) + "|"];
        blocks
            .push(head.into_iter().chain(release.sides.iter().map(side_cells).map(row)).join("\n"));
    }
    for (heading, lines) in release_details(release) {
        blocks.extend([
            format!("### {heading}"),
            lines.iter().map(|it| format!("- {}", md(it))).join("\n"),
        ]);
    }
    if !release.examples.is_empty() {
        let links = release.examples.iter().map(|it| {
            format!(
                "- [{}: {}](<{}>)",
                it.check,
                md(it.tool.as_deref().unwrap_or("a call")),
                it.link
            )
        });
        blocks.extend(["### Example traces".into(), links.format("\n").to_string()]);
    }
    blocks.join("\n\n") + "\n"
}
