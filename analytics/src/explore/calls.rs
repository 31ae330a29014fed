//! Single calls, and what can be chosen among them.

use datafusion::prelude::*;
use uptake_schemas::{CallKind, Vantage};

use super::{PagedRows, Record, RowRange};
use crate::snapshot::is_kept;
use crate::{Condition, Dimension, Filter, QueryError, Selection};

pub(super) const LIST: &str = r#"
    SELECT time, coalesce(plan_tool, method) AS tool, status, cause, error_type, error_message, duration_ms,
           client, user_id AS "user", tenant_id AS tenant, session_id AS session, request_id, trace_id, weight
    FROM selected ORDER BY time DESC, span_id"#;

const CHOICES: &str = "
    (SELECT 'environment' AS name, environment AS value FROM selected GROUP BY 2 ORDER BY sum(seen) DESC LIMIT 100)
    UNION ALL (SELECT 'client', client FROM selected GROUP BY 2 ORDER BY sum(seen) DESC LIMIT 100)
    UNION ALL (SELECT 'tool', plan_tool FROM selected GROUP BY 2 ORDER BY sum(seen) DESC LIMIT 100)";

/// What a list holds.
#[derive(Clone, Copy, Default, PartialEq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    #[default]
    Calls,
    Connections,
    Listings,
    SetAside,
    ClientSide,
}

pub(super) const CONNECTING: [&str; 2] = ["initialize", "server/discover"];
pub(super) const LISTING: [&str; 1] = ["tools/list"];

pub(super) fn is_request(methods: &[&str]) -> Expr {
    is_kept(CallKind::Request)
        .and(col("method").in_list(methods.iter().map(|&it| lit(it)).collect(), false))
}

impl Selection<'_> {
    /// A request has no tool, so a filter on it would leave none.
    pub(super) fn of_any_tool(&self) -> Result<Self, QueryError> {
        self.without(|it| matches!(it, Condition::Is(Dimension::Tool, _)))
    }

    fn of_kind(&self, kind: Kind) -> Result<DataFrame, QueryError> {
        let requests = |methods| Ok(self.of_any_tool()?.rows.filter(is_request(methods))?);
        let apart = |test: Expr| {
            let both_sides = Filter { include_client_side: true, ..self.filter.clone() };
            let is_call = col("kind").eq(lit(CallKind::Call.as_str()));
            Ok(self.snapshot.select(both_sides)?.rows.filter(is_call.and(test))?)
        };
        match kind {
            Kind::Calls => self.calls(),
            Kind::Connections => requests(&CONNECTING[..]),
            Kind::Listings => requests(&LISTING[..]),
            Kind::SetAside => apart(col("set_aside")),
            Kind::ClientSide => apart(col("vantage").eq(lit(Vantage::Client.as_str()))),
        }
    }

    /// The newest first.
    pub async fn list(&self, kind: Kind, slice: RowRange) -> Result<PagedRows, QueryError> {
        self.part(self.of_kind(kind)?, LIST, slice).await
    }

    /// The `name` of a filter and a `value` for it, for the commonest values of each.
    pub async fn choices(&self) -> Result<Vec<Record>, QueryError> {
        self.records(self.call_rollups()?, CHOICES).await
    }

    /// The trace ids, request ids and session ids that are `id`. Requests count too.
    pub async fn search(&self, id: &str, slice: RowRange) -> Result<PagedRows, QueryError> {
        // People paste a whole traceparent.
        let trace = id.split('-').find(|part| part.len() == 32).unwrap_or(id).to_ascii_lowercase();
        let is_found = (col("trace_id").eq(lit(trace)))
            .or(col("request_id").eq(lit(id)))
            .or(col("session_id").eq(lit(id)));
        self.part(self.rows.clone().filter(is_found)?, LIST, slice).await
    }
}
