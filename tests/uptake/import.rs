//! Files as exporters and people save them.

use prost::Message;
use serde_json::{Value, json};
use uptake_simulate::request;

use crate::harness::{Folder, gzip};
use crate::spans::*;

fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

fn framed(records: &[Vec<u8>]) -> Vec<u8> {
    let frame = |record: &Vec<u8>| [&(record.len() as u32).to_be_bytes()[..], record].concat();
    records.iter().flat_map(frame).collect()
}

fn calls(folder: &Folder) -> Value {
    folder.sql("SELECT count(*) FROM calls")[0][0].clone()
}

#[test]
fn every_layout_gives_the_same_spans() {
    let requests = [request([call("a")]), request([call("b")])];
    let binary = requests.each_ref().map(Message::encode_to_vec);
    let lines = requests.each_ref().map(|it| serde_json::to_string(it).unwrap());
    let pretty = requests.each_ref().map(|it| serde_json::to_string_pretty(it).unwrap());
    let layouts = [
        ("protobuf", binary.concat()),
        ("gzip protobuf", gzip(&binary.concat())),
        ("framed", framed(&binary)),
        ("framed, each record compressed", framed(&binary.each_ref().map(|it| zstd(it)))),
        ("framed, in one zstd stream", zstd(&framed(&binary))),
        ("framed JSON", framed(&lines.each_ref().map(|it| zstd(it.as_bytes())))),
        ("lines", lines.join("\n").into()),
        ("gzip lines", gzip(lines.join("\n").as_bytes())),
        ("BOM, CRLF and blank lines", format!("\u{feff}\r\n{}\r\n", lines.join("\r\n\r\n")).into()),
        ("a list", format!("[{}]", lines.join(",")).into()),
        ("whole numbers with a point", lines.join("\n").replace(":2,", ":2.0,").into()),
        (
            "from Tempo's API",
            lines
                .each_ref()
                .map(|it| format!("{{\"trace\":{it},\"metrics\":{{}}}}"))
                .join("\n")
                .into(),
        ),
        (
            "from Jaeger's API",
            pretty.each_ref().map(|it| format!("{{\"result\": {it}}}")).concat().into(),
        ),
        ("indented", pretty.join("\n").into()),
    ];
    let mut first = None;
    for (layout, content) in layouts {
        let folder = Folder::new();
        folder.write("saved", content);
        assert_eq!(folder.succeed(&["import", "saved"]).stdout, "Imported 2 spans from 1 file.\n");
        let spans = folder.sql("SELECT * FROM spans ORDER BY span_id");
        assert_eq!(&spans, first.get_or_insert(spans.clone()), "{layout}");
    }
}

#[test]
fn importing_twice_changes_no_table() {
    let folder = Folder::with([call("get"), initialize("zed").with("mcp.session.id", "s1")]);
    let tables = || {
        let mut files = folder.files();
        files.retain(|path| path.extension().unwrap() == "parquet");
        files
    };
    let before = tables();
    folder.succeed(&["import", "spans.pb"]);
    assert_eq!(tables(), before);
    assert_eq!(calls(&folder), 1);
}

#[test]
fn a_live_file_may_hold_other_signals_and_end_in_a_cut_off_record() {
    let folder = Folder::new();
    let last = json_request([json_call(2)]);
    let metrics = json!({"resourceMetrics": []});
    let start = format!("{}\n{metrics}\n", json_request([json_call(1)]));
    folder.write("live.jsonl", format!("{start}{}", &last[..40]));
    let notes = folder.succeed(&["import", "live.jsonl"]).stderr;
    assert!(notes.contains("cut off") && notes.contains("1 record of metrics or logs"), "{notes}");
    folder.write("live.jsonl", format!("{start}{last}\n"));
    folder.succeed(&["import", "live.jsonl"]);
    assert_eq!(calls(&folder), 2);
}

#[test]
fn a_bad_line_is_named_and_the_rest_is_stored() {
    let folder = Folder::new();
    let [first, third] = [1, 3].map(|id| json_request([json_call(id)]));
    folder.write("spans.jsonl", format!("{first}\nnot JSON\n{third}\n"));
    folder.run(&["import", "spans.jsonl"]).assert_error("spans.jsonl: line 2: not OTLP JSON");
    assert_eq!(calls(&folder), 2);
}

#[test]
fn a_folder_may_hold_other_files_but_a_named_file_must_be_otlp() {
    let folder = Folder::new();
    folder.write("saved/deep/spans.json", json_request([json_call(1)]));
    folder.write("saved/README.txt", "Recorded on Monday.\n");
    assert!(folder.succeed(&["import", "saved"]).stderr.contains("README.txt: skipped"));
    assert_eq!(calls(&folder), 1);
    folder.run(&["import", "saved/README.txt"]).assert_error("not OTLP");
    folder.run(&["import", "missing"]).assert_error("cannot read missing");
}
