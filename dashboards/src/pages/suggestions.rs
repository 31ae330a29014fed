//! The values that the filters suggest: while one is typed, and when one matches no call.

use axum::extract::RawQuery;
use axum::{Extension, Json};
use serde_json::json;
use uptake_analytics::explore::values::values_like;
use uptake_query::{Condition, Dimension, Filter, QueryError, Selection};

use crate::auth::visit::ProjectAccess;
use crate::problem::Problem;
use crate::view::{Layout, Page, PageRequest, QueryParams, encode};

const MAX_CORRECTIONS: usize = 3;

/// Sessions are too many to search while a person types.
fn has_suggestions(dimension: Dimension) -> bool {
    !dimension.is_time() && dimension != Dimension::Session
}

/// The calls of the request's server and range, whatever its other filters.
fn all_calls<'a>(request: &PageRequest<'a>) -> Result<Selection<'a>, QueryError> {
    let Filter { from, to, server, .. } = request.filter.clone();
    request.snapshot.select(Filter { from, to, server, ..Filter::default() })
}

/// The values of the dimension `field` that are like `q`, as a URL takes them. The page's script asks for it.
pub(crate) async fn suggestions(
    Extension(visit): Extension<ProjectAccess>,
    RawQuery(query): RawQuery,
) -> Result<Json<Vec<String>>, Problem> {
    let params = QueryParams::parse(&query.unwrap_or_default());
    if let Some(name) = params.given_twice() {
        return Err(Problem::invalid(format!("`{name}` is given twice")));
    }
    let dimension =
        params.get("field").unwrap_or("tool").parse().ok().filter(|it| has_suggestions(*it));
    let dimension =
        dimension.ok_or(Problem::invalid("`field` is not a filter that has suggestions"))?;
    let snapshot = visit.committed(visit.plan().await?).await?;
    let request = PageRequest::new(
        Page::Calls,
        Layout::Html,
        &visit.frame,
        &snapshot,
        params.keeping(|name, _| name != "field"),
    )?;
    let values =
        values_like(&all_calls(&request)?, dimension, params.get("q").unwrap_or_default()).await?;
    Ok(Json(values.iter().map(|value| encode(&json!(value))).collect()))
}

/// A filter's value that no call has, and the values that may have been meant, each with its link.
pub(crate) struct Correction {
    pub filter: String,
    pub typed: String,
    pub meant: Vec<(String, String)>,
}

/// For a page that has no calls.
pub(super) async fn corrections(request: &PageRequest<'_>) -> Result<Vec<Correction>, QueryError> {
    let environment = request.filter.environment.clone().filter(|it| !it.is_empty());
    let environment = Condition::Is(Dimension::Environment, environment);
    let (calls, mut corrections) = (all_calls(request)?, Vec::new());
    for condition in request.filter.conditions.iter().chain([&environment]) {
        let &Condition::Is(dimension, Some(ref typed)) = condition else { continue };
        if !has_suggestions(dimension) {
            continue;
        }
        let alike = values_like(&calls, dimension, typed).await?;
        if alike.is_empty() || alike.contains(typed) {
            continue;
        }
        let with_link = |value: String| {
            let href = request
                .link(request.page, &request.params.with(dimension.into(), &encode(&json!(value))));
            (value, href)
        };
        corrections.push(Correction {
            filter: dimension.to_string().replace('_', " "),
            typed: typed.clone(),
            meant: alike.into_iter().take(MAX_CORRECTIONS).map(with_link).collect(),
        });
    }
    Ok(corrections)
}
