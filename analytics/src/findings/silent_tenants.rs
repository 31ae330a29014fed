//! Findings of customers who have stopped calling.

use itertools::Itertools;
use serde::Deserialize;
use uptake_findings::{Customers, Finding, FindingKind, Slice};
use uptake_query::{Condition, Dimension, QueryError};
use uptake_schemas::{DAY, percent, plural};

use super::watched::Watched;

/// The most silent tenants that are findings. The Customers page has them all.
const MAX_TENANTS: usize = 10;

pub(super) async fn find(
    watched: &Watched<'_>,
    customers: &Customers,
) -> Result<Vec<Finding>, QueryError> {
    #[derive(Default, Deserialize)]
    struct Counted {
        users: u64,
    }
    let silences = customers.iter().filter_map(|(tenant, days)| {
        Some((tenant, customers.silence(days, watched.now - watched.lately)?))
    });
    // After that long, it is a customer who has left. The Customers page still shows that.
    let recent = silences.filter(|(_, silence)| silence.since >= watched.start);
    let largest = recent.k_largest_by(MAX_TENANTS, |one, other| {
        one.1.share.total_cmp(&other.1.share).then(other.0.cmp(one.0))
    });
    let (calendar, mut findings) = (watched.history.snapshot.calendar, Vec::new());
    for (tenant, silence) in largest.collect_vec() {
        let last_day = calendar.whole(calendar.day_of(silence.since));
        let last_week = watched
            .between(calendar.start_of(calendar.day_of(silence.since - DAY * 6)), last_day.end())?;
        let own = last_week.and(Condition::Is(Dimension::Tenant, Some(tenant.into())))?;
        let Counted { users } = own
            .fetch_one(own.call_rollups()?, "SELECT count_ids(user_ids) AS users FROM selected")
            .await?;

        let slice = Slice { tenant: Some(tenant.into()), ..Slice::default() };
        let mut finding =
            watched.finding(FindingKind::TenantSilent, slice, silence.since, silence.until);
        let days = silence.until.unwrap_or(watched.now).0.abs_diff(silence.since.0)
            / DAY.as_nanos() as u64;
        finding.summary = format!(
            "The tenant {tenant} {} no call for {}. Before that it made about {} a day, which was {} of tenants' calls.",
            if silence.until.is_some() { "made" } else { "has made" },
            plural(days, "day"),
            plural(silence.daily_calls.round() as u64, "call"),
            percent(silence.share, None),
        );
        finding.next = "Ask the customer. Their credentials may have expired, or their gateway may be blocking the server.".into();
        finding.link = watched.link_around("tenant", [("tenant", tenant)], silence.since);
        findings.push(Finding { callers: users.max(1), ..finding });
    }
    Ok(findings)
}
