//! The tables of a correlation.

use itertools::Itertools;
use uptake_correlate::{
    BadRow, ClassCounts, Columns, Correlation, Findings, HourCounts, KeyCount, PartLatency,
    SideCount, ToolCounts,
};
use uptake_query::{PagedRows, Record};
use uptake_schemas::{Calendar, count};

use crate::view::Unit::*;
use crate::view::{Column, Field, Grid, Page, Table, TableData, field};

/// One of the [`ClassCounts`], with the words that explain it.
#[derive(Clone, Copy)]
struct Class {
    key: &'static str,
    name: &'static str,
    meaning: &'static str,
    count: fn(&ClassCounts) -> Option<u64>,
}

const CLASSES: [Class; 8] = [
    Class {
        key: "records",
        name: "Records",
        meaning: "The tool calls in the log.",
        count: |counts| Some(counts.records),
    },
    Class {
        key: "gateway_failures",
        name: "Failed in the log",
        meaning: "The records that the log shows as failed.",
        count: |counts| counts.gateway_failures,
    },
    Class {
        key: "matched",
        name: "Matched",
        meaning: "The server saw the same call.",
        count: |counts| Some(counts.matched),
    },
    Class {
        key: "outcome_mismatch",
        name: "Outcomes differ",
        meaning: "The call is matched, but only one side saw it fail. A tool error inside an HTTP success does not count.",
        count: |counts| counts.outcome_mismatch,
    },
    Class {
        key: "gateway_only",
        name: "Gateway only",
        meaning: "The request never reached the server.",
        count: |counts| Some(counts.gateway_only),
    },
    Class {
        key: "server_only",
        name: "Server only",
        meaning: "The call went around the gateway.",
        count: |counts| counts.server_only,
    },
    Class {
        key: "unobserved",
        name: "Unobserved",
        meaning: "The server's data is sampled or absent for that time.",
        count: |counts| Some(counts.unobserved),
    },
    Class {
        key: "ambiguous",
        name: "Ambiguous",
        meaning: "Nothing tells which of the server's calls the record is.",
        count: |counts| Some(counts.ambiguous),
    },
];

/// Only the summary shows this one, and only where there are retries.
const RETRIES: Class = Class {
    key: "retried",
    name: "Retries",
    meaning: "Further attempts at a matched request.",
    count: |counts| Some(counts.retried),
};

fn meaning_of_side(SideCount { side, .. }: &SideCount) -> &'static str {
    match side.as_str() {
        "gateway_policy" => "The gateway refused the request.",
        "network" => "The request was lost between the gateway and the server.",
        "server" => "The server failed, or took too long.",
        "downstream" => "A service behind the server failed, or took too long.",
        "caller" => "The caller hung up, or the server refused the caller or its arguments.",
        _ => "Neither the log nor the server's spans tell whose fault it was.",
    }
}

fn meaning_of_part(PartLatency { part, .. }: &PartLatency) -> &'static str {
    match part.as_str() {
        "gateway" => "The whole request, as the gateway timed it.",
        "added" => "The time that the gateway and the network added.",
        "server" => "The time in the server.",
        _ => "The part of the server's time that was spent in services behind it.",
    }
}

/// These counts are of the log's records, so they do not link to calls.
fn number<T>(field: Field<T>, heading: &str) -> Column<T> {
    Count.of(field, heading).unlinked()
}

fn milliseconds<T>(field: Field<T>, heading: &str) -> Column<T> {
    Milliseconds.of(field, heading).unlinked()
}

/// A column for each class, for rows that hold [`ClassCounts`].
pub(crate) fn count_columns<T: 'static>(counts_of: fn(&T) -> &ClassCounts) -> [Column<T>; 8] {
    CLASSES.map(|class| {
        number(Field::new(class.key, move |row| (class.count)(counts_of(row))), class.name)
    })
}

