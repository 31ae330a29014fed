//! `uptake findings`, and the pages and the digest that show the same results.

use serde_json::{Value, json};
use uptake_simulate::Emitted;

use crate::harness::{Folder, pick};
use crate::spans::*;
use crate::verdicts::listing;

const HOUR: u64 = 60 * MINUTE;
/// Nine days after the first call, which is at noon on a Monday.
const AS_OF: &str = "2026-03-11T12:00:00Z";

/// One call of the steady traffic.
#[derive(Clone, Copy)]
struct Step {
    /// The time since the first call.
    time: u64,
    session: u64,
    tool: &'static str,
    client: &'static str,
    tenant: u64,
}

impl Step {
    fn unnamed(self) -> Emitted {
        let span = call(self.tool)
            .with("mcp.session.id", self.session)
            .with("mcp.client.name", self.client);
        span.with("tenant.id", format!("firm-{}", self.tenant))
            .later(self.time)
            .lasting(60 + self.session % 7 * 10)
    }

    fn span(self) -> Emitted {
        self.unnamed().with("user.id", format!("user-{}-{}", self.tenant, self.session % 3))
    }

    fn is_in_last(self, hours: u64) -> bool {
        self.time >= 9 * DAY - hours * HOUR
    }
}

/// Nine days with a session of four calls every ten minutes, of which one in 97 fails throughout. `edit`
/// gives each call's span, or none.
fn steady(edit: impl Fn(Step) -> Option<Emitted>) -> Vec<Emitted> {
    let step = |number: u64| {
        let session = number / 4;
        let (tool, client) = (
            ["get", "search", "get", "put"][number as usize % 4],
            ["claude-ai", "cursor-vscode"][session as usize % 2],
        );
        let span = edit(Step {
            time: session * 10 * MINUTE + number % 4 * MINUTE,
            session,
            tool,
            client,
            tenant: session % 5,
        })?;
        Some(if session % 97 == 50 { span.failed("expired") } else { span })
    };
    (0..9 * 144 * 4).filter_map(step).collect()
}

fn found(folder: &Folder) -> Value {
    folder.succeed(&["findings", "--as-of", AS_OF, "--format", "json"]).json()["findings"].take()
}

fn outline(folder: &Folder) -> Value {
    pick(&found(folder), &["kind", "where", "state", "since"])
}

#[test]
fn steady_traffic_with_clustered_failures_needs_no_attention() {
    let folder = Folder::with(steady(|step| Some(step.span())));
    assert_eq!(
        folder.succeed(&["findings", "--as-of", AS_OF]).stdout,
        "Nothing needs attention.\n"
    );
    assert!(folder.serve().page("/?to=2026-03-11").contains("Nothing needs attention"));
    let now = folder.succeed(&["findings"]).stdout;
    assert!(now.contains("has fallen silent") && now.contains("--as-of 2026-03-11T11:53"), "{now}");
    assert!(
        Folder::with([call("get")])
            .succeed(&["findings", "--as-of", "2026-03-02"])
            .stdout
            .contains("too few calls")
    );
}

#[test]
fn a_rise_is_put_down_to_its_slice_and_links_to_its_proof() {
    let folder = Folder::with(steady(|step| {
        Some(match (step.tool, step.client) {
            ("search", "claude-ai") if step.is_in_last(6) => {
                step.span().failed("the index is gone")
            }
            ("put", _) if step.is_in_last(30) => step.span().lasting(900),
            _ => step.span(),
        })
    }));
    assert_eq!(
        outline(&folder),
        json!([
            ["errors", {"tool": "search", "client": "Claude"}, "new", "2026-03-11T06:01:00Z"],
            ["latency", {"tool": "put"}, "ongoing", "2026-03-10T06:00:00Z"],
        ])
    );
    let first = &found(&folder)[0];
    assert!(
        first["summary"]
            .as_str()
            .unwrap()
            .starts_with("100% of calls of search from Claude failed (18 of 18)"),
        "{first}"
    );
    assert_eq!(
        pick(first, &["callers", "beside"]),
        json!([15, ["The commonest of the latest errors is “tool_error: the index is gone”."]])
    );

    let server = folder.serve();
    let page = |link: &Value| {
        server.page(link.as_str().unwrap().trim_start_matches("http://127.0.0.1:8080"))
    };
    assert!(
        page(&first["link"]).contains("the index is gone")
            && page(&first["examples"][0]).contains("the index is gone")
    );
    let [overview, of_get] = ["", "&tool=get"]
        .map(|more| server.view("overview", &format!("to={AS_OF}{more}"))["findings"].take());
    assert_eq!((overview[0]["summary"].clone(), of_get), (first["summary"].clone(), json!([])));
    // The later calls are ignored.
    let before = folder.succeed(&["findings", "--as-of", "2026-03-09", "--format", "json"]).json();
    assert_eq!(before["findings"], json!([]));
}

