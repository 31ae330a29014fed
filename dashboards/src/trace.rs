//! One trace, which is where a check's counter-examples lead.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::Response;
use uptake_analytics::{Snapshot, TraceSpan, duration};

use crate::Site;
use crate::page::{build, respond};

#[derive(Template)]
#[template(path = "trace.html")]
struct Trace {
    id: String,
    /// Each with how long it took.
    spans: Vec<(TraceSpan, String)>,
}

pub(crate) async fn show(State(site): State<Arc<Site>>, Path(id): Path<String>) -> Response {
    build(&site.clone(), async move {
        let spans = Snapshot::committed(&site.project, None).await?.trace(&id).await?;
        let status = if spans.is_empty() { StatusCode::NOT_FOUND } else { StatusCode::OK };
        let timed = |span: TraceSpan| {
            let took = span.duration_ns.map(|nanos| duration(nanos as f64 / 1e6));
            (span, took.unwrap_or_default())
        };
        Ok(respond(status, &Trace { id, spans: spans.into_iter().map(timed).collect() }))
    })
    .await
}
