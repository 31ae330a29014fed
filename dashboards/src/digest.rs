//! The weekly digest in words. Markdown, HTML and the message for a webhook lay out the same sections.

use askama::Template;
use itertools::Itertools;
use uptake_analytics::{Digest, Driver, Figures, WeeksRelease};
use uptake_findings::Finding;
use uptake_schemas::{count, duration, percent, signed_percent};
use uptake_store::Alert;

use crate::report::{headline, md, summary_by_name};

/// A sentence, and the URL that it links to if it has one.
type Line<'a> = (String, Option<&'a str>);

/// One headline figure, and its value in the week before.
struct Compared {
    label: &'static str,
    value: String,
    change: Option<String>,
}

#[derive(Template)]
#[template(path = "digest.html")]
struct Words<'a> {
    title: String,
    figures: Vec<Compared>,
    /// Each heading with its lines.
    sections: Vec<(&'static str, Vec<Line<'a>>)>,
    digest: &'a Digest,
}

fn figures(Digest { totals, previous, .. }: &Digest) -> Vec<Compared> {
    let counted = |label, read: fn(&Figures) -> Option<u64>| {
        let (now, then) = (read(totals)?, previous.as_ref().and_then(read));
        let change = |then: u64| match then {
            _ if then == now => "no change".into(),
            0 => "up from 0".into(),
            _ => format!("{} from {}", signed_percent(now as f64 / then as f64 - 1.0), count(then)),
        };
        (now > 0 || then > Some(0) || label == "Calls").then(|| Compared {
            label,
            value: count(now),
            change: then.map(change),
        })
    };
    let measured = |label, read: fn(&Figures) -> Option<String>| {
        let change = previous.as_ref().and_then(read).map(|then| format!("was {then}"));
        Some(Compared { label, value: read(totals)?, change })
    };
    let all = [
        counted("Calls", |it| Some(it.calls)),
        counted("Users", |it| it.users),
        counted("Tenants", |it| it.tenants),
        measured("Error rate", |it| Some(percent(it.error_rate?, None))),
        measured("Latency, p95", |it| it.p95_ms.map(duration)),
    ];
    all.into_iter().flatten().collect()
}

fn drivers(digest: &Digest) -> Vec<String> {
    if digest.previous.is_none() {
        return vec![
            "The stored calls do not cover the week before, so there is nothing to compare with."
                .into(),
        ];
    }
    let driver = |Driver { name, calls, previous, .. }: &Driver| {
        format!(
            "{name} {}{}",
            if calls > previous { "+" } else { "−" },
            count(calls.abs_diff(*previous))
        )
    };
    let by_kind = digest.drivers.chunk_by(|one, next| one.by == next.by);
    let lines = by_kind
        .map(|same| format!("Calls by {}: {}.", same[0].by, same.iter().map(driver).join(", ")))
        .collect_vec();
    if lines.is_empty() { vec!["No tenant, client or tool stands out.".into()] } else { lines }
}

/// The lines, with one more if there are more than those, or with `none` alone.
fn some_of<'a>(mut lines: Vec<Line<'a>>, total: usize, none: &str) -> Vec<Line<'a>> {
    match total - lines.len() {
        _ if total == 0 => lines.push((none.into(), None)),
        0 => {}
        more => lines.push((format!("And {more} more."), None)),
    }
    lines
}

impl<'a> Words<'a> {
    fn of(digest: &'a Digest) -> Self {
        let release = |it: &WeeksRelease| {
            (format!("{} against the version before: {}.", it.version, it.verdict.in_words()), None)
        };
        let finding = |it: &'a Finding| {
            (
                format!(
                    "{} (from {}, {}). {}",
                    it.kind.title(),
                    it.since.with_timezone(&digest.timezone).format("%-d %b"),
                    it.state,
                    it.summary.replace('`', "")
                ),
                Some(&*it.link),
            )
        };
        let gate = digest
            .gate
            .iter()
            .map(|gate| (format!("{}. {}", headline(gate), summary_by_name(gate)), None));
        let sections = [
            (
                "Who drove the change",
                drivers(digest).into_iter().map(|line| (line, None)).collect(),
            ),
            (
                "Releases",
                some_of(
                    digest.releases.iter().map(release).collect(),
                    digest.total_releases,
                    "No new version.",
                ),
            ),
            (
                "Findings",
                some_of(
                    digest.findings.iter().map(finding).collect(),
                    digest.total_findings,
                    &digest.all_clear,
                ),
            ),
            ("The gate", gate.collect()),
            ("Notes", digest.notes.iter().map(|note| (note.clone(), None)).collect()),
        ];
        let so_far = if digest.is_partial { ", so far" } else { "" };
        Self {
            title: format!(
                "{}: the week of {}{so_far}",
                digest.server,
                digest.week.format("%-d %B %Y")
            ),
            figures: figures(digest),
            sections: sections.into_iter().filter(|(_, lines)| !lines.is_empty()).collect(),
            digest,
        }
    }

    fn figure_lines(&self) -> impl Iterator<Item = String> {
        self.figures.iter().map(|Compared { label, value, change }| match change {
            Some(change) => format!("{label}: {value} ({change})"),
            None => format!("{label}: {value}"),
        })
    }
}

pub fn digest_as_markdown(digest: &Digest) -> String {
    let words = Words::of(digest);
    let line = |(text, link): &(String, Option<&str>)| {
        format!(
            "- {}{}\n",
            md(text),
            link.map(|link| format!(" [Open](<{link}>)")).unwrap_or_default()
        )
    };
    let sections = words
        .sections
        .iter()
        .map(|(heading, lines)| format!("## {heading}\n\n{}\n", lines.iter().map(line).join("")));
    format!(
        "# {}\n\n{}\n{}[Open the week on the dashboard](<{}>). Test traffic is left out.\n",
        md(&words.title),
        words.figure_lines().map(|line| format!("- {line}\n")).join(""),
        sections.format(""),
        digest.link
    )
}

pub fn digest_as_html(digest: &Digest) -> Result<String, askama::Error> {
    Words::of(digest).render()
}

/// The key of the alert that posts the digest of the week with this Monday.
pub fn digest_key(week: chrono::NaiveDate, server: &str) -> String {
    format!("digest {week} {server}")
}

pub fn digest_as_alert(digest: &Digest) -> Alert {
    let words = Words::of(digest);
    let section = |(heading, lines): &(&str, Vec<(String, _)>)| {
        format!("{heading}\n{}", lines.iter().map(|it| format!("• {}", it.0)).join("\n"))
    };
    Alert {
        key: digest_key(digest.week, &digest.server),
        text: format!("{}. {}.", words.title, words.figure_lines().join(" · ")),
        title: format!("Weekly digest of {}", digest.server),
        details: words.sections.iter().map(section).collect(),
        link: Some(digest.link.clone()),
        data: serde_json::to_value(digest).ok().map(without_users),
    }
}

/// An alert never names a user.
fn without_users(mut digest: serde_json::Value) -> serde_json::Value {
    for finding in digest["findings"].as_array_mut().into_iter().flatten() {
        finding["where"].as_object_mut().map(|slice| slice.remove("user"));
    }
    digest
}