#[test]
fn a_bad_release_is_named_and_is_fixed_by_its_rollback() {
    let folder = Folder::with(steady(|step| {
        let is_released = step.is_in_last(12) && !step.is_in_last(6);
        let span = Emitted { version: if is_released { "1.1.0" } else { "1.0.0" }, ..step.span() };
        Some(if is_released && step.session % 3 != 1 { span.failed("oops") } else { span })
    }));
    let found = found(&folder);
    assert_eq!(pick(&found, &["where", "state"]), json!([[{"server_version": "1.1.0"}, "fixed"]]));
    assert!(
        found[0]["beside"][0].as_str().unwrap().starts_with("Version 1.1.0 was released"),
        "{found}"
    );

    let digest = |format| folder.succeed(&["digest", "--week", "2026-03-10", "--format", format]);
    let (week, text) = (digest("json").json(), digest("md").stdout);
    assert_eq!(pick(&week["releases"], &["version", "verdict"]), json!([["1.1.0", "fail"]]));
    assert_eq!(
        pick(&week, &["week", "previous"]),
        json!(["2026-03-09", null]),
        "the week before began too late"
    );
    assert!(
        text.contains("More errors (from 11 Mar, fixed)") && text.contains("Hold at stage 1"),
        "{text}"
    );
    assert!(digest("html").stdout.contains("<h1>acme-mcp: the week of 9 March 2026</h1>"));
}

#[test]
fn the_digest_says_who_drove_the_change() {
    let of = |tenant: &'static str, calls, week: u64| {
        times(calls, move |number| {
            call("get").with("tenant.id", tenant).later(week * 7 * DAY + number as u64 * HOUR)
        })
    };
    let early = call("get").at("2026-03-02T00:00:00Z");
    let folder = Folder::with(
        [
            vec![early],
            of("steady", 100, 0),
            of("gone", 30, 0),
            of("steady", 101, 1),
            of("<new>", 60, 1),
        ]
        .concat(),
    );
    let text = folder.succeed(&["digest", "--week", "2026-03-15"]).stdout;
    assert!(
        text.contains("Calls: 161 (+23% from 131)")
            && text.contains("by tenant: \\<new\\> +60, gone −30."),
        "{text}"
    );
    assert!(text.lines().count() < 30);
    folder.run(&["digest", "--week", "2099-01-01"]).assert_error("has not begun");
}

#[test]
fn a_silent_customer_and_a_failing_one_are_found_and_head_the_list() {
    let folder = Folder::with(steady(|step| match step.tenant {
        1 if step.is_in_last(4 * 24) => None,
        2 if step.is_in_last(10) => Some(step.span().failed("forbidden")),
        _ => Some(step.span()),
    }));
    assert_eq!(
        pick(&found(&folder), &["kind", "where", "callers"]),
        json!([["errors", {"tenant": "firm-2"}, 3], ["tenant_silent", {"tenant": "firm-1"}, 3]])
    );
    let server = folder.serve();
    let rows = |query: &str| {
        server.view("customers", &format!("to={AS_OF}&{query}"))["tables"]["customers"]["rows"]
            .take()
    };
    assert_eq!(
        pick(&rows(""), &["tenant", "state"]).as_array().unwrap()[..2],
        [json!(["firm-2", "failing"]), json!(["firm-1", "silent"])]
    );
    assert_eq!(
        pick(&rows("q=+M-3"), &["tenant", "state", "calls", "users"]),
        json!([["firm-3", "steady", 1036, 3]])
    );
    folder.plan("tools.put.deprecated = 2026-03-01");
    assert_eq!(rows("q=firm-3")[0]["deprecated"], 259);
}

#[test]
fn a_new_mistake_a_loop_and_a_repeated_write_are_found() {
    let schema = json!({"type": "object", "properties": {"customer_id": {"type": "string"}}, "required": ["customer_id"]});
    let mut spans = steady(|step| {
        let is_wrong = step.tool == "search" && step.is_in_last(20);
        let name = if is_wrong { "customerId" } else { "customer_id" };
        let span =
            step.span().with("gen_ai.tool.call.arguments", json!({name: step.time.to_string()}));
        Some(if is_wrong { span.failed("invalid arguments") } else { span })
    });
    spans.push(listing(0, "1.0.0", json!([{"name": "search", "inputSchema": schema}])));
    let own = |tool, user: &str, time| {
        let span = call(tool)
            .with("user.id", user)
            .with("mcp.session.id", user)
            .later(9 * DAY - HOUR + time);
        span.with("gen_ai.tool.call.arguments", "{}")
            .with("mcp.client.name", "zed")
            .with("tenant.id", "firm-0")
    };
    spans.extend(times(150, |number| own("get", "stuck", number as u64 * MINUTE / 3)));
    for (user, error) in [("twice", "timeout"), ("once", "ValidationError")] {
        spans.extend([own("put", user, 0).with("error.type", error), own("put", user, MINUTE)]);
    }
    // A retry that says it is idempotent does not count, and does not hide a later one.
    spans.push(own("put", "safe", 0).with("error.type", "timeout"));
    let safe_retry = |user| own("put", user, MINUTE / 2).with("uptake.tool.idempotent", true);
    spans.extend(["twice", "safe"].map(safe_retry));
    let folder = Folder::with(spans);
    folder.plan("tools.put.tier = 'minimal'");
    assert_eq!(
        outline(&folder),
        json!([
            ["arguments", {"tool": "search"}, "new", "2026-03-10T16:01:00Z"],
            ["runaway", {"tool": "get", "user": "stuck"}, "new", "2026-03-11T11:00:00Z"],
            ["duplicate_write", {"tool": "put"}, "new", "2026-03-11T11:00:00Z"],
        ])
    );
    let found = found(&folder);
    assert!(
        found[0]["summary"]
            .as_str()
            .unwrap()
            .starts_with("Agents send `customerId` for `customer_id` in 120 calls")
    );
    assert!(found[2]["summary"].as_str().unwrap().starts_with("1 call of put timed out"));
    folder.plan("tools.put = { tier = 'minimal', safeguards = ['idempotency'] }");
    assert_eq!(outline(&folder).as_array().unwrap().len(), 2);
}

