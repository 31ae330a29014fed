//! Two web nodes on one store, and a TLS proxy in front of them.

use std::net::{TcpListener, TcpStream};
use std::process::Command;

use serde_json::json;

use crate::harness::{Folder, Process, client, finish, wait_until};
use crate::hosted::token;
use crate::sign_in::assert_pages;
use crate::spans::*;

/// Each with its URL.
fn two_nodes(folder: &Folder, config: &str) -> [(Process, String); 2] {
    folder.write("uptake.toml", config);
    [(); 2].map(|()| {
        let flags =
            ["serve", "--role", "web", "--require-auth", "--config", "uptake.toml", "--web", ":0"];
        let mut process = Process::spawn(&mut folder.command(&flags));
        let [url] = process.announced(["Dashboard"]);
        (process, url)
    })
}

#[test]
fn what_is_revoked_on_one_node_is_refused_by_the_other_at_once() {
    let folder = Folder::with([call("get")]);
    let [admin, reader] = ["admin", "read"].map(|scope| token(&folder, "default", scope));
    let ([(_first, one), (_second, other)], client) = (two_nodes(&folder, ""), client());
    let sign_in = || {
        let form = client.post(format!("{one}/sign-in/token")).header("origin", &one);
        let form = form.header("content-type", "application/x-www-form-urlencoded");
        let reply = form.body(format!("token={reader}")).send().unwrap();
        reply.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap().to_owned()
    };
    let status_on_other = |name: &str, value: &str| {
        client.get(format!("{other}/projects/default")).header(name, value).send().unwrap().status()
    };
    let (signed_out, session, bearer) = (sign_in(), sign_in(), format!("Bearer {reader}"));
    let statuses = || {
        [
            status_on_other("cookie", &signed_out),
            status_on_other("cookie", &session),
            status_on_other("authorization", &bearer),
        ]
    };
    assert_eq!(statuses(), [200, 200, 200]);

    client
        .post(format!("{one}/sign-out"))
        .header("origin", &one)
        .header("cookie", &signed_out)
        .send()
        .unwrap();
    assert_eq!(statuses(), [401, 200, 200]);

    let tokens = folder.succeed(&["token", "list", "--format", "json"]).json();
    let id = &tokens.as_array().unwrap().iter().find(|it| it["scope"] == "read").unwrap()["id"];
    let mut revoke = folder.command(&["token", "revoke", id.as_str().unwrap(), "--url", &one]);
    assert_eq!(finish(revoke.env("UPTAKE_TOKEN", admin)).code, 0);
    assert_eq!(statuses(), [401, 401, 401]);
}

#[test]
#[ignore = "needs Chromium, nginx and openssl"]
fn behind_a_tls_proxy_the_cookie_is_secure_and_holds_on_both_nodes() {
    let folder = Folder::with([call("own_tool")]);
    let reader = token(&folder, "default", "read");
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let url = format!("https://{address}/uptake");
    let nodes = two_nodes(&folder, &format!("server.public_url = '{url}'"));
    let [one, other] = nodes.each_ref().map(|node| node.1.trim_start_matches("http://"));

    let certificate =
        "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key.pem -out cert.pem";
    assert_eq!(
        finish(Command::new("openssl").args(certificate.split(' ')).current_dir(folder.path()))
            .code,
        0
    );
    folder.write(
        "nginx.conf",
        format!(
            "daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
             http {{
                 access_log off;
                 upstream web {{ server {one}; server {other}; }}
                 server {{
                     listen {address} ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem;
                     location /uptake/ {{ proxy_pass http://web; proxy_set_header Host $http_host; }}
                 }}
             }}"
        ),
    );
    let mut nginx = Command::new("nginx");
    let _nginx = Process(
        nginx.args(["-p", ".", "-c", "nginx.conf"]).current_dir(folder.path()).spawn().unwrap(),
    );
    wait_until("nginx listens", || TcpStream::connect(address).is_ok());

    let page = format!("{url}/projects/default");
    assert_pages(
        &json!([
            ["open", page],
            ["fill", "token", reader],
            ["press", "Enter"],
            ["read"],
            ["read_cookies"],
            ["go", page],
            ["read"],
            ["go", page],
            ["read"],
            ["click", "Sign out"],
            ["go", page],
            ["read"],
        ]),
        &[
            &["own_tool"],
            &["uptake_session", r#""path":"/uptake""#, r#""httpOnly":true,"secure":true"#],
            &["own_tool"],
            &["own_tool"],
            &["Sign in"],
        ],
    );
}
