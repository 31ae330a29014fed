//! A customer's statement, and the arguments that are kept for its audit.

use serde_json::json;
use uptake_simulate::Emitted;

use crate::harness::{Folder, pick};
use crate::spans::*;

fn void(invoice: &str) -> Emitted {
    call("void")
        .with("gen_ai.tool.call.arguments", json!({"invoice": invoice, "reason": "private-reason"}))
}

fn folder_keeping(spans: Vec<Emitted>) -> Folder {
    let mut folder = Folder::new();
    folder.write("uptake.toml", "collector.keep_arguments = ['void:invoice']");
    folder.variables.push(("UPTAKE_CONFIG".into(), "uptake.toml".into()));
    folder.plan("timezone = 'Asia/Tokyo'\ntools.void.tier = 'critical'\ntools.get.tier = 'read_only'\ntools.their_tool.tier = 'read_only'");
    folder.import(spans);
    folder
}

/// All that the tables hold.
fn stored(folder: &Folder) -> String {
    ["spans", "calls"]
        .map(|table| folder.sql(&format!("SELECT * FROM {table}")).to_string())
        .concat()
}

#[test]
fn no_value_is_stored_unless_it_is_named() {
    assert!(!stored(&Folder::with([void("INV-1")])).contains("INV-1"));
    let other_tool = call("get").with("gen_ai.tool.call.arguments", json!({"invoice": "INV-2"}));
    let folder = folder_keeping(vec![void("INV-1"), other_tool]);
    assert_eq!(
        folder.sql("SELECT tool, kept_arguments FROM calls ORDER BY 1"),
        json!([["get", null], ["void", r#"{"invoice":"INV-1"}"#]])
    );
    assert!(!stored(&folder).contains("INV-2") && !stored(&folder).contains("private-reason"));
    folder.write("uptake.toml", "collector.keep_arguments = ['invoice']");
    folder.run(&["metrics"]).assert_error("one argument of one tool");
}

#[test]
fn erasure_reaches_kept_arguments_wherever_the_caller_was_named() {
    let (http, connect) = (
        span("POST /mcp").with("user.id", "leaving-1"),
        initialize("zed").with("user.id", "leaving-1"),
    );
    let folder = folder_keeping(vec![
        void("GONE-own").with("user.id", "leaving-1"),
        void("GONE-parent").under(&http),
        http,
        connect.with("mcp.session.id", "s1"),
        void("GONE-session").with("mcp.session.id", "s1").later(MINUTE),
        void("leaving-1").with("user.id", "staying-1"),
        void("INV-stays").with("user.id", "staying-1"),
    ]);
    assert_eq!(stored(&folder).matches("GONE-").count(), 6);
    folder.succeed(&["erase", "--user", "leaving-1"]);
    for upkeep in ["verify", "rebuild"] {
        folder.succeed(&[upkeep]);
        let left = stored(&folder);
        assert!(
            !left.contains("GONE-") && !left.contains("leaving-1") && left.contains("INV-stays"),
            "{left}"
        );
    }
}

#[test]
fn a_statement_has_one_tenants_usage_and_writes_and_nothing_of_another() {
    let of = |span: Emitted, tenant: &str| {
        span.with("tenant.id", tenant).with("user.id", format!("{tenant}-user"))
    };
    let folder = folder_keeping(vec![
        of(void("=INV<1>"), "müller"),
        of(call("get").failed("locked by their lock"), "müller"),
        of(void("INV-later"), "müller").later(40 * DAY),
        of(void("their-invoice"), "their-firm"),
        of(call("their_tool"), "their-firm"),
    ]);
    let server = folder.serve();
    let page =
        server.page("/projects/default/tenant?tenant=m%C3%BCller&from=2026-03-01&to=2026-04-01");
    let links = regex::Regex::new(r#"href="(/api/[^"]*statement[^"]*)""#).unwrap();
    let download = |link: regex::Captures| {
        let response = server
            .client
            .get(format!("{}{}", server.web, link[1].replace("&#38;", "&")))
            .send()
            .unwrap();
        (
            response.headers()["content-disposition"].to_str().unwrap().to_owned(),
            response.text().unwrap(),
        )
    };
    let [(name, html), (_, csv)] = &Vec::from_iter(links.captures_iter(&page).map(download))[..]
    else {
        panic!("{page}")
    };
    assert!(
        name.starts_with("attachment; filename=\"statement-m_ller-2026-03-01-to-2026-03-31.html\""),
        "{name}"
    );
    assert!(
        html.contains("invoice = =INV&#60;1&#62;")
            && html.contains("2 Mar 2026, 21:00:00")
            && html.contains("Asia/Tokyo")
    );
    assert!(
        csv.contains("total,müller,,2,1,1,1,")
            && csv.contains("2026-03-02T21:00:00+09:00,void,ok,invoice = =INV<1>"),
        "{csv}"
    );
    let json = folder.succeed(&[
        "statement",
        "--tenant",
        "müller",
        "--to",
        "2026-04-01",
        "--format",
        "json",
    ]);
    assert_eq!(pick(&json.json()["tools"], &["name", "calls"]), json!([["get", 1], ["void", 1]]));
    for text in [html.split("<body>").nth(1).unwrap(), csv, &json.stdout] {
        assert!(!text.contains("their") && !text.contains("INV-later"), "{text}");
    }
}

#[test]
fn a_shared_session_or_a_nested_call_shows_nobody_of_another_tenant() {
    let of_red = |span: Emitted| {
        let keys = ["user.id", "tenant.id", "uptake.token.id", "uptake.request.id"];
        keys.iter().fold(span, |span, key| span.with(key, "red"))
    };
    let (reading, voiding) = (of_red(call("get")), of_red(void("of-red")).later(MINUTE));
    let folder = folder_keeping(vec![
        of_red(void("of-red")).with("mcp.session.id", "pooled"),
        void("INV-1").with("mcp.session.id", "pooled").with("tenant.id", "blue"),
        void("INV-2").under(&reading).with("tenant.id", "blue"),
        void("INV-3").later(MINUTE).under(&voiding).with("tenant.id", "blue"),
        reading,
        voiding,
    ]);
    let statement = |tenant| {
        folder
            .succeed(&["statement", "--tenant", tenant, "--from", "2026-03-01", "--format", "csv"])
            .stdout
    };
    let (blue, red) = (statement("blue"), statement("red"));
    assert_eq!((blue.matches("INV-").count(), red.matches("INV-").count()), (3, 0));
    assert!(!blue.split([',', ' ', '-']).any(|word| word == "red"), "{blue}");
}
