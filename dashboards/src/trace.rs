//! One trace, which is where a check's counter-examples lead.

use askama::Template;
use axum::Extension;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::Response;
use uptake_analytics::{Snapshot, TraceSpan, duration};

use crate::guard::Visit;
use crate::page::{Frame, render};
use crate::problem::Problem;

#[derive(Template)]
#[template(path = "trace.html")]
struct Trace {
    frame: Frame,
    id: String,
    /// Each with how long it took.
    spans: Vec<(TraceSpan, String)>,
}

pub(crate) async fn show(
    Extension(Visit { project, frame, .. }): Extension<Visit>,
    Path((_, id)): Path<(String, String)>,
) -> Result<Response, Problem> {
    let spans = Snapshot::committed(&project, None).await?.trace(&id).await?;
    let status = if spans.is_empty() { StatusCode::NOT_FOUND } else { StatusCode::OK };
    let timed = |span: TraceSpan| {
        let took = span.duration_ns.map(|nanos| duration(nanos as f64 / 1e6));
        (span, took.unwrap_or_default())
    };
    Ok(render(status, &Trace { frame, id, spans: spans.into_iter().map(timed).collect() }))
}
