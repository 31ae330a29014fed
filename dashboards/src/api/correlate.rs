//! Gateway correlation over HTTP. The log is the body, so the question is in the URL.

use std::collections::BTreeMap;

use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{Path, RawQuery};
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use schemars::JsonSchema;
use serde::Deserialize;
use uptake_correlate::{CorrelateRequest, Correlation, Findings, saved_correlation, saved_name};
use uptake_query::Snapshot;
use uptake_schemas::Role;
use uptake_store::SavedRun;

use super::{NOTE_HEADER, Named, PROJECT, Seen, parameters, with_notes};
use crate::auth::visit::ProjectAccess;
use crate::correlation::{CorrelationFormat, Shaping};
use crate::problem::Problem;
use crate::routes::route;
use crate::view::frame::OWN_STYLE;
use crate::{RequiredAccess, Route};

pub(crate) const MAX_UPLOAD_BYTES: usize = 256 << 20;
const BAD_ROWS_IN_HEADERS: usize = 20;

#[derive(Deserialize, JsonSchema)]
struct Upload {
    #[serde(flatten)]
    question: CorrelateRequest,
    #[serde(flatten)]
    shaping: Shaping,
}

#[derive(Deserialize, JsonSchema)]
struct Reprint {
    /// Whose log it was, if the run was saved without a tenant
    tenant: Option<String>,
    #[serde(flatten)]
    shaping: Shaping,
}

fn from_query<T: JsonSchema + serde::de::DeserializeOwned>(
    query: Option<String>,
) -> Result<T, Problem> {
    parameters::from_object(parameters::of_query::<T>(&query.unwrap_or_default())?)
}

/// Makes uploads take turns, since a log is held in memory while it is matched.
pub(crate) async fn in_turn(
    Extension(visit): Seen,
    request: axum::extract::Request,
    next: axum::middleware::Next,
) -> Result<Response, Problem> {
    let _turn = visit.app.uploads.turn(&visit.project).await?;
    Ok(next.run(request).await)
}

fn no_run(name: &str) -> Problem {
    Problem::new(StatusCode::NOT_FOUND, format!("no run is saved as `{name}`"))
}

pub(crate) fn unreceived(status: StatusCode, reason: String) -> Problem {
    let too_large = "the log is over 256 MiB; gzip it, or split it by time".into();
    Problem::new(status, if status == StatusCode::PAYLOAD_TOO_LARGE { too_large } else { reason })
}

/// Correlates, and saves what the question asks to.
pub(crate) async fn run<'a>(
    visit: &ProjectAccess,
    snapshot: &'a Snapshot,
    question: &CorrelateRequest,
    file: Option<Bytes>,
) -> Result<(Correlation<'a>, Findings), Problem> {
    if visit.role < Role::Admin && (question.save.is_some() || question.save_mapping.is_some()) {
        return Err(Problem::forbidden("only the project's admins, or an admin token, can save"));
    }
    let correlation = uptake_correlate::correlate(snapshot, question, file).await?;
    let findings = correlation.findings().await?;
    correlation.save(question, &findings.summary, &visit.caller.name()).await?;
    Ok((correlation, findings))
}

/// The response for a correlation. Notes and bad rows go in headers, since a CSV file has no place
/// for them.
async fn answer(
    correlation: Correlation<'_>,
    findings: Findings,
    shaping: Shaping,
    name: &str,
) -> Result<Response, Problem> {
    let bad = findings
        .log
        .bad_rows
        .iter()
        .take(BAD_ROWS_IN_HEADERS)
        .map(|it| format!("line {}: {}", it.line, it.reason));
    let columns = findings.note_on_columns().filter(|_| shaping.format == CorrelationFormat::Csv);
    let mut notes = Vec::from_iter(
        bad.chain(findings.notes.clone())
            .chain(columns)
            .flat_map(|it| HeaderValue::try_from(it.replace(char::is_control, " "))),
    );
    let mut body = Vec::new();
    let shaped = shaping.shape(correlation, findings).await?;
    shaped.write(&mut body)?;
    notes.extend(shaped.withheld().and_then(|it| it.try_into().ok()));
    let (kind, ending) = match shaping.format {
        CorrelationFormat::Json => ("application/json", "json"),
        CorrelationFormat::Csv => ("text/csv; charset=utf-8", "csv"),
        CorrelationFormat::Html => ("text/html; charset=utf-8", "html"),
    };
    let headers = [
        (CONTENT_TYPE, kind.into()),
        (CONTENT_DISPOSITION, format!("attachment; filename=\"{name}.{ending}\"")),
    ];
    let mut response = (headers, [OWN_STYLE], body).into_response();
    notes.into_iter().for_each(|note| _ = response.headers_mut().append(NOTE_HEADER, note));
    Ok(response)
}

async fn upload(
    Extension(visit): Seen,
    RawQuery(query): RawQuery,
    body: Result<Bytes, BytesRejection>,
) -> Result<Response, Problem> {
    let Upload { question, shaping } = from_query(query)?;
    let body = body.map_err(|it| unreceived(it.status(), it.body_text()))?;
    let snapshot = visit.acknowledged(visit.plan().await?).await?;
    let file = Some(body).filter(|it| !it.is_empty() || question.gateway_service.is_none());
    let (correlation, findings) = run(&visit, &snapshot, &question, file).await?;
    Ok(with_notes(&snapshot, answer(correlation, findings, shaping, "correlation").await?))
}

async fn saved(
    Extension(visit): Seen,
    Path((_, name)): Named,
    RawQuery(query): RawQuery,
) -> Result<Response, Problem> {
    let name = saved_name(&name)?;
    let Reprint { tenant, shaping } = from_query(query)?;
    let snapshot = visit.committed(None).await?;
    let mut correlation =
        saved_correlation(&snapshot, &name).await?.ok_or_else(|| no_run(&name))?;
    if let Some(tenant) = tenant {
        correlation.name_tenant(tenant.trim())?;
    }
    let findings = correlation.findings().await?;
    answer(correlation, findings, shaping, &name).await
}

type Runs = BTreeMap<String, SavedRun>;

async fn all(Extension(visit): Seen) -> Result<Json<Runs>, Problem> {
    Ok(Json(visit.project.metadata().await?.correlations.clone()))
}

async fn delete(Extension(visit): Seen, Path((_, name)): Named) -> Result<Json<Runs>, Problem> {
    match visit.project.delete_run(&saved_name(&name)?, &visit.caller.name()).await? {
        true => all(Extension(visit)).await,
        false => Err(no_run(&name)),
    }
}

pub(super) fn routes() -> [Route; 4] {
    let one = format!("{PROJECT}/correlations/{{id}}");
    [
        route(Method::POST, &format!("{PROJECT}/correlate"), RequiredAccess::Viewer, upload)
            .gives::<Findings>("What `uptake correlate` prints. Saving requires an admin")
            .asks::<Upload>()
            .takes_a_file(),
        route(Method::GET, &format!("{PROJECT}/correlations"), RequiredAccess::Viewer, all)
            .gives::<Runs>("The saved correlations, by name"),
        route(Method::GET, &one, RequiredAccess::Viewer, saved)
            .gives::<Findings>("A saved correlation")
            .asks::<Reprint>(),
        route(Method::DELETE, &one, RequiredAccess::Admin, delete)
            .gives::<Runs>("Deletes a saved correlation"),
    ]
}
