//! The columns of the tables that users query.

use arrow::datatypes::{DataType, FieldRef};
use uptake_schemas::{Table, correlation_schema};

/// Columns that only the refine job and our own queries use. Users do not see them.
const BOOKKEEPING: [&str; 14] = [
    "kind",
    "rank",
    "set_aside",
    "session_fields",
    "listing",
    "twin",
    "sources",
    "session_from_wire",
    "jsonrpc_id_from_wire",
    "failing_dependency",
    "tool_exists",
    "sent_write",
    "caller_sampling",
    "superseded",
];
/// The columns that users see beside the stored ones.
const COMPUTED: [(&str, &str); 5] = [
    ("erased", "boolean"),
    ("plan_tool", "text"),
    ("tier", "text"),
    ("client", "text"),
    ("audience", "text"),
];
const OF_CALLS_ONLY: [&str; 10] = [
    "tool",
    "plan_tool",
    "tier",
    "errors_visible",
    "attributes",
    "approval",
    "dry_run",
    "arguments",
    "arguments_hash",
    "kept_arguments",
];
const OF_REQUESTS_ONLY: [&str; 2] = ["method", "target"];

/// A table that users can query.
pub struct UserTable {
    pub name: &'static str,
    /// What one row is.
    pub about: &'static str,
    /// Each column's name, and its type in a plain word.
    pub columns: Vec<(String, &'static str)>,
}

/// A type in a plain word.
pub fn plain_type(kind: &DataType) -> &'static str {
    match kind {
        DataType::Boolean => "boolean",
        DataType::Timestamp(..) => "timestamp",
        DataType::Map(..) => "map",
        DataType::List(_) => "list",
        number if number.is_numeric() => "number",
        _ => "text",
    }
}

/// The tables `calls`, `requests` and `spans`.
pub fn describe_tables() -> [UserTable; 3] {
    // A span's resource is stored as JSON.
    let column = |it: &FieldRef| {
        (
            it.name().clone(),
            if it.name() == "resource" { "map" } else { plain_type(it.data_type()) },
        )
    };
    let table = |name, about, stored: Table, hidden: &[&str]| {
        let computed = COMPUTED
            .into_iter()
            .filter(|_| stored == Table::Calls)
            .map(|(name, kind)| (name.to_owned(), kind));
        let mut columns =
            Vec::from_iter(stored.schema().fields().iter().map(column).chain(computed));
        columns.retain(|(name, _)| {
            !BOOKKEEPING.contains(&&**name) && !hidden.contains(&&**name)
                || (stored, &**name) == (Table::Spans, "kind")
        });
        UserTable { name, about, columns }
    };
    [
        table(
            "calls",
            "one tool call, counted once however many spans report it",
            Table::Calls,
            &OF_REQUESTS_ONLY,
        ),
        table("requests", "one MCP request of any other method", Table::Calls, &OF_CALLS_ONLY),
        table("spans", "one span as it was received, after redaction", Table::Spans, &[]),
    ]
}

impl UserTable {
    /// The table of any saved correlation, whose name follows this one.
    pub fn of_a_correlation() -> Self {
        let columns = correlation_schema()
            .fields()
            .iter()
            .map(|it| (it.name().clone(), plain_type(it.data_type())))
            .collect();
        Self {
            name: super::CORRELATION_PREFIX,
            about: "one record of a gateway's log, or one call that it lacks",
            columns,
        }
    }
    /// Its columns' names, each with its type unless that is text.
    pub fn columns_in_words(&self) -> String {
        let column = |(name, kind): &(String, &str)| {
            if *kind == "text" { name.clone() } else { format!("{name} ({kind})") }
        };
        Vec::from_iter(self.columns.iter().map(column)).join(", ")
    }
}
