use itertools::Itertools;
use serde_json::json;
use uptake_analytics::{Columns, Findings, PagedRows, Record, record, text_of};
use uptake_schemas::{Calendar, count};

use crate::view::Unit::*;
use crate::view::{Column, Grid, Table};

const COUNTS: [(&str, &str, &str); 9] = [
    ("records", "Records", "The log's tool calls."),
    ("gateway_failures", "Failed in the log", "Of those, the ones that the log shows as failed."),
    ("matched", "Matched", "The server saw the same call."),
    ("outcome_mismatch", "Outcomes differ", "Matched, but only one side saw it fail."),
    ("gateway_only", "Gateway only", "It never reached the server."),
    ("server_only", "Server only", "It went around the gateway."),
    ("unobserved", "Unobserved", "The server's data is sampled or absent for that time."),
    ("ambiguous", "Ambiguous", "It cannot be told which call it is."),
    ("retried", "Retries", "Further attempts at a matched request."),
];

const SIDES: [(&str, &str); 6] = [
    ("gateway_policy", "The gateway refused it."),
    ("network", "It was lost between the gateway and the server."),
    ("server", "The server failed, or took too long."),
    ("downstream", "A service behind the server failed, or took too long."),
    ("caller", "The caller hung up, or the server refused it or its arguments."),
    ("unknown", "Neither side tells."),
];

const PARTS: [(&str, &str); 4] = [
    ("gateway", "The whole request, as the gateway timed it."),
    ("added", "The gateway and the network."),
    ("server", "The server."),
    ("downstream", "Of the server's time, the services behind it."),
];

fn number(key: &str, heading: &str) -> Column {
    Count.of(key, heading).unlinked()
}

pub(crate) fn tiles() -> Vec<Column> {
    COUNTS[..8].iter().map(|it| number(it.0, it.1)).collect()
}

/// What was compared, in words.
pub(crate) fn lead(Findings { log, summary, .. }: &Findings) -> String {
    let [from, to] = [log.from, log.to].map(|it| it.format("%-d %b %Y, %T"));
    let whose = [
        log.server.as_ref().map(|it| format!("Server {it}. ")),
        log.scope.tenant.as_ref().map(|it| format!("Tenant {it}. ")),
        (!log.scope.user.is_empty()).then(|| format!("Users {}. ", log.scope.user.join(", "))),
    ];
    let clock = match summary.clock_offset_ms {
        Some(ms) if ms.abs() < 0.5 => "agrees with the server's".into(),
        Some(ms) => format!(
            "is {} ms {} the server's",
            count(ms.abs().round() as u64),
            if ms < 0.0 { "behind" } else { "ahead of" }
        ),
        None => "could not be compared with the server's".into(),
    };
    format!(
        "{}{from} to {to} UTC. The gateway's clock {clock}.",
        whose.into_iter().flatten().collect::<String>()
    )
}

fn explained(rows: &[Record], key: &str, meanings: &[(&str, &str)]) -> Vec<Record> {
    let explain = |mut row: Record| {
        row.insert(
            "meaning".into(),
            json!(meanings.iter().find(|it| row[key] == it.0).map(|it| it.1)),
        );
        row
    };
    rows.iter().cloned().map(explain).collect()
}

