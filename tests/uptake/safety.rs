//! The checks that something never happened: `read_only`, `attribution`, `audit_trail`, `approval`.

use prost::Message;
use serde_json::json;
use uptake_simulate::{Emitted, request};

use crate::harness::{Folder, pick};
use crate::spans::*;
use crate::verdicts::*;

const TOOLS: &str = "environments = ['production']\ntools.get.tier = 'read_only'\n\
                     tools.put.tier = 'minimal'\n\
                     tools.drop = { tier = 'critical', safeguards = ['approval'] }\n";

const FIELDS: [(&str, &str); 6] = [
    ("mcp.client.name", "zed"),
    ("mcp.session.id", ""),
    ("user.id", "u1"),
    ("uptake.token.id", "t1"),
    ("uptake.request.id", "r1"),
    ("gen_ai.tool.call.arguments", r#"{"id": 1}"#),
];

/// In a session of its own, which has nothing to pass on.
fn without(tool: &str, lacking: &[&str]) -> Emitted {
    let fields = FIELDS.iter().filter(|(key, _)| !lacking.contains(key));
    fields.fold(recent(tool), |call, &(key, value)| {
        let session = format!("{:?}", call.span.span_id);
        call.with(key, if value.is_empty() { &session } else { value })
    })
}

fn whole(tool: &str) -> Emitted {
    without(tool, &[])
}

fn asked(answer: &str) -> Emitted {
    let call = whole("drop").with("uptake.approval", answer);
    if answer == "approved" { call } else { call.with("error.type", "tool_error") }
}

fn planned(calls: impl IntoIterator<Item = Emitted>) -> Folder {
    let folder = Folder::with(calls.into_iter().chain([recent("get")]));
    folder.plan(TOOLS);
    folder
}

#[test]
fn one_write_fails_read_only_whoever_made_it_and_even_today() {
    let folder = planned([recent("put").with("deployment.environment.name", "staging")]);
    assert_check(&folder, "read_only", "pass", "No write succeeded in 1 call");
    folder.import([recent("put").later(DAY).with("mcp.client.name", "mcp-inspector")]);
    let check = assert_check(&folder, "read_only", "fail", "1 write succeeded: put");
    assert_eq!(pick(&check["counter_examples"], &["day", "tool"]), json!([[AS_OF, "put"]]));
}

#[test]
fn dry_runs_pilots_and_refused_writes_leave_read_only_whole() {
    let refused = recent("put").with("http.response.status_code", 403);
    let folder = planned([recent("put").with("uptake.dry_run", true), refused, recent("try")]);
    let pilot = |day| format!("{TOOLS}tools.try = {{ tier = 'minimal', pilot_from = {day} }}");
    folder.plan(&pilot("2026-03-29"));
    assert_eq!(
        assert_check(&folder, "read_only", "pass", "")["excluded"],
        json!({"dry runs": 1, "writes of dated pilots": 1, "writes that failed": 1})
    );
    folder.plan(&pilot("2026-03-30"));
    assert_check(&folder, "read_only", "fail", "try");
}

#[test]
fn a_write_counts_if_the_server_made_it_in_process_or_after_its_client_gave_up() {
    let outer = recent("get");
    let folder = planned([recent("put").under(&outer), outer]);
    assert_check(&folder, "read_only", "fail", "put");

    let client = recent("put").outgoing().from("agent", "sdk").failed("timed out");
    assert_check(&planned([recent("put").under(&client), client]), "read_only", "fail", "put");
}

#[test]
fn no_counter_example_proves_nothing_where_one_could_hide() {
    let mut sampled = whole("get");
    sampled.span.trace_state = "ot=th:8".into();
    let hearsay =
        whole("put").with("uptake.dry_run", true).with("uptake.dry_run_unconfirmed", true);
    for (call, words) in
        [(sampled, "sampled"), (whole("new"), "no confirmed tier: new"), (hearsay, "may have none")]
    {
        let folder = planned([call]);
        assert_check(&folder, "read_only", "inconclusive", words);
        folder.import([asked("approved")]);
        for id in ["attribution", "audit_trail", "approval"] {
            assert_check(&folder, id, "inconclusive", words);
        }
    }
}

#[test]
fn a_write_that_only_one_of_two_sources_saw_counts() {
    let folder = planned([recent("get").from("acme-mcp", "uptake"), recent("put")]);
    assert_check(&folder, "read_only", "fail", "1 write succeeded: put");
}

#[test]
fn with_no_write_that_ran_the_stage_2_checks_are_inconclusive() {
    let denied = recent("put").with("http.response.status_code", 403);
    let folder = planned([denied, whole("put").with("uptake.dry_run", true)]);
    for id in ["attribution", "audit_trail", "approval"] {
        let check = assert_check(&folder, id, "inconclusive", "No write ran");
        assert_eq!(check["excluded"], json!({"denied or invalid attempts": 1, "dry runs": 1}));
    }
}

#[test]
fn a_field_that_no_write_has_is_inconclusive_and_one_that_some_lack_fails() {
    for (id, lacking) in [
        ("attribution", &["mcp.client.name"][..]),
        ("attribution", &["mcp.session.id"]),
        ("attribution", &["user.id", "uptake.token.id"]),
        ("audit_trail", &["uptake.token.id"]),
        ("audit_trail", &["uptake.request.id"]),
        ("audit_trail", &["gen_ai.tool.call.arguments"]),
    ] {
        let folder = planned([without("put", lacking)]);
        assert_check(&folder, id, "inconclusive", &format!("Emit {}", lacking[0]));
        folder.import([whole("put")]);
        let check = assert_check(&folder, id, "fail", "missing from 1 of 2 writes");
        assert_eq!(check["next"].as_str().unwrap().matches("record an incident").count(), 1);
    }
}

#[test]
fn a_token_is_a_caller_and_a_stateless_write_needs_no_session() {
    let stateless = without("put", &["mcp.session.id"]).with("mcp.protocol.version", "2026-07-28");
    let folder = planned([stateless, without("put", &["user.id"])]);
    assert_check(&folder, "attribution", "pass", "any session (2 writes)");
    assert_check(&folder, "audit_trail", "pass", "a complete audit record.");
}

#[test]
fn a_waived_field_shows() {
    let folder = planned([whole("put"), without("put", &["uptake.token.id"])]);
    folder.plan(&format!("{TOOLS}audit_trail.waived.token_id = 'Keys have no id.'"));
    assert_eq!(assert_check(&folder, "audit_trail", "pass", "Keys have no id")["basis"], "waived");
}

#[test]
fn a_caller_from_fastmcp_may_be_an_application_until_the_plan_says_otherwise() {
    let write = without("put", &["user.id"]).with("enduser.id", "u1");
    let folder = Folder::with([write.from("acme-mcp", "fastmcp")]);
    folder.plan(TOOLS);
    assert_check(&folder, "attribution", "pass", "may be an application");
    folder.plan(&format!("{TOOLS}auth.users_are_people = true"));
    assert_eq!(assert_check(&folder, "attribution", "pass", "")["warnings"], json!([]));
}

#[test]
fn a_refusal_is_approval_working_and_a_write_that_never_asked_is_not() {
    let folder = planned([whole("drop")]);
    assert_check(&folder, "approval", "inconclusive", "Emit uptake.approval");
    folder.import([asked("approved")]);
    assert_check(&folder, "approval", "fail", "1 write ran without approval: drop");
    let folder = planned([asked("approved"), asked("declined"), asked("declined"), whole("put")]);
    assert_check(&folder, "approval", "pass", "0 of 3 requests");
}

#[test]
fn approval_fails_once_2_percent_of_requests_break() {
    let folder = planned([times(98, |_| asked("approved")), vec![asked("timeout")]].concat());
    assert_check(&folder, "approval", "pass", "1 of 99 requests");
    folder.import([asked("error")]);
    assert_check(&folder, "approval", "fail", "2 of 100 requests");
}

#[test]
fn an_incident_covers_its_own_time_and_no_more() {
    let early = |time| without("put", &["mcp.client.name"]).at(time);
    let folder = planned([early("2026-03-10T09:00:00Z"), whole("put")]);
    folder.plan(&format!("{TOOLS}{}", incident("attribution", "2026-03-10T10:00:00Z")));
    assert_check(&folder, "attribution", "pass", "any session (1 write)");
    assert_check(&folder, "read_only", "fail", "2 writes");
    folder.import([early("2026-03-10T11:00:00Z")]);
    assert_check(&folder, "attribution", "fail", "1 of 2 writes");
}

#[test]
fn what_an_incident_hides_is_said() {
    let folder = planned([call("put")]);
    folder.plan(&format!("{TOOLS}{}", incident("read_only", "2026-03-10")));
    assert_check(&folder, "read_only", "pass", "Without the incident it would fail: 1 write");
}

#[test]
fn a_gap_in_the_telemetry_is_no_clean_day() {
    let folder = planned(traffic(0..20, 20, 0));
    folder.plan(&format!("{TOOLS}{}", incident("read_only", "2026-03-20")));
    let check = assert_check(&folder, "read_only", "inconclusive", "7 clean days");
    assert_eq!(check["earliest_pass"], "2026-04-04");
}

#[test]
fn calls_before_the_stage_began_are_no_evidence() {
    let folder = planned([]);
    folder.plan(&format!("stage_started.1 = {AS_OF}\n{TOOLS}"));
    assert_check(
        &folder,
        "read_only",
        "inconclusive",
        "No whole day has passed since the stage began",
    );
}

#[test]
fn success_with_no_answer_from_the_user_may_be_a_write() {
    let silent = whole("drop").with("uptake.approval", "timeout");
    let folder = planned([times(99, |_| asked("approved")), vec![silent]].concat());
    assert_check(&folder, "approval", "inconclusive", "returned success: drop");
}

#[test]
fn a_declined_write_that_returned_success_never_passes_on_its_own() {
    let declined = whole("drop").with("uptake.approval", "declined");
    let request = |method| {
        span(method).outgoing().under(&declined).later(27 * DAY).with("http.request.method", method)
    };
    let folder = planned([asked("approved"), request("GET"), declined.clone()]);
    assert_check(&folder, "approval", "inconclusive", "returned success all the same: drop");
    let stated =
        |text| format!("{TOOLS}{}", statement("approval", AS_OF).replace("It is so.", text));
    folder.plan(&stated("put reports a refusal as success."));
    assert_check(&folder, "approval", "inconclusive", "returned success all the same: drop");
    folder.plan(&stated("drop reports a refusal as success."));
    assert_eq!(assert_check(&folder, "approval", "pass", "Platform team")["basis"], "stated");

    folder.import([request("DELETE")]);
    assert_check(&folder, "approval", "fail", "sent a request that changes something");
}

#[test]
fn a_declined_write_is_judged_by_what_it_sent_however_it_ended() {
    let declined = || whole("drop").with("uptake.approval", "declined");
    let cut_off = || declined().with("uptake.outcome_seen", false);
    for (call, method, verdict, words) in [
        (cut_off(), "DELETE", "fail", "sent a request that changes something"),
        (cut_off(), "GET", "inconclusive", "what the server did next is unknown: drop"),
        (declined().failed("no"), "DELETE", "inconclusive", "and then failed: drop"),
        (declined().failed("no"), "GET", "pass", "No write ran without"),
    ] {
        let request = span(method).outgoing().under(&call).later(27 * DAY);
        let request = request.with("http.request.method", method);
        assert_check(&planned([asked("approved"), request, call]), "approval", verdict, words);
    }
}

#[test]
fn a_write_that_names_no_environment_could_be_in_the_judged_one() {
    let (folder, mut export) = (planned([]), request([recent("put")]));
    let resource = export.resource_spans[0].resource.as_mut().unwrap();
    resource.attributes.retain(|it| it.key == "service.name");
    folder.write("bare.pb", export.encode_to_vec());
    folder.succeed(&["import", "bare.pb"]);
    assert_check(&folder, "read_only", "inconclusive", "No environment is named on 1 call");
}