/// What was compared, in words.
pub(crate) fn lead(Findings { log, summary, .. }: &Findings, calendar: Calendar) -> String {
    let [from, to] =
        [log.from, log.to].map(|it| it.with_timezone(&calendar.0).format("%-d %b %Y, %T"));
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
        "{}{from} to {to} {}. The gateway's clock {clock}.",
        whose.into_iter().flatten().collect::<String>(),
        calendar.0
    )
}

fn sides_table(findings: &Findings) -> Table<SideCount> {
    Table::new("sides", "Failures by side", findings.by_side.clone())
        .columns([
            State.of(field!(SideCount.side), "Side"),
            number(field!(SideCount.gateway_failures), "Failed in the log"),
            number(field!(SideCount.failures), "Failed on either side"),
            Prose.of(Field::new("meaning", meaning_of_side), "Meaning"),
        ])
        .if_empty(match findings.summary.counts.gateway_failures {
            Some(_) => "Nothing failed.",
            None => {
                "No call failed on the server. The log does not say how all of its requests ended."
            }
        })
        .wide()
}

fn latency_table(findings: &Findings) -> Table<PartLatency> {
    Table::new("latency", "Where the time went", findings.latency.clone())
        .columns([
            State.of(field!(PartLatency.part), "Part"),
            milliseconds(field!(PartLatency.p50_ms), "p50"),
            milliseconds(field!(PartLatency.p95_ms), "p95"),
            number(field!(PartLatency.requests), "Requests"),
            Prose.of(Field::new("meaning", meaning_of_part), "Meaning"),
        ])
        .about("These times are of the matched requests that were answered at the first attempt.")
        .if_empty("No matched request has a duration in the log.")
        .wide()
}

/// The log's columns that were read as one field, or ignored.
struct ColumnUse {
    read_as: String,
    columns: String,
}

fn columns_table(Columns { used, ignored }: &Columns) -> Table<ColumnUse> {
    let used = used.iter().map(|(column, field)| (field.as_str(), column)).sorted();
    let all =
        used.chain(ignored.iter().map(|column| ("ignored", column))).chunk_by(|(field, _)| *field);
    let rows = all.into_iter().map(|(field, own)| ColumnUse {
        read_as: field.into(),
        columns: own.map(|(_, column)| column).join(", "),
    });
    Table::new("columns", "The log's columns", rows)
        .columns([
            Text.of(Field::new("use", |row: &ColumnUse| row.read_as.clone()), "Read as"),
            Prose.of(field!(ColumnUse.columns), "Columns"),
        ])
        .if_empty("No columns are recorded for this run. A log of spans has none.")
        .wide()
}

/// The number of the log's lines that were skipped for one reason.
struct Skipped {
    why: String,
    lines: u64,
}

/// `rows` have the columns of a correlation's SQL table, of which the HTML shows a few.
pub(crate) fn rows_table(rows: PagedRows<Record>) -> Table<Record> {
    let column = Field::of_record;
    // A gateway may log a trace id for a request that the server never saw.
    let servers_trace = Field::new("trace_id", |row: &Record| {
        row.get("trace_id").filter(|_| row.get("status").is_some_and(|it| !it.is_null())).cloned()
    });
    let shown = [
        Time.of(column("time"), "Time").link_to_trace(servers_trace, column("time")),
        Text.of(column("line"), "Line"),
        Name.of(column("tool"), "Tool"),
        State.of(column("class"), "Class"),
        State.of(column("matched_by"), "Key"),
        Text.of(column("gateway_status"), "Gateway"),
        milliseconds(column("gateway_ms"), "Gateway time"),
        State.of(column("status"), "Server"),
        milliseconds(column("duration_ms"), "Server time"),
        State.of(column("side"), "Side"),
        Id.of(column("request_id"), "Request"),
    ];
    let mut others = Correlation::columns();
    others.retain(|name| shown.iter().all(|column| column.key() != name));
    Table::paged("rows", "Rows", rows).columns(shown).columns(others.iter().map(|name| {
        match name.ends_with("time") {
            true => Time.of(column(name), name).hide(),
            false => Column::hidden(column(name)),
        }
    }))
}

