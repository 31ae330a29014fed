//! The request for the readiness report, whose answer is a whole file.

use axum::Extension;
use axum::body::Bytes;
use axum::extract::RawQuery;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::Response;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uptake_analytics::{GateArgs, Stamp, build_report, stamp_for};
use uptake_query::{QueryError, Snapshot};

use super::ask;
use crate::auth::visit::ProjectAccess;
use crate::problem::Problem;
use crate::report::{report_as_html, report_as_markdown};
use crate::view::frame::OWN_STYLE;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum ReportFormat {
    Html,
    #[value(alias = "markdown")]
    Md,
    #[default]
    Json,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ReportRequest {
    #[serde(flatten)]
    pub gate: GateArgs,
    pub format: ReportFormat,
    /// Has a browser save it as a file
    pub download: bool,
    /// The `stamp` of an earlier report, to list what has changed in the plan since
    #[schemars(with = "Option<serde_json::Map<String, serde_json::Value>>")]
    pub since: Option<Stamp>,
    /// The `stamp` of a report to make again, in place of all but `format`
    #[schemars(with = "Option<serde_json::Map<String, serde_json::Value>>")]
    pub stamp: Option<Stamp>,
}

impl ReportRequest {
    pub async fn answer(self, snapshot: &Snapshot) -> Result<String, QueryError> {
        let stamp = match self.stamp {
            Some(stamp) => stamp,
            None => stamp_for(snapshot, &self.gate.request(snapshot), self.since.as_ref()).await?,
        };
        let report = build_report(snapshot, stamp).await?;
        let text = match self.format {
            ReportFormat::Html => report_as_html(&report),
            ReportFormat::Md => report_as_markdown(&report),
            ReportFormat::Json => Ok(serde_json::to_string_pretty(&report)?),
        };
        Ok(text.map_err(|error| QueryError::Engine(error.to_string()))? + "\n")
    }
}

pub(super) async fn answer(
    Extension(visit): Extension<ProjectAccess>,
    RawQuery(query): RawQuery,
    body: Bytes,
) -> Result<Response, Problem> {
    let (question, snapshot) = ask::read::<ReportRequest>(&visit, query, &body).await?;
    let (kind, ending) = match question.format {
        ReportFormat::Html => ("text/html; charset=utf-8", "html"),
        ReportFormat::Md => ("text/markdown; charset=utf-8", "md"),
        ReportFormat::Json => ("application/json", "json"),
    };
    let place = if question.download { "attachment" } else { "inline" };
    let headers = [
        (CONTENT_TYPE, kind.to_owned()),
        (
            CONTENT_DISPOSITION,
            format!("{place}; filename=\"{}-readiness.{ending}\"", snapshot.project),
        ),
    ];
    Ok(ask::with_notes(&snapshot, (headers, [OWN_STYLE], question.answer(&snapshot).await?)))
}
