//! What can be asked of a project. Each is declared once, as the command's flags, the API's
//! parameters and an MCP tool's arguments, so that all three give one answer.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use strum::VariantNames;
use uptake_gates::{Gate, GateRequest};
use uptake_query::{Condition, Dimension, Filter, QueryError, Rows, Snapshot, start_sql};
use uptake_schemas::{Audience, Date, Moment, Stage, Timestamp};

use crate::doctor::diagnose_at;
use crate::gates::evaluate_gate;
use crate::metrics::{Measure, compute_metrics};
use crate::{Diagnosis, Metrics};

pub trait Request: Serialize + DeserializeOwned + JsonSchema + Send + 'static {
    /// The last part of its path in the API.
    const NAME: &str;
    type Answer: Serialize + JsonSchema;

    fn answer(
        self,
        snapshot: &Snapshot,
    ) -> impl Future<Output = Result<Self::Answer, QueryError>> + Send;
}

#[derive(Default, clap::Args, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct FilterArgs {
    /// The first instant: a date in the plan's time zone, or an RFC 3339 time
    #[arg(long)]
    from: Option<Moment>,
    /// The first instant left out
    #[arg(long)]
    to: Option<Moment>,
    /// [default: the plan's server, else all]
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// Every server, though the plan names one
    #[arg(long, conflicts_with = "server")]
    all_servers: bool,
    /// One environment; "" for calls that name none
    #[arg(long, value_name = "NAME")]
    environment: Option<String>,
    /// One client product
    #[arg(long, value_name = "NAME")]
    client: Option<String>,
    /// assistant, developer, fleet, test or unknown
    #[arg(long, value_parser = Audience::from_typed)]
    audience: Option<Audience>,
    #[arg(long, value_name = "ID")]
    tenant: Option<String>,
    /// By its name in the plan
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// Leave out inspectors, scanners, and what the plan marks as test traffic
    #[arg(long)]
    exclude_test: bool,
}

impl FilterArgs {
    fn filter(self, snapshot: &Snapshot) -> Filter {
        let planned = snapshot.plan.as_ref().filter(|_| !self.all_servers);
        let chosen = [
            (Dimension::Client, self.client),
            (Dimension::Audience, self.audience.map(|it| it.to_string())),
            (Dimension::Tenant, self.tenant),
            (Dimension::Tool, self.tool),
        ];
        let conditions = chosen.into_iter().filter(|it| it.1.is_some());
        Filter {
            conditions: conditions.map(|(key, value)| Condition::Is(key, value)).collect(),
            from: self.from.map(|bound| snapshot.calendar.instant(bound)),
            to: self.to.map(|bound| snapshot.calendar.instant(bound)),
            server: self.server.or(planned.map(|plan| plan.server.clone())),
            environment: self.environment,
            exclude_test: self.exclude_test,
            ..Filter::default()
        }
    }
}

#[derive(Default, clap::Args, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct MetricsRequest {
    /// Break the figures down; `client` is the product, `client_name` the name as sent
    #[arg(long, value_name = "KEY[,KEY]", value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(Dimension::VARIANTS).try_map(|it| it.parse::<Dimension>()))]
    pub by: Vec<Dimension>,
    #[command(flatten)]
    #[serde(flatten)]
    pub filters: FilterArgs,
    /// Also count calls that only a client or gateway saw
    #[arg(long)]
    pub include_client_side: bool,
    /// Leave out users, tenants and sessions, which take most of the time
    #[arg(long)]
    pub no_distinct: bool,
}

impl Request for MetricsRequest {
    const NAME: &str = "metrics";
    type Answer = Metrics;

    async fn answer(self, snapshot: &Snapshot) -> Result<Metrics, QueryError> {
        let Self { by, filters, include_client_side, no_distinct } = self;
        let filter = Filter { include_client_side, ..filters.filter(snapshot) };
        let selection = snapshot.select(filter)?;
        let measures = if no_distinct { &[Measure::P95] } else { Measure::ALL };
        compute_metrics(&selection, &by, measures, Timestamp::now()).await
    }
}

impl Request for FilterArgs {
    const NAME: &str = "doctor";
    type Answer = Diagnosis;

    async fn answer(self, snapshot: &Snapshot) -> Result<Diagnosis, QueryError> {
        diagnose_at(&snapshot.select(self.filter(snapshot))?, Timestamp::now()).await
    }
}

#[derive(Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct GateArgs {
    /// Judge the whole days before this date, at the stage then in force [default: today]
    #[arg(long, value_name = "DATE")]
    as_of: Option<Date>,
    /// Preview another stage
    #[arg(long, value_name = "N")]
    stage: Option<Stage>,
    /// [default: the plan's server, else the only one]
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// [default: the plan's environments, else the only one]
    #[arg(long, value_name = "NAME")]
    environment: Option<String>,
}

impl GateArgs {
    pub fn request(self, snapshot: &Snapshot) -> GateRequest {
        let (Self { as_of, stage, server, environment }, now) = (self, Timestamp::now());
        let as_of = as_of.map_or(snapshot.calendar.day_of(now), |date| date.0);
        GateRequest { as_of, now, stage, server, environment, ..GateRequest::default() }
    }
}

#[derive(clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct GatesRequest {
    #[command(flatten)]
    #[serde(flatten)]
    gate: GateArgs,
    /// Run only these checks
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    #[serde(default)]
    check: Vec<String>,
}

impl Request for GatesRequest {
    const NAME: &str = "gates";
    type Answer = Gate;

    async fn answer(self, snapshot: &Snapshot) -> Result<Gate, QueryError> {
        evaluate_gate(snapshot, &GateRequest { checks: self.check, ..self.gate.request(snapshot) })
            .await
    }
}

#[derive(clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct SqlRequest {
    /// One statement over `calls`, `requests` and `spans`. `DESCRIBE calls` lists a table's columns
    pub query: String,
}

impl Request for SqlRequest {
    const NAME: &str = "sql";
    type Answer = Rows;

    async fn answer(self, snapshot: &Snapshot) -> Result<Rows, QueryError> {
        Ok(start_sql(snapshot, &self.query, None).await?.first(usize::MAX).await?.0)
    }
}
