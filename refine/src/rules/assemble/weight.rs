//! Sampling weights: how many spans a sampled span represents.

use uptake_schemas::{CallerSampling, Span};

/// Whether the caller may have decided if this span is recorded. `entry` is the server's outermost
/// span of the request, and `weight` what the request's spans state.
pub(super) fn caller_sampling(entry: &Span, weight: Option<f64>) -> Option<CallerSampling> {
    entry.parent_span_id?;
    match weight {
        None => Some(CallerSampling::Unstated),
        Some(weight) => (weight > 1.0).then_some(CallerSampling::Stated),
    }
}

pub(super) fn stated(span: &Span) -> Option<f64> {
    span.trace_state.as_deref().and_then(from_trace_state).or_else(|| {
        let rate: f64 = span.attributes.get("sentry.sample_rate")?.parse().ok()?;
        (1e-12..=1.0).contains(&rate).then(|| 1.0 / rate)
    })
}

/// Reads the weight from a trace state. For example, `ot=th:c` rejects spans under the threshold
/// `c0000000000000` out of 2^56, so one in four is kept.
fn from_trace_state(state: &str) -> Option<f64> {
    const DIGITS: usize = 14;
    let list = state.split(',').find_map(|member| member.trim().strip_prefix("ot="))?;
    let digits = list.split(';').find_map(|entry| entry.strip_prefix("th:"))?;
    if digits.len() > DIGITS || !digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return None;
    }
    let threshold = u64::from_str_radix(digits, 16).ok()? << (4 * (DIGITS - digits.len()));
    let whole = 1_u64 << 56;
    Some(whole as f64 / (whole - threshold) as f64)
}

#[cfg(test)]
mod tests {
    use super::from_trace_state;

    #[test]
    fn the_threshold_gives_the_weight() {
        assert_eq!(from_trace_state("ot=th:0"), Some(1.0));
        assert_eq!(from_trace_state("ot=th:8"), Some(2.0));
        assert_eq!(from_trace_state("a=b, ot=rv:9b8233f7e3a151;th:c"), Some(4.0));
        for invalid in ["ot=th:", "ot=th:+8", "ot=th:800000000000000", "bot=th:8"] {
            assert_eq!(from_trace_state(invalid), None, "{invalid}");
        }
    }
}
