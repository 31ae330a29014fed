//! A view as a page.

use askama::Template;
use axum::http::StatusCode;
use axum::response::Response;
use itertools::Itertools;
use uptake_gates::{Gate, Verdict};
use uptake_query::QueryError;
use uptake_schemas::plural;

use super::filter_form::Refusal;
use super::html_card::{Card, card};
use super::html_findings::HtmlFindings;
use super::html_tile::HtmlTile;
use super::toolbar::{Toolbar, range_in_words};
use super::{Page, PageRequest, View};
use crate::view::frame::{Frame, render};

#[derive(Template)]
#[template(path = "view.html")]
struct Html<'a> {
    frame: &'a Frame,
    page: Page,
    view: &'a View,
    toolbar: Toolbar,
    /// The previous period in words, where the page compares with it.
    previous: Option<String>,
    /// See [`PageRequest::fits_in_a_url`].
    is_linkable: bool,
    is_simulated: bool,
    freshness: Option<String>,
    /// Of the search, or the SQL.
    query: &'a str,
    gate: Option<&'a Result<Gate, String>>,
    findings: Option<HtmlFindings>,
    /// The whole page, from one of its tables.
    back: Option<String>,
    /// The saved ones, where the page has the form for a gateway's log.
    mappings: Option<Vec<&'a String>>,
    readiness: String,
    quality: String,
    tiles: Vec<HtmlTile>,
    cards: Vec<Card<'a>>,
}

/// The time since the data last changed, in words.
fn age(request: &PageRequest) -> Option<String> {
    let seconds = (request.now.to_utc() - request.snapshot.committed_at()?.to_utc()).num_seconds();
    Some(match seconds.max(0) as u64 {
        seconds @ ..120 => plural(seconds, "second"),
        seconds @ ..7200 => plural(seconds / 60, "minute"),
        seconds @ ..172_800 => plural(seconds / 3600, "hour"),
        seconds => plural(seconds / 86_400, "day"),
    })
}

pub(crate) fn as_html(
    view: &View,
    request: &PageRequest,
    refusal: Option<Refusal>,
) -> Result<Response, QueryError> {
    let whole = request.params.keeping(|name, _| !["table", "offset"].contains(&name));
    let back = request.params.get("table").map(|_| request.link(request.page, &whole));
    let page = Html {
        frame: request.frame,
        page: request.page,
        view,
        toolbar: Toolbar::new(request, refusal),
        previous: request.compared_with().map(|it| range_in_words(it, request.snapshot.calendar)),
        is_linkable: request.fits_in_a_url(),
        is_simulated: request.snapshot.metadata.simulated,
        freshness: age(request),
        query: request.params.get("q").unwrap_or_default(),
        findings: view
            .findings
            .as_ref()
            .filter(|_| back.is_none())
            .map(|it| HtmlFindings::new(request, it)),
        gate: view.gate.as_ref().filter(|_| back.is_none()),
        mappings: (request.page == Page::Gateway && request.params.get("run").is_none())
            .then(|| request.snapshot.metadata.mappings.keys().collect()),
        readiness: request.link(Page::Readiness, &request.params.main()),
        quality: request.link(Page::Quality, &request.params.main()),
        tiles: view
            .tiles
            .iter()
            .filter(|_| back.is_none())
            .map(|it| HtmlTile::new(request, it))
            .collect(),
        cards: view.tables.iter().map(|table| card(request, view, table)).try_collect()?,
        back,
    };
    let status = match &view.mistake {
        Some(_) => StatusCode::BAD_REQUEST,
        None if page.toolbar.refusal.is_some() => StatusCode::BAD_REQUEST,
        None if request.page == Page::Trace && view.tables.iter().all(|it| it.rows.is_empty()) => {
            StatusCode::NOT_FOUND
        }
        None => StatusCode::OK,
    };
    Ok(render(status, &page))
}
