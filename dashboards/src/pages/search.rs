//! The search by id, which is on the page of sessions.

use uptake_analytics::explore::search::{FoundSpan, FoundSpans, calls_with_id, spans_with_id};
use uptake_analytics::explore::trace::{Search, find_trace};
use uptake_query::{Filter, QueryError};
use uptake_schemas::plural;

use super::calls;
use crate::view::Unit::*;
use crate::view::{Page, PageRequest, Table, View, field};

fn spans_table(spans: Vec<FoundSpan>) -> Table<FoundSpan> {
    let (trace, time) = (|| field!(FoundSpan.trace_id), || field!(FoundSpan.time));
    Table::new("spans", "Spans", spans)
        .columns([
            Time.of(time(), "Time"),
            Name.of(field!(FoundSpan.name), "Span"),
            Text.of(field!(FoundSpan.service), "Service"),
            Text.of(field!(FoundSpan.http_status), "HTTP status"),
            Id.of(trace(), "Trace").link_to_trace(trace(), time()),
        ])
        .wide()
}

/// Adds the spans that have the id, though no MCP request does.
async fn add_spans(request: &PageRequest<'_>, id: &str, view: &mut View) -> Result<(), QueryError> {
    let FoundSpans { spans, searched_from } = spans_with_id(request.snapshot, id).await?;
    // Only a whole trace id is searched for among the older spans.
    let is_trace = (spans.iter().any(|span| span.trace_id.eq_ignore_ascii_case(id)))
        || (searched_from.is_some()
            && !find_trace(request.snapshot, id, Search::Newest).await?.spans.is_empty());
    if is_trace {
        let url = request.link(Page::Trace, &request.params.main().with("trace", id));
        view.links.push(("Open the trace, which has no MCP request", url));
    }
    if spans.is_empty() {
        view.notes.extend(searched_from.map(|from| {
            format!(
                "Spans that are not of an MCP request were searched only from {}.",
                request.snapshot.calendar.day_of(from)
            )
        }));
    } else {
        view.say("No MCP request has this id, but a span does. The request may have been refused before it reached the MCP server.".to_owned());
        view.add(spans_table(spans));
    }
    Ok(())
}

/// The calls and requests that have this trace, request or session id.
pub(super) async fn view(request: &PageRequest<'_>, id: &str) -> Result<View, QueryError> {
    let everything =
        request.snapshot.select(Filter { include_client_side: true, ..Filter::default() })?;
    let found = calls_with_id(&everything, id, request.row_range("found", 50)).await?;
    let mut view = View::new(request.page.title());
    match found.total {
        0 => add_spans(request, id, &mut view).await?,
        total => view.say(format!("The search found {}.", plural(total as u64, "request"))),
    }
    let none = if view.answer.is_some() {
        "No call or request has this id."
    } else {
        "No call or request has this id. Enter a whole request or session id, or at least 8 characters of a trace id."
    };
    view.add(
        calls::table("found", "Found", found)
            .about("The search covers all stored time and all servers, whatever the filters.")
            .if_empty(none),
    );
    Ok(view)
}
