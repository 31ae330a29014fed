//! The row that a query of figures returns, and the figures that follow from it.

use serde::Deserialize;

use super::figures::Figures;
use super::measure_set::MeasureSet;

/// The columns of `figures.sql`, and the expensive aggregates that were asked for.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Sums {
    calls: Option<f64>,
    errors: Option<f64>,
    protocol_errors: Option<f64>,
    writes: Option<f64>,
    unclassified: Option<f64>,
    needing_tier: Option<f64>,
    users: Option<u64>,
    tenants: Option<u64>,
    pub sessions: Option<u64>,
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
    is_sampled: Option<bool>,
}

impl Sums {
    /// The sums of no calls. The distinct counts that were not asked for stay unknown.
    pub fn of_no_call(measures: MeasureSet) -> Self {
        Self {
            users: measures.users.then_some(0),
            tenants: measures.tenants.then_some(0),
            sessions: measures.sessions.then_some(0),
            ..Self::default()
        }
    }

    /// Takes the expensive aggregates of another query of the same calls. Sessions are added, since they
    /// may be counted a part at a time.
    pub fn absorb(&mut self, other: Self) {
        self.users = other.users.or(self.users);
        self.tenants = other.tenants.or(self.tenants);
        self.sessions =
            other.sessions.into_iter().chain(self.sessions).reduce(|one, more| one + more);
        self.percentiles.extend(other.percentiles);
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
            estimated: self.is_sampled == Some(true),
        }
    }
}
