//! Read-only SQL over the filtered calls.

use itertools::Itertools;
use uptake_query::{QueryError, UserTable, describe_tables, start_sql};

use crate::view::Unit::*;
use crate::view::{Field, Page, PageRequest, Table, View, field};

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

fn table_schemas(request: &PageRequest) -> Vec<TableSchema> {
    let schema =
        |table: String, of: &UserTable| TableSchema { table, columns: of.columns_in_words() };
    let of_run = UserTable::of_a_correlation();
    let runs = request.snapshot.metadata.correlations.keys();
    let runs = runs.map(|name| schema(format!("{}{name}", of_run.name), &of_run));
    describe_tables().iter().map(|table| schema(table.name.into(), table)).chain(runs).collect_vec()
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
                view.add(table.if_empty("No rows.").wide().showing(if request.fits_in_a_url() {
                    50
                } else {
                    1000
                }));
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
    let schema = Table::new("schema", "Schema", table_schemas(request)).columns([
        Id.of(field!(TableSchema.table), "Table"),
        Prose.of(field!(TableSchema.columns), "Columns, text unless marked"),
    ]);
    view.add(schema.wide());
    Ok(view)
}
