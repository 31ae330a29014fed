//! How far clients get, and which of them can show an app.

use datafusion::prelude::*;

use super::{Kind, Record, tallies, tally};
use crate::{Mark, QueryError, Selection};

impl Selection<'_> {
    /// For each product: its connections, and the sessions that listed the tools and that called one.
    /// Sessions are unknown where a step's requests name none, or are sampled.
    pub async fn funnel(&self) -> Result<Vec<Record>, QueryError> {
        let step = |kind, name: &str| {
            let columns = ["client", "audience", "session_id", "weight"].map(col);
            let columns = columns.into_iter().chain([lit(name).alias("step")]);
            Ok::<_, QueryError>(self.of_kind(kind)?.select(columns.collect::<Vec<_>>())?)
        };
        let steps = (step(Kind::Connections, "connect")?)
            .union(step(Kind::Listings, "list")?)?
            .union(step(Kind::Calls, "call")?)?;
        let sessions = |step: &str| {
            format!(
                "CASE WHEN count(*) FILTER (WHERE step = '{step}') = 0 THEN 0
                      WHEN max(weight) > 1 THEN NULL
                      ELSE nullif(count(DISTINCT session_id) FILTER (WHERE step = '{step}'), 0) END"
            )
        };
        let sql = format!(
            "SELECT client, audience, {}, {} AS listed, {} AS called
             FROM selected GROUP BY client, audience ORDER BY connections DESC, calls DESC, client, audience",
            tallies(&[("connections", "step = 'connect'"), ("listings", "step = 'list'"), ("calls", "step = 'call'")]),
            sessions("list"),
            sessions("call"),
        );
        self.records(steps, &sql).await
    }

    /// For each product, its calls of the tools that have an app.
    pub async fn apps(&self) -> Result<Vec<Record>, QueryError> {
        let calls = self.calls_with(&[
            ("is_app", Mark::App),
            ("is_from_view", Mark::FromView),
            ("shows_ui", Mark::UiClient),
            ("shows_text", Mark::TextClient),
            ("is_untold", Mark::UnknownUi),
        ])?;
        let sql = format!(
            "SELECT client, {} FROM selected WHERE is_app OR is_from_view GROUP BY client ORDER BY {} DESC, client",
            tallies(&[
                ("with_ui", "is_app AND shows_ui"),
                ("finished_with_ui", "is_app AND shows_ui AND status = 'ok'"),
                ("text_only", "is_app AND shows_text"),
                ("unknown", "is_app AND is_untold"),
                ("from_view", "is_from_view"),
            ]),
            tally("true")
        );
        self.records(calls, &sql).await
    }
}
