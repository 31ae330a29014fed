//! Every tenant, with how it compares with its own past.

use std::cmp::Reverse;

use chrono::{DateTime, Utc};
use datafusion::prelude::*;
use foldhash::HashMap;
use itertools::Itertools;
use serde::Deserialize;
use uptake_findings::{CustomerState, Customers, Standing, TenantDay};
use uptake_query::{Condition, QueryError, Selection};
use uptake_schemas::{DAY, Timestamp};

use super::{count_all, count_where};
use crate::findings::{FindingsScope, tenant_histories};

/// The most tenants that are listed. They are those with the most calls.
pub const MAX_CUSTOMERS: usize = 50_000;

/// One tenant. Its counts are of the selection's range, and its times of all stored time.
pub struct Customer {
    pub tenant: String,
    pub state: CustomerState,
    pub calls: u64,
    pub errors: u64,
    /// It is unknown if no call names one.
    pub users: Option<u64>,
    /// Its calls of tools that the plan marks as deprecated.
    pub deprecated: u64,
    /// Its calls in the last 7 whole days, and in the 7 before if those are stored.
    pub last_week: u64,
    pub week_before: Option<u64>,
    pub first_call: DateTime<Utc>,
    pub last_call: DateTime<Utc>,
}

#[derive(Deserialize)]
struct Lifetime {
    tenant: String,
    first: DateTime<Utc>,
    last: DateTime<Utc>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Counts {
    tenant: String,
    calls: u64,
    errors: u64,
    users: Option<u64>,
}

/// Whether at least half of a tenant's last calls failed, and those are recent and not too few.
fn mostly_fails(days: &[TenantDay], now: Timestamp) -> bool {
    let last = days.iter().rev().take(2).filter(|day| now < day.last + DAY * 7);
    let mut totals = last.scan((0.0, 0.0), |(calls, errors), day| {
        (*calls, *errors) = (*calls + day.calls, *errors + day.errors);
        Some((*calls, *errors))
    });
    totals.find(|(calls, _)| *calls >= 20.0).is_some_and(|(calls, errors)| 2.0 * errors >= calls)
}

/// A tenant's standing on all the servers together. The state is the one that needs most attention.
fn standing(
    histories: &[(Customers, Vec<String>)],
    tenant: &str,
    first_call: Option<Timestamp>,
    now: Timestamp,
) -> Standing {
    let of_server = |(customers, failing): &(Customers, Vec<String>)| {
        let days = customers.days_of(tenant)?;
        Some(customers.standing(
            days,
            first_call,
            failing.iter().any(|it| it == tenant) || mostly_fails(days, now),
            now,
        ))
    };
    let together = |one: Standing, other: Standing| Standing {
        state: one.state.min(other.state),
        last_week: one.last_week + other.last_week,
        week_before: one.week_before.zip(other.week_before).map(|(one, other)| one + other),
    };
    let long_gone =
        Standing { state: CustomerState::Fading, last_week: 0.0, week_before: Some(0.0) };
    histories.iter().filter_map(of_server).reduce(together).unwrap_or(long_gone)
}

/// The tenants that ever had a call under the selection's filters and whose id contains `search`, as of `now`.
/// Those that need attention come first, and then those with the most calls.
pub async fn customers(
    selection: &Selection<'_>,
    search: &str,
    now: Timestamp,
) -> Result<Vec<Customer>, QueryError> {
    let Selection { snapshot, filter } = selection;
    let matches = match search.trim().to_lowercase() {
        search if search.is_empty() => col("has_tenant"),
        search => contains(lower(col("tenant_id")), lit(search)),
    };
    let ever =
        selection.without(|it| it.is_of_time() || it.is_ranking())?.during(None, filter.to)?;
    let lifetimes = format!(
        "SELECT tenant_id AS tenant, min(time) AS first, max(last_time) AS last FROM selected
         GROUP BY 1 ORDER BY sum(weight) DESC, 1 LIMIT {MAX_CUSTOMERS}"
    );
    let counts = format!(
        "SELECT tenant_id AS tenant, {} AS calls, {} AS errors, nullif(count_ids(user_ids), 0) AS users FROM selected GROUP BY 1",
        count_all(),
        count_where("status <> 'ok'")
    );
    let deprecated = async {
        let planned = snapshot
            .plan
            .iter()
            .flat_map(|plan| &plan.tools)
            .filter(|(_, tool)| tool.deprecated.is_some());
        let mut uses = Vec::<Counts>::new();
        for name in planned.map(|(name, _)| name.clone()).collect_vec() {
            let of_tool =
                selection.and(Condition::Is(uptake_query::Dimension::Tool, Some(name)))?;
            let sql = format!(
                "SELECT tenant_id AS tenant, {} AS calls FROM selected GROUP BY 1",
                count_all()
            );
            uses.extend(
                of_tool.fetch(of_tool.call_rollups()?.filter(matches.clone())?, &sql).await?,
            );
        }
        Ok(uses.into_iter().map(|it| (it.tenant, it.calls)).into_grouping_map().sum())
    };
    let scope = FindingsScope {
        server: filter.server.clone(),
        environment: filter.environment.clone(),
        ..FindingsScope::at(now)
    };
    let (lifetimes, counts, deprecated, histories) = futures::try_join!(
        ever.fetch::<Lifetime>(ever.call_rollups()?.filter(matches.clone())?, &lifetimes),
        selection.fetch::<Counts>(selection.call_rollups()?.filter(matches.clone())?, &counts),
        deprecated,
        tenant_histories(snapshot, &scope),
    )?;

    let mut counts = HashMap::from_iter(counts.into_iter().map(|it| (it.tenant.clone(), it)));
    // A tenant that was there within a week of the first stored call may be far older.
    let known_from = snapshot.extent(filter.server.as_deref(), now).map(|it| it.first + DAY * 7);
    let customer = |Lifetime { tenant, first, last }| {
        let first_call = Some(Timestamp::from(first)).filter(|&first| Some(first) > known_from);
        let Standing { state, last_week, week_before } =
            standing(&histories, &tenant, first_call, now);
        let Counts { calls, errors, users, .. } = counts.remove(&tenant).unwrap_or_default();
        Customer {
            deprecated: deprecated.get(&tenant).copied().unwrap_or(0),
            last_week: last_week.round() as u64,
            week_before: week_before.map(|calls| calls.round() as u64),
            first_call: first,
            last_call: last,
            tenant,
            state,
            calls,
            errors,
            users,
        }
    };
    let all = lifetimes.into_iter().map(customer);
    Ok(all.sorted_by_key(|it| (it.state.min(CustomerState::Fading), Reverse(it.calls))).collect())
}
