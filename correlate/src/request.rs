//! What a correlation can be asked, as the command's flags and the API's parameters.

use datafusion::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uptake_gateway_logs::Mapping;
use uptake_schemas::Moment;

/// Whose calls the gateway should have seen.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Scope {
    /// The customer whose gateway it is
    #[arg(long, value_name = "ID")]
    pub tenant: Option<String>,
    /// Their users, where calls name no tenant
    #[arg(long, value_name = "ID[,ID]", value_delimiter = ',')]
    pub user: Vec<String>,
    /// The sessions that have a call matched by an id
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

    pub(crate) fn holds(&self) -> Expr {
        self.tests().map(|it| it.1).reduce(Expr::and).unwrap_or(lit(false))
    }

    /// A call that was refused before sign-in names nobody.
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
    /// [default: the plan's server, else all]
    #[arg(long, value_name = "NAME")]
    pub server: Option<String>,
    /// One environment; "" for calls that name none
    #[arg(long, value_name = "NAME")]
    pub environment: Option<String>,
    /// The gateway's clock less ours, to within 2 seconds [default: estimated]
    #[arg(long, value_name = "MS", allow_negative_numbers = true)]
    pub clock_offset_ms: Option<i32>,
    /// In place of a file, the spans that this service has sent to the collector
    #[arg(long, value_name = "NAME")]
    pub gateway_service: Option<String>,
    /// Leave out earlier records: a date in the plan's time zone, or an RFC 3339 time
    #[arg(long)]
    pub from: Option<Moment>,
    /// Leave out the records from this time on
    #[arg(long)]
    pub to: Option<Moment>,
    #[command(flatten)]
    #[serde(flatten)]
    pub reading: Mapping,
    /// Read the log as this saved mapping says, where no other option does
    #[arg(long, value_name = "NAME")]
    pub mapping: Option<String>,
    /// Keep the options that say how to read the log under this name
    #[arg(long, value_name = "NAME")]
    pub save_mapping: Option<String>,
    /// Keep the result, on the dashboard and as the SQL table correlation_NAME
    #[arg(long, value_name = "NAME")]
    pub save: Option<String>,
}
