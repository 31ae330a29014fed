//! What can be asked of a project. Each is declared once, as the command's flags, the API's
//! parameters and an MCP tool's arguments, so that all three give one answer.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use strum::VariantNames;
use uptake_gates::{Gate, GateRequest};
use uptake_query::{Condition, Dimension, Filter, QueryError, Rows, Snapshot, start_sql};
use uptake_schemas::{Audience, Date, Interval, Length, Moment, Stage, Timestamp};

use crate::digest::digest;
use crate::doctor::diagnose_at;
use crate::gates::evaluate_gate;
use crate::metrics::{Measure, compute_metrics};
use crate::statement::statement;
use crate::{
    ArgumentMistakes, Diagnosis, Digest, Findings, FindingsScope, Metrics, ReleaseChoice,
    ReleaseVerdict, Releases, Statement, argument_mistakes, find,
};

/// A question that the command line, the API and the MCP endpoint can all ask.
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
    /// Start of the time range: a date in the plan's time zone, or an RFC 3339 time
    #[arg(long)]
    from: Option<Moment>,
    /// In place of --from, this long before now, such as 90m, 24h or 7d
    #[arg(long, value_name = "LENGTH", conflicts_with = "from")]
    #[serde(skip_serializing_if = "Option::is_none")]
    last: Option<Length>,
    /// End of the time range, which is not included
    #[arg(long)]
    to: Option<Moment>,
    /// Count only this server [default: the plan's server, else all]
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// Count every server, even if the plan names one
    #[arg(long, conflicts_with = "server")]
    all_servers: bool,
    /// Count only this environment. Give "" for calls that name none
    #[arg(long, value_name = "NAME")]
    environment: Option<String>,
    /// Count only this client product, such as "Claude Code"
    #[arg(long, value_name = "NAME")]
    client: Option<String>,
    /// Count only this kind of client: assistant, developer, fleet, test or unknown
    #[arg(long, value_parser = Audience::from_typed)]
    audience: Option<Audience>,
    /// Count only this tenant (customer)
    #[arg(long, value_name = "ID")]
    tenant: Option<String>,
    /// Count only this tool, by its name in the plan
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// Leave out inspectors, scanners, and what the plan marks as test traffic
    #[arg(long)]
    exclude_test: bool,
}

impl FilterArgs {
    fn filter(self, snapshot: &Snapshot) -> Result<Filter, QueryError> {
        let planned = snapshot.plan.as_ref().filter(|_| !self.all_servers);
        let chosen = [
            (Dimension::Client, self.client),
            (Dimension::Audience, self.audience.map(|it| it.to_string())),
            (Dimension::Tenant, self.tenant),
            (Dimension::Tool, self.tool),
        ];
        let conditions = chosen.into_iter().filter(|it| it.1.is_some());
        Ok(Filter {
            conditions: conditions.map(|(key, value)| Condition::Is(key, value)).collect(),
            from: Length::start(self.from, self.last, snapshot.calendar)
                .map_err(QueryError::InvalidRequest)?,
            to: self.to.map(|bound| snapshot.calendar.instant(bound)),
            server: self.server.or(planned.map(|plan| plan.server.clone())),
            environment: self.environment,
            exclude_test: self.exclude_test,
            ..Filter::default()
        })
    }
}

#[derive(Default, clap::Args, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct MetricsRequest {
    /// Break the figures down by these keys. `client` is the product, and `client_name` the name as
    /// sent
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
        let filter = Filter { include_client_side, ..filters.filter(snapshot)? };
        let selection = snapshot.select(filter)?;
        let measures = if no_distinct { &[Measure::P95] } else { Measure::ALL };
        compute_metrics(&selection, &by, measures, Timestamp::now()).await
    }
}

impl Request for FilterArgs {
    const NAME: &str = "doctor";
    type Answer = Diagnosis;

    async fn answer(self, snapshot: &Snapshot) -> Result<Diagnosis, QueryError> {
        diagnose_at(&snapshot.select(self.filter(snapshot)?)?, Timestamp::now()).await
    }
}

#[derive(Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct GateArgs {
    /// Show the verdict as it was on this date, at the stage then in force [default: today]
    #[arg(long, value_name = "DATE")]
    as_of: Option<Date>,
    /// Preview the gate of another stage
    #[arg(long, value_name = "N")]
    stage: Option<Stage>,
    /// The server to judge [default: the plan's server, else the only one]
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// The environment to judge [default: the plan's environments, else the only one]
    #[arg(long, value_name = "NAME")]
    environment: Option<String>,
}

impl GateArgs {
    pub fn request(self, snapshot: &Snapshot) -> GateRequest {
        let Self { as_of, stage, server, environment } = self;
        let now = Timestamp::now();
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

/// The first instant that `--as-of` leaves out.
fn just_after(as_of: Moment, snapshot: &Snapshot) -> Timestamp {
    match as_of {
        Moment::Day(day) => snapshot.calendar.whole(day).end(),
        Moment::Time(time) => Interval::at(time.into()).end(),
    }
}

#[derive(Default, clap::Args, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct FindingsRequest {
    /// Ignore all calls after this date or RFC 3339 time
    #[arg(long, value_name = "TIME")]
    as_of: Option<Moment>,
    /// The server to search [default: the plan's server, else each one]
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// The environment to search [default: the plan's environments, else all]
    #[arg(long, value_name = "NAME")]
    environment: Option<String>,
}

impl Request for FindingsRequest {
    const NAME: &str = "findings";
    type Answer = Findings;

