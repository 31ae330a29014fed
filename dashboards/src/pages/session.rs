//! One session, step by step.

use uptake_analytics::{Condition, Dimension, Filter};

use super::Viewed;
use crate::view::Unit::*;
use crate::view::{PageRequest, Table, View};

pub(super) async fn view(request: &PageRequest<'_>) -> Viewed {
    let id = request.subject()?;
    let conditions = vec![Condition::Is(Dimension::Session, Some(id.into()))];
    // Two servers may give out the same id. A search also leads here, for a session of any server.
    let anywhere = Filter { conditions, ..Filter::default() };
    let own = request
        .snapshot
        .select(Filter { server: request.filter.server.clone(), ..anywhere.clone() })?;
    let whole =
        if own.newest().await?.is_some() { own } else { request.snapshot.select(anywhere)? };
    let callers = whole
        .by(&[Dimension::Server, Dimension::Client, Dimension::User, Dimension::Tenant])
        .await?;
    let name = |key, heading| Text.of(key, heading);
    let callers = Table::new("callers", "Who called", callers).columns([
        name("server", "Server"),
        name("client", "Client"),
        name("user", "User"),
        name("tenant", "Tenant").narrows(super::Page::Tenant),
    ]);
    let timeline = Table::of_part(
        "timeline",
        "Timeline",
        whole.timeline(request.slice("timeline", 100)).await?,
    )
    .columns([
        Text.of("step", "Step").opens_trace(),
        Flag.of("repeat", "repeat"),
        Text.of("role", "Role").beside(),
        Names.of("dependencies", "Downstream").below(),
        Time.of("time", "Time"),
        State.of("status", "Status"),
        Prose.of("error_message", "Error").below(),
        Milliseconds.of("duration_ms", "Took").opens_trace(),
        Milliseconds.of("downstream_ms", "Downstream").opens_trace(),
        Offset.of("offset_ms", "When"),
        Id.of("trace_id", "Trace").unseen(),
    ])
    .about("The whole session, whatever the filters. Each step opens its waterfall.")
    .if_empty("No call or request has this session id.");
    Ok(View {
        tables: vec![callers.if_empty("The session made no call.").wide(), timeline],
        ..View::new(format!("Session {id}"))
    })
}
