//! How far clients get, and which of them can show an app.

use datafusion::prelude::*;
use serde::Deserialize;
use uptake_query::{CallPredicate, QueryError, Selection};

use super::calls::{CONNECTING, LISTING, is_request, of_any_tool};
use super::{count_all, count_where};

/// How far one client product gets: from connecting, to listing the tools, to calling one.
#[derive(Deserialize)]
pub struct FunnelRow {
    pub client: Option<String>,
    pub audience: String,
    pub connections: u64,
    /// The number of `tools/list` requests.
    pub listings: u64,
    pub calls: u64,
    /// The sessions that listed the tools. It is unknown if the requests name no session, or are sampled.
    pub listed: Option<u64>,
    /// Likewise, the sessions that called a tool.
    pub called: Option<u64>,
}

/// One client product's calls of the tools that have an app.
#[derive(Deserialize)]
pub struct AppRow {
    pub client: Option<String>,
    /// The calls from clients that declared that they can show an app.
    pub with_ui: u64,
    /// Those of `with_ui` that succeeded.
    pub finished_with_ui: u64,
    pub text_only: u64,
    /// The calls from clients that did not say whether they can show an app.
    pub unknown: u64,
    /// The calls that an app's own view made.
    pub from_view: u64,
}

/// SQL for the number of sessions that reached a step of the funnel.
fn sessions_at(step: &str) -> String {
    format!(
        "CASE WHEN count(*) FILTER (WHERE step = '{step}') = 0 THEN 0
              WHEN max(call_weight) > 1 THEN NULL
              ELSE nullif(count_ids(one_session, session_ids) FILTER (WHERE step = '{step}'), 0) END"
    )
}

/// The funnel of each product, with the most connections first.
pub async fn funnel(selection: &Selection<'_>) -> Result<Vec<FunnelRow>, QueryError> {
    let step = |rows: DataFrame, name: &str| {
        let columns =
            ["client", "audience", "weight", "call_weight", "one_session", "session_ids"].map(col);
        rows.select(Vec::from_iter(columns.into_iter().chain([lit(name).alias("step")])))
    };
    let requests = of_any_tool(selection)?.rollups()?;
    let steps = (step(requests.clone().filter(is_request(&CONNECTING))?, "connect")?)
        .union(step(requests.filter(is_request(&LISTING))?, "list")?)?
        .union(step(selection.call_rollups()?, "call")?)?;
    let sql = format!(
        "SELECT client, audience, {connections} AS connections, {listings} AS listings, {calls} AS calls,
                {listed} AS listed, {called} AS called
         FROM selected GROUP BY client, audience ORDER BY connections DESC, calls DESC, client, audience",
        connections = count_where("step = 'connect'"),
        listings = count_where("step = 'list'"),
        calls = count_where("step = 'call'"),
        listed = sessions_at("list"),
        called = sessions_at("call"),
    );
    selection.fetch(steps, &sql).await
}

/// The use of apps by each product, with the most calls first.
pub async fn apps(selection: &Selection<'_>) -> Result<Vec<AppRow>, QueryError> {
    let calls = (selection.call_rollups()?)
        .with_column("is_app", selection.matching(CallPredicate::App)?)?
        .with_column("is_from_view", selection.matching(CallPredicate::FromView)?)?;
    let sql = format!(
        "SELECT client, {with_ui} AS with_ui, {finished} AS finished_with_ui, {text_only} AS text_only,
                {unknown} AS unknown, {from_view} AS from_view
         FROM selected WHERE is_app OR is_from_view GROUP BY client ORDER BY {calls} DESC, client",
        with_ui = count_where("is_app AND client_ui = 'true'"),
        finished = count_where("is_app AND client_ui = 'true' AND status = 'ok'"),
        text_only = count_where("is_app AND client_ui = 'false'"),
        unknown = count_where("is_app AND coalesce(client_ui, '') NOT IN ('true', 'false')"),
        from_view = count_where("is_from_view"),
        calls = count_all(),
    );
    selection.fetch(calls, &sql).await
}
