//! Which clients connect, how far they get, and whether they can show an app.

use uptake_analytics::Measure::{self, Calls, ErrorRate, P95, Users, WriteShare};
use uptake_analytics::explore::clients::{AppRow, FunnelRow, apps, funnel};
use uptake_query::Dimension::{Audience, Client, ClientVersion, ProtocolVersion, Transport};
use uptake_query::QueryError;

use super::answer;
use super::start::start_view;
use crate::view::Unit::*;
use crate::view::{Breakdown, Page, PageRequest, Table, View, field, mix_chart, styled_as};

fn funnel_table(rows: Vec<FunnelRow>) -> Table<FunnelRow> {
    let about = "Sessions are unknown for sampled data, and for MCP 2026-07-28 and later, which has no sessions \
                 and lets a client call without connecting first.";
    Table::new("funnel", "Connected → listed → called", rows)
        .columns([
            Name.of(field!(FunnelRow.client), "Client").link_to_own(Page::Clients),
            Text.of(field!(FunnelRow.audience), "Audience").beside(),
            Count.of(field!(FunnelRow.connections), "Connected").link_only("show", "connections"),
            Count
                .of(field!(FunnelRow.listed), "Sessions that listed")
                .link_only("show", "listings"),
            Count.of(field!(FunnelRow.called), "Sessions that called"),
            Count.of(field!(FunnelRow.listings), "List requests").link_only("show", "listings"),
            styled_as(Calls, field!(FunnelRow.calls)),
        ])
        .rows_are_about([field!(FunnelRow.client), field!(FunnelRow.audience)])
        .with_bars(field!(FunnelRow.connections))
        .about(about)
        .wide()
        .showing(15)
}

fn apps_table(rows: Vec<AppRow>) -> Table<AppRow> {
    let of_apps = |field, heading, client| {
        Count.of(field, heading).link_only("is", "app").link_only("is", client)
    };
    let about = "An MCP App is a tool with a user interface of its own. These are the calls of such tools, by \
                 whether the client declared that it can show one.";
    let no_apps = "No tool with an app was called. Uptake knows an app by _meta.ui.resourceUri in the server's tool list.";
    Table::new("apps", "MCP Apps against text only", rows)
        .columns([
            Name.of(field!(AppRow.client), "Client").link_to_own(Page::Clients),
            of_apps(field!(AppRow.with_ui), "Could show the app", "ui_client"),
            of_apps(field!(AppRow.finished_with_ui), "Of those, succeeded", "ui_client")
                .link_only("is", "succeeded"),
            of_apps(field!(AppRow.text_only), "Text only", "text_client"),
            of_apps(field!(AppRow.unknown), "Unknown", "unknown_ui"),
            Count.of(field!(AppRow.from_view), "Made by the app").link_only("is", "from_view"),
        ])
        .rows_are_about([field!(AppRow.client)])
        .about(about)
        .if_empty(no_apps)
        .wide()
}

pub(super) async fn view(request: &PageRequest<'_>) -> Result<View, QueryError> {
    let measures = &[Calls, Measure::Share, Users, ErrorRate, WriteShare, P95];
    let (mut view, totals) = start_view(request, &[]).await?;
    view.note_missing(totals.calls_with_client, totals.calls, "a client", "mcp.client.name");
    if totals.calls_with_session == 0 {
        view.note_missing(
            0,
            totals.calls,
            "a session, so the steps of the funnel cannot be linked",
            "mcp.session.id",
        );
    }

    let products =
        Breakdown { id: "clients", title: "Products", by: &[Client, Audience], measures };
    let mix = |id, title, by| {
        Breakdown { id, title, by, measures: &[Calls, Measure::Share, Users] }.table(request)
    };
    let audiences = "The kind of client: an assistant such as Claude, a developer's tool, a fleet of agents, or test traffic.";
    let (products, over_time, funnel, by_audience, versions, protocols, transports) = futures::try_join!(
        products.table(request),
        mix_chart(request, Client),
        funnel(&request.selection),
        mix("audiences", "Audiences", &[Audience]),
        mix("versions", "Versions", &[Client, ClientVersion]),
        mix("protocols", "Protocol versions", &[ProtocolVersion]),
        mix("transports", "Transports", &[Transport]),
    )?;
    view.say(
        answer::on_busiest(products.items(), Client)
            .or((totals.calls > 0).then(|| "No call names its client.".into())),
    );
    view.say(products.driver());
    view.tables.extend(over_time.map(Into::into));
    view.add(products.wide().showing(15));
    view.add(funnel_table(funnel));
    view.add(by_audience.about(audiences));
    view.add(versions);
    view.add(protocols.about("From the mcp.protocol.version attribute."));
    view.add(
        transports.about(
            "From the network.transport attribute, where pipe means stdio and tcp means HTTP.",
        ),
    );
    view.add(apps_table(apps(&request.selection).await?));
    Ok(view)
}
