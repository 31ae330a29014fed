//! A customer's statement as one HTML file, and as CSV.

use askama::Template;
use itertools::Itertools;
use serde_json::{Value, json};
use uptake_analytics::explore::writes::AuditRow;
use uptake_analytics::{Statement, Usage};
use uptake_query::Record;
use uptake_schemas::Calendar;

use crate::view::Unit::*;
use crate::view::{Field, Grid, Table, TableData, field};

/// `record` says what a row is: `period`, `total`, `tool`, `day`, `user`, `write` or `note`.
const CSV_COLUMNS: [&str; 21] = [
    "record",
    "tenant",
    "name",
    "calls",
    "errors",
    "writes",
    "users",
    "time",
    "tool",
    "status",
    "kept_arguments",
    "caller",
    "client",
    "approval",
    "dry_run",
    "in_process",
    "session",
    "token_id",
    "request_id",
    "arguments_hash",
    "trace_id",
];

#[derive(Template)]
#[template(path = "statement.html")]
struct Html<'a> {
    title: String,
    period: String,
    statement: &'a Statement,
    grids: Vec<Grid>,
}

fn usage_table(title: &str, heading: Option<&str>, rows: &[Usage]) -> TableData {
    Table::new("usage", title, rows.to_vec())
        .columns(heading.map(|heading| Name.of(field!(Usage.name), heading)))
        .columns([
            Count.of(field!(Usage.calls), "Calls"),
            Count.of(field!(Usage.errors), "Failed"),
            Count.of(field!(Usage.writes), "Writes"),
        ])
        .columns((heading != Some("User")).then(|| Count.of(field!(Usage.users), "Users")))
        .into()
}

fn audit_table(writes: &[AuditRow]) -> TableData {
    let result = |it: &AuditRow| {
        let remarks = [
            it.dry_run.then_some("dry run"),
            it.in_process.then_some("run by a tool, so not in the totals"),
            it.approval.as_deref(),
        ];
        [it.status.replace('_', " ").as_str()]
            .into_iter()
            .chain(remarks.into_iter().flatten())
            .join(", ")
    };
    Table::new("writes", "Write audit", writes.to_vec())
        .columns([
            Time.of(field!(AuditRow.time), "Time"),
            Name.of(field!(AuditRow.tool), "Tool"),
            Text.of(Field::new("kept", AuditRow::kept_in_words), "Arguments kept"),
            Text.of(Field::new("result", result), "Result"),
            Text.of(field!(AuditRow.caller), "Caller"),
            Text.of(field!(AuditRow.client), "Client"),
            Text.of(field!(AuditRow.request_id), "Request"),
        ])
        .into()
}

/// What the statement covers.
fn period(Statement { server, from, to, timezone, .. }: &Statement) -> String {
    let time =
        |time: &chrono::DateTime<chrono::Utc>| time.with_timezone(timezone).format("%-d %b %Y, %R");
    let start = from.as_ref().map_or("the first stored call".into(), |from| time(from).to_string());
    let server = server.as_ref().map(|server| format!("Use of {server}. ")).unwrap_or_default();
    format!("{server}From {start} to {}. Times are in {timezone}.", time(to))
}

pub fn statement_as_html(statement: &Statement) -> Result<String, askama::Error> {
    let Statement { tenant, timezone, .. } = statement;
    let tables = [
        usage_table("In all", None, std::slice::from_ref(&statement.total)),
        usage_table("By tool", Some("Tool"), &statement.tools),
        usage_table("By day", Some("Day"), &statement.days),
        usage_table("By user", Some("User"), &statement.users),
        audit_table(&statement.writes),
    ];
    let html = Html {
        title: format!("Statement for {tenant}"),
        period: period(statement),
        grids: tables.map(|table| table.into_grid(Calendar(*timezone))).into(),
        statement,
    };
    html.render()
}

/// One file with a row for each figure and each write. It starts with the mark by which Excel knows UTF-8.
pub fn statement_as_csv(statement: &Statement) -> std::io::Result<String> {
    let record = |kind: &str, fields: Value| {
        let mut record: Record = serde_json::from_value(fields).unwrap_or_default();
        record.extend([("record".into(), json!(kind)), ("tenant".into(), json!(statement.tenant))]);
        record
    };
    let usage = [
        ("total", std::slice::from_ref(&statement.total)),
        ("tool", &statement.tools),
        ("day", &statement.days),
        ("user", &statement.users),
    ];
    let usage = usage
        .into_iter()
        .flat_map(|(kind, rows)| rows.iter().map(move |row| record(kind, json!(row))));
    let write = |write: &AuditRow| {
        let mut fields = json!(write);
        fields["time"] = json!(write.time.with_timezone(&statement.timezone).to_rfc3339());
        fields["kept_arguments"] = json!(write.kept_in_words());
        record("write", fields)
    };
    let notes = statement.notes.iter().map(|note| record("note", json!({"name": note})));
    let rows = usage
        .chain(statement.writes.iter().map(write))
        .chain(notes)
        .chain([record("period", json!({"name": period(statement)}))])
        .collect_vec();
    Ok(format!("\u{feff}{}", uptake_query::csv(&CSV_COLUMNS.map(String::from), &rows)?))
}
