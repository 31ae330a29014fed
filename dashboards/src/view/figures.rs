//! The columns, tables and charts of the figures that `uptake metrics` prints.

use serde::Serialize;
use serde_json::Value;
use uptake_analytics::{Dimension, QueryError, Record, record};

use super::{Column, PageRequest, Table, Unit};
use crate::chart::Series;
use crate::pages::Page;

const OUTCOMES: [Series; 2] =
    [Series { name: "Succeeded", class: "ok" }, Series { name: "Failed", class: "bad" }];

/// Figures, alone or in a row. What no call carries is unknown, never zero.
pub(crate) fn known(figures: impl Serialize) -> Record {
    let mut row = record(figures);
    let number = |key: &str| row[key].as_u64().unwrap_or_default();
    let (calls, succeeded) = (number("calls"), number("calls").saturating_sub(number("errors")));
    let mut unknown: Vec<_> =
        ["users", "tenants", "sessions"].into_iter().filter(|it| number(it) == 0).collect();
    if number("unclassified") == calls {
        unknown.extend(["writes", "write_share"]);
    }
    row.extend(unknown.into_iter().filter(|_| calls > 0).map(|key| (key.into(), Value::Null)));
    if let Some(is_attempt) = row.get("attempt").and_then(Value::as_bool) {
        row.insert("no_such_tool".into(), (is_attempt && row["never_succeeded"] == false).into());
    }
    row.insert("succeeded".into(), succeeded.into());
    row
}

pub(crate) fn figure(key: &str) -> Column {
    let (count, share) =
        (|heading| Unit::Count.of(key, heading), |heading| Unit::Share.of(key, heading));
    match key {
        "calls" => count("Calls"),
        "share" => share("Share"),
        "succeeded" => count("Succeeded").only("is", "succeeded"),
        "errors" => count("Errors").only("is", "failed").better_low(),
        "error_rate" => share("Error rate").only("is", "failed").better_low(),
        "writes" => count("Writes").only("is", "write"),
        "write_share" => share("Write share").only("is", "write"),
        "unclassified" => count("Tier unknown").only("tier", "unclassified"),
        "users" => count("Users").only("has", "user_id"),
        "tenants" => count("Tenants").only("has", "tenant_id"),
        "sessions" => count("Sessions"),
        "downstream_share" => share("Downstream"),
        percentile => Unit::Milliseconds.of(key, percentile.trim_end_matches("_ms")).better_low(),
    }
}

/// The labels of a row by tool whose name is not known to be one of the server's tools.
pub(crate) fn attempt_flags() -> [Column; 3] {
    [
        Unit::Flag.of("attempt", "attempt").unseen(),
        Unit::Flag.of("no_such_tool", "no such tool"),
        Unit::Flag.of("never_succeeded", "never succeeded"),
    ]
}

fn key_column(key: Dimension, here: Page) -> Column {
    let name = |heading| Unit::Name.of(&key.to_string(), heading);
    match key {
        Dimension::Tool => name("Tool").narrows(Page::Tool),
        Dimension::Tenant => name("Tenant").narrows(Page::Tenant),
        Dimension::Client => name("Client").narrows(here),
        Dimension::Audience => name("Audience").narrows(here),
        Dimension::User => name("User").opens(Page::Calls),
        Dimension::ClientVersion => name("Version"),
        Dimension::ProtocolVersion => name("Protocol"),
        Dimension::Transport => name("Transport"),
        _ => name("Name"),
    }
}

/// The figures for each value of the keys. The first key names a row, and the others stand beside it.
pub(crate) async fn breakdown(
    request: &PageRequest<'_>,
    (id, title): (&'static str, &str),
    keys: &[Dimension],
    figures: &[&str],
) -> Result<Table, QueryError> {
    let rows = request.selection.showing(figures).by(keys).await?;
    let names: Vec<_> = keys.iter().map(Dimension::to_string).collect();
    let others = names.iter().skip(1).map(|name| Unit::Text.of(name, name).beside());
    let attempt = keys.contains(&Dimension::Tool).then(attempt_flags).into_iter().flatten();
    let table = Table::new(id, title, rows.iter().filter(|row| row.figures.calls > 0).map(known))
        .columns([key_column(keys[0], request.page)].into_iter().chain(others).chain(attempt))
        .columns(figures.iter().map(|key| figure(key)));
    Ok(table.scope(&Vec::from_iter(names.iter().map(String::as_str))).barred("calls"))
}

/// The chart of calls, and for each of its periods the sums and these figures.
pub(crate) async fn calls_over_time(
    request: &PageRequest<'_>,
    figures: &[&str],
) -> Result<(Table, Vec<Record>), QueryError> {
    let rows: Vec<_> = request
        .selection
        .showing(figures)
        .by(&[request.periods().0])
        .await?
        .iter()
        .map(known)
        .collect();
    let columns = ["succeeded", "errors", "calls"].map(figure);
    Ok((Table::chart(request, ("calls_over_time", "Calls per"), &rows, &OUTCOMES, columns), rows))
}
