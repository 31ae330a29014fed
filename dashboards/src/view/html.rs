//! A view as a page.

use askama::Template;
use axum::http::StatusCode;
use axum::response::Response;
use itertools::Itertools;
use uptake_gates::{Gate, Verdict};
use uptake_query::QueryError;
use uptake_schemas::{percent, plural};

use super::html_card::{Card, card};
use super::html_cell::HtmlCell;
use super::html_findings::HtmlFindings;
use super::style::{Better, Unit};
use super::toolbar::Toolbar;
use super::{Page, PageRequest, Tile, View};
use crate::view::frame::{Frame, render};

#[derive(Template)]
#[template(path = "view.html")]
struct Html<'a> {
    frame: &'a Frame,
    page: Page,
    view: &'a View,
    toolbar: Toolbar,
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

struct HtmlTile {
    label: String,
    value: HtmlCell,
    change: Option<Change>,
}

/// How a tile's figure has moved since the period before.
struct Change {
    /// As in "↑ 12% from".
    words: String,
    class: &'static str,
    earlier: HtmlCell,
}

fn change_of(request: &PageRequest, view: &View, tile: &Tile) -> Option<Change> {
    let [from, to] = view.previous_range?.map(|time| time.to_utc().to_rfc3339());
    let now = tile.current.value.as_f64()?;
    let then = tile.previous.value.as_f64()?;
    let size = match tile.style.unit == Unit::Share || then == 0.0 {
        true => String::new(),
        false => format!(" {}", percent((now / then - 1.0).abs(), None)),
    };
    let words = match now > then {
        _ if now == then => "same as".into(),
        true => format!("↑{size} from"),
        false => format!("↓{size} from"),
    };
    let class = match (tile.style.better, now > then) {
        _ if now == then => "",
        (Better::Neither, _) => "",
        (Better::Higher, true) | (Better::Lower, false) => "better",
        _ => "worse",
    };
    let filters = request.params.filters().with("from", &from).with("to", &to);
    Some(Change {
        words,
        class,
        earlier: HtmlCell::new(request, &tile.style, &tile.previous, &filters),
    })
}

fn html_tile(request: &PageRequest, view: &View, tile: &Tile) -> HtmlTile {
    HtmlTile {
        label: tile.style.heading.clone(),
        value: HtmlCell::new(request, &tile.style, &tile.current, &request.params.filters()),
        change: change_of(request, view, tile),
    }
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
    toolbar: Toolbar,
) -> Result<Response, QueryError> {
    let whole = request.params.keeping(|name, _| !["table", "offset"].contains(&name));
    let back = request.params.get("table").map(|_| request.link(request.page, &whole));
    let page = Html {
        frame: request.frame,
        page: request.page,
        view,
        toolbar,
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
            .map(|it| html_tile(request, view, it))
            .collect(),
        cards: view.tables.iter().map(|table| card(request, table)).try_collect()?,
        back,
    };
    let status = match &view.mistake {
        Some(_) => StatusCode::BAD_REQUEST,
        None if request.page == Page::Trace && view.tables.iter().all(|it| it.rows.is_empty()) => {
            StatusCode::NOT_FOUND
        }
        None => StatusCode::OK,
    };
    Ok(render(status, &page))
}
