//! The sessions, and the search by id.

use uptake_analytics::{Filter, PagedRows};

use super::{Page, Viewed, calls};
use crate::view::Unit::*;
use crate::view::{PageRequest, Table, figure};

fn table(id: &'static str, title: &str, part: PagedRows) -> Table {
    Table::of_part(id, title, part)
        .columns([
            Id.of("session", "Session").narrows(Page::Session),
            Time.of("started", "First call"),
            Name.of("client", "Client"),
            Text.of("user", "User"),
            Milliseconds.of("length_ms", "Length"),
            figure("calls"),
            figure("errors"),
            Count.of("repeats", "Repeats").opens(Page::Session).by("session", "session"),
        ])
        .scope(&["session"])
}

pub(super) async fn view(request: &PageRequest<'_>) -> Viewed {
    let (mut view, totals) = request.begin(&[]).await?;
    if let Some(id) = request.params.get("q") {
        let everything =
            request.snapshot.select(Filter { include_client_side: true, ..Filter::default() })?;
        let found = everything.search(id.trim(), request.slice("found", 50)).await?;
        if found.total == 0 && !request.snapshot.trace(id.trim()).await?.is_empty() {
            let params = request.params.main().with("trace", id.trim());
            view.links.push((
                "Open the trace, which has no MCP request",
                request.link(Page::Trace, &params),
            ));
        }
        view.notes.clear();
        view.tables = vec![
            calls::table("found", "Found", found)
                .about("In all stored time, whatever the filters.")
                .if_empty(
                    "No call or request has this trace, request or session id. It must be whole.",
                ),
        ];
        return Ok(view);
    }

    let looping = request.selection.looping_sessions(request.slice("looping", 5)).await?;
    let latest = request.selection.sessions(request.slice("sessions", 25)).await?;
    let has_hashes = looping.total > 0 || latest.rows.iter().any(|row| !row["repeats"].is_null());
    view.note_lack(
        (totals.calls_with_session, totals.calls),
        "a session",
        "mcp.session.id or gen_ai.conversation.id",
    );
    view.tables = vec![
        table("looping", "Most repeated calls", looping)
            .about("A repeat has the tool and the arguments of an earlier call in its session. Many are the sign of an agent that is stuck.")
            .if_empty(match has_hashes {
                true => "No session repeats a call.",
                false => "It takes sessions, and gen_ai.tool.call.arguments or uptake.arguments_hash on their calls.",
            }),
        table("sessions", "Latest sessions", latest).if_empty("No call in this range names a session."),
    ];
    if totals.calls_with_session == 0 {
        let calls = request.selection.list(Default::default(), request.slice("calls", 25)).await?;
        view.tables.push(calls::table("calls", "Latest calls", calls));
    }
    Ok(view)
}
