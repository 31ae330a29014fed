//! Traffic recorded from real emitters gives the counts that its driver made.
//!
//! Each folder of the archive holds the request bodies in order of arrival, and a `truth.json`.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::{Map, Value, json};

use crate::harness::{Folder, JSON, PROTOBUF, wait_until_refined};

const PACKED: &[u8] = include_bytes!("../data/captures.tar.zst");

pub fn unpack(name: &str, folder: &Folder) -> PathBuf {
    let packed = zstd::Decoder::new(PACKED).unwrap();
    for entry in tar::Archive::new(packed).entries().unwrap() {
        let mut entry = entry.unwrap();
        if entry.path().unwrap().iter().any(|part| part == name) {
            entry.unpack_in(folder.path()).unwrap();
        }
    }
    folder.path().join(name)
}

/// The request bodies of them all.
pub fn unpack_all(folder: &Folder) -> Vec<PathBuf> {
    tar::Archive::new(zstd::Decoder::new(PACKED).unwrap()).unpack(folder.path()).unwrap();
    let files = walkdir::WalkDir::new(folder.path())
        .sort_by_file_name()
        .into_iter()
        .map(|it| it.unwrap().into_path());
    files
        .filter(|it| {
            it.extension().is_some_and(|it| it == "pb" || it == "json")
                && !it.ends_with("truth.json")
        })
        .collect()
}

/// In the shape of a truth file, where `""` is unknown.
fn figures(folder: &Folder) -> Value {
    let metrics = folder.metrics(&["--server", "acme-mcp", "--by", "tool,client_name"]);
    let (mut by_tool, mut by_client) = (Value::from(Map::new()), Value::from(Map::new()));
    let add = |sum: &mut Value, more: &Value| {
        *sum = (sum.as_u64().unwrap_or(0) + more.as_u64().unwrap()).into();
    };
    for row in metrics["rows"].as_array().unwrap() {
        let [tool, client] = ["tool", "client_name"].map(|key| row[key].as_str().unwrap_or(""));
        add(&mut by_tool[tool]["calls"], &row["calls"]);
        add(&mut by_tool[tool]["errors"], &row["errors"]);
        add(&mut by_client[client], &row["calls"]);
    }
    let Value::Object(totals) = &metrics["totals"] else { panic!("no totals") };
    json!({"calls": totals["calls"], "errors": totals["errors"], "by_tool": by_tool, "by_client": by_client})
}

fn post_all(capture: &Path, folder: &Folder) {
    let server = folder.serve();
    let bodies = capture.read_dir().unwrap().map(|entry| entry.unwrap().path());
    for body in bodies.filter(|path| !path.ends_with("truth.json")).sorted() {
        let content_type = if body.extension().unwrap() == "json" { JSON } else { PROTOBUF };
        assert_eq!(server.post(content_type, std::fs::read(body).unwrap()).status(), 200);
    }
    wait_until_refined(folder);
}

fn gives_its_truth(name: &str) {
    let (imported, posted) = (Folder::new(), Folder::new());
    let capture = unpack(name, &imported);
    let truth: Value =
        serde_json::from_slice(&std::fs::read(capture.join("truth.json")).unwrap()).unwrap();
    imported.succeed(&["import", name]);
    post_all(&capture, &posted);
    // Where the spans show a call only faintly, a truth file also gives the counts with that call.
    let found = figures(&imported);
    assert!(found == truth["expected"] || found == truth["also_right"], "{found}\n{truth}");
    assert_eq!(figures(&posted), found);
}

/// The refine crate checks every capture. These go through the binary too, in both encodings.
#[test]
fn a_capture_gives_its_truth_whether_imported_or_posted() {
    for name in
        ["fastmcp3-stdio-both", "mcpcat-ts-http", "sentry-ts-http", "stacked-sdk2-agentcat-http"]
    {
        gives_its_truth(name);
    }
}
