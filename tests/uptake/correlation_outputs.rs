//! What the team and the customer get out of a correlation.

use serde_json::{Value, json};

use crate::correlation::{incident, of};
use crate::harness::{Folder, pick};
use crate::hosted::{Hosted, json_of};

const RED: [&str; 4] = ["correlate", "log.csv", "--tenant", "red"];

#[test]
fn a_damaged_run_is_deleted_only_when_its_loss_is_accepted() {
    let folder = incident();
    folder.succeed(&[&RED[..], &["--save", "one"]].concat());
    let is_rows = |it: &std::path::PathBuf| {
        it.iter().any(|it| it == "correlations") && it.extension().unwrap() == "parquet"
    };
    std::fs::write(folder.files().into_iter().find(is_rows).unwrap(), "damaged").unwrap();
    assert_eq!(folder.run(&["verify", "--repair"]).code, 1);
    assert!(folder.succeed(&["verify", "--accept-loss"]).stdout.contains("saved run one"));
    assert_eq!(folder.run(&["correlate", "--saved", "one"]).code, 2);
}

#[test]
fn a_saved_run_is_a_table_a_page_and_the_same_answer_again() {
    let folder = incident();
    let printed = folder.succeed(&[&RED[..], &["--save", "Red-March"]].concat()).stdout;
    assert!(printed.contains("30,000 ms ahead") && printed.contains("gateway policy"), "{printed}");
    assert_eq!(folder.succeed(&["correlate", "--saved", "red_march"]).stdout, printed);
    assert_eq!(
        folder
            .sql("SELECT count(*) FROM correlation_red_march JOIN calls USING (trace_id, span_id)"),
        json!([[8]])
    );
    let docs = include_str!("../../docs/correlation.md").split("```sql\n").skip(1);
    for query in docs.map(|it| {
        it.split_once("```").unwrap().0.replace("correlation_acme", "correlation_red_march")
    }) {
        assert_ne!(folder.sql(&query), json!([]), "{query}");
    }

    let view = folder.serve().view("gateway", "run=red_march");
    assert_eq!(
        pick(&view["figures"], &["matched", "gateway_only", "server_only"]),
        json!([7, 2, 1])
    );
    assert_eq!(view["tables"]["rows"]["total_rows"], 7);
    folder.succeed(&["correlate", "--delete", "red_march"]);
    folder.run(&["sql", "SELECT * FROM correlation_red_march"]).assert_error("not found");
    assert!(folder.files().iter().all(|it| !it.to_string_lossy().contains("correlations")));
}

#[test]
fn the_customers_file_holds_nothing_of_another_tenant() {
    let folder = Folder::with(
        [0, 7, 11, 26]
            .map(|it| of("red", "get", it))
            .into_iter()
            .chain([of("blue", "blue_tool", 31), of("blue", "get", 40)]),
    );
    let file = |arguments: &[&str]| {
        folder.run(
            &[&["correlate", "log.csv", "--format", "html", "--rows", "all"], arguments].concat(),
        )
    };
    let own = [
        (0, "get,ok,110,,red-0"),
        (7000, "get,ok,110,,red-7"),
        (11_000, "get,ok,110"),
        (26_000, "<b>bold,403,1"),
    ];

    // By time alone it fits a call of the other tenant.
    folder.log(&[&own[..], &[(40_000, "get,ok,110")]].concat());
    let [unscoped, scoped] = [&[][..], &["--tenant", "red"]].map(|scope| file(scope).stdout);
    assert!(
        unscoped.contains("red-7")
            && !unscoped.contains("red-11")
            && unscoped.contains("whose they are: 2 records"),
        "{unscoped}"
    );
    assert!(scoped.contains("red-11") && !(unscoped + &scoped).contains("blue"), "{scoped}");
    folder.log(&own);
    let page = file(&["--tenant", "red"]).stdout;
    assert!(page.contains("&#60;b&#62;") && !page.contains("href"), "{page}");

    // A gateway that both tenants share, with no id to show it.
    folder.log(&[
        (0, "get,ok,110"),
        (7000, "get,ok,110"),
        (26_000, "get,ok,110"),
        (31_000, "blue_tool,ok,110"),
        (35_000, "blue_tool,403,1"),
        (36_000, "get,blue"),
        (40_000, "get,ok,110"),
    ]);
    let scoped = file(&["--tenant", "red"]);
    assert!(
        scoped.stdout.contains("red-7")
            && !scoped.stdout.contains("blue")
            && scoped.stderr.contains("whose they are"),
        "{scoped:?}"
    );

    // A gateway that both tenants share.
    folder.log(
        &[&own[..], &[(31_000, "blue_tool,ok,110,,blue-31"), (35_000, "blue_tool,403,1,,blue-35")]]
            .concat(),
    );
    file(&[]).assert_error("--tenant");
    let scoped = file(&["--tenant", "red"]).stdout;
    assert!(
        scoped.contains("red-7")
            && !scoped.contains("blue")
            && !scoped.contains("outside the scope"),
        "{scoped}"
    );
    let csv = folder.succeed(&[&RED[..], &["--format", "csv"]].concat()).stdout;
    assert!(csv.starts_with("time,class,matched_by,") && csv.lines().count() == 7, "{csv}");
}

