//! One customer, for whoever is about to talk to them.

use uptake_analytics::Key;

use super::{Viewed, adoption, errors};
use crate::view::Unit::Time;
use crate::view::{Asked, Table, breakdown, calls_over_time};

pub(super) async fn view(asked: &Asked<'_>) -> Viewed {
    let name = asked.subject()?;
    let (mut view, totals) =
        asked.begin(&["calls", "users", "sessions", "error_rate", "write_share", "p95_ms"]).await?;
    asked.compare(&mut view).await?;
    view.title = format!("Tenant {name}");
    let figures = &["calls", "error_rate", "p95_ms"];
    view.tables = vec![
        calls_over_time(asked, &[]).await?.0.wide(),
        breakdown(asked, ("tools", "Tools"), &[Key::Tool], figures).await?,
        breakdown(asked, ("users", "Users"), &[Key::User], figures).await?,
        breakdown(asked, ("clients", "Clients"), &[Key::Client, Key::Audience], figures).await?,
        adoption::segments(asked, totals.users).await?,
        errors::groups(asked, ("errors", "Errors"), &asked.selection.error_groups().await?),
        Table::new("lifetime", "In all stored time", [asked.selection.lifetime().await?])
            .columns([Time.of("first_call", "First call"), Time.of("last_call", "Last call")])
            .wide(),
    ];
    Ok(view)
}
