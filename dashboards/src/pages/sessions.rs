//! The sessions.

use uptake_analytics::Measure;
use uptake_analytics::explore::calls::{ListKind, list};
use uptake_analytics::explore::sessions::{SessionRow, latest_sessions, looping_sessions};
use uptake_query::{Extract, PagedRows, QueryError};
use uptake_schemas::plural;

use super::start::start_view;
use super::{calls, search};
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

pub(super) async fn view(request: &PageRequest<'_>) -> Result<View, QueryError> {
    if let Some(id) = request.params.get("q") {
        return search::view(request, id.trim()).await;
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
    view.say(
        (latest.total > 0)
            .then(|| format!("{} made calls.", plural(latest.total as u64, "session"))),
    );
    view.say(looping.rows.first().and_then(|worst| worst.repeats).map(|repeats| {
        format!(
            "In {} an agent repeated a call, with {} in the worst.",
            plural(looping.total as u64, "session"),
            plural(repeats, "repeat")
        )
    }));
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
