//! Who connects, how far they get, and what they can show.

use uptake_analytics::Dimension;

use super::{Page, Viewed};
use crate::view::Unit::*;
use crate::view::{PageRequest, Table, breakdown, figure};

pub(super) async fn view(request: &PageRequest<'_>) -> Viewed {
    let products = &["calls", "share", "users", "error_rate", "write_share", "p95_ms"];
    let keys = [
        Dimension::Client,
        Dimension::Audience,
        Dimension::ClientVersion,
        Dimension::ProtocolVersion,
        Dimension::Transport,
    ];
    request.selection.fold(&keys, products).await?;
    let (mut view, totals) = request.begin(&[]).await?;
    view.note_lack((totals.calls_with_client, totals.calls), "a client", "mcp.client.name");
    if totals.calls_with_session == 0 {
        view.note_lack(
            (0, totals.calls),
            "a session, so the steps of the funnel cannot be linked",
            "mcp.session.id",
        );
    }
    let (mix, client) =
        (&["calls", "share", "users"], || Name.of("client", "Client").narrows(Page::Clients));
    let app = |key, heading, client| Count.of(key, heading).only("is", "app").only("is", client);
    view.tables = vec![
        breakdown(request, ("clients", "Products"), &[Dimension::Client, Dimension::Audience], products).await?.wide().showing(15),
        Table::new("funnel", "Connected → listed → called", request.selection.funnel().await?)
            .columns([
                client(),
                Text.of("audience", "Audience").beside(),
                Count.of("connections", "Connected").only("show", "connections"),
                Count.of("listed", "Sessions that listed").only("show", "listings"),
                Count.of("called", "Sessions that called"),
                Count.of("listings", "List requests").only("show", "listings"),
                figure("calls"),
            ])
            .scope(&["client", "audience"])
            .barred("connections")
            .about("The stateless protocol has no sessions, and its clients need not connect first. Sampled sessions cannot be counted.")
            .wide()
            .showing(15),
        breakdown(request, ("audiences", "Audiences"), &[Dimension::Audience], mix).await?,
        breakdown(request, ("versions", "Versions"), &[Dimension::Client, Dimension::ClientVersion], mix).await?,
        breakdown(request, ("protocols", "Protocol versions"), &[Dimension::ProtocolVersion], mix).await?.about("From mcp.protocol.version."),
        breakdown(request, ("transports", "Transports"), &[Dimension::Transport], mix).await?.about("From network.transport: pipe is stdio, and tcp is HTTP."),
        Table::new("apps", "MCP Apps against text only", request.selection.apps().await?)
            .columns([
                client(),
                app("with_ui", "Could show the app", "ui_client"),
                app("finished_with_ui", "Of those, finished", "ui_client").only("is", "succeeded"),
                app("text_only", "Text only", "text_client"),
                app("unknown", "Unknown", "unknown_ui"),
                Count.of("from_view", "Made by the app").only("is", "from_view"),
            ])
            .scope(&["client"])
            .about("Calls of the tools that have an app, by whether the client declared that it can show one.")
            .if_empty("No tool with an app was called. A listing marks one with _meta.ui.resourceUri, and the tap records which clients can show it.")
            .wide(),
    ];
    Ok(view)
}
