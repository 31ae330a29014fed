//! Each page's two routes: for a browser, and for a program.

use askama::Template;
use axum::extract::{Path, RawQuery};
use axum::http::{Method, StatusCode, header};
use axum::response::Response;
use axum::{Extension, Json};
use schemars::JsonSchema;
use strum::VariantArray;
use uptake_analytics::note_on_expiry;
use uptake_query::{Filter, why_empty};

use super::view_of;
use crate::api::with_notes;
use crate::auth::visit::ProjectAccess;
use crate::problem::Problem;
use crate::routes::route;
use crate::view::frame::{Frame, render};
use crate::view::{
    Layout, Page, PageRequest, QueryParams, Served, Toolbar, as_csv, as_html, as_json,
};
use crate::{AppState, RequiredAccess, Route};

#[derive(Template)]
#[template(path = "welcome.html")]
struct Welcome<'a> {
    frame: &'a Frame,
    app: &'a AppState,
    needs_token: bool,
    /// Why there are no calls, if there are spans.
    note: Option<String>,
}

/// It describes the parameters that [`PageRequest`] reads.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct Parameters {
    /// So many days up to today, or `all` [default: 28]
    days: Option<String>,
    /// So long up to now, such as 90m or 24h
    last: Option<String>,
    /// A date or a time of day in the plan's time zone, or an RFC 3339 time, inclusive
    from: Option<String>,
    /// Exclusive
    to: Option<String>,
    /// The unit of the charts: minute, hour, day or week
    by: Option<String>,
    /// Empty for all [default: the plan's]
    server: Option<String>,
    environment: Option<String>,
    client: Option<String>,
    audience: Option<String>,
    tenant: Option<String>,
    tool: Option<String>,
    exclude_test: Option<bool>,
    session: Option<String>,
    trace: Option<String>,
    /// A date or a time at which the trace has a span, which says where to look first
    at: Option<String>,
    /// The version to judge [default: the newest]
    candidate: Option<String>,
    /// The version to compare it with
    baseline: Option<String>,
    /// A tool whose latest description or schema is to be judged
    change: Option<String>,
    /// A saved gateway correlation
    run: Option<String>,
    /// The id to search for, or the SQL to run
    q: Option<String>,
    /// Only this table
    table: Option<String>,
    /// TABLE.COLUMN, after a `-` for descending
    sort: Option<String>,
    /// Rows of `table` to skip
    offset: Option<u32>,
    /// `csv` for `table` as a file
    format: Option<String>,
}

fn params(query: Option<String>) -> Result<QueryParams, Problem> {
    QueryParams::parse(&query.unwrap_or_default()).map_err(Problem::invalid)
}

async fn show(
    page: Page,
    usual: Layout,
    visit: ProjectAccess,
    params: QueryParams,
) -> Result<Response, Problem> {
    let layout = match params.get("format") {
        None => usual,
        Some("csv") => Layout::Csv,
        Some(_) => return Err(Problem::invalid("`format` can only be csv")),
    };
    let snapshot = match usual {
        Layout::Html => visit.committed(visit.plan().await?).await?,
        _ => visit.acknowledged(visit.plan().await?).await?,
    };
    let ProjectAccess { app, frame, .. } = &visit;
    if (page, layout) == (Page::Overview, Layout::Html) && snapshot.servers().is_empty() {
        let note = why_empty(&snapshot.select(Filter::default())?, 0)
            .await?
            .filter(|_| !snapshot.is_empty());
        let needs_token = app.requires_auth || snapshot.project != app.home;
        return Ok(render(StatusCode::OK, &Welcome { frame, app, needs_token, note }));
    }
    let request = PageRequest::new(page, layout, frame, &snapshot, params)?;
    let toolbar = async {
        if layout == Layout::Html { Toolbar::new(&request).await.map(Some) } else { Ok(None) }
    };
    let (mut view, toolbar) = futures::try_join!(view_of(&request), toolbar)?;
    if page.is_filtered() {
        view.notes.splice(..0, note_on_expiry(&request.selection));
    }
    view.notes.extend(snapshot.note_on_lost_listings());
    view.choose_table(&request)?;
    Ok(match (toolbar, &view.mistake) {
        (Some(toolbar), _) => as_html(&view, &request, toolbar)?,
        (None, Some(mistake)) => return Err(Problem::invalid(mistake)),
        (None, None) if layout == Layout::Json => {
            with_notes(&snapshot, Json(as_json(view, &request)?))
        }
        (None, None) => {
            let (name, text) = as_csv(&view, &request)?;
            let headers = [
                (header::CONTENT_TYPE, "text/csv; charset=utf-8".to_owned()),
                (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{name}\"")),
            ];
            with_notes(&snapshot, (headers, text))
        }
    })
}

/// The overview of the caller's first project.
pub(crate) async fn home(
    Extension(visit): Extension<ProjectAccess>,
    RawQuery(query): RawQuery,
) -> Result<Response, Problem> {
    show(Page::Overview, Layout::Html, visit, params(query)?).await
}

pub(crate) fn routes() -> impl Iterator<Item = Route> {
    Page::VARIANTS.iter().flat_map(|&page| {
        let handler = |layout| {
            move |Extension(visit): Extension<ProjectAccess>,
                  Path(path): Path<Vec<String>>,
                  RawQuery(query): RawQuery| async move {
                let params = params(query)?;
                let params =
                    path.get(1).map_or(params.clone(), |trace| params.with("trace", trace));
                show(page, layout, visit, params).await
            }
        };
        let html = format!("/projects/{{project}}{}", page.path());
        let json = format!("/api/v1/projects/{{project}}/pages/{page}");
        [
            route(Method::GET, &html, RequiredAccess::Viewer, handler(Layout::Html)),
            route(Method::GET, &json, RequiredAccess::Viewer, handler(Layout::Json))
                .gives::<Served>(page.title())
                .asks::<Parameters>(),
        ]
    })
}