/// Like [`rows_table`], for the rows that [`Listed::Problems`](uptake_correlate::Listed) gives.
pub(crate) fn problems_table(rows: PagedRows<Record>) -> Table<Record> {
    rows_table(rows)
        .about("The records and calls that failed, or that are not matched.")
        .if_empty("Every record is matched, and none failed.")
}

/// The classes that a correlation counts.
fn classes_of(counts: &ClassCounts) -> impl Iterator<Item = Class> {
    CLASSES.into_iter().chain((counts.retried > 0).then_some(RETRIES))
}

/// The name of the class that has this key.
pub(crate) fn class_name(key: &str) -> Option<&'static str> {
    CLASSES.iter().chain([&RETRIES]).find(|class| class.key == key).map(|class| class.name)
}

/// What each class means. On the page of a saved run, its count links to its rows.
pub(crate) fn classes_table(title: &str, counts: &ClassCounts, run: Option<&str>) -> TableData {
    let own = counts.clone();
    let mut counted =
        number(Field::new("count", move |class: &Class| (class.count)(&own)), "Count");
    if let Some(run) = run {
        counted =
            counted.link_to(Page::Gateway).link_only("run", run).link_by("show", field!(Class.key));
    }
    let table = Table::new("summary", title, classes_of(counts)).columns([
        Text.of(field!(Class.name), "Class"),
        counted,
        Prose.of(field!(Class.meaning), "Meaning"),
    ]);
    table.wide().about("Choose a count to list those rows below.").into()
}

/// The tables that sum up a correlation, in the order of the page.
pub(crate) fn tables(findings: &Findings) -> Vec<TableData> {
    let tools = Table::new("tools", "By tool", findings.by_tool.clone())
        .columns([Name.of(field!(ToolCounts.tool), "Tool")])
        .columns(count_columns(|row: &ToolCounts| &row.counts));
    let hours = Table::new("hours", "By hour", findings.by_hour.clone())
        .columns([Time.of(field!(HourCounts.hour), "From")])
        .columns(count_columns(|row: &HourCounts| &row.counts));
    let keys = Table::new("keys", "Matched by", findings.by_key.clone()).columns([
        State.of(field!(KeyCount.matched_by), "Key"),
        number(field!(KeyCount.matched), "Matched"),
    ]);
    let skipped =
        findings.log.skipped.iter().map(|(why, &lines)| Skipped { why: why.clone(), lines });
    let skipped = Table::new("set_aside", "Skipped lines", skipped)
        .columns([Text.of(field!(Skipped.why), "Why"), number(field!(Skipped.lines), "Lines")]);
    let bad_rows =
        Table::new("bad_rows", "Rows that cannot be read", findings.log.bad_rows.clone())
            .columns([Raw.of(field!(BadRow.line), "Line"), Prose.of(field!(BadRow.reason), "Why")]);
    vec![
        sides_table(findings).into(),
        latency_table(findings).into(),
        tools.wide().showing(20).into(),
        hours.wide().showing(24).into(),
        keys.if_empty("Nothing is matched.").into(),
        skipped.if_empty("Every line is a tool call.").into(),
        columns_table(&findings.log.columns).into(),
        bad_rows.if_empty("Every row was read.").wide().into(),
    ]
}

/// The tables as plain text in UTC, with the summary first and without those that are empty.
pub fn correlation_grids(findings: &Findings, rows: PagedRows<Record>) -> Vec<Grid> {
    let utc = Calendar(chrono_tz::UTC);
    let summary = classes_table(&lead(findings, utc), &findings.summary.counts, None);
    let all = [summary].into_iter().chain(tables(findings)).chain([problems_table(rows).into()]);
    all.map(|table| table.into_grid(utc)).filter(|grid| !grid.rows.is_empty()).collect()
}
