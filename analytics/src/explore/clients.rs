//! How far clients get, and which of them can show an app.

use datafusion::prelude::*;
use itertools::Itertools;
use serde::Deserialize;
use std::cmp::Reverse;
use std::collections::HashMap;
use uptake_query::{CallPredicate, Dimension, QueryError, Selection};

use super::calls::{CONNECTING, LISTING, is_request, of_any_tool};
use super::{count_all, count_where};
use crate::metrics::Grouping;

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

/// How many rows one product has at a step of the funnel.
#[derive(Default, Deserialize)]
struct Reached {
    client: Option<String>,
    audience: String,
    rows: u64,
    is_sampled: bool,
}

/// One step of the funnel, by client and audience.
struct Step {
    reached: HashMap<Vec<Option<String>>, Reached>,
    sessions: HashMap<Vec<Option<String>>, u64>,
}

impl Step {
    async fn of(
        selection: &Selection<'_>,
        rollups: DataFrame,
        has_sessions: bool,
    ) -> Result<Self, QueryError> {
        let sql = format!(
            "SELECT client, audience, {} AS rows, bool_or(selected.is_sampled) AS is_sampled FROM selected GROUP BY 1, 2",
            count_all()
        );
        let reached: Vec<Reached> = selection.fetch(rollups.clone(), &sql).await?;
        let keyed = |it: Reached| (vec![it.client.clone(), Some(it.audience.clone())], it);
        let grouping =
            Grouping { selection, rollups, dimensions: &[Dimension::Client, Dimension::Audience] };
        let has_sessions = has_sessions && !reached.is_empty();
        let sessions = if has_sessions { grouping.sessions().await? } else { HashMap::new() };
        Ok(Self { reached: reached.into_iter().map(keyed).collect(), sessions })
    }
}

/// The funnel of each product, with the most connections first.
pub async fn funnel(selection: &Selection<'_>) -> Result<Vec<FunnelRow>, QueryError> {
    let any_tool = of_any_tool(selection)?;
    let requests = |methods| Ok::<_, QueryError>(any_tool.rollups()?.filter(is_request(methods))?);
    let (connect, list, call) = futures::try_join!(
        Step::of(&any_tool, requests(&CONNECTING[..])?, false),
        Step::of(&any_tool, requests(&LISTING[..])?, true),
        Step::of(selection, selection.call_rollups()?, true),
    )?;
    let steps = [&connect, &list, &call];
    let row = |key: &Vec<Option<String>>| {
        let rows = |step: &Step| step.reached.get(key).map_or(0, |it| it.rows);
        let is_sampled =
            steps.iter().filter_map(|step| step.reached.get(key)).any(|it| it.is_sampled);
        let sessions = |step: &Step| match rows(step) {
            0 => Some(0),
            _ => step.sessions.get(key).copied().filter(|_| !is_sampled),
        };
        FunnelRow {
            client: key[0].clone(),
            audience: key[1].clone().unwrap_or_default(),
            connections: rows(&connect),
            listings: rows(&list),
            calls: rows(&call),
            listed: sessions(&list),
            called: sessions(&call),
        }
    };
    let rows = steps.iter().flat_map(|step| step.reached.keys()).unique().map(row);
    let order = |it: &FunnelRow| {
        (
            Reverse((it.connections, it.calls)),
            it.client.is_none(),
            it.client.clone(),
            it.audience.clone(),
        )
    };
    Ok(rows.sorted_by_key(order).collect())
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
