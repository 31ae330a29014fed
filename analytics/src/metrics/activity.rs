//! Single calls, and the clients that connect.

use chrono::{DateTime, Utc};
use datafusion::prelude::*;
use serde::Deserialize;
use uptake_schemas::{Audience, CallKind, Status};

use crate::snapshot::is_kept;
use crate::sql::collect;
use crate::{QueryError, Selection};

const CONNECTIONS: &str = "
    SELECT client, audience, CAST(round(sum(weight)) AS BIGINT) AS connections
    FROM selected WHERE method = 'initialize'
    GROUP BY client, audience ORDER BY connections DESC, client, audience";

#[derive(Debug, Deserialize)]
pub struct LatestCall {
    pub time: DateTime<Utc>,
    pub plan_tool: Option<String>,
    pub client: Option<String>,
    pub client_name: Option<String>,
    pub user_id: Option<String>,
    pub status: Status,
    pub duration_ms: Option<f64>,
}

/// A client's `initialize` requests. The stateless protocol has none.
#[derive(Debug, Deserialize)]
pub struct Connections {
    pub client: Option<String>,
    pub audience: Audience,
    pub connections: u64,
}

impl Selection<'_> {
    pub async fn latest_calls(&self, most: usize) -> Result<Vec<LatestCall>, QueryError> {
        let columns =
            ["time", "plan_tool", "client", "client_name", "user_id", "status", "duration_ms"];
        let calls = self.calls()?.select_columns(&columns)?;
        collect(calls.sort(vec![col("time").sort(false, false)])?.limit(0, Some(most))?).await
    }

    pub async fn connections(&self) -> Result<Vec<Connections>, QueryError> {
        let requests = self.rows.clone().filter(is_kept(CallKind::Request))?;
        collect(self.query(requests, CONNECTIONS).await?).await
    }

    /// The environments of the calls, by name. `""` stands for none.
    pub async fn environments(&self) -> Result<Vec<String>, QueryError> {
        #[derive(Deserialize)]
        struct Named {
            environment: Option<String>,
        }
        let found: Vec<Named> =
            collect(self.calls()?.aggregate(vec![col("environment")], vec![])?).await?;
        let mut names: Vec<_> =
            found.into_iter().map(|it| it.environment.unwrap_or_default()).collect();
        names.sort_unstable();
        Ok(names)
    }
}
