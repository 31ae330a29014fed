//! One trace as a waterfall. Every call and counter-example links here.

use uptake_analytics::explore::trace::{Search, TraceSpan, calls_of_trace, find_trace};
use uptake_query::QueryError;
use uptake_schemas::{Moment, count, plural};

use super::calls;
use crate::view::Unit::*;
use crate::view::{Column, Page, PageRequest, Table, Timing, View, field};

fn waterfall(spans: Vec<TraceSpan>) -> Table<TraceSpan> {
    Table::new("spans", "Waterfall", spans)
        .columns([
            Name.of(field!(TraceSpan.name), "Span"),
            Text.of(field!(TraceSpan.service), "Service").beside(),
            Text.of(field!(TraceSpan.peer), "Peer").beside(),
            Prose.of(field!(TraceSpan.status_message), "Message").below(),
            Attributes.of(field!(TraceSpan.attributes), "Attributes").below(),
            State.of(field!(TraceSpan.status), "Status"),
            Milliseconds.of(field!(TraceSpan.duration_ms), "Took").unlinked(),
            Offset.of(field!(TraceSpan.offset_ms), "When"),
            Time.of(field!(TraceSpan.time), "Time").hide(),
            Column::hidden(field!(TraceSpan.span_id)),
            Column::hidden(field!(TraceSpan.parent_span_id)),
            Column::hidden(field!(TraceSpan.depth)),
        ])
        .with_timeline(|span| Timing {
            name: span.name.clone(),
            offset_ms: span.offset_ms,
            duration_ms: span.duration_ms.unwrap_or_default(),
            has_failed: span.status == "error",
            depth: span.depth,
        })
        .if_empty("No span has this trace id.")
        .wide()
        .showing(300)
}

/// Where the URL says to look for the trace.
fn search_of(request: &PageRequest) -> Result<Search, QueryError> {
    let calendar = request.snapshot.calendar;
    let hint = request.value("at").map(str::parse::<Moment>).transpose();
    Ok(match hint.map_err(|reason| QueryError::InvalidRequest(format!("`at`: {reason}")))? {
        Some(moment) => Search::Day(calendar.day_of(calendar.instant(moment))),
        None if request.params.get("days") == Some("all") => Search::Everywhere,
        None => Search::Newest,
    })
}

pub(super) async fn view(request: &PageRequest<'_>) -> Result<View, QueryError> {
    let (id, search) = (request.subject()?, search_of(request)?);
    let trace = find_trace(request.snapshot, id, search).await?;
    let calls =
        calls_of_trace(request.snapshot, id, &trace, search, request.row_range("calls", 10))
            .await?;
    let mut view = View::new(format!("Trace {id}"));
    let failed = trace.spans.iter().filter(|span| span.status == "error").count() as u64;
    view.say((!trace.spans.is_empty()).then(|| {
        format!(
            "The trace has {}, of which {} failed.",
            plural(trace.spans.len() as u64, "span"),
            count(failed)
        )
    }));
    if let Some(searched) = trace.searched {
        let [first, last] = [searched.first, searched.last.min(request.now)]
            .map(|time| request.snapshot.calendar.day_of(time));
        let days = if first < last { format!("{first} to {last}") } else { first.to_string() };
        view.notes.push(format!(
            "Only the spans of {days} were searched. A trace rarely has any on other days."
        ));
        let everywhere = request.params.keeping(|name, _| name == "trace").with("days", "all");
        view.links.push(("Search all days", request.link(Page::Trace, &everywhere)));
    }
    view.add(
        calls::table("calls", "Calls and requests", calls)
            .if_empty("The trace has no MCP request."),
    );
    view.add(waterfall(trace.spans));
    Ok(view)
}
