//! The sessions, and the search by id.

use uptake_analytics::Measure;
use uptake_analytics::explore::calls::{ListKind, list, search};
use uptake_analytics::explore::sessions::{SessionRow, latest_sessions, looping_sessions};
use uptake_analytics::explore::trace::{Search, find_trace};
use uptake_query::{Extract, Filter, PagedRows, QueryError};

use super::calls;
use super::start::start_view;
use crate::view::Unit::*;
use crate::view::{Page, PageRequest, Table, View, field, styled_as};

fn table(id: &'static str, title: &str, sessions: PagedRows<SessionRow>) -> Table<SessionRow> {
    Table::paged(id, title, sessions)
        .columns([
            Id.of(field!(SessionRow.session), "Session").link_to_own(Page::Session),
            Time.of(field!(SessionRow.started), "First call"),
            Name.of(field!(SessionRow.client), "Client"),
            Text.of(field!(SessionRow.user), "User"),
            Milliseconds.of(field!(SessionRow.length_ms), "Length"),
            styled_as(Measure::Calls, field!(SessionRow.calls)),
            styled_as(Measure::Errors, field!(SessionRow.errors)),
            Count
                .of(field!(SessionRow.repeats), "Repeats")
                .link_to(Page::Session)
                .link_by("session", field!(SessionRow.session)),
        ])
        .rows_are_about([field!(SessionRow.session)])
}

/// The calls and requests that have this trace, request or session id.
async fn search_view(request: &PageRequest<'_>, id: &str) -> Result<View, QueryError> {
    let everything =
        request.snapshot.select(Filter { include_client_side: true, ..Filter::default() })?;
    let found = search(&everything, id, request.row_range("found", 50)).await?;
    let mut view = View::new(request.page.title());
    if found.total == 0 && !find_trace(request.snapshot, id, Search::Newest).await?.spans.is_empty()
    {
        let url = request.link(Page::Trace, &request.params.main().with("trace", id));
        view.links.push(("Open the trace, which has no MCP request", url));
    }
    let table = calls::table("found", "Found", found)
        .about("The search covers all stored time, whatever the filters.");
    view.add(
        table.if_empty(
            "No call or request has this trace, request or session id. Enter the whole id.",
        ),
    );
    Ok(view)
}

pub(super) async fn view(request: &PageRequest<'_>) -> Result<View, QueryError> {
    if let Some(id) = request.params.get("q") {
        return search_view(request, id.trim()).await;
    }
    let selection = &request.selection;
    let (mut view, totals) = start_view(request, &[]).await?;
    view.note_missing(totals.calls_with_session, totals.calls, "a session", "mcp.session.id");
    let defers_repeats = request.defers("looping", Extract::Repeats, totals.calls_seen);
    let looping = async {
        match defers_repeats {
            true => Ok(PagedRows::default()),
            false => looping_sessions(selection, request.row_range("looping", 5)).await,
        }
    };
    let (looping, latest) =
        futures::try_join!(looping, latest_sessions(selection, request.row_range("sessions", 25)))?;
    let knows_arguments =
        looping.total > 0 || latest.rows.iter().any(|session| session.repeats.is_some());
    let no_repeats = if !knows_arguments {
        "To find repeats, set a session id, and gen_ai.tool.call.arguments or uptake.arguments_hash, on your spans."
    } else if defers_repeats {
        view.link_to_deferred(request, "looping", "Find the repeated calls");
        "This range has too many calls to search while the page loads. Choose “Find the repeated calls”, or a shorter range."
    } else {
        "No session repeats a call."
    };
    let repeats = "A repeat is a call with the same tool and arguments as an earlier call in its session on the \
                   same day. Many repeats usually mean that an agent is stuck.";
    view.add(table("looping", "Most repeated calls", looping).about(repeats).if_empty(no_repeats));
    view.add(
        table("sessions", "Latest sessions", latest)
            .if_empty("No call in this range names a session."),
    );
    if totals.calls_with_session == 0 {
        let calls = list(selection, ListKind::Calls, request.row_range("calls", 25)).await?;
        view.add(calls::table("calls", "Latest calls", calls));
    }
    Ok(view)
}
