//! Read-only SQL over the filtered calls.

use itertools::Itertools;
use serde_json::json;
use uptake_analytics::{QueryError, text_of};

use super::{Page, Viewed};
use crate::view::Unit::*;
use crate::view::{PageRequest, Table, View};

const SCHEMA: &str = "SELECT table_name, column_name, data_type FROM information_schema.columns ORDER BY table_name, ordinal_position";

const EXAMPLES: [(&str, &str); 5] = [
    (
        "Which tool fails most?",
        "SELECT plan_tool, count(*) AS errors FROM calls WHERE status <> 'ok' GROUP BY 1 ORDER BY 2 DESC",
    ),
    (
        "How many users call each day?",
        "SELECT local_day(time) AS day, count(DISTINCT user_id) AS users FROM calls GROUP BY 1 ORDER BY 1",
    ),
    (
        "Which calls were slowest?",
        "SELECT time, tool, duration_ms, dependencies, trace_id FROM calls ORDER BY duration_ms DESC NULLS LAST LIMIT 20",
    ),
    (
        "Which tool follows which?",
        "SELECT before, tool, count(*) AS times FROM (SELECT tool, lag(tool) OVER (PARTITION BY session_id ORDER BY time) AS before \
         FROM calls WHERE session_id IS NOT NULL) WHERE before IS NOT NULL GROUP BY 1, 2 ORDER BY 3 DESC",
    ),
    (
        "What else do clients ask for?",
        "SELECT method, count(*) AS requests FROM requests GROUP BY 1 ORDER BY 2 DESC",
    ),
];

pub(super) async fn view(request: &PageRequest<'_>) -> Viewed {
    let mut view = View::new("SQL");
    view.lead = Some("Read-only. The tables calls and requests hold what the filters leave, and spans follows the range and the server. \
                      With sampled data, sum weight instead of counting rows.".into());
    let run = async |query| {
        request.snapshot.start_sql(query, Some(request.filter.clone())).await?.hold().await
    };
    if let Some(query) = request.params.get("q") {
        match run(query).await {
            Ok(result) => {
                let columns = result.columns.iter().map(|name| Raw.of(name, name));
                let table = Table::new("result", "Result", &result.rows).columns(columns);
                view.tables.push(table.if_empty("No rows.").wide().showing(50));
            }
            Err(QueryError::InvalidRequest(reason)) => view.mistake = Some(reason),
            Err(error) => return Err(error),
        }
    }
    let columns = run(SCHEMA).await?.rows;
    let tables = columns.chunk_by(|one, other| one["table_name"] == other["table_name"]).map(|columns| {
        let described = columns.iter().map(|it| {
            let kind = match text_of(&it["data_type"]).split('(').next().unwrap_or_default() {
                "Utf8" => String::new(),
                "Int32" | "Int64" | "Float64" => " (number)".into(),
                other => format!(" ({})", other.to_lowercase()),
            };
            text_of(&it["column_name"]) + &kind
        });
        json!({"table": columns[0]["table_name"], "columns": described.format(", ").to_string()})
    });
    view.tables.extend([
        Table::new(
            "examples",
            "Examples",
            EXAMPLES.map(|(question, query)| json!({"question": question, "query": query})),
        )
        .columns([
            Prose.of("question", "Question").opens(Page::Sql).by("q", "query"),
            Id.of("query", "Query").below(),
        ])
        .wide(),
        Table::new("schema", "Schema", tables)
            .columns([Id.of("table", "Table"), Prose.of("columns", "Columns, text unless marked")])
            .wide(),
    ]);
    Ok(view)
}