#[test]
fn a_hosted_uptake_gives_the_same_answer_and_only_an_admin_saves() {
    let (hosted, pipeline) = (Hosted::new(""), incident());
    let [ingest, read, admin] =
        ["ingest", "read", "admin"].map(|scope| hosted.token("green", scope));
    let spans = std::fs::read(pipeline.path().join("spans.pb")).unwrap();
    assert_eq!(
        hosted
            .server
            .export(crate::harness::PROTOBUF, spans)
            .bearer_auth(ingest)
            .send()
            .unwrap()
            .status(),
        200
    );
    for format in ["table", "json", "csv", "html"] {
        let arguments =
            [&RED[..], &["--format", format, "--map", "tool=Tool", "--clock-offset-ms", "29000"]]
                .concat();
        assert_eq!(
            hosted.remotely(&pipeline, &read, &arguments).stdout,
            pipeline.succeed(&arguments).stdout
        );
    }
    let saving = [&RED[..], &["--save", "one"]].concat();
    hosted.remotely(&pipeline, &read, &saving).assert_error("admin");
    let printed = hosted.remotely(&pipeline, &admin, &saving).stdout;
    assert_eq!(hosted.remotely(&pipeline, &read, &["correlate", "--saved", "one"]).stdout, printed);

    let upload = |token: &str, log: &str| {
        let part = |name: &str, text: &str| {
            format!("--cut\r\ncontent-disposition: form-data; name={name}\r\n\r\n{text}\r\n")
        };
        let body = part("\"file\"; filename=\"log.csv\"", log)
            + &part("\"tenant\"", "red")
            + &part("\"map\"", "")
            + "--cut--\r\n";
        let post = hosted.request("POST", "/projects/green/gateway").bearer_auth(token).body(body);
        let response =
            post.header("content-type", "multipart/form-data; boundary=cut").send().unwrap();
        (response.status().as_u16(), response.text().unwrap())
    };
    let log = std::fs::read_to_string(pipeline.path().join("log.csv")).unwrap();
    let (status, page) = upload(&admin, &log.replace('Z', ""));
    assert!(
        status == 400 && page.contains("names no time zone") && page.contains("value=\"red\""),
        "{page}"
    );
    assert!(upload(&read, &log).1.contains("30,000 ms ahead"));
    assert_eq!(upload(&admin, &log).0, 303);
    let runs = json_of(hosted.get(&read, "/api/v1/projects/green/correlations"));
    assert_eq!(
        Value::from_iter(
            runs.as_object().unwrap().values().map(|it| it["summary"]["matched"].clone())
        ),
        json!([7, 7])
    );
    hosted
        .remotely(&pipeline, &hosted.token("blue", "admin"), &["correlate", "--saved", "one"])
        .assert_error("no run");
}

#[test]
fn a_tenant_gets_their_own_calls_as_otlp_or_parquet() {
    let mut sampled = of("red", "get", 86_400)
        .with("user.id", "u1")
        .with("mcp.client.name", "zed")
        .with("internal.note", "private");
    sampled.span.trace_state = "ot=th:c".into();
    let folder = incident();
    folder.import([sampled]);
    folder.succeed(&["export", "otlp", "--tenant", "red", "--format", "otlp"]);
    let theirs = Folder::new();
    theirs.succeed(&["import", folder.path().join("otlp").to_str().unwrap()]);
    let calls = "SELECT time, server, environment, tool, status, error_type, cause, duration_ms, user_id, client_name, request_id, trace_id, span_id, weight FROM calls";
    assert_eq!(
        theirs.sql(&format!("{calls} ORDER BY time")),
        folder.sql(&format!("{calls} WHERE tenant_id = 'red' ORDER BY time"))
    );
    let spans = theirs.sql("SELECT * FROM spans").to_string();
    assert!(["blue", "private", "billing.example"].iter().all(|it| !spans.contains(it)), "{spans}");

    // Its Parquet is also a log of exactly those calls.
    folder.succeed(&["export", "parquet", "--tenant", "red"]);
    let summary = &folder
        .correlate("parquet/calls/day=2026-03-02/part-0.parquet", &["--tenant", "red"])["summary"];
    assert_eq!(
        pick(summary, &["records", "matched", "outcome_mismatch", "server_only", "set_aside"]),
        json!([9, 9, 0, 0, 0])
    );
    folder.run(&["export", "parquet"]).assert_error("in use");
    folder.run(&["export", "none", "--tenant", "rde"]).assert_error("nothing matches");
    assert!(folder.succeed(&["export", "all"]).stderr.contains("calls 11, requests 0, spans 12"));
}

