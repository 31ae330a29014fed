//! The overview: the verdict, and how the server is used.

mod charts;
mod tables;
pub(crate) mod tiles;

use askama::Template;
use axum::Extension;
use axum::extract::Query;
use axum::http::StatusCode;
use axum::response::Response;
use uptake_analytics::{Filter, Gate, GateRequest, Key, QueryError, Snapshot, plural};
use uptake_schemas::Timestamp;

use crate::Site;
use crate::chart::Chart;
use crate::filters::{Filters, NO_ENVIRONMENT, Select};
use crate::guard::Visit;
use crate::page::{Frame, render};
use crate::problem::Problem;
use tables::Table;
use tiles::Tile;

#[derive(Template)]
#[template(path = "welcome.html")]
struct Welcome<'a> {
    frame: Frame,
    site: &'a Site,
    needs_token: bool,
    /// Why there are no calls, if there are spans.
    notes: Vec<String>,
}

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview {
    frame: Frame,
    title: String,
    simulated: bool,
    freshness: String,
    timezone: String,
    filters: Filters,
    selects: Vec<Select>,
    /// Or why there can be no verdict.
    gate: Result<Gate, String>,
    tiles: Vec<Tile>,
    charts: Vec<Chart>,
    tables: Vec<Table>,
    notes: Vec<String>,
}

pub(crate) async fn show(
    Extension(visit): Extension<Visit>,
    Query(filters): Query<Filters>,
) -> Result<Response, Problem> {
    let snapshot = Snapshot::committed(&visit.project, visit.plan().await?).await?;
    let (Visit { site, frame, .. }, now) = (visit, Timestamp::now());
    let today = snapshot.calendar.day_of(now);
    let filter = filters.resolve(&snapshot, today)?;
    let selection = snapshot.select(filter.clone())?;
    let metrics = selection.metrics(&[Key::Tool], now).await?;
    let servers = snapshot.servers();
    if servers.is_empty() {
        let notes = if snapshot.spans() == 0 { Vec::new() } else { metrics.notes };
        let needs_token = site.requires_auth || snapshot.project != site.home;
        return Ok(render(StatusCode::OK, &Welcome { frame, site: &site, needs_token, notes }));
    }

    let Filter { server, environment, .. } = filter.clone();
    let request = GateRequest { as_of: today, now, server, environment, ..GateRequest::default() };
    let gate = match snapshot.gate(&request).await {
        Err(QueryError::Unanswerable(reason)) => Err(reason),
        other => Ok(other?),
    };
    let limit = metrics.error_rate_limit;
    let of_server =
        snapshot.select(Filter { server: filter.server.clone(), ..Filter::default() })?;
    let title = match (&filter.server, &servers[..]) {
        (Some(server), _) | (None, [server]) => server.clone(),
        (None, _) => "All servers".into(),
    };
    let page = Overview {
        frame,
        title,
        simulated: snapshot.records.simulated,
        freshness: snapshot.committed_at().map(|time| age(now, time)).unwrap_or_default(),
        timezone: snapshot.calendar.0.to_string(),
        selects: selects(&filters, &filter, servers, of_server.environments().await?),
        filters,
        gate,
        tiles: tiles::of(&metrics, limit),
        charts: charts::of(&selection, &filter, snapshot.calendar, today, limit).await?,
        tables: tables::of(&selection, &metrics, snapshot.calendar).await?,
        notes: metrics.notes,
    };
    Ok(render(StatusCode::OK, &page))
}

fn selects(
    filters: &Filters,
    filter: &Filter,
    servers: Vec<String>,
    environments: Vec<String>,
) -> Vec<Select> {
    let options = |all: &str, names: Vec<String>| {
        let named = names
            .into_iter()
            .map(|name| if name.is_empty() { NO_ENVIRONMENT.into() } else { name });
        [(String::new(), all.to_owned())]
            .into_iter()
            .chain(named.map(|name| (name.clone(), name)))
            .collect()
    };
    let recent = ["7", "28", "90"].map(|days| (days.to_owned(), format!("Last {days} days")));
    let is_custom = !filters.from.is_empty() || !filters.to.is_empty();
    let whole = (String::new(), if is_custom { "As in the link" } else { "All time" }.to_owned());
    vec![
        Select::new("days", "Range", [whole].into_iter().chain(recent).collect(), &filters.days),
        Select::new(
            "server",
            "Server",
            options("All servers", servers),
            filter.server.as_deref().unwrap_or(""),
        ),
        Select::new(
            "environment",
            "Environment",
            options("All environments", environments),
            &filters.environment,
        ),
    ]
}

fn age(now: Timestamp, then: Timestamp) -> String {
    match (now.to_utc() - then.to_utc()).num_seconds().max(0) as u64 {
        seconds @ ..120 => plural(seconds, "second"),
        seconds @ ..7200 => plural(seconds / 60, "minute"),
        seconds @ ..172_800 => plural(seconds / 3600, "hour"),
        seconds => plural(seconds / 86_400, "day"),
    }
}
