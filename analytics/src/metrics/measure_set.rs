//! What it takes to compute a set of measures.

use super::measure::Measure;

/// Which of the expensive aggregates a query computes. Sums are cheap, and are always computed.
#[derive(Clone, Copy)]
pub(super) struct MeasureSet {
    pub users: bool,
    pub tenants: bool,
    pub sessions: bool,
    percentiles: bool,
}

/// The SQL of one expensive aggregate over rollups.
struct Aggregate {
    /// Gives the figure itself.
    result: &'static str,
    /// Merges rollups into one that can be aggregated again.
    merge: &'static str,
}

const USERS: Aggregate = Aggregate {
    result: "count_ids(one_user, user_ids) AS users",
    merge: "ids(one_user, user_ids) AS user_ids",
};
const TENANTS: Aggregate = Aggregate {
    result: "count_ids(one_tenant, tenant_ids) AS tenants",
    merge: "ids(one_tenant, tenant_ids) AS tenant_ids",
};
const SESSIONS: Aggregate = Aggregate {
    result: "count_ids(one_session, session_ids) AS sessions",
    merge: "ids(one_session, session_ids) AS session_ids",
};
const PERCENTILES: Aggregate = Aggregate {
    result: "percentiles(one_duration, weight, durations) AS percentiles",
    merge: "buckets(one_duration, weight, durations) AS durations",
};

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

    pub fn is_subset_of(self, other: Self) -> bool {
        self.aggregates()
            .all(|own| other.aggregates().any(|aggregate| aggregate.result == own.result))
    }

    fn aggregates(self) -> impl Iterator<Item = Aggregate> {
        let chosen = [
            self.users.then_some(USERS),
            self.tenants.then_some(TENANTS),
            self.sessions.then_some(SESSIONS),
            self.percentiles.then_some(PERCENTILES),
        ];
        chosen.into_iter().flatten()
    }

    /// The select list that merges the chosen aggregates' states.
    pub fn merge_sql(self) -> impl Iterator<Item = &'static str> {
        self.aggregates().map(|aggregate| aggregate.merge)
    }

    /// The select list over rollups whose columns are the fields of [`Sums`](super::sums::Sums).
    pub fn select_sql(self) -> String {
        let expensive = self.aggregates().map(|aggregate| aggregate.result);
        Vec::from_iter(expensive.chain([include_str!("figures.sql")])).join(", ")
    }
}
