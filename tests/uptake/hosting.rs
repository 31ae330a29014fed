//! Safe defaults, sessions, TLS, a path prefix, and logs.

use std::io::{BufRead, BufReader};

use itertools::Itertools;
use serde_json::Value;

use crate::harness::{Folder, JSON, PROTOBUF, Process, Server, finish, wait_until};
use crate::hosted::{Hosted, token};
use crate::spans::*;

const PORTS: [&str; 6] = ["--otlp-grpc", ":0", "--otlp-http", ":0", "--web", ":0"];

#[test]
fn on_loopback_a_foreign_host_or_origin_is_refused() {
    let folder = Folder::new();
    folder.write("uptake.toml", "server.allowed_hosts = ['host.docker.internal']");
    folder
        .run(&[&["serve", "--config", "uptake.toml"], &PORTS[..]].concat())
        .assert_error("no authentication");
    let server = folder.start(&["serve", "--config", "uptake.toml", "--allow-anonymous"]);
    for url in [&server.web, &server.http, &server.grpc] {
        let is_refused = |name, value: &str| {
            let post = server.client.post(format!("{url}/v1/traces")).header("content-type", JSON);
            post.header(name, value).body("{}").send().unwrap().status() == 403
        };
        for host in
            ["rebound.example", "localhost.rebound.example:8080", "127.0.0.1.rebound.example"]
        {
            assert!(is_refused("host", host), "{url} {host}");
        }
        for origin in ["https://other.example", "http://127.0.0.1:1", "null"] {
            assert!(is_refused("origin", origin), "{url} {origin}");
        }
        for host in ["localhost:8080", "[::1]:8080", "host.docker.internal:4318"] {
            assert!(!is_refused("host", host), "{url} {host}");
        }
        assert!(!is_refused("origin", url));
    }
}

#[test]
fn off_loopback_it_does_not_start_without_authentication() {
    let folder = Folder::new();
    for port in [1, 3, 5] {
        let mut flags = PORTS;
        flags[port] = "0.0.0.0:0";
        folder.run(&[&["serve"], &flags[..]].concat()).assert_error("--require-auth");
    }
    folder.write("uptake.toml", "server.public_url = 'https://uptake.example'");
    let serve = ["serve", "--config", "uptake.toml"];
    folder.run(&[&serve[..], &PORTS].concat()).assert_error("--require-auth");
    for (flag, status) in [("--allow-anonymous", 200), ("--require-auth", 401)] {
        let server = folder.start(&[&serve[..], &[flag]].concat());
        assert_eq!(server.client.get(&server.web).send().unwrap().status(), status);
        assert_eq!(server.page("/healthz"), "ok\n");
    }
}

#[test]
fn a_session_holds_on_every_node_until_it_is_ended_or_its_token_revoked() {
    let hosted = Hosted::new("");
    let second = hosted.folder.start(&["serve", "--require-auth"]);
    let status = |cookie: &str| {
        second.client.get(&second.web).header("cookie", cookie).send().unwrap().status()
    };
    let read = hosted.token("red", "read");
    let [one, other] = [(); 2].map(|()| hosted.session(&read));
    assert_eq!([status(&one), status(&other)], [200, 200]);
    hosted.form("/sign-out", "").header("cookie", &one).send().unwrap();
    assert_eq!([status(&one), status(&other)], [401, 200]);
    hosted.folder.succeed(&["token", "revoke", "--project", "red", &read]);
    assert_eq!(status(&other), 401);
}

#[test]
fn a_session_expires_though_the_browser_keeps_its_cookie() {
    let hosted = Hosted::new("server.session_seconds = 1");
    let cookie = hosted.session(&hosted.token("red", "read"));
    wait_until("the session has expired", || {
        hosted.request("GET", "/projects").header("cookie", &cookie).send().unwrap().status() == 401
    });
}

