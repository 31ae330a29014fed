//! One customer, for whoever is about to talk to them.

use uptake_analytics::Measure::{Calls, ErrorRate, P95, Sessions, Users, WriteShare};
use uptake_analytics::explore::adoption::{Lifetime, lifetime};
use uptake_analytics::explore::errors::dated_error_groups;
use uptake_query::{Dimension, Filter, QueryError};

use super::start::start_compared_view;
use super::{adoption, answer, errors};
use crate::view::Unit::*;
use crate::view::{
    Breakdown, PageRequest, QueryParams, Table, View, calls_chart, field, figures_by_period,
    weigh_figures,
};

/// The links that download the tenant's statement for the page's range.
fn statement_links(request: &PageRequest, tenant: &str) -> Vec<(&'static str, String)> {
    let Filter { from, to, server, environment, .. } = request.filter.clone();
    let [from, to] = [from, to].map(|time| time.map(|time| time.to_utc().to_rfc3339()));
    let all_servers = server.is_none().then(|| "true".to_owned());
    let given = [
        ("from", from),
        ("to", to),
        ("server", server),
        ("all_servers", all_servers),
        ("environment", environment),
    ];
    let mut params = QueryParams::default().with("tenant", tenant);
    for (name, value) in given {
        params = value.map_or(params.clone(), |value| params.with(name, &value));
    }
    let url = |format| request.link_to_api("statement", &params.with("format", format));
    vec![("Download the customer's statement", url("html")), ("As CSV", url("csv"))]
}

pub(super) async fn view(request: &PageRequest<'_>) -> Result<View, QueryError> {
    let name = request.subject()?;
    let (mut view, totals) =
        start_compared_view(request, &[Calls, Users, Sessions, ErrorRate, WriteShare, P95]).await?;
    view.title = format!("Tenant {name}");
    view.links = statement_links(request, name);
    let breakdown = |id, title, by| {
        Breakdown { id, title, by, measures: &[Calls, ErrorRate, P95] }.table(request)
    };
    let (periods, tools, users, clients, segments, failures, lifetime) = futures::try_join!(
        figures_by_period(request, &[]),
        breakdown("tools", "Tools", &[Dimension::Tool]),
        breakdown("users", "Users", &[Dimension::User]),
        breakdown("clients", "Clients", &[Dimension::Client, Dimension::Audience]),
        adoption::segments(request, totals.users),
        dated_error_groups(&request.selection),
        lifetime(&request.selection),
    )?;
    weigh_figures(request, &mut view, &periods).await?;
    view.say(answer::on_use(&view, &totals));
    view.say(tools.driver());
    view.say(answer::on_errors(&view, &totals));
    view.add(calls_chart(request, &periods));
    view.add(tools);
    view.add(users);
    view.add(clients);
    view.add(segments);
    view.add(errors::table(request, "errors", "Errors", failures));
    let lifetime = Table::new("lifetime", "In all stored time", [lifetime]).columns([
        Time.of(field!(Lifetime.first_call), "First call"),
        Time.of(field!(Lifetime.last_call), "Last call"),
    ]);
    view.add(lifetime.wide());
    Ok(view)
}
