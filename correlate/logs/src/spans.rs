//! A gateway's own spans as its log. They are assembled as a server's are, so that each of its calls
//! is one record.

use std::collections::HashSet;

use itertools::Itertools;
use uptake_schemas::{Call, CallKind, Cause, Field, Span, SpanKind, SpanStatus, Status};

use crate::{Log, Outcome, Record};

fn http_status(span: &Span) -> Option<&str> {
    ["http.response.status_code", "http.status_code", "http.status"]
        .iter()
        .find_map(|it| span.attributes.get(it))
}

fn outcome(call: &Call) -> Outcome {
    let told = [&call.error_type, &call.error_message].into_iter().flatten();
    let mut told = told.map(|it| Outcome::of_status(it).unwrap_or(Outcome::of_error(it)));
    match (call.status, call.cause) {
        (Status::Ok, _) => Outcome::Answered,
        (_, Some(Cause::Denied)) => Outcome::Denied,
        _ => told.find(|&it| it.is_failure() && it != Outcome::Failed).unwrap_or(Outcome::Failed),
    }
}

/// Builds a log from a gateway's spans, with one record for each call or plain HTTP request.
pub fn of_spans(spans: Vec<Span>) -> Log {
    let services = spans.iter().map(|it| it.service.to_string()).unique().collect();
    let mut log = Log { preset: "spans".into(), services, ..Log::default() };
    let add = |log: &mut Log,
               (time, duration_ms): (_, Option<f64>),
               outcome,
               texts: [Option<&str>; 6],
               is_call| {
        let (bounds, duration_ms) =
            (log.keep(texts), duration_ms.filter(|&it| it < crate::values::LONGEST_MS));
        log.records.push(Record {
            line: 0,
            time,
            marks_end: false,
            duration_ms,
            outcome,
            is_call,
            bounds,
        });
    };
    let calls = uptake_refine::calls_in(spans.clone());
    for call in &calls {
        if call.kind != CallKind::Call {
            log.skip("another MCP method");
            continue;
        }
        let (trace, status) =
            (format!("{:?}", call.trace_id), call.error_type.as_deref().or(Some("ok")));
        let ids = [&call.request_id, &call.session_id, &call.jsonrpc_id].map(Option::as_deref);
        let texts = [call.tool.as_deref(), status, Some(&trace), ids[0], ids[1], ids[2]];
        add(&mut log, (call.time, call.duration_ms), outcome(call), texts, true);
    }

    // A plain HTTP proxy knows no MCP, and has one server span for each request.
    let knows_mcp: HashSet<_> = spans
        .iter()
        .filter(|it| it.attributes.has("mcp.method.name"))
        .map(|it| it.trace_id)
        .collect();
    let with_calls: HashSet<_> = calls.iter().map(|it| it.trace_id).chain(knows_mcp).collect();
    let plain =
        spans.iter().filter(|it| it.kind == SpanKind::Server && !with_calls.contains(&it.trace_id));
    for span in plain.unique_by(|it| (it.trace_id, it.span_id)) {
        let get = |names: &[&str]| names.iter().find_map(|it| span.attributes.get(it));
        let status = http_status(span);
        if get(&["http.request.method", "http.method"]) != Some("POST") || status == Some("202") {
            log.skip(if status == Some("202") { "a notification" } else { "no POST" });
            continue;
        }
        let by_status = status.and_then(Outcome::of_status);
        let told = [
            get(&["response_flags"]).and_then(|flags| Outcome::of_flags(flags, by_status)),
            by_status,
        ];
        let failed = (span.status == SpanStatus::Error).then_some(Outcome::Failed);
        let outcome = told.into_iter().flatten().chain(failed).next().unwrap_or_default();
        let request = get(Field::RequestId.attribute_names()).or(get(&["guid:x-request-id"]));
        let trace = format!("{:?}", span.trace_id);
        let texts =
            [None, status, Some(&*trace), request, get(Field::SessionId.attribute_names()), None];
        add(
            &mut log,
            (span.time, span.duration_ns.map(|it| it as f64 / 1e6)),
            outcome,
            texts,
            false,
        );
    }
    log.records.sort_by_key(|it| it.time);
    log.records.iter_mut().zip(1..).for_each(|(record, place)| record.line = place);
    log
}
