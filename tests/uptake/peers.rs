//! The official MCP SDKs as clients and servers. `.ci/run` installs them.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::harness::{Process, finish};

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The command line of a Python or Node.js program of this repository.
pub fn program(path: &str) -> Vec<String> {
    let path = format!("{ROOT}/{path}");
    match path.ends_with(".py") {
        true => vec!["python3".into(), path],
        false => {
            let typescript = format!("--import={ROOT}/node_modules/tsx/dist/loader.mjs");
            vec!["node".into(), typescript, path]
        }
    }
}

pub fn command(words: &[String]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    command
}

/// Makes the program send its spans to a collector, as the server `acme-mcp`.
pub fn export_args<'a>(command: &'a mut Command, otlp_http: &str) -> &'a mut Command {
    command.envs([
        ("OTEL_SERVICE_NAME", "acme-mcp"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", otlp_http),
        ("OTEL_BSP_SCHEDULE_DELAY", "50"),
    ])
}

/// Starts an HTTP server, and returns its URL.
pub fn listen(command: &mut Command) -> (Process, String) {
    let mut process = Process::spawn(command.stdout(Stdio::null()));
    let [url] = process.announced(["Listening on"]);
    (process, url)
}

/// Has a client follow a script, and returns the tools and results that it got.
#[track_caller]
pub fn drive(client: &mut Command, script: &Value) -> Value {
    let outcome = finish(client.arg(script.to_string()));
    assert_eq!(outcome.code, 0, "{}", outcome.stderr);
    outcome.json()
}

/// The call four times, from a client that samples one trace in four and says so in its trace context.
pub fn with_each_sampling(call: &Value) -> Value {
    let in_trace = |(number, flags): (usize, &&str)| {
        let mut call = call.clone();
        let parent = format!("00-{:032x}-b7ad6b7169203331-{flags}", number + 1);
        call["meta"] = json!({"traceparent": parent, "tracestate": "ot=th:c"});
        call
    };
    ["01", "00", "00", "00"].iter().enumerate().map(in_trace).collect()
}

pub fn node(script: &str) -> std::process::Command {
    command(&["node".into(), format!("{ROOT}/tests/peers/{script}")])
}
