//! Two sources on one server. A report is a duplicate only if it has a twin, and twins pool their facts.

use serde_json::json;
use uptake_simulate::Emitted;
use uptake_simulate::by_hand::*;

use crate::harness::Refined;

fn sentry(tool: &str) -> Emitted {
    call(tool).from("acme-mcp", "@sentry/node")
}

/// 100 calls of the server's own spans, a second apart. Every 20th fails.
fn production() -> Vec<Emitted> {
    times(100, |number| {
        let call = call("get").later(number as u64 * 1000 * MILLISECOND);
        if number % 20 == 0 { call.failed("no") } else { call }
    })
}

#[test]
fn a_call_through_the_tap_on_a_laptop_hides_no_other_call() {
    let laptop = tapped("get").later(30_500 * MILLISECOND);
    assert_eq!(Refined::in_turn([production(), vec![laptop]]).counts(), json!([101, 5, 0]));
}

#[test]
fn a_tap_on_one_replica_hides_no_call_of_the_others() {
    let on_one_replica = times(25, |number| {
        let call = tapped("get").later(number as u64 * 4000 * MILLISECOND).with("user.id", "u1");
        if number % 5 == 0 { call.failed("no") } else { call }
    });
    let refined = Refined::in_turn([on_one_replica, production()]);
    assert_eq!(refined.counts(), json!([100, 5, 25]));
    let with_user = refined.counted().iter().filter(|call| !call["user_id"].is_null()).count();
    assert_eq!(with_user, 25);
}

#[test]
fn twins_pool_the_taps_caller_and_the_servers_downstream_spans() {
    let tap = tapped("get").with("user.id", "u1").with("error.type", "tool_error").lasting(104);
    let own = call("get").with("error.type", "HTTPError").with("account.plan", "gold");
    let request = span("GET").outgoing().under(&own).lasting(60);
    let request = request.with("server.address", "billing").with("http.response.status_code", 503);
    let batches = [vec![tap], vec![own], vec![request]];
    for order in [[0, 1, 2], [2, 1, 0], [1, 0, 2]] {
        let found = Refined::in_turn(order.map(|batch| batches[batch].clone())).calls([
            "user_id",
            "duration_ms",
            "downstream_ms",
            "error_type",
            "cause",
            "failed_dependency",
            "attributes/account.plan",
        ]);
        assert_eq!(
            found,
            json!([["u1", 104.0, 60.0, "HTTPError", "downstream", "billing", "gold"]])
        );
    }
}

#[test]
fn reports_are_twins_only_if_they_are_near_and_agree() {
    let wire = |span: Emitted, session, id| {
        span.with("mcp.session.id", session).with("jsonrpc.request.id", id)
    };
    let staging = call("get").with("deployment.environment.name", "staging");
    for (why, other, calls) in [
        ("50 ms after its end", call("get").later(150 * MILLISECOND), 1),
        ("51 ms after its end", call("get").later(151 * MILLISECOND), 2),
        ("the same ids", wire(call("get"), "s1", 1), 1),
        ("another session", wire(call("get"), "s2", 1), 2),
        ("another request id", wire(call("get"), "s1", 2), 2),
        ("a session that its source made up", agentcat("get").with("mcp.session.id", "ses_9"), 1),
        ("another tool", call("put"), 2),
        ("another environment", staging, 2),
        ("another server", call("get").from("billing", "sdk"), 2),
        ("the same source", tapped("get"), 2),
    ] {
        let refined = Refined::in_turn([vec![wire(tapped("get"), "s1", 1)], vec![other]]);
        assert_eq!(refined.counts()[0], calls, "{why}");
    }
}

#[test]
fn twins_pair_one_to_one_whatever_their_ranks() {
    let refined =
        Refined::with([call("get"), sentry("get"), sentry("get"), sentry("get").later(MINUTE)]);
    assert_eq!(refined.counts(), json!([3, 0, 1]));
    refined.import([tapped("get"), agentcat("get")]);
    assert_eq!(refined.counts(), json!([3, 0, 3]));
}

#[test]
fn a_report_prefers_a_twin_with_its_own_outcome() {
    let refined = Refined::in_turn([
        vec![tapped("get").failed("no"), call("get")],
        vec![call("get").failed("no").lasting(130)],
    ]);
    assert_eq!(refined.counts(), json!([2, 1, 1]));
}

#[test]
fn a_cancelled_handler_does_not_turn_the_taps_timeout_into_the_callers_fault() {
    let tap = tapped("get").with("error.type", "timeout").with("uptake.error.cause", "server");
    let refined = Refined::with([tap, call("get").with("error.type", "CancelledError")]);
    assert_eq!(refined.calls(["error_type", "cause"]), json!([["timeout", "server"]]));
}

#[test]
fn a_pair_takes_the_smaller_weight() {
    let mut sampled = call("get");
    sampled.span.trace_state = "ot=th:c".into();
    assert_eq!(Refined::with([sampled, tapped("get")]).calls(["weight"]), json!([[1.0]]));
}
