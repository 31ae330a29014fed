//! Each page's two routes: for a browser, and for a program.

use askama::Template;
use axum::extract::{Path, RawQuery};
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Extension, Json};
use schemars::JsonSchema;
use strum::VariantArray;
use uptake_analytics::explore::values::releases_in;
use uptake_analytics::note_on_expiry;
use uptake_query::{Filter, QueryError, Snapshot, why_empty};

use super::suggestions::corrections;
use super::view_of;
use crate::api::with_notes;
use crate::auth::visit::ProjectAccess;
use crate::problem::Problem;
use crate::routes::route;
use crate::view::frame::{Frame, render};
use crate::view::{
    Filtering, Layout, Page, PageRequest, QueryParams, Refusal, Served, View, as_csv, as_html,
    as_json,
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
    /// On the page of calls, another kind of request. On that of a gateway's log, a class of rows, or `all`
    show: Option<String>,
    /// The id to search for, or the SQL to run
    q: Option<String>,
    /// Only this table
    table: Option<String>,
    /// TABLE.COLUMN, after a `-` for descending
    sort: Option<String>,
    /// Rows of `table` to skip
    offset: Option<u32>,
    /// `csv` for `table` as a file, or `excel` for a CSV file that suits a spreadsheet
    format: Option<String>,
}

/// The overview of a project that has no calls yet.
async fn welcome(visit: &ProjectAccess, snapshot: &Snapshot) -> Result<Response, Problem> {
    let ProjectAccess { app, frame, .. } = visit;
    let note =
        why_empty(&snapshot.select(Filter::default())?, 0).await?.filter(|_| !snapshot.is_empty());
    let needs_token = app.requires_auth || snapshot.project != app.home;
    Ok(render(StatusCode::OK, &Welcome { frame, app, needs_token, note }))
}

/// The page's view, with what every page adds to its own.
async fn whole_view(request: &PageRequest<'_>) -> Result<View, QueryError> {
    let is_html = request.layout == Layout::Html;
    let releases = async {
        match is_html && request.page.marks_releases() && request.params.get("table").is_none() {
            true => releases_in(&request.selection).await,
            false => Ok(Vec::new()),
        }
    };
    let (mut view, releases) = futures::try_join!(view_of(request), releases)?;
    view.releases = releases;
    if request.page.filtering() != Filtering::None {
        view.notes.splice(..0, note_on_expiry(&request.selection));
    }
    view.notes.extend(request.snapshot.note_on_lost_listings());
    view.choose_table(request)?;
    if is_html && view.has_no_calls {
        view.corrections = corrections(request).await?;
    }
    Ok(view)
}

/// A page with no figures, whose form shows what was typed and why it cannot be applied.
fn refusal(
    page: Page,
    frame: &Frame,
    snapshot: &Snapshot,
    refusal: Refusal,
) -> Result<Response, QueryError> {
    let request = |params| PageRequest::new(page, Layout::Html, frame, snapshot, params);
    let with_one_more = |valid: QueryParams, (name, value): (&str, &str)| {
        Some(valid.clone().and(name, value))
            .filter(|more| request(more.clone()).is_ok())
            .unwrap_or(valid)
    };
    let mut valid = refusal.typed.pairs().fold(QueryParams::default(), with_one_more);
    if valid.pairs().eq(refusal.typed.pairs()) {
        // Every filter is valid, so a parameter such as `table` or `sort` is wrong. Keep only the filters.
        valid = valid
            .keeping(|name, _| Some(name) == page.subject() || valid.filters().get(name).is_some());
    }
    as_html(&View::new(page.title()), &request(valid)?, Some(refusal))
}

async fn show_html(
    page: Page,
    visit: &ProjectAccess,
    params: QueryParams,
) -> Result<Response, Problem> {
    let (frame, snapshot) = (&visit.frame, visit.committed(visit.plan().await?).await?);
    if page == Page::Overview && snapshot.servers().is_empty() {
        return welcome(visit, &snapshot).await;
    }
    if page.subject().is_some_and(|name| params.get(name).is_none()) {
        let list = format!("{}{}{}", frame.base(), page.tab().path(), params.main().query());
        return Ok(Redirect::to(&list).into_response());
    }
    let shown = async {
        let request = PageRequest::new(page, Layout::Html, frame, &snapshot, params.clone())?;
        as_html(&whole_view(&request).await?, &request, None)
    };
    Ok(match shown.await {
        Err(QueryError::InvalidRequest(reason)) if page.filtering() != Filtering::None => {
            refusal(page, frame, &snapshot, Refusal { reason, typed: params })?
        }
        other => other?,
    })
}

async fn show(
    page: Page,
    usual: Layout,
    visit: ProjectAccess,
    params: QueryParams,
) -> Result<Response, Problem> {
    let layout = match params.get("format") {
        None if usual == Layout::Html => return show_html(page, &visit, params).await,
        None => usual,
        Some("csv") => Layout::Csv,
        Some("excel") => Layout::Excel,
        Some(_) => return Err(Problem::invalid("`format` can only be csv or excel")),
    };
    let snapshot = match usual {
        Layout::Html => visit.committed(visit.plan().await?).await?,
        _ => visit.acknowledged(visit.plan().await?).await?,
    };
    let request = PageRequest::new(page, layout, &visit.frame, &snapshot, params)?;
    let view = whole_view(&request).await?;
    if let Some(mistake) = &view.mistake {
        return Err(Problem::invalid(mistake));
    }
    if layout == Layout::Json {
        return Ok(with_notes(&snapshot, Json(as_json(view, &request)?)));
    }
    let (disposition, text) = as_csv(&view, &request)?;
    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8".to_owned()),
        (header::CONTENT_DISPOSITION, disposition),
    ];
    Ok(with_notes(&snapshot, (headers, text)))
}

/// The SQL page's form, whose query may be too long for a URL. One that is not gets a URL to share.
pub(crate) async fn run_sql(
    Extension(visit): Extension<ProjectAccess>,
    form: String,
) -> Result<Response, Problem> {
    let params = QueryParams::parse(&form);
    match params.fits_in_a_url() {
        true => {
            Ok(Redirect::to(&format!("{}/sql{}", visit.frame.base(), params.query()))
                .into_response())
        }
        false => show(Page::Sql, Layout::Html, visit, params).await,
    }
}

/// The overview of the caller's first project.
pub(crate) async fn home(
    Extension(visit): Extension<ProjectAccess>,
    RawQuery(query): RawQuery,
) -> Result<Response, Problem> {
    show(Page::Overview, Layout::Html, visit, QueryParams::parse(&query.unwrap_or_default())).await
}

pub(crate) fn routes() -> impl Iterator<Item = Route> {
    Page::VARIANTS.iter().flat_map(|&page| {
        let handler = |layout| {
            move |Extension(visit): Extension<ProjectAccess>,
                  Path(path): Path<Vec<String>>,
                  RawQuery(query): RawQuery| async move {
                let params = QueryParams::parse(&query.unwrap_or_default());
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
