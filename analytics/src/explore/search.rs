//! The search for a trace, request or session id.

use chrono::{DateTime, Utc};
use datafusion::functions::core::expr_fn::get_field;
use datafusion::prelude::*;
use serde::Deserialize;
use uptake_query::{PagedRows, QueryError, RowRange, Selection, Snapshot, collect, scan};
use uptake_schemas::{Field, Interval, Table, Timestamp};

use super::calls::{CallRow, LIST};
use super::trace::start_of_newest_spans;

/// The shortest start of a trace id that is searched for. A report prints this many characters.
const MIN_PREFIX: usize = 8;
const MAX_SPANS: usize = 50;

/// The trace id in a text, since people paste a whole traceparent.
fn trace_id_in(text: &str) -> String {
    text.split('-').find(|part| part.len() == 32).unwrap_or(text).to_ascii_lowercase()
}

/// A test for the rows whose trace id starts with the text.
fn starts_trace_id(text: &str) -> Expr {
    let id = trace_id_in(text);
    match id.len() >= MIN_PREFIX && id.bytes().all(|it| it.is_ascii_hexdigit()) {
        true => starts_with(col("trace_id"), lit(id)),
        false => lit(false),
    }
}

/// The calls and requests whose trace id, request id or session id is `id`. If there are none, those whose
/// id differs from it only in letter case, or whose trace id starts with it.
pub async fn calls_with_id(
    selection: &Selection<'_>,
    id: &str,
    range: RowRange,
) -> Result<PagedRows<CallRow>, QueryError> {
    let is_equal = (col("trace_id").eq(lit(trace_id_in(id))))
        .or(col("request_id").eq(lit(id)))
        .or(col("session_id").eq(lit(id)));
    let found = selection.fetch_page(selection.rows()?.filter(is_equal)?, LIST, range).await?;
    if found.total > 0 {
        return Ok(found);
    }
    let in_any_case = |column| lower(col(column)).eq(lit(id.to_lowercase()));
    let is_alike = starts_trace_id(id).or(in_any_case("request_id")).or(in_any_case("session_id"));
    selection.fetch_page(selection.rows()?.filter(is_alike)?, LIST, range).await
}

/// A span that the search found.
#[derive(Deserialize)]
pub struct FoundSpan {
    pub time: DateTime<Utc>,
    pub name: String,
    pub service: String,
    pub http_status: Option<String>,
    pub trace_id: String,
}

pub struct FoundSpans {
    /// The newest first.
    pub spans: Vec<FoundSpan>,
    /// In a large store, earlier spans than this were not searched.
    pub searched_from: Option<Timestamp>,
}

/// The spans with this request id, or whose trace id starts so. A request that was refused before it reached
/// the MCP server, as with a 401, has only such a span.
pub async fn spans_with_id(snapshot: &Snapshot, id: &str) -> Result<FoundSpans, QueryError> {
    let searched_from = start_of_newest_spans(snapshot);
    let time = Interval { first: searched_from.unwrap_or(Interval::ALL.first), ..Interval::ALL };
    let attribute = |name: &str| get_field(col("attributes"), name);
    // A header's attribute may be a list of values.
    let forms = [id.to_lowercase(), serde_json::json!([id.to_lowercase()]).to_string()].map(lit);
    let names = Field::RequestId.attribute_names().iter().chain(&["guid:x-request-id"]);
    let is_found = names
        .map(|name| lower(attribute(name)).in_list(forms.to_vec(), false))
        .fold(starts_trace_id(id), Expr::or);
    let http_status =
        coalesce(vec![attribute("http.response.status_code"), attribute("http.status_code")]);
    let spans =
        scan(&snapshot.context(), &snapshot.tables, Table::Spans, |file| file.time.overlaps(time))?
            .filter(is_found.and(not(col("superseded"))))?
            .select([
                col("time"),
                col("name"),
                col("service"),
                http_status.alias("http_status"),
                col("trace_id"),
            ])?
            .sort(vec![col("time").sort(false, false), col("trace_id").sort(true, false)])?
            .limit(0, Some(MAX_SPANS))?;
    Ok(FoundSpans { spans: collect(spans).await?, searched_from })
}
