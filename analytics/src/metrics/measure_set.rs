//! What it takes to compute a set of measures.

use super::measure::Measure;

/// The select list for the sums, which are cheap and are always computed.
pub(super) const SUMS: &str = include_str!("figures.sql");
pub(super) const SESSIONS: &str = "count_sessions(session_ids) AS sessions";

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

    /// The select lists of the aggregates other than sessions. Each is for one kind of rollups.
    pub fn select_lists(self) -> impl Iterator<Item = &'static str> {
        let callers = match (self.users, self.tenants) {
            (true, true) => Some("count_ids(user_ids) AS users, count_ids(tenant_ids) AS tenants"),
            (true, false) => Some("count_ids(user_ids) AS users"),
            (false, true) => Some("count_ids(tenant_ids) AS tenants"),
            (false, false) => None,
        };
        callers
            .into_iter()
            .chain(self.percentiles.then_some("percentiles(durations) AS percentiles"))
    }
}
