//! What holds for every page: links, filters, downloads, empty states, and text that stays text.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde_json::{Value, json};
use uptake_dashboards::routes;

use crate::harness::{Folder, Server, pick};
use crate::page_figures::{RANGE, busy};
use crate::peers::{drive, node};
use crate::spans::*;

const PROJECT: &str = "/projects/default";

/// Each page's name, with what it needs in its URL to be about this call.
fn pages(tool: &str, id: &str) -> Vec<(String, String)> {
    let names =
        routes().into_iter().filter_map(|it| Some(it.path.split_once("/pages/")?.1.to_owned()));
    let with_subject = |name: String| {
        let value = if name == "tool" { tool } else { id };
        let subject =
            ["tool", "tenant", "session", "trace"].contains(&&*name).then_some((&name, value));
        let query =
            url::form_urlencoded::Serializer::new(String::new()).extend_pairs(subject).finish();
        (name, query)
    };
    names.map(with_subject).collect()
}

#[track_caller]
fn html(server: &Server, name: &str, query: &str) -> String {
    let path = match name {
        "overview" => String::new(),
        "trace" => format!("/traces/{}", query.split(['=', '&']).nth(1).unwrap()),
        name => format!("/{name}"),
    };
    let response =
        server.client.get(format!("{}{PROJECT}{path}?{query}", server.web)).send().unwrap();
    let (status, policy) =
        (response.status(), response.headers()["content-security-policy"].clone());
    let text = response.text().unwrap();
    assert!(status == 200 || (status == 404 && name == "trace"), "{name}: {text}");
    assert!(policy.to_str().unwrap().starts_with("default-src 'none'; style-src 'self';"));
    text
}

#[test]
fn each_count_links_to_just_the_calls_behind_it() {
    let (_folder, server) = busy();
    let mut links = BTreeSet::new();
    for (name, query) in pages("get", "red").into_iter().filter(|it| it.0 != "calls") {
        let page = html(&server, &name, &format!("{query}&{RANGE}"));
        for link in page.split(&format!("<a href=\"{PROJECT}/calls?")).skip(1) {
            let (query, rest) = link.split_once('"').unwrap();
            let number =
                rest.strip_prefix('>').and_then(|it| it.split('<').next()?.parse::<u64>().ok());
            let is_of_calls = !query.contains("result_bytes") && !query.contains("merged");
            links.extend(
                number
                    .filter(|&it| it > 0 && is_of_calls)
                    .map(|it| (query.replace("&#38;", "&"), it)),
            );
        }
    }
    assert!(links.len() > 80, "{links:?}");
    for (query, numbers) in &links.iter().chunk_by(|it| &it.0) {
        let calls = server.view("calls", query);
        let of_rows = &calls["tables"]["calls"]["total_rows"];
        let counts = ["users", "tenants", "sessions"].map(|it| &calls["figures"][it]);
        for (_, number) in numbers {
            assert!(
                of_rows == number || counts.contains(&&json!(number)),
                "{query} is not {number}: {calls}"
            );
        }
    }
}

#[test]
fn a_filter_holds_on_every_page_and_goes_along_to_the_next() {
    let (_folder, server) = busy();
    for filter in
        ["client=Zed", "audience=developer", "tenant=red", "tool=get", "environment=production"]
    {
        let unfiltered =
            ["session", "trace", "readiness", "releases", "sql", filter.split('=').next().unwrap()];
        for (name, query) in
            pages("get", "red").into_iter().filter(|it| !unfiltered.contains(&&*it.0))
        {
            let mut view = server.view(&name, &format!("{query}&{RANGE}&{filter}"));
            view["gate"].take();
            assert!(!view.to_string().contains("other"), "{name}?{filter}: {view}");
        }
    }
    assert!(server.view("overview", RANGE)["tables"].to_string().contains("other"));
    let count =
        server.view("sql", &format!("{RANGE}&tenant=other&q=SELECT count(*) AS n FROM calls"));
    assert_eq!(count["tables"]["result"]["rows"], json!([{"n": 1}]));
    let page = html(&server, "tools", "days=7&client=Zed&sort=tools.calls");
    assert!(page.contains(&format!("href=\"{PROJECT}/errors?days=7&#38;client=Zed\"")), "{page}");
    assert!(server.page(&format!("{PROJECT}?clinet=Zed")).contains("did you mean `client`"));
}