    async fn answer(self, snapshot: &Snapshot) -> Result<Findings, QueryError> {
        let Self { as_of, server, environment } = self;
        let now = as_of
            .iter()
            .map(|&moment| just_after(moment, snapshot))
            .fold(Timestamp::now(), Timestamp::min);
        find(snapshot, &FindingsScope { server, environment, ..FindingsScope::at(now) }).await
    }
}

#[derive(Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct ArgumentsRequest {
    #[command(flatten)]
    #[serde(flatten)]
    filters: FilterArgs,
}

impl Request for ArgumentsRequest {
    const NAME: &str = "arguments";
    type Answer = ArgumentMistakes;

    async fn answer(self, snapshot: &Snapshot) -> Result<ArgumentMistakes, QueryError> {
        argument_mistakes(&snapshot.select(self.filters.filter(snapshot)?)?).await
    }
}

#[derive(Default, clap::Args, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DigestRequest {
    /// Any day of the week, which runs from Monday to Sunday [default: the last whole week]
    #[arg(long, value_name = "DATE")]
    pub week: Option<Date>,
    /// The server to sum up [default: the plan's server, else the only one]
    #[arg(long, value_name = "NAME")]
    pub server: Option<String>,
    /// The environment to sum up [default: the plan's environments, else all]
    #[arg(long, value_name = "NAME")]
    pub environment: Option<String>,
}

impl Request for DigestRequest {
    const NAME: &str = "digest";
    type Answer = Digest;

    async fn answer(self, snapshot: &Snapshot) -> Result<Digest, QueryError> {
        let Self { week, server, environment } = self;
        Box::pin(digest(snapshot, week.map(|date| date.0), server, environment, Timestamp::now()))
            .await
    }
}

#[derive(clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct StatementRequest {
    /// The tenant (customer) whose statement it is
    #[arg(long, value_name = "ID")]
    tenant: String,
    /// Start of the period: a date in the plan's time zone, or an RFC 3339 time
    #[arg(long)]
    from: Option<Moment>,
    /// In place of --from, this long before now, such as 90m, 24h or 7d
    #[arg(long, value_name = "LENGTH", conflicts_with = "from")]
    last: Option<Length>,
    /// End of the period, which is not included
    #[arg(long)]
    to: Option<Moment>,
    /// Only this server [default: the plan's server, else all]
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// Every server, even if the plan names one
    #[arg(long, conflicts_with = "server")]
    #[serde(default)]
    all_servers: bool,
    /// Only this environment
    #[arg(long, value_name = "NAME")]
    environment: Option<String>,
}

impl Request for StatementRequest {
    const NAME: &str = "statement";
    type Answer = Statement;

    async fn answer(self, snapshot: &Snapshot) -> Result<Statement, QueryError> {
        let Self { tenant, from, last, to, server, all_servers, environment } = self;
        let filter = FilterArgs {
            from,
            last,
            to,
            server,
            all_servers,
            environment,
            ..FilterArgs::default()
        };
        statement(snapshot, &tenant, &filter.filter(snapshot)?).await
    }
}

#[derive(Clone, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CompareRequest {
    /// The version to judge [default: the newest]
    #[arg(long, value_name = "VERSION")]
    pub candidate: Option<String>,
    /// The version to compare it with [default: the one that served most calls before it]
    #[arg(long, value_name = "VERSION")]
    baseline: Option<String>,
    /// In place of two versions, judge the latest change of this tool's description or schema
    #[arg(long, value_name = "TOOL", conflicts_with_all = ["candidate", "baseline"])]
    change: Option<String>,
    /// Ignore all calls after this date or RFC 3339 time
    #[arg(long, value_name = "TIME")]
    pub as_of: Option<Moment>,
    /// Leave out the candidate's calls before this date or RFC 3339 time
    #[arg(long)]
    from: Option<Moment>,
    /// In place of --from, this long before now, such as 90m, 24h or 7d
    #[arg(long, value_name = "LENGTH", conflicts_with = "from")]
    last: Option<Length>,
    /// The server to judge [default: the plan's server, else the only one]
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// The environment to judge [default: the plan's environments, else the only one]
    #[arg(long, value_name = "NAME")]
    environment: Option<String>,
}

impl Request for CompareRequest {
    const NAME: &str = "compare";
    type Answer = ReleaseVerdict;

    async fn answer(self, snapshot: &Snapshot) -> Result<ReleaseVerdict, QueryError> {
        let Self { candidate, baseline, change, as_of, from, last, server, environment } = self;
        let from =
            Length::start(from, last, snapshot.calendar).map_err(QueryError::InvalidRequest)?;
        let until = as_of.map(|moment| just_after(moment, snapshot));
        let releases = Releases::of(snapshot, server, environment, until).await?;
        releases.compare(&ReleaseChoice { candidate, baseline, change, from }).await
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
