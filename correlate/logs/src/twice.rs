//! Requests that a gateway logs twice: once as a tool call, and once as the HTTP request around it.

use std::collections::BTreeSet;

use foldhash::HashMap;
use itertools::Itertools;

use crate::{Log, Outcome, Record, Text};

const WHY: &str = "the HTTP line of a call that has its own";

/// Joins each call with the HTTP line that has its request id.
pub(crate) fn join_by_request_id(log: &mut Log) {
    if log.records.iter().map(|record| record.is_call).all_equal() {
        return;
    }
    let mut lines: HashMap<&str, Vec<usize>> = HashMap::default();
    for (place, record) in log.records.iter().enumerate() {
        if let Some(id) = log.text(record, Text::RequestId) {
            lines.entry(id).or_default().push(place);
        }
    }
    let pairs = lines.into_values().filter_map(|places| {
        let (one, other) = places.into_iter().collect_tuple()?;
        let (call, http) = if log.records[one].is_call { (one, other) } else { (other, one) };
        let (inner, outer) = (&log.records[call], &log.records[http]);
        (inner.is_call && !outer.is_call && encloses(outer, inner, log.precision))
            .then_some((call, http))
    });
    let pairs = pairs.collect_vec();
    for &(call, http) in &pairs {
        // The HTTP line times the gateway's whole work, and knows what the client got.
        let outer = log.records[http].clone();
        let inner = &mut log.records[call];
        if outer.duration_ms.is_some() {
            (inner.time, inner.marks_end, inner.duration_ms) =
                (outer.time, false, outer.duration_ms);
        }
        if !inner.outcome.is_failure() && outer.outcome.is_failure() {
            inner.outcome = outer.outcome;
        }
    }
    log.remove(&pairs.iter().map(|pair| pair.1).sorted().collect_vec(), WHY);
}

/// Drops redundant HTTP lines from a log in which every tool call has its own line. An HTTP line is
/// kept only if it failed with no failed call inside it, as when a client is refused outright.
pub(crate) fn drop_other_http_lines(log: &mut Log) {
    join_hang_ups(log);
    let failed_calls = log.records.iter().filter(|it| it.is_call && it.outcome.is_failure());
    let mut unclaimed = failed_calls.sorted_by_key(|it| it.time).map(Some).collect_vec();
    let starts = unclaimed.iter().flatten().map(|it| it.time.0).collect_vec();
    let failed_requests =
        log.records.iter().enumerate().filter(|(_, it)| !it.is_call && it.outcome.is_failure());
    let mut repeats = Vec::new();
    // The shortest first, since a long request may enclose other requests' calls too.
    for (place, outer) in failed_requests.sorted_by_key(|(_, it)| end(it) - it.time.0) {
        let slack = slack_of(outer, log.precision);
        let first = starts.partition_point(|&start| start < outer.time.0 - slack);
        let last = starts.partition_point(|&start| start <= end(outer) + slack);
        let mut inside = unclaimed[first..last].iter_mut();
        if let Some(call) =
            inside.find(|it| it.is_some_and(|inner| encloses(outer, inner, log.precision)))
        {
            *call = None;
            repeats.push(place);
        }
    }
    repeats.sort_unstable();
    log.remove(&repeats, WHY);
    let answered = log.records.iter().positions(|it| !it.is_call && !it.outcome.is_failure());
    log.remove(&answered.collect_vec(), "an answered HTTP request");
}

/// Joins each HTTP request whose client hung up with the call that began inside it. That call's own
/// line may show success, and may end later, because the gateway's inner listener carries on.
fn join_hang_ups(log: &mut Log) {
    /// The longest that a gateway takes to pass a request to its inner listener, in nanoseconds.
    const MAX_HANDOVER: i64 = 50_000_000;
    let slack = slack(log.precision);
    let calls = log.records.iter().enumerate().filter(|(_, record)| record.is_call);
    let mut unclaimed = BTreeSet::from_iter(calls.map(|(place, call)| (call.time.0, place)));
    let hang_ups = log
        .records
        .iter()
        .positions(|it| !it.is_call && it.outcome == Outcome::HungUp)
        .collect_vec();
    let mut joined = Vec::new();
    for request in hang_ups {
        let start = log.records[request].time.0;
        let near = unclaimed.range((start - slack, 0)..(start + slack + MAX_HANDOVER, 0));
        if let Some(&(time, call)) = near.min_by_key(|(time, _)| time.abs_diff(start)) {
            unclaimed.remove(&(time, call));
            log.records[call].outcome = Outcome::HungUp;
            joined.push(request);
        }
    }
    log.remove(&joined, WHY);
}

fn end(record: &Record) -> i64 {
    record.time.0 + (record.duration_ms.unwrap_or(0.0) * 1e6) as i64
}

/// Nanoseconds by which two lines' times may be off. Durations are often whole milliseconds.
fn slack(precision: i64) -> i64 {
    precision.saturating_add(2_000_000).min(60_000_000_000)
}

/// The [`slack`] around an HTTP line, which is a second more if the line has no duration.
fn slack_of(outer: &Record, precision: i64) -> i64 {
    slack(precision) + if outer.duration_ms.is_none() { 1_000_000_000 } else { 0 }
}

fn encloses(outer: &Record, inner: &Record, precision: i64) -> bool {
    let slack = slack_of(outer, precision);
    outer.time.0 - slack <= inner.time.0 && end(inner) <= end(outer) + slack
}