#[test]
fn page_api_command_and_report_give_the_same_figures() {
    let (folder, server) = busy();
    let keys = ["calls", "users", "tenants", "error_rate", "write_share", "p95_ms"];
    let query = "from=2026-03-02&to=2026-03-30&environment=production&exclude_test=true";
    let flags = [
        "--from",
        "2026-03-02",
        "--to",
        "2026-03-30",
        "--environment",
        "production",
        "--exclude-test",
    ];
    let printed = folder.metrics(&[&flags[..], &["--by", "tool"]].concat());
    let report = folder.succeed(&["report", "--format", "json", "--as-of", "2026-03-30"]).json();
    let served: Value = server.page(&format!("/api/v1{PROJECT}/metrics?{query}")).parse().unwrap();
    let view = server.view("overview", query);
    for figures in [&printed["totals"], &report["totals"], &served["totals"], &view["figures"]] {
        assert_eq!(pick(figures, &keys), pick(&view["figures"], &keys));
        assert_eq!(pick(figures, &keys[..3]), json!([12, 3, 2]));
    }
    assert_eq!(
        pick(&view["gate"]["checks"], &["id", "reason"]),
        pick(&report["checks"], &["id", "reason"])
    );
    assert!(html(&server, "overview", query).contains(">12</a></dd>"));
    let csv = server.page(&format!("{PROJECT}/tools?{query}&table=tools&format=csv"));
    let top = &printed["rows"][0];
    assert!(csv.contains(&format!("\nget,read_only,{},{},", top["calls"], top["share"])), "{csv}");
    let of_tenant = server.view("tenant", &format!("tenant=red&{RANGE}"));
    let flags = ["--tenant", "red", "--from", "2026-03-09"];
    assert_eq!(folder.metrics(&flags)["totals"]["calls"], of_tenant["figures"]["calls"]);
}

#[test]
fn on_a_bare_capture_each_page_says_what_is_missing_and_with_no_data_none_fails() {
    let folder = Folder::new();
    let server = folder.serve();
    assert!(server.page("/").contains(&format!("OTEL_EXPORTER_OTLP_ENDPOINT={}", server.http)));
    for (name, query) in pages("get", "none") {
        html(&server, &name, &query);
    }
    folder.import([call("get")]);
    for (name, words) in [
        ("overview", "Set mcp.client.name"),
        ("tools", "uptake.tools.listing"),
        ("tool", "Instrument the server"),
        ("clients", "set <code>mcp.client.name</code>"),
        ("adoption", "set <code>user.id</code>"),
        ("errors", "uptake.error.cause"),
        ("sessions", "set <code>mcp.session.id</code>"),
        ("writes", "uptake init"),
        ("readiness", "There is no plan"),
        ("quality", "uptake wrap"),
    ] {
        assert!(html(&server, name, "tool=get").contains(words), "{name}");
    }
    let figures = &server.view("overview", "")["figures"];
    assert_eq!(pick(figures, &["calls", "users", "write_share"]), json!([1, null, null]));
    assert_eq!(server.view("writes", "")["figures"]["unattributed"], Value::Null);
    folder.plan("tools.get.tier = 'minimal'");
    assert_eq!(server.view("writes", "")["figures"]["unattributed"], 1);
    folder.plan("tools.get.tier = 'small'");
    assert!(server.page("/").contains("is not one of"));
}

