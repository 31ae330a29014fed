//! Explains a selection that has no calls.

use datafusion::prelude::col;
use itertools::Itertools;
use serde::Deserialize;
use uptake_schemas::plural;

use crate::records::collect;
use crate::{Filter, QueryError, Selection, Snapshot};

/// Says why the selection has no calls, if the reason is an empty project or a filter that matches
/// nothing. `calls` is the number of selected calls.
pub async fn why_empty(
    selection: &Selection<'_>,
    calls: u64,
) -> Result<Option<String>, QueryError> {
    let servers = selection.snapshot.servers();
    let spans = selection.snapshot.spans();
    let note = match (&selection.filter.server, &selection.filter.environment) {
        _ if calls > 0 => return Ok(None),
        _ if selection.snapshot.is_empty() => "No spans are stored yet.".into(),
        _ if servers.is_empty() => format!(
            "None of the {} stored is a tool call handled by a server. Instrument the server \
                 so that each call has a span with mcp.method.name=tools/call.",
            plural(spans, "span")
        ),
        (Some(server), _)
            if let Some(note) = note_on_unknown_server(selection.snapshot, server) =>
        {
            note
        }
        (server, Some(environment)) => {
            let all = Filter { server: server.clone(), ..Filter::default() };
            let known = environments_in(&selection.snapshot.select(all)?).await?;
            if known.contains(environment) {
                return Ok(None);
            }
            format!(
                "No call is in the environment {environment:?}. Environments with calls: {known:?}."
            )
        }
        _ => return Ok(None),
    };
    Ok(Some(note))
}

/// Names the servers that have calls, if there are some and `server` is not among them.
pub fn note_on_unknown_server(snapshot: &Snapshot, server: &str) -> Option<String> {
    let servers = snapshot.servers();
    let is_unknown = !servers.is_empty() && servers.iter().all(|it| it != server);
    is_unknown.then(|| {
        format!("No call is from the server {server}. Servers with calls: {}.", servers.join(", "))
    })
}

/// The environments of the calls, by name. `""` stands for none.
pub async fn environments_in(selection: &Selection<'_>) -> Result<Vec<String>, QueryError> {
    #[derive(Deserialize)]
    struct Named {
        environment: Option<String>,
    }
    let found: Vec<Named> =
        collect(selection.call_rollups()?.aggregate(vec![col("environment")], vec![])?).await?;
    Ok(found.into_iter().map(|it| it.environment.unwrap_or_default()).sorted().collect())
}
