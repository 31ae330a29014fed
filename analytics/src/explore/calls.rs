//! Single calls and requests.

use chrono::{DateTime, Utc};
use datafusion::prelude::*;
use serde::Deserialize;
use uptake_query::expr::is_kept;
use uptake_query::{Condition, Dimension, Filter, PagedRows, QueryError, RowRange, Selection};
use uptake_schemas::{CallKind, Vantage};

use super::newest::newest_first;

pub(super) const LIST: &str = r#"
    SELECT time, coalesce(plan_tool, method) AS tool, status, cause, error_type, error_message, duration_ms,
           client, user_id AS "user", tenant_id AS tenant, session_id AS session, request_id, trace_id, weight, server
    FROM selected ORDER BY time DESC, span_id"#;

/// The methods with which a client connects.
pub(super) const CONNECTING: [&str; 2] = ["initialize", "server/discover"];
pub(super) const LISTING: [&str; 1] = ["tools/list"];

/// One call, or one request of another method.
#[derive(Deserialize, serde::Serialize)]
pub struct CallRow {
    pub time: DateTime<Utc>,
    /// The tool's name in the plan, or else the request's method.
    pub tool: Option<String>,
    pub status: String,
    pub cause: Option<String>,
    pub error_type: Option<String>,
    pub error_message: Option<String>,
    pub duration_ms: Option<f64>,
    pub client: Option<String>,
    pub user: Option<String>,
    pub tenant: Option<String>,
    pub session: Option<String>,
    pub request_id: Option<String>,
    pub trace_id: String,
    /// How many calls this one stands for, given the sampling rate.
    pub weight: f64,
    pub server: Option<String>,
}

/// Which rows a list shows. The names are values of a page's `show` parameter.
#[derive(Clone, Copy, PartialEq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum ListKind {
    Calls,
    Connections,
    Listings,
    ResourceReads,
    Prompts,
    /// Second reports of calls that two sources saw.
    #[strum(serialize = "set_aside")]
    Duplicates,
    /// Calls that only a client or a gateway saw.
    ClientSide,
}

/// A test for the requests with one of these methods.
pub(super) fn is_request(methods: &[&str]) -> Expr {
    let methods = methods.iter().map(|&method| lit(method)).collect();
    is_kept(CallKind::Request).and(col("known_method").in_list(methods, false))
}

/// The selection without its filter on a tool. A request has no tool, so that filter would leave none.
pub(super) fn of_any_tool<'a>(selection: &Selection<'a>) -> Result<Selection<'a>, QueryError> {
    selection.without(|condition| matches!(condition, Condition::Is(Dimension::Tool, _)))
}

/// The rows of one kind, and their rollups.
fn rows_of_kind(selection: &Selection, kind: ListKind) -> Result<[DataFrame; 2], QueryError> {
    let both_sides = Filter { include_client_side: true, ..selection.filter.clone() };
    let uncounted = |test: Expr| col("kind").eq(lit(CallKind::Call.as_str())).and(test);
    let (selection, test) = match kind {
        ListKind::Calls => return Ok([selection.calls()?, selection.call_rollups()?]),
        ListKind::Connections => (of_any_tool(selection)?, is_request(&CONNECTING)),
        ListKind::Listings => (of_any_tool(selection)?, is_request(&LISTING)),
        ListKind::ResourceReads | ListKind::Prompts => {
            let method = if kind == ListKind::Prompts { "prompts/get" } else { "resources/read" };
            let (all, test) = (of_any_tool(selection)?, col("method").eq(lit(method)));
            return Ok([
                all.rows()?.filter(is_kept(CallKind::Request).and(test.clone()))?,
                all.read_rollups(&[])?.filter(test)?,
            ]);
        }
        ListKind::Duplicates => {
            (selection.snapshot.select(both_sides)?, uncounted(col("set_aside")))
        }
        ListKind::ClientSide => {
            let is_client_side = col("vantage").eq(lit(Vantage::Client.as_str()));
            (selection.snapshot.select(both_sides)?, uncounted(is_client_side))
        }
    };
    Ok([selection.rows()?.filter(test.clone())?, selection.rollups()?.filter(test)?])
}

/// The rows of one kind, newest first.
pub async fn list(
    selection: &Selection<'_>,
    kind: ListKind,
    range: RowRange,
) -> Result<PagedRows<CallRow>, QueryError> {
    newest_first(selection, rows_of_kind(selection, kind)?, LIST, range).await
}
