//! Payload values, credentials, queries and stack traces never reach disk.

use opentelemetry_proto::tonic::trace::v1::span::Event;
use serde_json::json;
use uptake_simulate::Emitted;

use crate::harness::Folder;
use crate::spans::*;

fn leaky() -> Emitted {
    let stack =
        span("").with("exception.stacktrace", "at canary.py").with("exception.type", "Oops");
    let mut leaky = call("get")
        .with("gen_ai.tool.call.arguments", json!({"invoice": "canary"}))
        .with("gen_ai.tool.call.result", json!({"content": [{"text": "canary"}], "isError": true}))
        .with("mcp.request.argument.name", "canary")
        .with("http.request.header.authorization", "Bearer canary")
        .with("url.full", "https://user:canary@api.example/path?key=canary")
        .with("plan", "enterprise")
        .failed("No invoice 'canary'\ncanary");
    let attributes = stack.span.attributes;
    leaky.span.events.push(Event { name: "exception".into(), attributes, ..Event::default() });
    leaky
}

fn stored(folder: &Folder) -> String {
    format!("{}{}", folder.sql("SELECT * FROM spans"), folder.sql("SELECT * FROM calls"))
}

#[test]
fn secrets_go_and_the_rest_stays() {
    let folder = Folder::with([leaky()]);
    assert!(!stored(&folder).contains("canary"), "{}", stored(&folder));
    let query =
        "SELECT status, error_message, attributes['plan'], attributes['url.full'] FROM calls";
    let kept = json!([["tool_error", "No invoice …", "enterprise", "https://api.example/path"]]);
    assert_eq!(folder.sql(query), kept);
}

#[test]
fn settings_drop_error_text_and_name_more_attributes() {
    let folder = Folder::new();
    let settings = "[collector]\nerror_text = 'drop'\nredact_attributes = ['plan']\n\
                    keep_attributes = ['mcp.request.argument.name']";
    folder.write("uptake.toml", settings);
    folder.start(&["serve", "--config", "uptake.toml"]).send([leaky()]);
    let stored = stored(&folder);
    assert!(!stored.contains("No invoice") && !stored.contains("enterprise"), "{stored}");
    let kept = folder.sql("SELECT attributes['mcp.request.argument.name'] FROM calls");
    assert_eq!(kept, json!([["canary"]]));
}
