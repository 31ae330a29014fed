//! A span's place in its trace: its ids, its parent, and whether it is sampled.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanContext, SpanId, TraceContextExt, TraceFlags};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{IdGenerator, RandomIdGenerator};
use serde_json::value::RawValue;

use crate::settings::variable;

/// The tap's own sampler. The SDK's samplers do not record their probability, which is needed to
/// weight counts.
struct Sampler {
    follows_parent: bool,
    /// A trace is kept if its randomness is at least this. The randomness is the trace state's
    /// `rv`, or else the low 56 bits of the trace id.
    threshold: u64,
}

const WHOLE: u64 = 1 << 56;

/// The configured sampler. By default it keeps every call, whatever the client decided, because
/// Uptake's figures count these spans.
static SAMPLER: LazyLock<Sampler> = LazyLock::new(|| {
    let name = variable("OTEL_TRACES_SAMPLER").unwrap_or_default().to_ascii_lowercase();
    let stated = variable("OTEL_TRACES_SAMPLER_ARG").and_then(|ratio| ratio.parse().ok());
    let ratio: f64 = match name.trim_start_matches("parentbased_") {
        "always_off" => 0.0,
        "traceidratio" => stated.filter(|ratio| (0.0..=1.0).contains(ratio)).unwrap_or(1.0),
        _ => 1.0,
    };
    let threshold = WHOLE - (ratio * WHOLE as f64) as u64;
    Sampler { follows_parent: name.starts_with("parentbased_"), threshold }
});

/// A span's trace context and its parent's id.
#[derive(Clone, Debug)]
pub(crate) struct Lineage {
    pub context: SpanContext,
    pub parent: SpanId,
}

/// The valid trace context that `_meta` or the headers carry.
pub(crate) fn carried(get: impl Fn(&str) -> Option<String>) -> Option<SpanContext> {
    get("traceparent")?;
    let entry = |name: &str| Some((name.to_owned(), get(name)?));
    let carrier: HashMap<_, _> =
        ["traceparent", "tracestate"].into_iter().filter_map(entry).collect();
    let context = TraceContextPropagator::new().extract(&carrier);
    Some(context.span().span_context().clone()).filter(SpanContext::is_valid)
}

impl Lineage {
    pub fn under(parent: Option<SpanContext>) -> Self {
        let ids = RandomIdGenerator::default();
        let trace_id = parent.as_ref().map_or_else(|| ids.new_trace_id(), SpanContext::trace_id);
        let mut state = parent.as_ref().map(|it| it.trace_state().clone()).unwrap_or_default();
        let is_sampled = match &parent {
            Some(parent) if SAMPLER.follows_parent => parent.is_sampled(),
            _ => {
                // Replace the client's threshold, so that it is not mistaken for the tap's.
                let theirs = state.get("ot").map(str::to_owned);
                let entries = || theirs.iter().flat_map(|list| list.split(';'));
                if SAMPLER.threshold > 0 || theirs.is_some() {
                    let digits = format!("{:014x}", SAMPLER.threshold);
                    let ours = format!("th:{:0<1}", digits.trim_end_matches('0'));
                    let others = entries().filter(|entry| !entry.starts_with("th:"));
                    let list = others.fold(ours, |list, entry| format!("{list};{entry}"));
                    state = state.insert("ot", list).unwrap_or_default();
                }
                // A trace that states its randomness must be sampled by that, as its other spans are.
                let stated =
                    entries().find_map(|it| it.strip_prefix("rv:")).filter(|it| it.len() == 14);
                let stated = stated.and_then(|digits| u64::from_str_radix(digits, 16).ok());
                let of_id = u128::from_be_bytes(trace_id.to_bytes()) as u64 % WHOLE;
                stated.unwrap_or(of_id) >= SAMPLER.threshold
            }
        };
        let flags = TraceFlags::default().with_sampled(is_sampled);
        Self {
            context: SpanContext::new(trace_id, ids.new_span_id(), flags, false, state),
            parent: parent.map_or(SpanId::INVALID, |parent| parent.span_id()),
        }
    }

    pub fn traceparent(&self) -> String {
        let context = &self.context;
        format!("00-{}-{}-{:02x}", context.trace_id(), context.span_id(), context.trace_flags())
    }

    /// Creates a request's span context, and returns it with a copy of the message that has it in
    /// `params._meta`. No other byte changes. Returns `None` unless the message is a single request
    /// with `params`.
    pub fn pass_on(message: &[u8], header: Option<SpanContext>) -> Option<(Self, Vec<u8>)> {
        let members = |json| serde_json::from_str::<BTreeMap<String, &RawValue>>(json).ok();
        let text = str::from_utf8(message).ok()?;
        let request =
            members(text).filter(|it| it.contains_key("id") && it.contains_key("method"))?;
        let params = request.get("params")?.get();
        let meta = members(params)?.get("_meta").map(|meta| meta.get());
        let entries = meta.map_or(Some(BTreeMap::new()), members)?;
        let in_meta = carried(|name| serde_json::from_str(entries.get(name)?.get()).ok());
        let lineage = Self::under(in_meta.or(header));

        let offset = |part: &str| part.as_ptr().addr() - text.as_ptr().addr();
        let first_in = |object: &str, member: String| {
            let comma = if object[1..].trim_start().starts_with('}') { "" } else { "," };
            (offset(object) + 1..offset(object) + 1, member + comma)
        };
        let value = format!("\"{}\"", lineage.traceparent());
        let (place, new) = match (entries.get("traceparent").map(|old| old.get()), meta) {
            (Some(old), _) => (offset(old)..offset(old) + old.len(), value),
            (None, Some(meta)) => first_in(meta, format!("\"traceparent\":{value}")),
            (None, None) => first_in(params, format!("\"_meta\":{{\"traceparent\":{value}}}")),
        };
        Some((lineage, [&text[..place.start], &new, &text[place.end..]].concat().into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passing_context_on_changes_nothing_else() {
        for (params, expected) in [
            ("{ }", r#"{"_meta":{"traceparent":"T"} }"#),
            (r#"{"n": 1.50}"#, r#"{"_meta":{"traceparent":"T"},"n": 1.50}"#),
            (r#"{"_meta": {"a":1}}"#, r#"{"_meta": {"traceparent":"T","a":1}}"#),
            (r#"{"_meta":{"traceparent" : "old"}}"#, r#"{"_meta":{"traceparent" : "T"}}"#),
        ] {
            let request =
                |params| format!("{{\"id\":1, \"method\":\"m\",\"params\":{params}}}\r\n");
            let (lineage, changed) = Lineage::pass_on(request(params).as_bytes(), None).unwrap();
            let expected = request(expected).replace('T', &lineage.traceparent());
            assert_eq!(String::from_utf8(changed).unwrap(), expected);
        }
        assert!(Lineage::pass_on(br#"{"method":"m","params":{}}"#, None).is_none());
        assert!(Lineage::pass_on(br#"{"id":1,"method":"m","params":{"_meta":7}}"#, None).is_none());
    }
}