#[test]
fn a_form_works_only_from_our_own_pages() {
    let hosted = Hosted::new("");
    let admin = hosted.token("red", "admin");
    let cookie = hosted.session(&admin);
    let post = |origin: Option<&str>| {
        let form =
            hosted.form("/projects/red/settings", "action=set_member&role=admin&who=group:<b>");
        let form = origin.into_iter().fold(form, |form, origin| form.header("origin", origin));
        form.header("cookie", &cookie).send().unwrap().status()
    };
    let page = || hosted.get(&admin, "/projects/red/settings").text().unwrap();
    assert_eq!([post(None), post(Some("https://other.example"))], [403, 403]);
    assert!(!page().contains("group:&#60;b"));
    assert_eq!(post(Some(&hosted.server.web)), 303);
    assert!(page().contains("group:&#60;b") && !page().contains("<b>"));

    for back in
        ["//other.example", "/%5Cother.example", "https://other.example", "/%09/other.example"]
    {
        let response =
            hosted.form("/sign-in/token", &format!("token={admin}&back={back}")).send().unwrap();
        assert_eq!(response.headers()["location"], "/", "{back}");
    }
}

#[test]
fn a_proxy_may_pass_the_prefix_on_or_strip_it() {
    let hosted = Hosted::new("server.public_url = 'https://tools.example/uptake/'");
    let admin = hosted.token("red", "admin");
    for path in
        ["/uptake", "/uptake/", "/", "/uptake/projects/red/settings", "/projects/red/settings"]
    {
        let request =
            hosted.request("GET", path).header("host", "tools.example").bearer_auth(&admin);
        let page = request.send().unwrap().error_for_status().unwrap().text().unwrap();
        let links = ["href=\"/", "action=\"/"]
            .iter()
            .flat_map(|start| page.split(start).skip(1))
            .collect_vec();
        assert!(
            !links.is_empty() && links.iter().all(|link| link.starts_with("uptake/")),
            "{path}"
        );
    }
    let cookie = hosted.sign_in(&admin);
    assert!(
        ["HttpOnly", "SameSite=Lax", "Secure", "Path=/uptake;"]
            .iter()
            .all(|it| cookie.contains(it)),
        "{cookie}"
    );
}

