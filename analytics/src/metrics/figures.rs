use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The figures that take more than a sum, each with its SQL, and the SQL that merges its lists.
const COSTLY: [(&[&str], &str, &str); 4] = [
    (&["users"], "count_ids(one_user, user_ids) AS users", "ids(one_user, user_ids) AS user_ids"),
    (
        &["tenants"],
        "count_ids(one_tenant, tenant_ids) AS tenants",
        "ids(one_tenant, tenant_ids) AS tenant_ids",
    ),
    (
        &["sessions"],
        "count_ids(one_session, session_ids) AS sessions",
        "ids(one_session, session_ids) AS session_ids",
    ),
    (
        &["p50_ms", "p95_ms", "p99_ms"],
        "percentiles(one_duration, weight, durations) AS percentiles",
        "buckets(one_duration, weight, durations) AS durations",
    ),
];

/// Which of those to compute.
#[derive(Clone, Copy)]
pub(crate) struct MeasureSet([bool; COSTLY.len()]);

impl MeasureSet {
    pub const ALL: Self = Self([true; COSTLY.len()]);

    pub fn among(figures: &[&str]) -> Self {
        Self(COSTLY.map(|(names, ..)| names.iter().any(|name| figures.contains(name))))
    }

    pub(super) fn has_distinct(self) -> bool {
        self.0[..3].contains(&true)
    }

    pub(super) fn is_within(self, other: Self) -> bool {
        self.0.iter().zip(other.0).all(|(own, other)| other || !own)
    }

    pub(super) fn lists(self) -> impl Iterator<Item = &'static str> {
        COSTLY.iter().zip(self.0).filter(|it| it.1).map(|it| it.0.2)
    }

    /// The aggregates over tallies that fill [`Sums`].
    pub(super) fn aggregates(self) -> String {
        let chosen = COSTLY.iter().zip(self.0).filter(|it| it.1).map(|it| it.0.1);
        Vec::from_iter(chosen.chain([include_str!("figures.sql")])).join(", ")
    }
}

#[derive(Debug, Default, Deserialize)]
pub(super) struct Sums {
    calls: Option<f64>,
    errors: Option<f64>,
    protocol_errors: Option<f64>,
    writes: Option<f64>,
    unclassified: Option<f64>,
    needing_tier: Option<f64>,
    users: Option<u64>,
    tenants: Option<u64>,
    sessions: Option<u64>,
    #[serde(default)]
    percentiles: Vec<f64>,
    total_ms: Option<f64>,
    total_downstream_ms: Option<f64>,
    with_duration: Option<f64>,
    with_client: Option<f64>,
    with_user: Option<f64>,
    erased: Option<f64>,
    with_session: Option<f64>,
    with_errors_visible: Option<f64>,
    seen: u64,
    heaviest: Option<f64>,
}

/// Counts are weighted by sampling. A rate is `None` when it would divide by zero.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Figures {
    pub calls: u64,
    pub errors: u64,
    pub error_rate: Option<f64>,
    pub writes: u64,
    pub write_share: Option<f64>,
    pub unclassified: u64,
    /// Like `sessions` and `tenants`, null only if it was not asked for.
    pub users: Option<u64>,
    pub sessions: Option<u64>,
    pub p50_ms: Option<f64>,
    pub p95_ms: Option<f64>,
    pub p99_ms: Option<f64>,
    pub tenants: Option<u64>,
    /// Of all selected calls.
    pub share: Option<f64>,
    pub tool_errors: u64,
    pub protocol_errors: u64,
    /// The mean time that a call spent downstream.
    pub downstream_ms: Option<f64>,
    pub downstream_share: Option<f64>,
    pub calls_with_duration: u64,
    pub calls_with_client: u64,
    pub calls_with_user: u64,
    pub calls_with_errors_visible: u64,
    /// The calls really received, before weighting.
    pub calls_seen: u64,
    pub estimated: bool,
    /// The unclassified calls, less callers' mistakes: a guessed name needs no tier.
    #[serde(skip)]
    pub needing_tier: u64,
    #[serde(skip)]
    pub calls_with_session: u64,
    /// Those without a user whose caller was erased.
    #[serde(skip)]
    pub calls_erased: u64,
}

impl Sums {
    pub fn of_no_call(measures: MeasureSet) -> Self {
        let [users, tenants, sessions, _] = measures.0.map(|is_asked| is_asked.then_some(0));
        Self { users, tenants, sessions, ..Self::default() }
    }

    pub fn calls(&self) -> f64 {
        self.calls.unwrap_or(0.0)
    }

    pub fn figures(&self, all_calls: f64) -> Figures {
        let whole = |sum: Option<f64>| sum.unwrap_or(0.0).round() as u64;
        let ratio = |part: Option<f64>, of: Option<f64>| Some(part? / of.filter(|&of| of > 0.0)?);
        let rate = |sum: Option<f64>| ratio(sum.or(Some(0.0)), self.calls);
        let percentile = |index: usize| self.percentiles.get(index).copied();
        Figures {
            calls: whole(self.calls),
            errors: whole(self.errors),
            error_rate: rate(self.errors),
            writes: whole(self.writes),
            write_share: rate(self.writes),
            unclassified: whole(self.unclassified),
            needing_tier: whole(self.needing_tier),
            users: self.users,
            sessions: self.sessions,
            p50_ms: percentile(0),
            p95_ms: percentile(1),
            p99_ms: percentile(2),
            tenants: self.tenants,
            share: ratio(Some(self.calls()), Some(all_calls)),
            tool_errors: whole(self.errors).saturating_sub(whole(self.protocol_errors)),
            protocol_errors: whole(self.protocol_errors),
            downstream_ms: ratio(self.total_downstream_ms, self.with_duration),
            downstream_share: ratio(self.total_downstream_ms, self.total_ms),
            calls_with_duration: whole(self.with_duration),
            calls_with_client: whole(self.with_client),
            calls_with_session: whole(self.with_session),
            calls_erased: whole(self.erased),
            calls_with_user: whole(self.with_user),
            calls_with_errors_visible: whole(self.with_errors_visible),
            calls_seen: self.seen,
            estimated: self.heaviest > Some(1.0),
        }
    }
}
