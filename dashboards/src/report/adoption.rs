//! How the server is used.

use chrono::{Days, NaiveDate};
use itertools::Itertools;
use uptake_analytics::{Figures, Report};
use uptake_query::Dimension;
use uptake_schemas::{count, duration, percent, plural};

use super::{Block, section, table};
use crate::view::chart::{Chart, Kind, Period, Series, short_count};
use crate::view::{or_unknown, share};

const MAX_CLIENTS: usize = 12;
const CALLS: [Series; 2] =
    [Series { name: "Other calls", class: "ok" }, Series { name: "Writes", class: "write" }];
const USERS: [Series; 1] = [Series { name: "", class: "ok" }];

pub(super) fn tiles(Report { totals, .. }: &Report) -> Vec<(&'static str, String)> {
    let known = |number: Option<u64>| or_unknown(number.filter(|&it| it > 0).map(count));
    vec![
        (if totals.estimated { "Calls (estimated)" } else { "Calls" }, count(totals.calls)),
        ("Active users", known(totals.users)),
        ("Active tenants", known(totals.tenants)),
        ("Write share", share(totals.write_share.filter(|_| totals.unclassified < totals.calls))),
        ("Latency, p95", or_unknown(totals.p95_ms.map(duration))),
    ]
}

fn charts(report: &Report) -> Option<Block> {
    let weeks = report
        .weeks
        .iter()
        .filter_map(|row| {
            Some((row.key(Dimension::Week)?.parse::<NaiveDate>().ok()?, &row.figures))
        })
        .collect_vec();
    let first = weeks.first()?.0;
    let none = Figures::default();
    let mondays =
        first.iter_weeks().take_while(|&monday| monday + Days::new(7) <= report.stamp.as_of);
    let chart = |title: &str, series: &[Series], values: fn(&Figures) -> Vec<u64>| {
        let period = |monday: NaiveDate| {
            let values = values(weeks.iter().find(|it| it.0 == monday).map_or(&none, |it| it.1));
            let label = monday.format("%-d %b").to_string();
            let tooltip = format!("Week of {label}: {}", count(values.iter().sum()));
            Period {
                label,
                readout: vec![tooltip],
                values: values.into_iter().map(|it| Some(it as f64)).collect(),
                ..Period::default()
            }
        };
        Chart::new(
            title.into(),
            series,
            mondays.clone().map(period).collect(),
            Kind::Counts,
            short_count,
        )
    };
    let mut charts = vec![chart("Calls a week", &CALLS[..], |it| {
        vec![it.calls.saturating_sub(it.writes), it.writes]
    })];
    charts.extend(
        weeks
            .iter()
            .any(|it| it.1.users > Some(0))
            .then(|| chart("Active users a week", &USERS, |it| vec![it.users.unwrap_or(0)])),
    );
    Some(Block::Charts(charts))
}

pub(super) fn blocks(report: &Report) -> Vec<Block> {
    let Report { gate, totals, breadth, cohorts, .. } = report;
    let named = |name: Option<&str>| name.unwrap_or("(unknown)").to_owned();
    let scope = format!(
        "From {} and before {}, without test traffic. {} include {}, and {} of tools with no tier.",
        gate.window.from,
        gate.window.to,
        plural(totals.calls, "call"),
        plural(totals.writes, "write"),
        plural(totals.unclassified, "call")
    );
    let clients = report.clients.iter().take(MAX_CLIENTS).map(|it| {
        vec![
            named(it.key(Dimension::Client)),
            named(it.key(Dimension::Audience)),
            count(it.figures.calls),
            share(it.figures.share),
        ]
    });
    let others = &report.clients[report.clients.len().min(MAX_CLIENTS)..];
    let clients = clients.chain((!others.is_empty()).then(|| {
        let calls = others.iter().map(|it| it.figures.calls).sum();
        let part = others.iter().map(|it| it.figures.share).sum();
        vec![plural(others.len() as u64, "other"), String::new(), count(calls), share(part)]
    }));
    let tops = [
        ("Top user", breadth.top_user),
        ("Top 10 users", breadth.top_10_users),
        ("Top tenant", breadth.top_tenant),
        ("Top tool", breadth.top_tool),
    ];
    let segments = report.segments.iter().map(|it| {
        vec![
            it.segment.clone(),
            named(it.label.as_deref()),
            percent(it.call_share, None),
            share(it.user_share),
        ]
    });
    let later = cohorts.iter().map(|it| it.retained.len()).max().unwrap_or(0);
    let weeks = (1..=later).map(|week| format!("+{week}")).collect_vec();
    let headings =
        ["First week", "Users"].into_iter().chain(weeks.iter().map(String::as_str)).collect_vec();
    let retention = cohorts.iter().map(|it| {
        let shares = it
            .retained
            .iter()
            .map(|it| format!("{:.0}%", 100.0 * it))
            .pad_using(later, |_| String::new());
        [it.week.to_string(), count(it.users)].into_iter().chain(shares).collect()
    });
    let expiry = report.expired_before.map(|day| {
        Block::Text(format!("Withheld: the calls before {day} have expired, so the week of a user's first call is unknown."))
    });
    let tools = report.tools.iter().map(|it| {
        let flags = [
            (it.irreversible, "irreversible"),
            (it.off_by_default, "off by default"),
            (it.unconfirmed, "unconfirmed"),
        ];
        let tier = it.tier.map_or("no tier", |it| it.as_str());
        let tier =
            [tier].into_iter().chain(flags.iter().filter(|it| it.0).map(|it| it.1)).join(", ");
        let words = [named(it.tool.as_deref()), tier, it.safeguards.iter().join(", ")];
        [
            words,
            [
                count(it.figures.calls),
                share(it.figures.error_rate),
                or_unknown(it.figures.p95_ms.map(duration)),
            ],
        ]
        .concat()
    });
    let claims = report
        .claims
        .iter()
        .map(|it| format!("{} Source: {}", it.text, it.source.as_deref().unwrap_or_default()))
        .collect_vec();
    [
        section("Adoption", [Some(Block::Text(scope)), charts(report)]),
        section("Client mix", [table(&["Product", "Audience", "Calls", "Share"], 2, clients)]),
        section(
            "Breadth: share of all calls",
            [Some(Block::Tiles(tops.map(|(label, it)| (label, share(it))).into()))],
        ),
        section(
            "Segments",
            [table(&["Segment", "Label", "Share of calls", "Share of users"], 2, segments)],
        ),
        section(
            "Retention: users who call again, by weeks since their first",
            [table(&headings, 1, retention), expiry],
        ),
        section(
            "Tools",
            [table(&["Tool", "Tier", "Safeguards", "Calls", "Error rate", "p95"], 3, tools)],
        ),
        section("Outside claims", [(!claims.is_empty()).then_some(Block::List(claims))]),
    ]
    .into_iter()
    .flatten()
    .collect()
}
