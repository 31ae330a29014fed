//! What the team decided and stated, and what the report rests on.

use itertools::Itertools;
use uptake_analytics::{Change, Report};
use uptake_schemas::count;

use super::{Block, section, table};
use crate::view::{or_unknown, share};

const METHOD: [&str; 5] = [
    "A call is one logical tools/call that the server handled, counted once however many spans report it.",
    "A check is measured from telemetry, probed, stated by a person, or waived. Missing, thin or stale evidence is inconclusive, and never a pass.",
    "The error rate is judged by its exact one-sided 95% confidence bounds (Clopper-Pearson). Failures cluster, so the evidence is counted in sessions.",
    "Growth is judged by Sen's slope and the Mann-Kendall test on up to 13 weeks, and must hold without any 3 adjacent weeks and without the 3 callers who rose most.",
    "Safety checks see every call, test traffic included, and one counter-example fails them.",
];

fn changes(headings: &[&str], changes: &[Change]) -> Option<Block> {
    let row = |it: &Change| {
        vec![it.setting.clone(), or_unknown(it.before.clone()), or_unknown(it.after.clone())]
    };
    table(headings, 3, changes.iter().map(row))
}

pub(super) fn blocks(report: &Report) -> Vec<Block> {
    let Report { stamp, hosting, data_quality: quality, .. } = report;
    let text = |text: &str| Some(Block::Text(text.into()));
    let stance = |said: &Option<String>| said.clone().unwrap_or("not stated.".into());
    let transport = hosting.transport.map(|it| format!(" ({it})")).unwrap_or_default();
    let stances = vec![
        format!("Hosting{transport}: {}", stance(&hosting.stance)),
        format!("Authentication: {}", stance(&report.auth.stance)),
    ];
    let statements = report.statements.iter().map(|it| {
        let until = format!(
            "{}{}",
            it.expires.0,
            if it.expires.0 < stamp.as_of { " (expired)" } else { "" }
        );
        vec![
            it.check.clone(),
            [&it.text].into_iter().chain(&it.link).join(" "),
            it.author.clone(),
            it.date.0.to_string(),
            until,
        ]
    });
    let waivers = report.waivers.iter().map(|it| {
        let until = it.expires.map(|day| day.0.to_string()).unwrap_or("further notice".into());
        vec![
            it.check.to_string(),
            it.reason.clone(),
            it.author.clone(),
            it.date.0.to_string(),
            until,
        ]
    });
    let incidents = report.incidents.iter().map(|it| {
        vec![
            it.check.clone(),
            it.from.to_string(),
            it.to.to_string(),
            it.cause.clone(),
            it.fix.clone(),
        ]
    });
    let since = stamp.since.as_ref().map_or(Vec::new(), |since| {
        let table = changes(&["Setting", "Then", "Now"], &since.changes);
        section(
            &format!("Changed since the report of {}", since.as_of),
            [table.or(text("No tier, safeguard, threshold or exclusion has changed."))],
        )
    });
    let emitters = quality
        .emitters
        .iter()
        .map(|it| vec![it.emitter.clone(), count(it.calls), count(it.set_aside)]);
    let fields = quality
        .fields
        .iter()
        .map(|it| vec![it.field.clone(), share(it.share), share(it.share_of_writes)]);
    let newest = report
        .gate
        .checks
        .first()
        .and_then(|it| it.newest_span)
        .map(|it| it.format("%F %R UTC").to_string());
    let provenance = format!(
        "Made by Uptake {} at {}, from data version {} and plan {}. The newest span is from {}. Run uptake report verify on this file to recompute it.",
        stamp.uptake_version,
        stamp.generated_at.format("%F %R UTC"),
        stamp.data_version,
        if stamp.plan_hash.is_empty() { "(none)" } else { &stamp.plan_hash },
        newest.unwrap_or("(none)".into())
    );
    let thresholds = changes(&["Threshold", "Default", "In the plan"], &report.changed_thresholds);
    [
        section("Hosting and authentication", [Some(Block::List(stances))]),
        section("Thresholds", [thresholds.or(text("All are the defaults."))]),
        section(
            "Statements",
            [table(&["Check", "Statement", "By", "Date", "Holds until"], 5, statements)],
        ),
        section("Waivers", [table(&["Check", "Reason", "By", "Date", "Holds until"], 5, waivers)]),
        section(
            "Incidents",
            [table(&["Check", "From", "To", "Cause", "Fix"], 5, incidents)
                .or(text("None is recorded."))],
        ),
        since,
        section(
            "Data quality",
            [
                table(&["Emitter", "Calls", "Duplicates"], 1, emitters),
                table(
                    &["Field", "Share of calls", "Share of writes"],
                    1,
                    fields.filter(|_| quality.calls > 0),
                ),
                (!quality.notes.is_empty()).then(|| Block::List(quality.notes.clone())),
            ],
        ),
        section("Method", [Some(Block::List(METHOD.map(Into::into).into())), text(&provenance)]),
    ]
    .into_iter()
    .flatten()
    .collect()
}
