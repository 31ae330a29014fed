//! The headline figures. What no call carries shows as unknown, never as zero.

use uptake_analytics::{Metrics, count, duration, percent, plural};

pub(super) const UNKNOWN: &str = "–";

pub(super) struct Tile {
    pub label: &'static str,
    pub value: String,
    pub detail: String,
}

pub(crate) fn or_unknown(value: Option<String>) -> String {
    value.unwrap_or_else(|| UNKNOWN.into())
}

pub(crate) fn share(fraction: Option<f64>) -> String {
    or_unknown(fraction.map(|fraction| percent(fraction, None)))
}

pub(super) fn of(metrics: &Metrics, limit: f64) -> Vec<Tile> {
    let totals = &metrics.totals;
    let has_users = totals.calls_with_user > 0;
    let is_bound = totals.calls_with_errors_visible < totals.calls;
    let active = metrics.active.iter().map(|active| {
        format!("{} in {}", count(active.distinct.users), plural(active.days, "day"))
    });
    vec![
        Tile {
            label: if totals.estimated { "Calls (estimated)" } else { "Calls" },
            value: count(totals.calls),
            detail: if totals.sessions > 0 {
                plural(totals.sessions, "session")
            } else {
                String::new()
            },
        },
        Tile {
            label: if is_bound { "Error rate (at least)" } else { "Error rate" },
            value: or_unknown(totals.error_rate.map(|rate| percent(rate, Some(limit)))),
            detail: format!(
                "{}, {}",
                plural(totals.tool_errors, "tool error"),
                plural(totals.protocol_errors, "protocol error")
            ),
        },
        Tile {
            label: "Users",
            value: or_unknown(has_users.then(|| count(totals.users))),
            detail: match has_users {
                true => format!("Active: {}", active.collect::<Vec<_>>().join(", ")),
                false => "No call names its user".into(),
            },
        },
        Tile {
            label: "Write share",
            value: share(totals.write_share.filter(|_| totals.unclassified < totals.calls)),
            detail: format!(
                "{}, {} unclassified",
                plural(totals.writes, "write"),
                count(totals.unclassified)
            ),
        },
        Tile {
            label: "Latency, p95",
            value: or_unknown(totals.p95_ms.map(duration)),
            detail: (totals.p50_ms.zip(totals.p99_ms))
                .map(|(p50, p99)| format!("p50 {}, p99 {}", duration(p50), duration(p99)))
                .unwrap_or_default(),
        },
    ]
}
