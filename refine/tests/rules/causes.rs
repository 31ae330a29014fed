//! Whose fault an error was.

use serde_json::json;
use uptake_simulate::by_hand::*;

use crate::harness::Refined;

#[test]
fn an_error_has_the_cause_that_its_spans_tell() {
    let broken = call("c").failed("upstream");
    let request = span("GET").outgoing().under(&broken).with("http.response.status_code", 503);
    let refined = Refined::with([
        call("a").with("rpc.response.status_code", "-32602"),
        call("b").with("error.type", "PermissionError"),
        broken,
        request,
        call("d").with("error.type", "KeyError"),
        call("e").with("error.type", "tool_error"),
    ]);
    let causes = json!([["caller"], ["denied"], ["downstream"], ["server"], ["unknown"]]);
    assert_eq!(refined.calls(["cause"]), causes);
}

#[test]
fn a_closed_stream_on_the_stateless_revision_may_be_a_hung_tool() {
    let cancelled = |tool, version, transport| {
        let call = call(tool).with("error.type", "CancelledError");
        call.with("mcp.protocol.version", version).with("network.transport", transport)
    };
    let refined = Refined::with([
        cancelled("a", "2025-11-25", "tcp"),
        cancelled("b", "2026-07-28", "pipe"),
        cancelled("c", "2026-07-28", "tcp"),
    ]);
    let causes = json!([["caller"], ["caller"], ["unknown"]]);
    assert_eq!(refined.calls(["cause"]), causes);
}
