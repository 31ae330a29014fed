//! The calls behind a number.

use uptake_analytics::Measure::{Calls, Errors, P95, Sessions, Tenants, Users};
use uptake_analytics::explore::calls::{CallRow, ListKind, list};
use uptake_query::{PagedRows, QueryError};

use super::answer;
use super::start::start_view;
use crate::view::Unit::*;
use crate::view::{Column, Page, PageRequest, Table, View, field};

pub(super) fn table(id: &'static str, title: &str, calls: PagedRows<CallRow>) -> Table<CallRow> {
    Table::paged(id, title, calls).columns([
        Time.of(field!(CallRow.time), "Time")
            .link_to_trace(field!(CallRow.trace_id), field!(CallRow.time)),
        Name.of(field!(CallRow.tool), "Tool"),
        State.of(field!(CallRow.status), "Status"),
        Text.of(field!(CallRow.error_type), "Error").beside(),
        Prose.of(field!(CallRow.error_message), "Message").below(),
        Milliseconds
            .of(field!(CallRow.duration_ms), "Took")
            .link_to_trace(field!(CallRow.trace_id), field!(CallRow.time)),
        Text.of(field!(CallRow.client), "Client"),
        Text.of(field!(CallRow.user), "User"),
        Id.of(field!(CallRow.session), "Session")
            .link_to_own(Page::Session)
            .link_by("server", field!(CallRow.server)),
        Column::hidden(field!(CallRow.cause)),
        Column::hidden(field!(CallRow.tenant)),
        Column::hidden(field!(CallRow.request_id)),
        Column::hidden(field!(CallRow.trace_id)),
        Column::hidden(field!(CallRow.weight)),
        Column::hidden(field!(CallRow.server)),
    ])
}

pub(super) async fn view(request: &PageRequest<'_>) -> Result<View, QueryError> {
    let kind = request.params.get("show").map_or(Ok(ListKind::Calls), str::parse);
    let choices = "`show` must be calls, connections, listings, resource_reads, prompts, set_aside or client_side";
    let kind = kind.map_err(|_| QueryError::InvalidRequest(choices.into()))?;
    let mut view = match kind {
        ListKind::Calls => {
            let (mut view, totals) =
                start_view(request, &[Calls, Users, Tenants, Sessions, Errors, P95]).await?;
            view.say(answer::on_use(&view, &totals));
            view.say(answer::on_errors(&view, &totals));
            view
        }
        ListKind::Connections => View::new("Connections"),
        ListKind::Listings => View::new("Requests for the tool list"),
        ListKind::ResourceReads => View::new("Resource reads"),
        ListKind::Prompts => View::new("Requests for prompts"),
        ListKind::Duplicates => View::new("Duplicate reports"),
        ListKind::ClientSide => View::new("Calls that only a client or gateway saw"),
    };
    let calls = list(&request.selection, kind, request.row_range("calls", 50)).await?;
    if kind != ListKind::Calls && calls.rows.iter().any(|call| call.weight > 1.0) {
        view.notes.push("These rows are a sample, so the estimates on other pages are higher than the number listed.".into());
    }
    view.add(table("calls", "Newest first", calls));
    Ok(view)
}