/// A log with no ids, of the tenant `red`'s three calls and one denial. Another tenant calls later.
fn matched_by_time() -> Folder {
    let calls = [("red", 0), ("red", 10), ("red", 25), ("blue", 90)];
    let folder =
        Folder::with(calls.map(|(tenant, second)| crate::correlation::of(tenant, "get", second)));
    let lines = [(0, "ok"), (5000, "403"), (10_000, "ok"), (25_000, "ok")];
    let lines =
        lines.map(|(time, status)| format!("\n{},get,{status}", crate::correlation::at(time)));
    folder.write("log.csv", format!("time,tool,status{}", lines.concat()));
    folder
}

#[test]
fn saving_under_a_name_in_use_keeps_the_earlier_run_and_the_page_asks_first() {
    let folder = matched_by_time();
    folder.succeed(&[
        "correlate",
        "log.csv",
        "--save",
        "acme",
        "--to",
        &crate::correlation::at(20_000),
    ]);
    folder.succeed(&["correlate", "log.csv", "--save", "acme"]);
    let server = folder.serve();
    let matched = || {
        let runs: Value = server.page("/api/v1/projects/default/correlations").parse().unwrap();
        Value::from_iter(
            runs.as_object().unwrap().values().map(|run| run["summary"]["matched"].clone()),
        )
    };
    assert_eq!(matched(), json!([3, 2]));

    let log = std::fs::read_to_string(folder.path().join("log.csv")).unwrap();
    let upload = |fields: &[(&str, &str)]| {
        let part = |(name, text): &(&str, &str)| {
            format!("--cut\r\ncontent-disposition: form-data; name=\"{name}\"\r\n\r\n{text}\r\n")
        };
        let post = server.client.post(format!("{}/projects/default/gateway", server.web));
        let body = fields.iter().map(part).collect::<String>() + "--cut--\r\n";
        post.header("content-type", "multipart/form-data; boundary=cut").body(body).send().unwrap()
    };
    let question = upload(&[("file", &log), ("save", "Acme")]).text().unwrap();
    assert!(
        question.contains("already saved") && question.contains(r#"name="replace""#),
        "{question}"
    );
    assert_eq!(matched(), json!([3, 2]));
    assert_eq!(upload(&[("file", &log), ("save", "Acme"), ("replace", "true")]).status(), 303);
    assert_eq!(matched(), json!([3, 2, 3]));

    folder.succeed(&["correlate", "--delete", "acme"]);
    assert_eq!(matched(), json!([2, 3]));
    folder.succeed(&["verify"]);
}

#[test]
fn the_customers_file_of_a_run_with_no_tenant_waits_for_one() {
    let folder = matched_by_time();
    folder.succeed(&["correlate", "log.csv", "--save", "acme"]);
    let server = folder.serve();
    let page = server.page("/projects/default/gateway?run=acme");
    assert!(page.contains(r#"<option value="red">"#) && !page.contains("format=html"), "{page}");

    let csv = "/projects/default/gateway?run=acme&show=matched&table=rows&format=csv";
    let download = server.client.get(format!("{}{csv}", server.web)).send().unwrap();
    assert_eq!(
        download.headers()["content-disposition"],
        r#"attachment; filename="default-gateway-rows-acme-matched.csv""#
    );

    let file = server.page("/api/v1/projects/default/correlations/acme?format=html&tenant=red");
    assert!(file.contains("Tenant red") && !file.contains("Left out"), "{file}");
    let saved = ["correlate", "--saved", "acme", "--format", "html", "--tenant"];
    assert_eq!(folder.succeed(&[&saved[..], &["red"]].concat()).stdout, file);
    folder.run(&[&saved[..], &["blue"]].concat()).assert_error("its calls name red");
}
