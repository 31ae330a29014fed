//! What it takes to compute a set of measures.

use itertools::Itertools;
use uptake_query::Dimension;

use super::measure::Measure;

/// The select list for the sums, which are cheap and are always computed.
pub(super) const SUMS: &str = include_str!("figures.sql");
pub(super) const SESSIONS: &str = "count_ids(session_ids) AS sessions";

/// Which of the expensive aggregates a query computes.
#[derive(Clone, Copy)]
pub(super) struct MeasureSet {
    pub users: bool,
    pub tenants: bool,
    pub sessions: bool,
    percentiles: bool,
}

impl MeasureSet {
    pub fn of(measures: &[Measure]) -> Self {
        let has = |measure| measures.contains(&measure);
        Self {
            users: has(Measure::Users),
            tenants: has(Measure::Tenants),
            sessions: has(Measure::Sessions),
            percentiles: has(Measure::P50) || has(Measure::P95) || has(Measure::P99),
        }
    }

    pub fn has_distinct_counts(self) -> bool {
        self.users || self.tenants || self.sessions
    }

    /// The select lists of the aggregates other than sessions, for a query by these dimensions. Each is for
    /// one kind of rollups.
    pub fn select_lists(self, dimensions: &[Dimension]) -> Vec<String> {
        // Most users call many tools.
        let is_shared = dimensions.contains(&Dimension::Tool);
        let count = if is_shared { "count_shared_ids" } else { "count_ids" };
        let callers = [
            self.users.then(|| format!("{count}(user_ids) AS users")),
            self.tenants.then(|| format!("{count}(tenant_ids) AS tenants")),
        ];
        let callers = Some(callers.iter().flatten().join(", ")).filter(|list| !list.is_empty());
        let percentiles = self.percentiles.then(|| "percentiles(durations) AS percentiles".into());
        callers.into_iter().chain(percentiles).collect()
    }
}
