//! What must not be in any file, as its rows read once they are decoded, nor in any log.

use itertools::Itertools;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::trace::v1::span::Event;
use parquet::file::reader::SerializedFileReader;
use prost::Message;
use serde_json::{Value, json};
use uptake_simulate::{Emitted, request};

use crate::captures::unpack_all;
use crate::harness::{Folder, finish, pick, wait_until_refined};
use crate::spans::*;

/// Live or not.
pub fn every_file(folder: &Folder) -> String {
    let text = |path: std::path::PathBuf| match SerializedFileReader::try_from(&*path) {
        Ok(file) => file.into_iter().map(Result::unwrap).join("\n"),
        Err(_) => std::fs::read_to_string(path).unwrap(),
    };
    folder.files().into_iter().map(text).join("\n")
}

#[track_caller]
fn assert_absent(text: &str, secrets: &[&str], what: &str) {
    if let Some(place) = secrets.iter().find_map(|it| text.find(it)) {
        panic!(
            "{what}: {}",
            &text[text.floor_char_boundary(place.saturating_sub(150))
                ..text.ceil_char_boundary(place + 50)]
        );
    }
}

const PLANTED: [(&str, &str); 6] = [
    ("http.request.header.authorization", "Bearer canary"),
    ("http.response.header.set-cookie", "id=canary"),
    ("url.full", "https://api.example/path?key=canary"),
    ("url.query", "key=canary"),
    ("exception.stacktrace", "File canary.py"),
    ("exception.message", "No such customer as songbird"),
];

/// The captures' own arguments and results have invoice numbers and an address. Those become canaries,
/// and each span gets the rest.
fn plant(body: Vec<u8>, is_json: bool) -> Vec<u8> {
    let mut body = body;
    for (real, canary) in [
        ("INV-1042", "canaryAB"),
        ("INV-1001", "canaryCD"),
        ("dana@customer.example", "canarycanarycanarycan"),
    ] {
        for place in body.windows(real.len()).positions(|it| it == real.as_bytes()).collect_vec() {
            body[place..place + real.len()].copy_from_slice(canary.as_bytes());
        }
    }
    if is_json {
        let planted =
            PLANTED.map(|(key, value)| json!({"key": key, "value": {"stringValue": value}}));
        let mut request: Value = serde_json::from_slice(&body).unwrap();
        fn list<'a>(
            value: &'a mut Value,
            key: &str,
        ) -> impl Iterator<Item = &'a mut Value> + use<'a> {
            value[key].as_array_mut().into_iter().flatten()
        }
        for span in list(&mut request, "resourceSpans")
            .flat_map(|it| list(it, "scopeSpans"))
            .flat_map(|it| list(it, "spans"))
        {
            span["events"] = list(span, "events")
                .map(Value::take)
                .chain([json!({"name": "exception", "attributes": planted})])
                .collect();
            span["attributes"] =
                list(span, "attributes").map(Value::take).chain(planted.clone()).collect();
        }
        return request.to_string().into();
    }
    let planted =
        PLANTED.iter().fold(span(""), |span, (key, value)| span.with(key, value)).span.attributes;
    let mut request = ExportTraceServiceRequest::decode(&*body).unwrap();
    for span in request
        .resource_spans
        .iter_mut()
        .flat_map(|it| &mut it.scope_spans)
        .flat_map(|it| &mut it.spans)
    {
        span.events.push(Event {
            name: "exception".into(),
            attributes: planted.clone(),
            ..Event::default()
        });
        span.attributes.extend(planted.clone());
    }
    request.encode_to_vec()
}

#[test]
fn no_canary_in_any_dialect_reaches_a_file_or_a_log() {
    let sources = Folder::new();
    let bodies = unpack_all(&sources);
    assert_eq!(bodies.iter().map(|it| it.parent()).unique().count(), 21);
    for body in &bodies {
        std::fs::write(
            body,
            plant(std::fs::read(body).unwrap(), body.extension().unwrap() == "json"),
        )
        .unwrap();
    }
    for (setting, secrets) in [
        ("mask", &["canarycan", "=canary", "r canary", "canary.py"][..]),
        ("drop", &["canary", "songbird", "INV-"]),
    ] {
        let folder = Folder::new();
        folder.write("uptake.toml", format!("collector.error_text = '{setting}'"));
        let mut import = folder.command(&["import", "--config", "uptake.toml"]);
        let outcome = finish(import.args(&bodies).env("UPTAKE_LOG", "trace"));
        assert_eq!(outcome.code, 0, "{}", outcome.stderr);
        assert_absent(&(outcome.stdout + &outcome.stderr), secrets, "the log");
        assert_absent(&every_file(&folder), secrets, setting);
        // A bare word in error text cannot be told from the sentence, so only that may have one.
        let query = "SELECT * EXCLUDE (status_message, events), 1 FROM spans WHERE status <> 'error' AND name NOT LIKE '%fail%'";
        assert_absent(&folder.sql(query).to_string(), &["canary"], setting);
        assert_eq!(every_file(&folder).contains("songbird"), setting == "mask");
    }
}

