//! Answers an analytics `Request` over HTTP.

use axum::body::{Body, Bytes};
use axum::extract::RawQuery;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::{Extension, Json};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use uptake_analytics::{Request, SqlRequest};
use uptake_query::{Snapshot, start_sql};
use uptake_schemas::PlanFiles;

use super::parameters;
use crate::auth::visit::ProjectAccess;
use crate::problem::Problem;

/// A response header that may repeat. Each holds a warning about the answer.
pub const NOTE_HEADER: &str = "uptake-note";

/// Parses the request, and opens a snapshot of all acknowledged spans, as a local command does.
pub(super) async fn read<Q: JsonSchema + DeserializeOwned>(
    visit: &ProjectAccess,
    query: Option<String>,
    body: &[u8],
) -> Result<(Q, Snapshot), Problem> {
    let mut object = parameters::of_query::<Q>(&query.unwrap_or_default())?;
    let mut sent: Map<String, Value> = match body {
        [] => Map::new(),
        body => serde_json::from_slice(body)
            .map_err(|error| Problem::invalid(format!("the body is not a JSON object: {error}")))?,
    };
    let plan = serde_json::from_value::<Option<PlanFiles>>(sent.remove("plan").unwrap_or_default());
    if let Some(name) = sent.keys().find(|name| object.contains_key(*name)) {
        return Err(Problem::invalid(format!("`{name}` is given twice")));
    }
    object.extend(sent);
    let question = parameters::from_object(object)?;
    let explain = |error: String| Problem::invalid(format!("the plan: {error}"));
    let plan = match plan.map_err(|it| explain(it.to_string()))? {
        Some(source) => Some(source.parse().map_err(|it| explain(it.to_string()))?),
        None => visit.plan().await?,
    };
    Ok((question, visit.acknowledged(plan).await?))
}

pub(crate) fn with_notes(snapshot: &Snapshot, answer: impl IntoResponse) -> Response {
    let notes = snapshot.notes().into_iter().map(|note| (NOTE_HEADER, note));
    (AppendHeaders(notes), answer).into_response()
}

pub(super) async fn answer<Q: Request>(
    Extension(visit): Extension<ProjectAccess>,
    RawQuery(query): RawQuery,
    body: Bytes,
) -> Result<Response, Problem> {
    let (question, snapshot) = read::<Q>(&visit, query, &body).await?;
    Ok(with_notes(&snapshot, Json(question.answer(&snapshot).await?)))
}

/// Answers a SQL request. The result can be far larger than memory, so it is sent from disk.
pub(super) async fn answer_sql(
    Extension(visit): Extension<ProjectAccess>,
    RawQuery(query): RawQuery,
    body: Bytes,
) -> Result<Response, Problem> {
    let (question, snapshot) = read::<SqlRequest>(&visit, query, &body).await?;
    let json = start_sql(&snapshot, &question.query, None).await?.into_json().await?;
    let headers =
        [(CONTENT_TYPE, "application/json".into()), (CONTENT_LENGTH, json.length.to_string())];
    Ok(with_notes(&snapshot, (headers, Body::from_stream(json.chunks))))
}
