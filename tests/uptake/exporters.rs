//! Real OpenTelemetry SDKs deliver to the real binary.

use opentelemetry::KeyValue;
use opentelemetry::trace::{Span, SpanKind, Tracer, TracerProvider};
use opentelemetry_otlp::{
    Compression, Protocol, SpanExporter, WithExportConfig, WithHttpConfig, WithTonicConfig,
};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use serde_json::json;

use crate::harness::{Folder, wait_until};
use crate::peers::{ROOT, command, drive, export_args, listen, program, with_each_sampling};

fn export_a_call(exporter: SpanExporter, tool: &'static str) {
    let resource = Resource::builder().with_service_name("acme-mcp").build();
    let provider =
        SdkTracerProvider::builder().with_batch_exporter(exporter).with_resource(resource).build();
    let tracer = provider.tracer("by-hand");
    let attributes =
        [KeyValue::new("mcp.method.name", "tools/call"), KeyValue::new("gen_ai.tool.name", tool)];
    let span = tracer.span_builder("tools/call").with_kind(SpanKind::Server);
    span.with_attributes(attributes).start(&tracer).end();
    provider.force_flush().unwrap();
}

#[test]
fn the_rust_exporter_delivers_over_grpc_and_http() {
    let folder = Folder::new();
    let server = folder.serve();
    let http = |protocol, compression| {
        let builder = SpanExporter::builder().with_http().with_protocol(protocol);
        let builder = builder.with_endpoint(format!("{}/v1/traces", server.http));
        builder.with_compression(compression).build().unwrap()
    };
    export_a_call(http(Protocol::HttpBinary, Compression::Zstd), "http_protobuf");
    export_a_call(http(Protocol::HttpJson, Compression::Gzip), "http_json");

    let runtime = tokio::runtime::Runtime::new().unwrap();
    let _inside = runtime.enter();
    let grpc = SpanExporter::builder().with_tonic().with_endpoint(&server.grpc);
    export_a_call(grpc.with_compression(Compression::Gzip).build().unwrap(), "grpc");

    let calls = folder.sql("SELECT tool FROM calls WHERE server = 'acme-mcp' ORDER BY 1");
    assert_eq!(calls, json!([["grpc"], ["http_json"], ["http_protobuf"]]));
}

/// Runs a server with a listing from the docs, and waits for its calls to show on the page.
fn documented_lines_name_client_and_user(language: &str, file: &str, server_path: &str) {
    let folder = Folder::new();
    let (_, from_listing) = include_str!("../../docs/instrumenting.md")
        .split_once(&format!("```{language}\n"))
        .unwrap();
    folder.write(file, from_listing.split("```").next().unwrap());
    std::os::unix::fs::symlink(format!("{ROOT}/node_modules"), folder.path().join("node_modules"))
        .unwrap();

    let uptake = folder.serve();
    let mut server = command(&program(server_path));
    server.current_dir(folder.path()).env("PYTHONPATH", ".");
    let (_server, url) = listen(export_args(&mut server, &uptake.http));
    let mut calls = with_each_sampling(&json!({"tool": "acme_get_invoice"}));
    calls.as_array_mut().unwrap().insert(0, json!({"tool": "acme_hang", "timeout": 0.5}));
    let script = json!({
        "url": url,
        "headers": {"Authorization": "Bearer 42"},
        "calls": calls,
    });
    drive(&mut command(&program("tests/peers/client.py")), &script);
    wait_until("the page shows the call", || {
        let page = uptake.page("/") + &uptake.page("/projects/default/adoption");
        ["acme_get_invoice", "Claude Code", "user-42"].iter().all(|text| page.contains(text))
    });
    wait_until("every call is stored", || folder.metrics(&[])["totals"]["calls_seen"] == 5);
    assert_eq!(folder.metrics(&[])["totals"]["calls"], 5);
    assert_eq!(folder.sql("SELECT tool FROM calls WHERE status <> 'ok'"), json!([["acme_hang"]]));
}

#[test]
#[ignore = "needs the Python SDK"]
fn a_live_python_server_shows_on_the_page_with_client_and_user() {
    documented_lines_name_client_and_user(
        "python",
        "documented.py",
        "tests/peers/documented_server.py",
    );
}

#[test]
#[ignore = "needs the Python and TypeScript SDKs"]
fn a_live_typescript_server_shows_on_the_page_with_client_and_user() {
    documented_lines_name_client_and_user(
        "ts",
        "documented.mts",
        "tests/peers/documented-server.mjs",
    );
}
