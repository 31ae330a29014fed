//! The figures that can be asked for by name, and what each takes to compute.

use serde_json::{Value, json};
use strum::VariantArray;

use super::figures::Figures;

/// One figure of a set of calls.
#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Measure {
    Calls,
    /// The share of all selected calls.
    Share,
    Succeeded,
    Errors,
    ErrorRate,
    Writes,
    WriteShare,
    /// The calls of tools with no tier.
    Unclassified,
    Users,
    Tenants,
    Sessions,
    #[strum(serialize = "p50_ms")]
    P50,
    #[strum(serialize = "p95_ms")]
    P95,
    #[strum(serialize = "p99_ms")]
    P99,
    /// The share of the calls' time that was spent in downstream requests.
    DownstreamShare,
}

impl Measure {
    pub const ALL: &[Self] = Self::VARIANTS;

    /// The measure's name in JSON and CSV.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The measure's value, or null if the calls do not carry what it is made of. For example, calls
    /// with no `user.id` have an unknown number of users, and not zero.
    pub fn value(self, figures: &Figures) -> Value {
        let distinct =
            |count: Option<u64>| json!(count.filter(|&count| count > 0 || figures.calls == 0));
        let knows_tiers = figures.calls == 0 || figures.unclassified < figures.calls;
        match self {
            Self::Calls => json!(figures.calls),
            Self::Share => json!(figures.share),
            Self::Succeeded => json!(figures.calls.saturating_sub(figures.errors)),
            Self::Errors => json!(figures.errors),
            Self::ErrorRate => json!(figures.error_rate),
            Self::Writes => json!(knows_tiers.then_some(figures.writes)),
            Self::WriteShare => json!(figures.write_share.filter(|_| knows_tiers)),
            Self::Unclassified => json!(figures.unclassified),
            Self::Users => distinct(figures.users),
            Self::Tenants => distinct(figures.tenants),
            Self::Sessions => distinct(figures.sessions),
            Self::P50 => json!(figures.p50_ms),
            Self::P95 => json!(figures.p95_ms),
            Self::P99 => json!(figures.p99_ms),
            Self::DownstreamShare => json!(figures.downstream_share),
        }
    }
}
