//! What needs attention. This gathers the calls, `uptake-findings` searches them, and the files here put
//! each kind of finding into words.

mod beside;
mod duplicate_writes;
mod latest;
mod mistakes;
mod rises;
mod runaways;
mod silent_tenants;
mod telemetry;
mod traffic;
mod watched;

use std::time::Duration;

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uptake_findings::{
    CarriedField, Customers, Finding, FindingState, error_rises, lost_fields, slowdowns,
};
use uptake_query::{Filter, QueryError, Snapshot, compute, why_empty};
use uptake_schemas::{DAY, Timestamp};

pub(crate) use telemetry::FALLEN_SILENT;
use watched::Watched;

/// The most servers that are searched at once.
const MAX_SERVERS: usize = 10;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Findings {
    /// Later calls were ignored.
    pub as_of: DateTime<Utc>,
    #[schemars(with = "String")]
    pub timezone: chrono_tz::Tz,
    /// The most important first. Those that are fixed come last.
    pub findings: Vec<Finding>,
    /// What could not be looked for, and why.
    pub notes: Vec<String>,
    /// Whether there are calls enough to know what is usual. If not, an empty list proves nothing.
    pub has_history: bool,
    /// How many findings a page has left out, because they are about other calls than its filters.
    #[serde(skip)]
    pub hidden: usize,
}

impl Findings {
    /// How many are not fixed.
    pub fn open(&self) -> usize {
        self.findings.iter().filter(|it| it.state != FindingState::Fixed).count()
    }

    /// What to say where none is open.
    pub fn all_clear(&self) -> &'static str {
        match self.has_history {
            true => "Nothing needs attention.",
            false => "There are too few calls so far to tell whether anything needs attention.",
        }
    }
}

/// Whose calls to search, and when.
#[derive(Clone)]
pub struct FindingsScope {
    /// By default the plan's server, else each server in turn.
    pub server: Option<String>,
    /// By default the plan's environments, else all together.
    pub environment: Option<String>,
    pub now: Timestamp,
    /// How long a finding is still listed once it is fixed.
    pub lately: Duration,
}

impl FindingsScope {
    pub fn at(now: Timestamp) -> Self {
        Self { server: None, environment: None, now, lately: DAY }
    }

    fn servers(&self, snapshot: &Snapshot) -> Vec<String> {
        let named = self.server.clone().or_else(|| Some(snapshot.plan.as_ref()?.server.clone()));
        named.map_or_else(|| snapshot.servers(), |only| vec![only])
    }
}

pub async fn find(snapshot: &Snapshot, scope: &FindingsScope) -> Result<Findings, QueryError> {
    let mut all = Findings {
        as_of: scope.now.to_utc(),
        findings: Vec::new(),
        notes: Vec::new(),
        has_history: false,
        hidden: 0,
        timezone: snapshot.calendar.0,
    };
    let servers = scope.servers(snapshot);
    if servers.len() > MAX_SERVERS {
        all.notes.push(format!(
            "Only the first {MAX_SERVERS} of {} servers were searched. To search another, name it.",
            servers.len()
        ));
    }
    for server in servers.iter().take(MAX_SERVERS) {
        let watched = Watched::new(snapshot, server, scope).await?;
        all.notes.extend(watched.notes());
        all.findings.extend(Box::pin(search(&watched)).await?);
        all.has_history |= watched.has_history().await?;
    }
    if !all.has_history {
        let filter = Filter {
            server: servers.first().cloned(),
            environment: scope.environment.clone(),
            ..Filter::default()
        };
        all.notes.extend(why_empty(&snapshot.select(filter)?, 0).await?);
    }
    Finding::rank(&mut all.findings);
    Ok(all)
}

async fn search(watched: &Watched<'_>) -> Result<Vec<Finding>, QueryError> {
    if watched.calls_seen() == 0 {
        return telemetry::long_silence(watched).await;
    }
    let of_history = async {
        let (reserved, customers) = traffic::read(watched).await?;
        let [for_errors, for_latency] = [reserved.clone(), reserved.clone()];
        let (rises, slowdowns) = futures::try_join!(
            compute(move || error_rises(&for_errors.traffic)),
            compute(move || slowdowns(&for_latency.traffic)),
        )?;
        Ok((reserved, customers, rises, slowdowns))
    };
    let ((reserved, customers, mut rises, slowdowns), mistakes, of_latest_calls) =
        futures::try_join!(of_history, mistakes::find(watched), latest::find(watched))?;
    rises.retain(|rise| watched.lists(rise) && !mistakes.iter().any(|it| it.explains(rise)));
    let lost = lost_fields(&reserved.traffic);

    let mut findings = telemetry::find(watched, &reserved.traffic, &lost);
    findings.extend(rises::of_errors(watched, rises).await?);
    findings.extend(rises::of_latency(watched, slowdowns).await?);
    // Where calls have stopped naming their tenant, a tenant only seems silent.
    if !lost.iter().any(|it| it.field == CarriedField::Tenant && watched.is_listed(it.until)) {
        findings.extend(silent_tenants::find(watched, &customers).await?);
    }
    findings.extend(mistakes.into_iter().map(|it| it.finding).chain(of_latest_calls));
    beside::add_changes(watched, &mut findings).await?;
    Ok(findings)
}

/// One server's tenants by day, and the tenants that a rise in errors names now.
pub(crate) async fn tenant_histories(
    snapshot: &Snapshot,
    scope: &FindingsScope,
) -> Result<Vec<(Customers, Vec<String>)>, QueryError> {
    let mut histories = Vec::new();
    for server in scope.servers(snapshot).iter().take(MAX_SERVERS) {
        let (reserved, customers) =
            traffic::read(&Watched::new(snapshot, server, scope).await?).await?;
        // Only a rise that names a tenant is wanted here.
        let rises = match reserved.traffic.names_a_tenant() {
            true => compute(move || error_rises(&reserved.traffic)).await?,
            false => Vec::new(),
        };
        let open = rises.into_iter().filter(|rise| rise.until.is_none());
        histories.push((customers, open.filter_map(|rise| rise.slice.tenant).collect()));
    }
    Ok(histories)
}
