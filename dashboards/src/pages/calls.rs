//! The calls behind a number.

use uptake_analytics::{Kind, PagedRows, QueryError};

use super::{Page, Viewed};
use crate::view::Unit::*;
use crate::view::{PageRequest, Table, View};

pub(super) fn table(id: &'static str, title: &str, part: PagedRows) -> Table {
    let unseen = ["cause", "tenant", "request_id", "trace_id", "weight"];
    Table::of_part(id, title, part)
        .columns([
            Time.of("time", "Time").opens_trace(),
            Name.of("tool", "Tool"),
            State.of("status", "Status"),
            Text.of("error_type", "Error").beside(),
            Prose.of("error_message", "Message").below(),
            Milliseconds.of("duration_ms", "Took").opens_trace(),
            Text.of("client", "Client"),
            Text.of("user", "User"),
            Id.of("session", "Session").narrows(Page::Session),
        ])
        .columns(unseen.map(|key| Raw.of(key, key).unseen()))
}

pub(super) async fn view(request: &PageRequest<'_>) -> Viewed {
    let kind = request.params.get("show").map_or(Ok(Kind::Calls), str::parse);
    let choices = "`show` is calls, connections, listings, set_aside or client_side";
    let kind = kind.map_err(|_| QueryError::InvalidRequest(choices.into()))?;
    let mut view = match kind {
        Kind::Calls => {
            request.begin(&["calls", "users", "tenants", "sessions", "errors", "p95_ms"]).await?.0
        }
        Kind::Connections => View::new("Connections"),
        Kind::Listings => View::new("Requests for the tool list"),
        Kind::SetAside => View::new("Duplicate reports"),
        Kind::ClientSide => View::new("Calls that only a client or gateway saw"),
    };
    let part = request.selection.list(kind, request.slice("calls", 50)).await?;
    if kind != Kind::Calls && part.rows.iter().any(|row| row["weight"].as_f64() > Some(1.0)) {
        view.notes.push("These are a sample, so other pages estimate more than are listed.".into());
    }
    view.tables = vec![table("calls", "Newest first", part)];
    Ok(view)
}
