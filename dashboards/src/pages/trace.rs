//! One trace as a waterfall, which is where every call and counter-example leads.

use super::{Viewed, calls};
use crate::view::Unit::*;
use crate::view::{PageRequest, Table, View};

pub(super) async fn view(request: &PageRequest<'_>) -> Viewed {
    let id = request.subject()?;
    let spans = request.snapshot.trace(id).await?;
    let calls = request.snapshot.calls_of_trace(id, &spans, request.slice("calls", 10)).await?;
    let spans = Table::new("spans", "Waterfall", spans)
        .columns([
            Text.of("name", "Span"),
            Text.of("service", "Service").beside(),
            Text.of("peer", "Peer").beside(),
            Prose.of("status_message", "Message").below(),
            Attributes.of("attributes", "Attributes").below(),
            State.of("status", "Status"),
            Milliseconds.of("duration_ms", "Took").unlinked(),
            Offset.of("offset_ms", "When"),
        ])
        .columns(
            ["time", "span_id", "parent_span_id", "depth"].map(|key| Raw.of(key, key).unseen()),
        )
        .if_empty("No span has this trace id.");
    let calls = calls::table("calls", "Calls and requests", calls)
        .if_empty("The trace has no MCP request.");
    Ok(View { tables: vec![calls, spans.wide().showing(300)], ..View::new(format!("Trace {id}")) })
}
