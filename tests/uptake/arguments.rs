//! Where agents struggle: `uptake arguments`, and what they do after an error.

use serde_json::{Value, json};
use uptake_simulate::Emitted;

use crate::harness::{Folder, pick, wait_until};
use crate::peers::{command, drive, program};
use crate::spans::*;
use crate::verdicts::listing;

fn mistakes(folder: &Folder) -> Value {
    let rows = &folder.succeed(&["arguments", "--format", "json"]).json()["rows"];
    pick(rows, &["path", "problem", "nearest", "calls", "errors"])
}

fn sending(arguments: Value, minutes: u64) -> Emitted {
    call("get").with("gen_ai.tool.call.arguments", arguments).later(minutes * MINUTE)
}

fn listed(version: &'static str, name: &str, minutes: u64) -> Emitted {
    let tools = json!([{"name": "get", "inputSchema": {"properties": {name: {"type": "number"}}}}]);
    listing(0, version, tools).at(NOON).later(minutes * MINUTE)
}

#[test]
fn each_call_is_judged_by_the_schema_of_its_time_and_version() {
    let (old, new) = (json!({"invoice": 1}), json!({"invoice_id": 1}));
    let canary = |span| Emitted { version: "2.0.0", ..span };
    let few = vec![
        sending(new.clone(), 0),
        listed("1.0.0", "invoice", 1),
        listed("1.0.0", "invoice_id", 100),
        sending(new.clone(), 101),
        sending(old.clone(), 102).failed("no"),
        // The change is rolled back, and comes again as a canary.
        listed("1.0.0", "invoice", 200),
        canary(sending(new.clone(), 299)),
        listed("2.0.0", "invoice_id", 300),
        canary(sending(new.clone(), 301)),
        sending(new, 302),
    ];
    // The second folder has calls enough for rollups.
    for correct in [2, 5000] {
        let folder = Folder::with(
            [few.clone(), times(correct, |it| sending(old.clone(), [50, 400][it % 2]))].concat(),
        );
        assert_eq!(
            mistakes(&folder),
            json!([
                ["invoice", "unknown", "invoice_id", 1, 1],
                ["invoice_id", "unknown", "invoice", 1, 0]
            ])
        );
        let outcome = folder.succeed(&["arguments"]);
        assert!(outcome.stderr.contains("Not judged: 2 calls"), "{outcome:?}");
    }
}

#[test]
fn an_error_is_followed_by_a_correction_a_repeat_a_switch_or_nothing() {
    let sessions: [&[(&str, u8, bool)]; 5] = [
        &[("get", 1, true), ("get", 2, true), ("get", 3, false), ("put", 1, false)],
        &[("get", 1, true), ("get", 1, true), ("get", 1, true)],
        &[("search", 1, false), ("get", 1, true), ("put", 1, false)],
        &[("get", 1, true)],
        &[("search", 1, false), ("get", 1, false), ("get", 2, false), ("put", 1, false)],
    ];
    let spans = sessions.iter().enumerate().flat_map(|(session, steps)| {
        steps.iter().zip(0..).map(move |(&(tool, id, fails), minute)| {
            let span = call(tool)
                .with("mcp.session.id", session)
                .with("mcp.client.name", "claude-ai")
                .later(minute * MINUTE);
            let span = span.with("gen_ai.tool.call.arguments", json!({"id": id}));
            if fails { span.with("error.type", "ValidationError") } else { span }
        })
    });
    let folder = Folder::with(spans);
    let server = folder.serve();
    for query in ["days=all", "days=all&tool=get"] {
        let tables = &server.view("arguments", query)["tables"];
        let outcomes =
            ["client", "attempts", "corrected", "repeated", "switched", "gave_up", "wasted"];
        assert_eq!(
            pick(&tables["recoveries"]["rows"], &outcomes),
            json!([["Claude", 4, 1, 1, 1, 1, 7]])
        );
        assert_eq!(
            pick(&tables["pairs"]["rows"], &["sequence", "sessions"]),
            json!([["get → put", 3], ["search → get", 2]])
        );
        assert_eq!(
            pick(&tables["triples"]["rows"], &["sequence", "share"]),
            json!([["search → get → put", 0.4]])
        );
    }
}

#[test]
fn resource_reads_and_prompts_have_a_page() {
    let request = |method: &str, name: &str| {
        span(&format!("{method} {name}")).with("mcp.method.name", method).with("user.id", "u1")
    };
    let read = |uri: &str| request("resources/read", "").with("mcp.resource.uri", uri);
    let prompt = request("prompts/get", "x").with("gen_ai.prompt.name", "greet");
    let folder = Folder::with([
        read("acme://invoices/1"),
        read("acme://invoices/2").failed("gone"),
        prompt,
        call("get"),
    ]);
    let server = folder.serve();
    let page = server.view("resources", "days=all");
    assert_eq!(page["figures"], json!({"resource_reads": 2, "prompts": 1, "errors": 1}));
    assert_eq!(
        pick(&page["tables"]["resources"]["rows"], &["resource", "requests", "users"]),
        json!([["acme://invoices/…", 2, 1]])
    );
    assert_eq!(page["tables"]["prompts"]["rows"][0]["prompt"], "greet");
    assert_eq!(
        server.view("calls", "days=all&show=resource_reads")["tables"]["calls"]["total_rows"],
        2
    );
}

#[test]
#[ignore = "needs the Python and TypeScript SDKs"]
fn planted_mistakes_are_found_on_real_servers_and_one_named_value_is_kept() {
    for server in ["tests/peers/search_server.py", "tests/peers/search-server.mjs"] {
        let folder = Folder::new();
        let uptake = folder.serve();
        let arguments = [
            json!({"customer_id": "kept-1", "filter": {"status": "secret-status"}}),
            json!({"customerId": "secret-customer"}),
            json!({"customer_id": "kept-1", "filter": {"stauts": "secret-status"}}),
            json!({"customer_id": "kept-1", "limit": "secret-many"}),
        ];
        let calls =
            arguments.map(|arguments| json!({"tool": "acme_search", "arguments": arguments}));
        let wrap = [
            env!("CARGO_BIN_EXE_uptake"),
            "wrap",
            "--endpoint",
            &uptake.grpc,
            "--keep-argument",
            "acme_search:customer_id",
            "--",
        ];
        let words = Vec::from_iter(wrap.map(String::from).into_iter().chain(program(server)));
        drive(
            &mut command(&program("tests/peers/client.py")),
            &json!({"stateless": false, "command": words, "calls": calls}),
        );
        wait_until("the calls have arrived", || folder.metrics(&[])["totals"]["calls"] == 4);
        assert_eq!(
            mistakes(&folder),
            json!([
                ["customerId", "unknown", "customer_id", 1, 1],
                ["customer_id", "missing", null, 1, 1],
                ["filter.stauts", "unknown", "status", 1, 0],
                ["limit", "wrong_type", null, 1, 1],
            ]),
            "{server}"
        );
        assert_eq!(
            folder.sql(
                r#"SELECT count(*) FROM calls WHERE kept_arguments = '{"customer_id":"kept-1"}'"#
            ),
            json!([[3]])
        );
        assert!(!folder.sql("SELECT * FROM spans").to_string().contains("secret-"));
    }
}
