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

#[test]
fn a_long_value_or_a_json_object_is_a_payload_unless_something_names_it() {
    let (folder, long) = (Folder::new(), "canary ".repeat(40));
    folder.import([call("first")]);
    folder.succeed(&["rebuild", "--map", "tenant_id=app.mapped"]);
    folder.plan("segments.plan.attribute = 'app.segment'");
    folder.succeed(&["plan", "push"]);
    folder.write("uptake.toml", "collector.keep_attributes = ['app.kept']");
    let named = ["app.mapped", "app.segment", "app.kept", "user_agent.original"];
    let span = named.iter().fold(call("get"), |span, name| span.with(name, "x".repeat(300)));
    let span = span
        .with("llm.prompt_template.variables", "canary")
        .with("app.long", long)
        .with("app.object", json!({"note": "canary"}))
        .with("app.short", "x".repeat(256));
    folder.start(&["serve", "--config", "uptake.toml"]).send([span]);

    assert!(!stored(&folder).contains("canary"), "{}", stored(&folder));
    for (name, length) in named.map(|name| (name, 300)).into_iter().chain([("app.short", 256)]) {
        let query = format!("SELECT max(length(attributes['{name}'])) FROM spans");
        assert_eq!(folder.sql(&query), json!([[length]]), "{name}");
    }
    let doctor = folder.succeed(&["doctor", "--format", "json"]).json();
    assert_eq!(doctor["suspected_payloads"], json!(["app.long", "app.object"]));
}

#[test]
fn stored_spans_are_redacted_again_only_when_asked() {
    let folder = Folder::new();
    folder.write("uptake.toml", "collector.keep_attributes = ['app.object']");
    let span = leaky().with("app.object", json!({"note": "songbird"}));
    folder.start(&["serve", "--config", "uptake.toml"]).send([span]);
    let figures = || {
        folder.sql("SELECT status, error_message, arguments, arguments_hash, attributes['plan'] FROM calls")
    };
    let before = figures();

    folder.succeed(&["rebuild"]);
    let preview = folder.succeed(&["rebuild", "--redact", "--dry-run"]).stdout;
    assert_eq!(preview, "It would redact 1 span, in these attributes: app.object.\n");
    assert!(stored(&folder).contains("songbird"));

    folder.succeed(&["rebuild", "--redact"]);
    assert!(!crate::privacy::every_file(&folder).contains("songbird"));
    assert_eq!(figures(), before);
    assert!(folder.succeed(&["rebuild", "--redact"]).stdout.starts_with("Redacted 0 spans."));
}

#[test]
fn a_mapped_user_id_is_pseudonymised_without_a_restart() {
    let mut folder = Folder::new();
    folder.write("uptake.toml", "privacy.pseudonym_key = { env = 'KEY' }");
    let variables = [("KEY", "0123456789abcdef0123"), ("UPTAKE_CONFIG", "uptake.toml")];
    folder.variables = variables.map(|(name, value)| (name.into(), value.into())).into();
    let server = folder.serve();
    let send = |tool| server.send([call(tool).with("app.account", "songbird@example.com")]);
    send("before");
    assert!(
        folder.succeed(&["rebuild", "--map", "user_id=app.account"]).stderr.contains("--redact")
    );
    send("after");
    let pseudonym = folder.succeed(&["pseudonym", "songbird@example.com"]).stdout;
    assert_eq!(
        folder.sql("SELECT user_id FROM calls WHERE tool = 'after'"),
        json!([[pseudonym.trim()]])
    );

    folder.succeed(&["rebuild", "--redact"]);
    drop(server);
    assert_eq!(
        folder.sql("SELECT user_id, count(*) FROM calls GROUP BY 1"),
        json!([[pseudonym.trim(), 2]])
    );
    assert!(!crate::privacy::every_file(&folder).contains("songbird"));
}

#[test]
fn erasure_deletes_the_earlier_plans_that_name_the_user() {
    let folder = Folder::with([call("get").with("user.id", "songbird-1")]);
    for lines in ["# first", "test.users = ['songbird-1']", "# third"] {
        folder.plan(lines);
        folder.succeed(&["plan", "push"]);
    }
    folder.succeed(&["erase", "--user", "songbird-1"]);
    let page = folder.serve().page("/projects/default/settings");
    assert!(page.contains("+# first") && !page.contains("songbird"), "{page}");
}
