//! Read-only SQL over the filtered calls.

use itertools::Itertools;
use uptake_query::{QueryError, Record, start_sql, text_of};

use crate::view::Unit::*;
use crate::view::{Field, Page, PageRequest, Table, View, field};

const SCHEMA: &str = "
    SELECT table_name, column_name, data_type FROM information_schema.columns
    ORDER BY table_name, ordinal_position";

struct Example {
    question: &'static str,
    query: &'static str,
}

const EXAMPLES: [Example; 5] = [
    Example {
        question: "Which tool fails most?",
        query: "SELECT plan_tool, count(*) AS errors FROM calls WHERE status <> 'ok' GROUP BY 1 ORDER BY 2 DESC",
    },
    Example {
        question: "How many users call each day?",
        query: "SELECT local_day(time) AS day, count(DISTINCT user_id) AS users FROM calls GROUP BY 1 ORDER BY 1",
    },
    Example {
        question: "Which calls were slowest?",
        query: "SELECT time, tool, duration_ms, dependencies, trace_id FROM calls ORDER BY duration_ms DESC NULLS LAST LIMIT 20",
    },
    Example {
        question: "Which tool follows which?",
        query: "SELECT before, tool, count(*) AS times FROM (SELECT tool, lag(tool) OVER (PARTITION BY session_id ORDER BY time) AS before \
         FROM calls WHERE session_id IS NOT NULL) WHERE before IS NOT NULL GROUP BY 1, 2 ORDER BY 3 DESC",
    },
    Example {
        question: "What else do clients ask for?",
        query: "SELECT method, count(*) AS requests FROM requests GROUP BY 1 ORDER BY 2 DESC",
    },
];

/// One table that SQL can read.
struct TableSchema {
    table: String,
    /// The columns' names, each with its type unless that is text.
    columns: String,
}

/// `columns` are the rows of [`SCHEMA`] for one table.
fn table_schema(columns: &[Record]) -> TableSchema {
    let describe = |column: &Record| {
        let kind = match text_of(&column["data_type"]).split('(').next().unwrap_or_default() {
            "Utf8" => String::new(),
            "Int32" | "Int64" | "Float64" => " (number)".into(),
            other => format!(" ({})", other.to_lowercase()),
        };
        text_of(&column["column_name"]) + &kind
    };
    TableSchema {
        table: text_of(&columns[0]["table_name"]),
        columns: columns.iter().map(describe).join(", "),
    }
}

pub(super) async fn view(request: &PageRequest<'_>) -> Result<View, QueryError> {
    let mut view = View::new("SQL");
    let lead = "Queries can only read. The tables calls and requests follow all of the page's filters, and spans follows \
                only the range and the server. If your spans are sampled, use sum(weight) in place of count(*).";
    view.lead = Some(lead.into());
    let run = async |query| {
        start_sql(request.snapshot, query, Some(request.filter.clone())).await?.hold().await
    };
    if let Some(query) = request.params.get("q") {
        match run(query).await {
            Ok(result) => {
                let columns =
                    result.columns.iter().map(|name| Raw.of(Field::of_record(name), name));
                let table = Table::new("result", "Result", result.rows).columns(columns);
                view.add(table.if_empty("No rows.").wide().showing(50));
            }
            Err(QueryError::InvalidRequest(reason)) => view.mistake = Some(reason),
            Err(error) => return Err(error),
        }
    }
    let examples = Table::new("examples", "Examples", EXAMPLES).columns([
        Prose
            .of(field!(Example.question), "Question")
            .link_to(Page::Sql)
            .link_by("q", field!(Example.query)),
        Id.of(field!(Example.query), "Query").below(),
    ]);
    view.add(examples.wide());
    let columns = run(SCHEMA).await?.rows;
    let tables =
        columns.chunk_by(|one, other| one["table_name"] == other["table_name"]).map(table_schema);
    let schema = Table::new("schema", "Schema", tables).columns([
        Id.of(field!(TableSchema.table), "Table"),
        Prose.of(field!(TableSchema.columns), "Columns, text unless marked"),
    ]);
    view.add(schema.wide());
    Ok(view)
}
