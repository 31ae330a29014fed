//! The figures by tool, client, audience and error, and the latest calls.

use uptake_analytics::{
    Calendar, Key, Metrics, QueryError, Row, Selection, count, duration, plural,
};

use super::tiles::{UNKNOWN, or_unknown, share};

const MOST_ROWS: usize = 12;
const MOST_TOOLS: usize = 30;

pub(super) struct Table {
    pub title: &'static str,
    pub is_wide: bool,
    /// The first is that of the names.
    pub headings: &'static [&'static str],
    /// How many of the cells after the name hold words, not numbers.
    pub worded: usize,
    pub lines: Vec<Line>,
    pub footnote: String,
}

#[derive(Default)]
pub(super) struct Line {
    pub name: String,
    pub tag: Option<String>,
    /// The width of the bar behind the name, in percent.
    pub bar: String,
    pub cells: Vec<String>,
}

impl Table {
    fn new(
        title: &'static str,
        headings: &'static [&'static str],
        mut lines: Vec<Line>,
        most: usize,
    ) -> Self {
        let hidden = lines.len().saturating_sub(most) as u64;
        lines.truncate(most);
        let footnote =
            if hidden > 0 { format!("And {}.", plural(hidden, "more row")) } else { String::new() };
        Self { title, is_wide: false, headings, worded: 0, lines, footnote }
    }
}

fn name(value: Option<&str>) -> String {
    value.unwrap_or("(unknown)").to_owned()
}

fn bar(part: u64, whole: u64) -> String {
    format!("{:.1}", 100.0 * part as f64 / whole.max(1) as f64)
}

fn line(row: &Row, key: Key, tag: Option<&str>, of: u64, cells: Vec<String>) -> Line {
    Line {
        name: name(row.key(key)),
        tag: tag.map(str::to_owned),
        bar: bar(row.figures.calls, of),
        cells,
    }
}

pub(super) async fn of(
    selection: &Selection<'_>,
    metrics: &Metrics,
    calendar: Calendar,
) -> Result<Vec<Table>, QueryError> {
    let (clients, audiences, errors, connections, latest) = tokio::try_join!(
        selection.by(&[Key::Client, Key::Audience]),
        selection.by(&[Key::Audience]),
        selection.by(&[Key::ErrorType, Key::Cause]),
        selection.connections(),
        selection.latest_calls(MOST_ROWS),
    )?;
    let totals = &metrics.totals;
    let users =
        |row: &Row| or_unknown((row.figures.calls_with_user > 0).then(|| count(row.figures.users)));
    let mix = |row: &Row| vec![count(row.figures.calls), share(row.figures.share), users(row)];

    let tools = metrics.rows.iter().map(|row| {
        let it = &row.figures;
        let tag = if it.calls == 0 {
            Some("no calls")
        } else {
            (row.attempt == Some(true)).then_some("attempt")
        };
        let mut cells =
            vec![count(it.calls), share(it.share), count(it.errors), share(it.error_rate)];
        cells.extend([it.p50_ms, it.p95_ms, it.p99_ms].map(|ms| or_unknown(ms.map(duration))));
        cells.push(share(it.downstream_share));
        line(row, Key::Tool, tag, totals.calls, cells)
    });
    let clients = clients
        .iter()
        .map(|row| line(row, Key::Client, row.key(Key::Audience), totals.calls, mix(row)));
    let audiences =
        audiences.iter().map(|row| line(row, Key::Audience, None, totals.calls, mix(row)));
    let errors = errors.iter().filter(|row| row.figures.errors > 0).map(|row| {
        let cause = row.key(Key::Cause).map(|cause| format!("cause: {cause}"));
        line(row, Key::ErrorType, cause.as_deref(), totals.errors, vec![count(row.figures.errors)])
    });
    let all_connections = connections.iter().map(|it| it.connections).sum();
    let connections = connections.iter().map(|it| Line {
        name: name(it.client.as_deref()),
        tag: Some(it.audience.to_string()),
        bar: bar(it.connections, all_connections),
        cells: vec![count(it.connections)],
    });
    let latest = latest.into_iter().map(|call| Line {
        name: call.time.with_timezone(&calendar.0).format("%-d %b %Y, %H:%M:%S").to_string(),
        bar: bar(0, 1),
        cells: vec![
            or_unknown(call.plan_tool),
            match (call.client, call.client_name) {
                (Some(product), Some(sent)) if product != sent => format!("{product} · {sent}"),
                (product, _) => product.unwrap_or_else(|| UNKNOWN.into()),
            },
            or_unknown(call.user_id),
            call.status.as_str().replace('_', " "),
            or_unknown(call.duration_ms.map(duration)),
        ],
        ..Line::default()
    });

    let of_tools =
        &["Tool", "Calls", "Share", "Errors", "Error rate", "p50", "p95", "p99", "Downstream"];
    let of_latest = &["Time", "Tool", "Client", "User", "Status", "Duration"];
    let tables = [
        Table { is_wide: true, ..Table::new("Tools", of_tools, tools.collect(), MOST_TOOLS) },
        Table::new(
            "Clients",
            &["Product", "Calls", "Share", "Users"],
            clients.collect(),
            MOST_ROWS,
        ),
        Table::new("Connections", &["Product", "Connections"], connections.collect(), MOST_ROWS),
        Table::new(
            "Audiences",
            &["Audience", "Calls", "Share", "Users"],
            audiences.collect(),
            MOST_ROWS,
        ),
        Table::new("Errors", &["Type", "Errors"], errors.collect(), MOST_ROWS),
        Table {
            is_wide: true,
            worded: 4,
            ..Table::new("Latest calls", of_latest, latest.collect(), MOST_ROWS)
        },
    ];
    Ok(tables.into_iter().filter(|table| !table.lines.is_empty()).collect())
}