/// `rows` are some of the correlation's own.
pub(crate) fn tables(findings: &Findings, rows: PagedRows) -> Vec<Table> {
    let meaning = || Prose.of("meaning", "Meaning");
    let took = |key, heading| Milliseconds.of(key, heading).unlinked();
    let aside = findings.log.skipped.iter().map(|(why, lines)| json!({"why": why, "lines": lines}));
    let Columns { used, ignored } = &findings.log.columns;
    let by_field = used.iter().map(|(column, field)| (field.as_str(), column));
    let by_field = by_field
        .sorted()
        .chain(ignored.iter().map(|column| ("ignored", column)))
        .chunk_by(|it| it.0);
    let columns = Vec::from_iter(
        by_field
            .into_iter()
            .map(|(field, own)| json!({"use": field, "columns": own.map(|it| it.1).join(", ")})),
    );
    let shown = [
        "time",
        "class",
        "matched_by",
        "side",
        "tool",
        "line",
        "gateway_status",
        "gateway_ms",
        "status",
        "duration_ms",
        "request_id",
    ];
    let unseen = uptake_analytics::Correlation::columns()
        .into_iter()
        .filter(|it| !shown.contains(&it.as_str()));
    vec![
        Table::new("sides", "Failures by side", explained(&findings.by_side, "side", &SIDES))
            .columns([
                State.of("side", "Side"),
                number("gateway_failures", "Failed in the log"),
                number("failures", "Failed on either side"),
                meaning(),
            ])
            .if_empty(match findings.summary.gateway_failures {
                Some(_) => "Nothing failed.",
                None => "No call of ours failed. The log does not say how its requests ended.",
            })
            .wide(),
        Table::new("latency", "Where the time went", explained(&findings.latency, "part", &PARTS))
            .columns([
                State.of("part", "Part"),
                took("p50_ms", "p50"),
                took("p95_ms", "p95"),
                number("requests", "Requests"),
                meaning(),
            ])
            .about("Of the matched requests that were answered at the first attempt.")
            .if_empty("It takes matched requests with a duration in the log.")
            .wide(),
        Table::new("tools", "By tool", &findings.by_tool)
            .columns([Name.of("tool", "Tool")])
            .columns(tiles())
            .wide()
            .showing(20),
        Table::new("hours", "By hour", &findings.by_hour)
            .columns([Time.of("hour", "From")])
            .columns(tiles())
            .wide()
            .showing(24),
        Table::new("keys", "Matched by", &findings.by_key)
            .columns([State.of("matched_by", "Key"), number("matched", "Matched")])
            .if_empty("Nothing is matched."),
        Table::new("set_aside", "Lines set aside", aside)
            .columns([Text.of("why", "Why"), number("lines", "Lines")])
            .if_empty("Every line is a tool call."),
        Table::new("columns", "The log's columns", columns)
            .columns([Text.of("use", "Read as"), Prose.of("columns", "Columns")])
            .if_empty("None is recorded. Spans have no columns.")
            .wide(),
        Table::new("bad_rows", "Rows that cannot be read", &findings.log.bad_rows)
            .columns([Raw.of("line", "Line"), Prose.of("reason", "Why")])
            .if_empty("Every row was read.")
            .wide(),
        Table::of_part("rows", "Rows", rows)
            .columns([
                Time.of("time", "Time").opens_trace(),
                Raw.of("line", "Line"),
                Name.of("tool", "Tool"),
                State.of("class", "Class"),
                State.of("matched_by", "Key"),
                Text.of("gateway_status", "Gateway"),
                took("gateway_ms", "Gateway time"),
                State.of("status", "Server"),
                took("duration_ms", "Server time"),
                State.of("side", "Side"),
                Id.of("request_id", "Request"),
            ])
            .columns(unseen.map(|key| Raw.of(&key, &key).unseen()))
            .about("Those that failed, or that are not matched.")
            .if_empty("Every record is matched, and none failed."),
    ]
}

/// As plain text in UTC, the summary first, and without the tables that are empty.
pub fn correlation_grids(findings: &Findings, rows: PagedRows) -> Vec<Grid> {
    let summary = record(&findings.summary);
    let counts = COUNTS.map(
        |(key, name, meaning)| json!({"name": name, "count": summary[key], "meaning": meaning}),
    );
    let counts =
        counts.into_iter().filter(|it| text_of(&it["name"]) != "Retries" || it["count"] != 0);
    let summary = Table::new("summary", &lead(findings), counts).columns([
        Text.of("name", "Class"),
        number("count", "Count"),
        Prose.of("meaning", "Meaning"),
    ]);
    let grids = [summary]
        .into_iter()
        .chain(tables(findings, rows))
        .map(|it| it.into_grid(Calendar(chrono_tz::UTC)));
    grids.filter(|it| !it.rows.is_empty()).collect()
}
