//! The options of a correlation, shared by the command's flags and the API's parameters.

use datafusion::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uptake_gateway_logs::Mapping;
use uptake_schemas::{Length, Moment};

/// Whose calls the gateway should have seen.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Scope {
    /// The tenant id of the customer who owns the gateway
    #[arg(long, value_name = "ID")]
    pub tenant: Option<String>,
    /// The customer's user ids, for calls that have no tenant id
    #[arg(long, value_name = "ID[,ID]", value_delimiter = ',')]
    pub user: Vec<String>,
    /// Treat every session with a call matched by id as the customer's
    #[arg(long)]
    pub matched_sessions: bool,
}

impl Scope {
    pub(crate) fn names_someone(&self) -> bool {
        self.tenant.is_some() || !self.user.is_empty()
    }

    pub(crate) fn is_given(&self) -> bool {
        self.names_someone() || self.matched_sessions
    }

    fn tests(&self) -> impl Iterator<Item = (Expr, Expr)> {
        let named = [("tenant_id", self.tenant.as_slice()), ("user_id", &self.user[..])]
            .into_iter()
            .filter(|it| !it.1.is_empty());
        named
            .map(|(name, ids)| (col(name), col(name).in_list(ids.iter().map(lit).collect(), false)))
    }

    /// A filter for the calls that are certainly in scope.
    pub(crate) fn holds(&self) -> Expr {
        self.tests().map(|it| it.1).reduce(Expr::and).unwrap_or(lit(false))
    }

    /// A filter for the calls that may be in scope. It accepts missing ids, because a call refused
    /// before sign-in has none.
    pub(crate) fn may_hold(&self) -> Expr {
        self.tests().map(|(id, test)| id.is_null().or(test)).reduce(Expr::and).unwrap_or(lit(true))
    }
}

#[derive(Clone, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CorrelateRequest {
    #[command(flatten)]
    #[serde(flatten)]
    pub scope: Scope,
    /// The server whose calls to match [default: the plan's server, else all]
    #[arg(long, value_name = "NAME")]
    pub server: Option<String>,
    /// Only this environment; use "" for calls that have none
    #[arg(long, value_name = "NAME")]
    pub environment: Option<String>,
    /// The gateway's clock minus the server's, to within 2 seconds [default: estimated]
    #[arg(long, value_name = "MS", allow_negative_numbers = true)]
    pub clock_offset_ms: Option<i32>,
    /// Use the spans that this service sent to the collector, instead of a log file
    #[arg(long, value_name = "NAME")]
    pub gateway_service: Option<String>,
    /// Skip earlier records: a date in the plan's time zone, or an RFC 3339 time
    #[arg(long)]
    pub from: Option<Moment>,
    /// In place of --from, this long before now, such as 90m, 24h or 7d
    #[arg(long, value_name = "LENGTH", conflicts_with = "from")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last: Option<Length>,
    /// Skip records at or after this time
    #[arg(long)]
    pub to: Option<Moment>,
    #[command(flatten)]
    #[serde(flatten)]
    pub reading: Mapping,
    /// Read the log with this saved mapping; other options override it
    #[arg(long, value_name = "NAME")]
    pub mapping: Option<String>,
    /// Save the options for reading the log as a mapping with this name
    #[arg(long, value_name = "NAME")]
    pub save_mapping: Option<String>,
    /// Save the result, for the dashboard and as the SQL table correlation_NAME
    #[arg(long, value_name = "NAME")]
    pub save: Option<String>,
}