#[test]
fn what_callers_choose_stays_text_in_every_page_and_every_csv() {
    let text = "=\"><b>'bold";
    let keys = [
        "mcp.client.name",
        "user.id",
        "tenant.id",
        "mcp.session.id",
        "uptake.request.id",
        "network.transport",
    ];
    let marked = |span| {
        keys.iter()
            .fold(span, |span: uptake_simulate::Emitted, key| span.with(key, text))
            .from(text, text)
    };
    let done = marked(call(text));
    let trace = done.span.trace_id.iter().map(|byte| format!("{byte:02x}")).join("");
    let below = span(text).outgoing().under(&done).from(text, text);
    let folder = Folder::with([below, done, marked(call(text)).with("error.type", text)]);
    folder.write(
        "rollout.toml",
        format!("server = {0}\nstage = 1\ntools.{0}.tier = 'minimal'", json!(text)),
    );
    folder.write(
        "log.json",
        json!({"time": NOON, "tool": text, "status": 403, "request_id": format!("{text}2")})
            .to_string(),
    );
    folder.succeed(&["correlate", "log.json", "--tenant", text, "--save", "run"]);
    let server = folder.serve();
    let (id, mut files) = (format!("={text}"), 0);
    for (name, query) in pages(&id, &id) {
        let query = match &*name {
            "trace" => format!("trace={trace}"),
            "gateway" => "run=run".into(),
            _ => query,
        };
        let page = html(&server, &name, &query);
        assert!(!page.contains("<b>") && page.contains("&#60;b&#62;"), "{name}: {page}");
        for table in server.view(&name, &query)["tables"].as_object().unwrap().keys() {
            let csv = server
                .page(&format!("/api/v1{PROJECT}/pages/{name}?{query}&table={table}&format=csv"));
            let mut cells = csv::Reader::from_reader(csv.as_bytes())
                .into_records()
                .flat_map(|row| row.unwrap().iter().map(str::to_owned).collect_vec());
            assert!(
                !csv.starts_with('{') && cells.all(|it| !it.starts_with('=')),
                "{name} {table}: {csv}"
            );
            files += usize::from(csv.contains("'=\"\"><b>"));
        }
    }
    assert!(files > 20, "{files}");
}

#[test]
fn a_table_sorts_pages_and_downloads_whole() {
    let folder = Folder::with(times(250, |number| {
        call(&format!("tool_{}", number % 3)).later(number as u64 * MINUTE)
    }));
    let server = folder.serve();
    let sorted = server.view("tools", "sort=-tools.tool");
    assert_eq!(
        pick(&sorted["tables"]["tools"]["rows"], &["tool", "calls"]),
        json!([["tool_2", 83], ["tool_1", 83], ["tool_0", 84]])
    );
    assert!(html(&server, "calls", "").contains("1–50 of 250"));
    assert!(html(&server, "calls", "table=calls&offset=200").contains("201–250 of 250"));
    assert_eq!(
        server.page(&format!("{PROJECT}/calls?table=calls&format=csv")).lines().count(),
        251
    );
    let refused = server.page(&format!("{PROJECT}/sql?q=DROP TABLE calls"));
    assert!(
        refused.contains("SQL is read-only") && refused.contains(">DROP TABLE calls</textarea>")
    );
}

#[test]
#[ignore = "needs Chromium"]
fn a_browser_gets_through_every_page_of_the_demo_with_no_error_and_no_barrier() {
    let folder = Folder::new();
    let server = folder.start(&["demo"]);
    let seen = drive(&mut node("tour.mjs"), &json!(server.web));
    assert_eq!(seen["faults"], json!([]));
    let headings = seen["headings"].as_array().unwrap().iter().unique();
    assert_eq!(headings.count(), pages("", "").len() + 1, "with a saved run: {seen}");
    assert!(seen["csv"].as_str().unwrap().contains("\ndemo_get_invoice,read_only,"));
    assert_eq!(
        pick(&seen, &["report", "customer", "chips"]),
        json!([true, true, ["audience: fleet"]])
    );
}
