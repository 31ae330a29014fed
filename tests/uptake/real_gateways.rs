//! An official client calls an official server through a real gateway, and around it.

use std::net::{TcpListener, TcpStream};
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Folder, Process, pick, wait_until};
use crate::peers::{ROOT, command, drive, listen, program};
use crate::real_peers::{SECRET, token};

fn port(url: &str) -> String {
    url.parse::<url::Url>().unwrap().port().unwrap().to_string()
}

/// `sources` are the gateway's logs, each with the key that it shares with our calls.
fn reconcile(config: &str, gateway: &mut Command, sources: &[(&str, &str)]) {
    let folder = Folder::new();
    let uptake = folder.serve();
    let mut server = command(&program("examples/python/sdk_server.py"));
    let (_server, url) = listen(server.arg("0").env("ACME_JWT_SECRET", SECRET));
    let tap = [
        "proxy",
        "--listen",
        ":0",
        "--upstream",
        &url,
        "--service",
        "acme-mcp",
        "--endpoint",
        &uptake.grpc,
    ];
    let (_tap, direct) = listen(&mut folder.command(&tap));

    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let text = std::fs::read_to_string(format!("{ROOT}/tests/peers/{config}")).unwrap();
    let ports = [
        ("LISTEN", address.port().to_string()),
        ("UPSTREAM", port(&direct)),
        ("COLLECTOR", port(&uptake.grpc)),
    ];
    folder.write(config, ports.iter().fold(text, |text, (name, port)| text.replace(name, port)));
    let _gateway = Process(gateway.current_dir(folder.path()).spawn().unwrap());
    wait_until("the gateway listens", || TcpStream::connect(address).is_ok());

    let get = |id: &str, seconds: f64| json!({"tool": "acme_get_invoice", "arguments": {"invoice_id": id, "wait_seconds": seconds}});
    let delete = json!({"tool": "acme_delete_invoice", "arguments": {"invoice_id": "INV-1"}});
    let (through, headers) =
        (format!("http://{address}/mcp"), json!({"Authorization": format!("Bearer {}", token())}));
    for (url, calls) in [
        (&through, json!([get("INV-1", 0.0), get("missing", 0.0), delete])),
        (&direct, json!([get("INV-2", 0.0)])),
        (&through, json!([get("INV-3", 5.0), get("INV-4", 0.0)])),
    ] {
        drive(
            &mut command(&program("tests/peers/client.mjs")),
            &json!({"stateless": true, "url": url, "headers": headers, "calls": calls}),
        );
    }

    for (source, key) in sources {
        let expected = json!([
            ["matched", key, null],
            ["matched", key, "server"],
            ["gateway_only", null, "gateway_policy"],
            ["server_only", null, null],
            ["matched", key, "server"],
            ["matched", key, null],
        ]);
        wait_until(&format!("{source} is reconciled"), || {
            let outcome = folder.run(&["correlate", source, "--tenant", "n1", "--format", "json"]);
            let found: Value = outcome.stdout.parse().unwrap_or_default();
            let rows = pick(&found["rows"], &["class", "matched_by", "side"]);
            eprintln!("{source}: {rows} {}", outcome.stderr);
            rows == expected && found["rows"][4]["gateway_outcome"] == "timed_out"
        });
    }
}

#[test]
#[ignore = "needs nginx, and the Python and TypeScript SDKs"]
fn through_nginx_each_request_lands_in_its_class() {
    reconcile(
        "nginx.conf",
        Command::new("nginx").args(["-p", ".", "-c", "nginx.conf"]),
        &[("access.log", "request_id")],
    );
}

#[test]
#[ignore = "needs envoy, and the Python and TypeScript SDKs"]
fn through_envoy_each_request_lands_in_its_class() {
    let flags = [
        "-c",
        "envoy.yaml",
        "--disable-hot-restart",
        "--file-flush-interval-msec",
        "100",
        "--log-level",
        "error",
    ];
    let sources = [
        ("access.log", "request_id"),
        ("access.json", "trace"),
        ("--gateway-service=envoy", "trace"),
    ];
    reconcile("envoy.yaml", Command::new("envoy").args(flags), &sources);
}