const PERSON: &str = "pat@mail.example";
const TRACES: [&str; 4] = [PERSON, "token-of-pat-1", "Pat Example", "203.0.113.9"];

fn people() -> Vec<Emitted> {
    let write = |user: &str, tenant: &str| {
        call("put")
            .with("user.id", user)
            .with("tenant.id", tenant)
            .with("mcp.client.name", "zed")
            .with("mcp.session.id", "shared")
    };
    let theirs = write(PERSON, "red")
        .with("uptake.token.id", TRACES[1])
        .with("user.full_name", TRACES[2])
        .with("client.address", TRACES[3]);
    vec![
        span("SELECT")
            .outgoing()
            .under(&theirs)
            .with("app.note", format!("on behalf of {PERSON}.")),
        theirs,
        initialize("zed").with("enduser.id", PERSON).with("mcp.session.id", "s").later(DAY),
        call("put")
            .with("mcp.session.id", "s")
            .with("uptake.token.id", TRACES[1])
            .later(DAY + MINUTE),
        write("1", "red").with("jsonrpc.request.id", 1),
        write("both", "red"),
        write("both", "blue").with("jsonrpc.request.id", 1),
    ]
}

#[test]
fn an_erased_user_is_in_no_file_and_a_re_send_does_not_bring_them_back() {
    let (folder, spans) = (Folder::new(), people());
    let server = folder.serve();
    server.send(spans.clone());
    folder.plan("tools.put.tier = 'minimal'");
    folder.log(&[(0, "put,ok")]);
    folder.succeed(&[
        "correlate",
        "log.csv",
        "--tenant",
        "red",
        "--clock-offset-ms",
        "0",
        "--user",
        PERSON,
        "--save",
        "run",
    ]);
    wait_until_refined(&folder);
    let figures = || pick(&folder.metrics(&[])["totals"], &["calls", "users", "tenants"]);
    assert_eq!(figures(), json!([5, 3, 2]));
    assert!(folder.succeed(&["erase", "--user", PERSON, "--dry-run"]).stdout.contains("2 calls"));
    assert!(TRACES.iter().all(|it| every_file(&folder).contains(it)));

    let printed = folder.succeed(&["erase", "--user", PERSON]).stdout;
    assert!(printed.contains("2 calls") && printed.contains("correlation run"), "{printed}");
    let tables =
        || ["calls", "spans"].map(|it| folder.sql(&format!("SELECT * FROM {it} ORDER BY span_id")));
    let erased = tables();
    for step in ["erased", "sent again", "rebuilt"] {
        assert_absent(&every_file(&folder), &TRACES, step);
        assert_eq!((figures(), tables()), (json!([5, 2, 2]), erased.clone()), "{step}");
        server.send(spans.clone());
        wait_until_refined(&folder);
        if step == "sent again" {
            folder.succeed(&["rebuild"]);
        }
    }
    assert_eq!(server.view("writes", "days=all")["figures"]["unattributed"], 0);
    assert!(folder.succeed(&["project", "log"]).stdout.contains("erased 1 user"));
    folder.succeed(&["verify"]);
}

#[test]
fn an_erased_tenant_takes_its_own_users_along_and_nothing_else() {
    let folder = Folder::with(people());
    folder.succeed(&["retention", "--spans", "1"]);
    folder.succeed(&["erase", "--tenant", "red"]);
    assert_absent(&every_file(&folder), &[&TRACES[..], &["\"red\""]].concat(), "erased");
    assert_eq!(
        folder
            .sql("SELECT user_id, tenant_id, jsonrpc_id, erased FROM calls ORDER BY time, span_id"),
        json!([
            [null, null, null, true],
            [null, null, "1", true],
            [null, null, null, true],
            ["both", "blue", "1", false],
            [null, null, null, true]
        ])
    );
}