#[test]
fn all_three_ports_speak_tls() {
    let (folder, made) =
        (Folder::new(), rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
    folder.write("cert.pem", made.cert.pem());
    folder.write("key.pem", made.signing_key.serialize_pem());
    folder.write("uptake.toml", "tls = { certificate = 'cert.pem', key = 'key.pem' }");
    let server = folder.start(&["serve", "--require-auth", "--config", "uptake.toml"]);
    let _silent = std::net::TcpStream::connect(server.web.replace("https://", "")).unwrap();

    let exchange =
        [crate::wire::tool_call(1, "get"), crate::wire::success(1)].map(|it| it.to_string());
    folder.write("request.json", format!("{}\n", exchange[0]));
    let header = format!("Authorization=Bearer%20{}", token(&folder, "red", "ingest"));
    for endpoint in [server.grpc.clone(), format!("{}/v1/traces", server.http)] {
        let answer = format!("read line; echo '{}'", exchange[1]);
        let mut wrap =
            folder.command(&["wrap", "--endpoint", &endpoint, "--", "sh", "-c", &answer]);
        wrap.stdin(std::fs::File::open(folder.path().join("request.json")).unwrap());
        let outcome = finish(
            wrap.env("SSL_CERT_FILE", "cert.pem").env("OTEL_EXPORTER_OTLP_HEADERS", &header),
        );
        assert_eq!((outcome.code, outcome.stderr.as_str()), (0, ""));
    }
    let mut metrics = folder.command(&["metrics", "--format", "json", "--url", &server.web]);
    finish(metrics.env("UPTAKE_TOKEN", token(&folder, "red", "read"))).assert_error("cannot reach");
    assert_eq!(finish(metrics.env("SSL_CERT_FILE", "cert.pem")).json()["totals"]["calls"], 2);
    assert!(server.client.get(server.web.replace("https", "http")).send().is_err());
}

#[test]
fn no_secret_reaches_a_log_or_the_data() {
    let folder = Folder::new();
    folder.write("uptake.toml", "server.metrics_token = 'canary-in-config'");
    let refused = folder.run(&["serve", "--config", "uptake.toml"]);
    refused.assert_error("line 1: a secret is { env");
    assert!(!refused.stderr.contains("canary"));

    folder.write("uptake.toml", "server.metrics_token = { file = 'monitor.txt' }");
    folder.write("monitor.txt", "canary-of-monitor\n");
    let [ingest, admin] = ["ingest", "admin"].map(|scope| token(&folder, "red", scope));
    let mut serve = folder.command(&["serve", "--require-auth", "--config", "uptake.toml"]);
    let mut process = Process::spawn(
        serve.args(PORTS).env("UPTAKE_LOG", "debug").env("UPTAKE_LOG_FORMAT", "json"),
    );
    let lines = BufReader::new(process.0.stderr.take().unwrap()).lines();
    let mut lines = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let urls = lines.by_ref().filter(|line| line["message"] == "listening").take(3);
    let urls = urls.map(|line| line["url"].as_str().unwrap().to_owned()).collect_array().unwrap();
    let logged = std::thread::spawn(move || lines.collect_vec());
    let hosted = Hosted { folder, server: Server::at(process, urls) };

    hosted.send(&ingest, [call("get")]);
    let session = hosted.session(&admin);
    assert_eq!(
        hosted.request("GET", "/projects").header("cookie", &session).send().unwrap().status(),
        200
    );
    assert!(
        hosted.get("canary-of-monitor", "/metrics").text().unwrap().contains("{project=\"red\"} 1")
    );
    assert_eq!(hosted.get("canary-of-monitor", "/api/v1/projects").status(), 403);
    assert_eq!(hosted.get("uptake_red_canary", "/sign-in/callback?code=canary").status(), 401);
    let Hosted { folder, server } = hosted;
    drop(server);

    let logged = logged.join().unwrap();
    assert!(logged.iter().any(|line| line["path"] == "/metrics" && line["status"] == 200));
    let stored =
        folder.files().into_iter().flat_map(|path| std::fs::read(path).unwrap()).collect_vec();
    let written = format!("{logged:?}{}", String::from_utf8_lossy(&stored));
    for secret in
        [&ingest, &admin, &session].map(|it| &it[it.len() - 32..]).into_iter().chain(["canary"])
    {
        assert!(!written.contains(secret), "{secret}");
    }
}

#[test]
fn the_longest_sql_runs_and_a_longer_one_is_refused_without_harm() {
    let hosted = Hosted::new("");
    let (token, pipeline) = (hosted.token("red", "read"), Folder::new());
    let chains = |links: usize| {
        [("1", "+1+1"), ("1 FROM calls WHERE false", " OR dry_run"), ("1", "::int")]
            .map(|(start, link)| format!("SELECT {start}{}", link.repeat(links)))
    };
    let [deepest, ..] = chains(995);
    assert_eq!(hosted.remotely(&pipeline, &token, &["sql", &deepest]).code, 0);
    pipeline.succeed(&["sql", &deepest]);
    for query in chains(5000) {
        hosted.remotely(&pipeline, &token, &["sql", &query]).assert_error("too long");
    }
}

#[test]
fn an_export_with_a_revoked_token_is_counted() {
    let hosted = Hosted::new("");
    let token = hosted.token("red", "ingest");
    hosted.folder.succeed(&["token", "revoke", &token]);
    let export = hosted.server.export(PROTOBUF, []).bearer_auth(token);
    assert_eq!(export.send().unwrap().status(), 401);
    let metrics = hosted.get(&hosted.token("red", "read"), "/metrics").text().unwrap();
    assert!(metrics.contains("uptake_exports_refused_total{project=\"red\"} 1"), "{metrics}");
}