#[test]
fn calls_that_stop_or_lose_their_user_are_broken_telemetry() {
    let stopped = Folder::with(steady(|step| Some(step.span()).filter(|_| !step.is_in_last(8))));
    assert_eq!(outline(&stopped), json!([["telemetry", {}, "new", "2026-03-11T03:53:00Z"]]));
    let unnamed = Folder::with(steady(|step| {
        Some(if step.is_in_last(8) { step.unnamed() } else { step.span() })
    }));
    let summary = "Only 0% of calls named their user, against 100% before.";
    assert_eq!(
        pick(&found(&unnamed), &["kind", "since", "summary"]),
        json!([["telemetry", "2026-03-11T04:00:00Z", summary]])
    );
}

#[test]
fn calls_that_stop_are_found_on_a_server_that_rests_at_weekends() {
    let is_weekend = |step: Step| (5..7).contains(&((step.time + 12 * HOUR) / DAY));
    let folder = Folder::with(steady(|step| {
        (!is_weekend(step) && !step.is_in_last(8)).then(|| step.span())
    }));
    assert_eq!(pick(&found(&folder), &["kind", "state"]), json!([["telemetry", "new"]]));
    let week_before = steady(|step| {
        (!is_weekend(step) && step.time < 7 * DAY)
            .then(|| step.span().at("2026-02-23T12:00:00Z").later(step.time))
    });
    folder.import(week_before);
    let on_sunday =
        folder.succeed(&["findings", "--as-of", "2026-03-08T12:00:00Z", "--format", "json"]);
    assert_eq!(on_sunday.json()["findings"], json!([]));
}

#[test]
fn a_burst_of_retries_that_names_no_session_is_not_an_outage() {
    let usual = times(5000, |number| call("get").later(number as u64 * 5 * MINUTE / 2));
    let retries = times(12, |number| {
        call("get").later(9 * DAY - 2 * MINUTE + number as u64 * MINUTE / 20).failed("no")
    });
    let lately = times(160, |number| call("get").later(9 * DAY - (3 * number as u64 + 5) * MINUTE));
    assert_eq!(found(&Folder::with([usual, lately, retries].concat())), json!([]));
}

#[test]
fn a_mistake_is_new_in_one_tool_or_a_new_one_and_hides_no_failing_customer() {
    let schema = |name| json!({"name": name, "inputSchema": {"properties": {"customer_id": {}, "invoice_id": {}}}});
    let listed = listing(0, "1.0.0", json!(["get", "search", "put", "fresh"].map(schema)))
        .at("2026-03-02T11:00:00Z");
    let calls = steady(|step| {
        let step = if step.tool == "put" && step.is_in_last(30) {
            Step { tool: "fresh", ..step }
        } else {
            step
        };
        let (name, fails) = match step.tool {
            "search" => ("customerId", false),
            "get" if step.is_in_last(30) => ("customerId", true),
            "fresh" => ("invoiceId", false),
            _ => ("customer_id", false),
        };
        let span = step.span().with("gen_ai.tool.call.arguments", json!({name: 1}));
        Some(if fails || (step.tenant == 3 && step.is_in_last(29)) {
            span.failed("no")
        } else {
            span
        })
    });
    let found = pick(&found(&Folder::with([vec![listed], calls].concat())), &["kind", "where"]);
    for expected in [
        json!(["arguments", {"tool": "get"}]),
        json!(["arguments", {"tool": "fresh"}]),
        json!(["errors", {"tenant": "firm-3"}]),
    ] {
        assert!(found.as_array().unwrap().contains(&expected), "{expected} in {found}");
    }
}

#[test]
fn the_digest_lists_each_outage_of_its_week() {
    let is_down = |step: Step| [2, 4].contains(&(step.time / DAY)) && step.time % DAY < 3 * HOUR;
    let folder = Folder::with(steady(|step| {
        Some(if is_down(step) { step.span().failed("down") } else { step.span() })
    }));
    let digest = folder.succeed(&["digest", "--week", "2026-03-02"]).stdout;
    assert!(
        digest.contains("(from 4 Mar, fixed)") && digest.contains("(from 6 Mar, fixed)"),
        "{digest}"
    );
}
