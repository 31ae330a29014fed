//! One customer, for whoever is about to talk to them.

use uptake_analytics::Measure::{Calls, ErrorRate, P95, Sessions, Users, WriteShare};
use uptake_analytics::explore::adoption::{Lifetime, lifetime};
use uptake_analytics::explore::errors::dated_error_groups;
use uptake_query::{Dimension, QueryError};

use super::start::start_compared_view;
use super::{adoption, errors};
use crate::view::Unit::*;
use crate::view::{Breakdown, PageRequest, Table, View, calls_chart, field, figures_by_period};

pub(super) async fn view(request: &PageRequest<'_>) -> Result<View, QueryError> {
    let name = request.subject()?;
    let (mut view, totals) =
        start_compared_view(request, &[Calls, Users, Sessions, ErrorRate, WriteShare, P95]).await?;
    view.title = format!("Tenant {name}");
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
