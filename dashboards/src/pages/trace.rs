//! One trace as a waterfall. Every call and counter-example links here.

use uptake_analytics::explore::trace::{TraceSpan, calls_of_trace, spans_of_trace};
use uptake_query::QueryError;

use super::calls;
use crate::view::Unit::*;
use crate::view::{Column, PageRequest, Table, Timing, View, field};

fn waterfall(spans: Vec<TraceSpan>) -> Table<TraceSpan> {
    Table::new("spans", "Waterfall", spans)
        .columns([
            Text.of(field!(TraceSpan.name), "Span"),
            Text.of(field!(TraceSpan.service), "Service").beside(),
            Text.of(field!(TraceSpan.peer), "Peer").beside(),
            Prose.of(field!(TraceSpan.status_message), "Message").below(),
            Attributes.of(field!(TraceSpan.attributes), "Attributes").below(),
            State.of(field!(TraceSpan.status), "Status"),
            Milliseconds.of(field!(TraceSpan.duration_ms), "Took").unlinked(),
            Offset.of(field!(TraceSpan.offset_ms), "When"),
            Column::hidden(field!(TraceSpan.time)),
            Column::hidden(field!(TraceSpan.span_id)),
            Column::hidden(field!(TraceSpan.parent_span_id)),
            Column::hidden(field!(TraceSpan.depth)),
        ])
        .with_timeline(|span| Timing {
            offset_ms: span.offset_ms,
            duration_ms: span.duration_ms.unwrap_or_default(),
            has_failed: span.status == "error",
            depth: span.depth,
        })
        .if_empty("No span has this trace id.")
        .wide()
        .showing(300)
}

pub(super) async fn view(request: &PageRequest<'_>) -> Result<View, QueryError> {
    let id = request.subject()?;
    let spans = spans_of_trace(request.snapshot, id).await?;
    let calls =
        calls_of_trace(request.snapshot, id, &spans, request.row_range("calls", 10)).await?;
    let mut view = View::new(format!("Trace {id}"));
    view.add(
        calls::table("calls", "Calls and requests", calls)
            .if_empty("The trace has no MCP request."),
    );
    view.add(waterfall(spans));
    Ok(view)
}
