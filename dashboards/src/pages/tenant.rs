//! One customer, for whoever is about to talk to them.

use uptake_analytics::Dimension;

use super::{Viewed, adoption, errors};
use crate::view::Unit::Time;
use crate::view::{PageRequest, Table, breakdown, calls_over_time};

pub(super) async fn view(request: &PageRequest<'_>) -> Viewed {
    let name = request.subject()?;
    let (mut view, totals) = request
        .begin(&["calls", "users", "sessions", "error_rate", "write_share", "p95_ms"])
        .await?;
    request.compare(&mut view).await?;
    view.title = format!("Tenant {name}");
    let figures = &["calls", "error_rate", "p95_ms"];
    view.tables = vec![
        calls_over_time(request, &[]).await?.0.wide(),
        breakdown(request, ("tools", "Tools"), &[Dimension::Tool], figures).await?,
        breakdown(request, ("users", "Users"), &[Dimension::User], figures).await?,
        breakdown(
            request,
            ("clients", "Clients"),
            &[Dimension::Client, Dimension::Audience],
            figures,
        )
        .await?,
        adoption::segments(request, totals.users).await?,
        errors::groups(request, ("errors", "Errors"), &request.selection.error_groups().await?),
        Table::new("lifetime", "In all stored time", [request.selection.lifetime().await?])
            .columns([Time.of("first_call", "First call"), Time.of("last_call", "Last call")])
            .wide(),
    ];
    Ok(view)
}
