//! The commands in `docs/tutorial.md` work, and print what it says.
//!
//! Each `sh` block runs in one shell, unless it has a title. Any other block with a title is saved
//! under that name. A `text` block is the output of the block before it, with `…` for any text.

use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use itertools::Itertools;
use regex::Regex;

use crate::harness::{Folder, finish};

const TUTORIAL: &str = include_str!("../../docs/tutorial.md");
const SEPARATOR: &str = "--- next block ---\n";

/// The tutorial, with free ports in place of the default ones.
fn on_free_ports() -> String {
    let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [otlp, web] = listeners.map(|listener| listener.local_addr().unwrap().to_string());
    let serve = format!("uptake serve --otlp-grpc :0 --otlp-http {otlp} --web {web} &");
    TUTORIAL
        .replace("127.0.0.1:4318", &otlp)
        .replace("127.0.0.1:8080", &web)
        .replace("uptake serve &", &serve)
}

fn pattern_of(expected: &str) -> Regex {
    let line = |line: &str| match line {
        "…" => "(?:.*\n)*".to_owned(),
        text => regex::escape(text).replace('…', ".*") + " *\n",
    };
    Regex::new(&format!("^{}$", expected.lines().map(line).join(""))).unwrap()
}

#[test]
#[ignore = "needs the Python MCP SDK"]
fn the_tutorial_runs_as_written() {
    let folder = Folder::new();
    // The server must not outlive a command that fails.
    let mut script = "set -e\ntrap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n".to_owned();
    let mut expected = Vec::new();
    let text = on_free_ports();
    let dashboard = Regex::new("Open <(.*?)>").unwrap().captures(&text).unwrap()[1].to_owned();
    let fence = Regex::new(r#"(?ms)^```(\w+)(?: title="(.*?)")?\n(.*?)^```"#).unwrap();
    for block in fence.captures_iter(&text) {
        let body = block[3].to_owned();
        match (&block[1], block.get(2)) {
            ("sh", Some(_)) => {}
            ("sh", None) => {
                if body.starts_with("kill") {
                    script += &format!(
                        "curl --silent {dashboard}/projects/default/tools | grep acme_get_invoice >/dev/null\n"
                    );
                }
                script += &format!("{body}printf -- '{SEPARATOR}'\n");
                expected.push(None);
            }
            (_, Some(name)) => folder.write(name.as_str(), body),
            _ => *expected.last_mut().unwrap() = Some(body),
        }
    }
    assert!(expected.iter().flatten().count() >= 4, "the tutorial should show its outputs");

    let binaries = Path::new(env!("CARGO_BIN_EXE_uptake")).parent().unwrap();
    let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
    let mut shell = Command::new("bash");
    shell.args(["-c", &script]).current_dir(folder.path()).env("PATH", path);
    let outcome = finish(
        shell.env_remove("UPTAKE_DATA").env_remove("UPTAKE_CONFIG").env("no_proxy", "127.0.0.1"),
    );
    assert_eq!(outcome.code, 0, "{outcome:?}");
    for (output, expected) in outcome.stdout.split(SEPARATOR).zip(expected) {
        if let Some(expected) = expected {
            assert!(pattern_of(&expected).is_match(output), "wanted:\n{expected}\ngot:\n{output}");
        }
    }
}
