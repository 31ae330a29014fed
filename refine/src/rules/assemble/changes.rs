//! Whether a handler sent a request that changes something. That shows that a write ran, whatever the
//! call returned.

use uptake_schemas::{Span, SpanKind};

use super::Unit;
use super::forest::{DEPTH, Forest};
use crate::rules::dialect::Side;

/// Whether the handler sent a request that changes data. If a span shows that the user was asked
/// for approval, requests sent before that do not count.
pub(super) fn were_sent(unit: &Unit, forest: &Forest) -> bool {
    let (mut last_change, mut last_question) = (None, None);
    let mut open: Vec<_> = unit.spans.iter().map(|&index| (index, 0)).collect();
    while let Some((index, depth)) = open.pop() {
        for &child in forest.nodes[index].children.iter().filter(|it| !unit.spans.contains(it)) {
            let node = &forest.nodes[child];
            match &node.reading {
                Some(reading) if reading.method == "elicitation/create" => {
                    last_question = last_question.max(Some(node.span().end()));
                }
                // MCP sends everything by POST, so the requests below such a span tell nothing.
                Some(reading) if reading.side == Side::Asking => {}
                _ if changes_something(node.span()) => {
                    last_change = last_change.max(Some(node.span().time));
                }
                _ if depth < DEPTH => open.push((child, depth + 1)),
                _ => {}
            }
        }
    }
    last_change.is_some() && last_change >= last_question
}

fn changes_something(span: &Span) -> bool {
    const HTTP: [&str; 4] = ["POST", "PUT", "PATCH", "DELETE"];
    const DATABASE: [&str; 10] = [
        "INSERT", "UPDATE", "DELETE", "UPSERT", "MERGE", "REPLACE", "DROP", "TRUNCATE", "ALTER",
        "CREATE",
    ];
    let attribute = |names: [&str; 2]| names.into_iter().find_map(|it| span.attributes.get(it));
    // A span is often named for its operation alone, as in `DELETE` or `UPDATE invoices`.
    let in_name = span.name.split(' ').next().unwrap_or_default();
    let is_one_of = |operation: &str, all: &[&str]| {
        all.iter()
            .any(|verb| operation.get(..verb.len()).is_some_and(|it| it.eq_ignore_ascii_case(verb)))
    };
    match span.kind {
        SpanKind::Producer => true,
        SpanKind::Client if attribute(["db.system.name", "db.system"]).is_some() => is_one_of(
            attribute(["db.operation.name", "db.operation"]).unwrap_or(in_name),
            &DATABASE,
        ),
        SpanKind::Client => {
            attribute(["http.request.method", "http.method"]).is_some_and(|it| is_one_of(it, &HTTP))
        }
        _ => false,
    }
}
