//! The digest and a customer's statement, each as JSON or as a file for a person.

use axum::body::Bytes;
use axum::extract::RawQuery;
use axum::http::Method;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::Response;
use axum::{Extension, Json};
use schemars::JsonSchema;
use serde::Deserialize;
use uptake_analytics::{Digest, DigestRequest, Request, Statement, StatementRequest};

use super::ask::{read, with_notes};
use super::{PROJECT, ReportFormat, Seen};
use crate::problem::Problem;
use crate::routes::route;
use crate::view::frame::OWN_STYLE;
use crate::view::{attachment, range_in_a_name};
use crate::{
    RequiredAccess, Route, digest_as_html, digest_as_markdown, statement_as_csv, statement_as_html,
};

const HTML: &str = "text/html; charset=utf-8";

#[derive(Deserialize, JsonSchema)]
struct DigestQuestion {
    #[serde(flatten)]
    question: DigestRequest,
    #[serde(default)]
    format: ReportFormat,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum StatementFormat {
    Html,
    Csv,
    #[default]
    Json,
}

#[derive(Deserialize, JsonSchema)]
struct StatementQuestion {
    #[serde(flatten)]
    question: StatementRequest,
    #[serde(default)]
    format: StatementFormat,
}

async fn digest(
    Extension(visit): Seen,
    RawQuery(query): RawQuery,
    body: Bytes,
) -> Result<Response, Problem> {
    let (DigestQuestion { question, format }, snapshot) = read(&visit, query, &body).await?;
    let digest = question.answer(&snapshot).await?;
    let (kind, text) = match format {
        ReportFormat::Json => return Ok(with_notes(&snapshot, Json(digest))),
        ReportFormat::Html => (HTML, digest_as_html(&digest).map_err(Problem::internal)?),
        ReportFormat::Md => ("text/markdown; charset=utf-8", digest_as_markdown(&digest)),
    };
    Ok(with_notes(&snapshot, ([(CONTENT_TYPE, kind), OWN_STYLE], text)))
}

async fn statement(
    Extension(visit): Seen,
    RawQuery(query): RawQuery,
    body: Bytes,
) -> Result<Response, Problem> {
    let (StatementQuestion { question, format }, snapshot) = read(&visit, query, &body).await?;
    let statement = question.answer(&snapshot).await?;
    let (kind, ending, text) = match format {
        StatementFormat::Json => return Ok(with_notes(&snapshot, Json(statement))),
        StatementFormat::Html => {
            (HTML, "html", statement_as_html(&statement).map_err(Problem::internal)?)
        }
        StatementFormat::Csv => (
            "text/csv; charset=utf-8",
            "csv",
            statement_as_csv(&statement).map_err(Problem::internal)?,
        ),
    };
    let range =
        range_in_a_name(statement.from.map(Into::into), statement.to.into(), snapshot.calendar);
    let headers = [
        (CONTENT_TYPE, kind.to_owned()),
        (CONTENT_DISPOSITION, attachment(&["statement", &statement.tenant, &range], ending)),
    ];
    Ok(with_notes(&snapshot, (headers, [OWN_STYLE], text)))
}

pub(super) fn routes() -> impl Iterator<Item = Route> {
    [Method::GET, Method::POST].into_iter().flat_map(|method| {
        [
            route(
                method.clone(),
                &format!("{PROJECT}/{}", DigestRequest::NAME),
                RequiredAccess::Viewer,
                digest,
            )
            .gives::<Digest>("One week's summary, as JSON, HTML or Markdown")
            .asks::<DigestQuestion>(),
            route(
                method,
                &format!("{PROJECT}/{}", StatementRequest::NAME),
                RequiredAccess::Viewer,
                statement,
            )
            .gives::<Statement>("One tenant's usage and write audit, as JSON, HTML or CSV")
            .asks::<StatementQuestion>(),
        ]
    })
}