#[test]
fn pseudonyms_count_as_their_users_do_and_need_their_key() {
    let folder = Folder::new();
    folder.write(
        "spans.pb",
        request(people().into_iter().skip(1).chain([call("get").with("user.id", "anonymous")]))
            .encode_to_vec(),
    );
    for name in ["right", "wrong"] {
        folder.write(name, format!("the {name} key, of some length"));
        folder.write(&format!("{name}.toml"), format!("privacy.pseudonym_key.file = '{name}'"));
    }
    folder.succeed(&["import", "spans.pb", "--config", "right.toml"]);
    assert_absent(&every_file(&folder), &[PERSON, TRACES[2], "both", "right key"], "imported");
    assert_eq!(folder.metrics(&[])["totals"]["users"], 3);
    let pseudonym = folder.succeed(&["pseudonym", PERSON, "--config", "right.toml"]).stdout;
    assert_eq!(
        folder.sql(&format!("SELECT count(*) FROM calls WHERE user_id = '{}'", pseudonym.trim())),
        json!([[2]])
    );

    for command in [
        &["import", "spans.pb"][..],
        &["import", "spans.pb", "--config", "wrong.toml"],
        &["erase", "--user", PERSON],
    ] {
        folder.run(command).assert_error("pseudonym_key");
    }
    let by_hash = ["erase", "--dry-run", "--user", pseudonym.trim(), "--config", "right.toml"];
    assert!(folder.succeed(&by_hash).stderr.contains("as it was sent"));
    folder.succeed(&["erase", "--user", PERSON, "--config", "right.toml"]);
    assert_absent(&every_file(&folder), &[pseudonym.trim()], "erased");
}

#[test]
fn an_id_of_any_shape_goes_from_any_text_and_others_keep_what_looks_like_it() {
    let ids = [
        "Mary Ann Smith",
        "o'brien@corp.example",
        "auth0|5f7c8ec7",
        "0b2f6c1e-8a3d-4c59-9d1f-3a7e5b2c4d6f",
        "500",
    ];
    let theirs = ids.map(|id| {
        call("get")
            .with("user.id", id)
            .with("mcp.session.id", id)
            .with("http.status", 500)
            .with("app.file", format!("report-{id}_v2.csv"))
    });
    let parent = span("POST").with("user.id", "500");
    let inherits = call("get").under(&parent).with("user.full_name", "Only Here");
    let other = call("get").with("user.id", "other").with("user.plan", "tier-500");
    let folder = Folder::with(theirs.into_iter().chain([parent, inherits, other]));
    let figures = || pick(&folder.metrics(&[])["totals"], &["calls", "errors", "sessions"]);
    let before = figures();

    folder.plan("test.users = ['500']");
    folder.run(&["erase", "--user", "500"]).assert_error("test traffic");
    folder.plan("");
    folder.succeed(&Vec::from_iter(
        ["erase"].into_iter().chain(ids.iter().flat_map(|id| ["--user", id])),
    ));
    assert_absent(
        &every_file(&folder),
        &[&ids[..4], &["report-500", "Only Here"]].concat(),
        "erased",
    );
    folder.succeed(&["rebuild"]);
    assert_eq!(figures(), before);
    assert_eq!(
        folder.sql("SELECT user_id, attributes['user.plan'] FROM calls WHERE NOT erased"),
        json!([["other", "tier-500"]])
    );
}

#[test]
fn an_erased_id_leaves_the_earlier_versions_of_the_plan() {
    const USER: &str = "user-7f3a9c21";
    let folder = Folder::with([call("get").with("user.id", USER)]);
    for lines in [format!("test.users = ['{USER}']"), String::new()] {
        folder.plan(&lines);
        folder.succeed(&["plan", "push"]);
    }
    folder.succeed(&["erase", "--user", USER]);
    let names_them = |path: &std::path::PathBuf| {
        String::from_utf8_lossy(&std::fs::read(path).unwrap()).contains(USER)
    };
    assert_eq!(folder.files().into_iter().find(names_them), None);
    folder.succeed(&["verify"]);
    assert_eq!(folder.metrics(&[])["totals"]["calls"], 1);
}
