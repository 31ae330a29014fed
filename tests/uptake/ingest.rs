//! What the collector owes its senders.

use base64::Engine;
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_client::TraceServiceClient;
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use prost::Message;
use reqwest::blocking::Response;
use serde_json::{Value, json};
use tonic::Code;
use tonic::codec::CompressionEncoding;
use tonic_types::StatusExt;
use uptake_simulate::request;

use crate::harness::{Folder, JSON, PROTOBUF, Server, gzip};
use crate::spans::*;

fn json_of(response: Response) -> Value {
    assert_eq!(response.headers()["content-type"], JSON);
    serde_json::from_slice(&response.bytes().unwrap()).unwrap()
}

#[track_caller]
fn post_json(server: &Server, spans: impl IntoIterator<Item = Value>) -> Value {
    let response = server.post(JSON, json_request(spans));
    assert_eq!(response.status(), 200);
    json_of(response)
}

fn changed(mut span: Value, changes: Value) -> Value {
    span.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    span
}

fn with_attribute(mut span: Value, value: Value) -> Value {
    span["attributes"].as_array_mut().unwrap().push(json!({"key": "extra", "value": value}));
    span
}

#[tokio::main]
async fn over_grpc(
    server: &Server,
    request: ExportTraceServiceRequest,
    compression: Option<CompressionEncoding>,
) -> tonic::Result<ExportTraceServiceResponse> {
    let mut client = TraceServiceClient::connect(server.grpc.clone()).await.unwrap();
    if let Some(compression) = compression {
        client = client.send_compressed(compression);
    }
    client.export(request).await.map(tonic::Response::into_inner)
}

#[test]
fn ids_in_protobuf_upper_case_hex_and_base64_are_one_span() {
    let (folder, id) = (Folder::new(), 0xabcd_ef01_2345_fffe_u64);
    let server = folder.serve();
    let mut binary = call("get");
    (binary.span.trace_id, binary.span.span_id) =
        (u128::from(id).to_be_bytes().into(), id.to_be_bytes().into());
    let base64 = |bytes| base64::prelude::BASE64_STANDARD.encode(bytes);
    for ids in [
        json!({"traceId": format!("{id:032X}"), "spanId": format!("{id:016X}")}),
        json!({"traceId": base64(&binary.span.trace_id), "spanId": base64(&binary.span.span_id)}),
    ] {
        assert_eq!(post_json(&server, [changed(json_call(1), ids)]), json!({}));
    }
    server.send([binary]);
    let ids = json!([["0000000000000000abcdef012345fffe", "abcdef012345fffe"]]);
    assert_eq!(folder.sql("SELECT trace_id, span_id FROM spans"), ids);
}

#[test]
fn long_integers_are_exact_bare_or_quoted() {
    let (folder, number) = (Folder::new(), 1_772_452_800_123_456_789_u64);
    let spans = [(1, json!(number)), (2, json!(number.to_string()))].map(|(id, value)| {
        let span = changed(json_call(id), json!({"startTimeUnixNano": value}));
        with_attribute(span, json!({"intValue": value}))
    });
    post_json(&folder.serve(), spans);
    let row = json!([number, number.to_string()]);
    let found = folder.sql("SELECT CAST(time AS BIGINT), attributes['extra'] FROM spans");
    assert_eq!(found, json!([row, row]));
}

#[test]
fn odd_attribute_values_cost_no_call() {
    let values = [
        json!({}),
        json!({"intValue": null}),
        json!({"arrayValue": {}}),
        json!({"doubleValue": "NaN"}),
    ];
    let folder = Folder::new();
    let spans = (1..).zip(values).map(|(id, value)| with_attribute(json_call(id), value));
    assert_eq!(post_json(&folder.serve(), spans), json!({}));
    let found = folder.sql("SELECT attributes['extra'] FROM calls ORDER BY span_id");
    assert_eq!(found, json!([[""], [""], ["[]"], ["NaN"]]));
}

#[test]
fn a_bad_span_is_rejected_alone_with_a_reason() {
    let folder = Folder::new();
    let server = folder.serve();
    let mut no_kind = json_call(1);
    no_kind.as_object_mut().unwrap().remove("kind");
    let by_name = json!({"kind": "SPAN_KIND_SERVER", "status": {"code": "STATUS_CODE_ERROR"}});
    let short_id = changed(json_call(4), json!({"traceId": "abc"}));
    let reply =
        post_json(&server, [no_kind, json_call(2), changed(json_call(3), by_name), short_id]);
    assert_eq!(reply["partialSuccess"]["rejectedSpans"], "1");
    assert!(reply["partialSuccess"]["errorMessage"].as_str().unwrap().contains("traceId"));
    let found = folder.sql("SELECT status FROM calls ORDER BY span_id");
    assert_eq!(found, json!([["ok"], ["ok"], ["tool_error"]]));

    let mut bad = call("get");
    bad.span.span_id = vec![0; 8];
    let partial = over_grpc(&server, request([bad, call("put")]), None).unwrap().partial_success;
    assert_eq!(partial.unwrap().rejected_spans, 1);
    assert_eq!(folder.metrics(&[])["totals"]["calls"], 4);
}

#[test]
fn snake_case_keys_and_nulls_are_read() {
    let folder = Folder::new();
    let span = changed(json_call(1), json!({"events": null, "status": null, "unknownField": [1]}));
    let body = [
        ("resourceSpans", "resource_spans"),
        ("scopeSpans", "scope_spans"),
        ("traceId", "trace_id"),
        ("startTimeUnixNano", "start_time_unix_nano"),
        ("stringValue", "string_value"),
    ]
    .into_iter()
    .fold(json_request([span]), |body, (camel, snake)| body.replace(camel, snake));
    assert_eq!(json_of(folder.serve().post(JSON, body)), json!({}));
    assert_eq!(folder.sql("SELECT server, tool FROM calls"), json!([["acme-mcp", "get"]]));
}

#[test]
fn compression_and_charset_give_the_same_rows_as_plain() {
    let message = request([call("get").with("user.id", "u1"), call("put").failed("no")]);
    let (binary, text) = (message.encode_to_vec(), serde_json::to_vec(&message).unwrap());
    let rows_after = |send: &dyn Fn(&Server)| {
        let folder = Folder::new();
        send(&folder.serve());
        folder.sql("SELECT * FROM spans ORDER BY span_id")
    };
    let plain = rows_after(&|server| drop(server.post(PROTOBUF, binary.clone())));
    assert_eq!(plain.as_array().unwrap().len(), 2);

    let (head, tail) = binary.split_at(binary.len() / 2);
    for (content_type, encoding, body) in [
        (JSON, "gzip", gzip(&text)),
        (PROTOBUF, "gzip", gzip(&binary)),
        (PROTOBUF, "gzip", [gzip(head), gzip(tail)].concat()),
        (PROTOBUF, "zstd", zstd::encode_all(&binary[..], 1).unwrap()),
        ("application/json; charset=utf-8", "identity", text.clone()),
    ] {
        let found = rows_after(&|server| {
            let export = server.export(content_type, body.clone());
            assert_eq!(export.header("content-encoding", encoding).send().unwrap().status(), 200);
        });
        assert_eq!(found, plain, "{content_type}, {encoding}");
    }
    for compression in [None, Some(CompressionEncoding::Gzip), Some(CompressionEncoding::Zstd)] {
        let send = |server: &Server| drop(over_grpc(server, message.clone(), compression).unwrap());
        assert_eq!(rows_after(&send), plain, "gRPC, {compression:?}");
    }
}

#[test]
fn a_refusal_is_a_status_in_the_encoding_of_the_request() {
    let folder = Folder::new();
    let server = folder.serve();
    let response = server.post(JSON, "{\"resourceSpans\": [");
    assert_eq!(response.status(), 400);
    assert!(json_of(response)["message"].as_str().unwrap().starts_with("not OTLP JSON"));

    let response = server.post(PROTOBUF, [0x0a, 0xff]);
    assert_eq!(response.status(), 400);
    let status = tonic_types::Status::decode(response.bytes().unwrap()).unwrap();
    assert_eq!(status.code, Code::InvalidArgument as i32);

    assert_eq!(server.post("text/plain", "{}").status(), 415);
    let not_gzip = server.export(JSON, "{}").header("content-encoding", "gzip");
    assert_eq!(not_gzip.send().unwrap().status(), 400);
}

#[test]
fn an_empty_request_succeeds_and_other_signals_are_dropped_quietly_and_counted() {
    let folder = Folder::new();
    let mut server = folder.serve();
    server.send([]);
    assert_eq!(json_of(server.post(JSON, "{}")), json!({}));
    for signal in ["metrics", "logs"] {
        let post = server.client.post(format!("{}/v1/{signal}", server.http));
        let reply = json_of(post.header("content-type", JSON).body("{}").send().unwrap());
        assert_eq!(reply, json!({}));
    }
    assert!(server.process.terminate().success());
    assert_eq!(folder.succeed(&["doctor", "--format", "json"]).json()["metrics_and_logs"], 2);
    let doctor = folder.succeed(&["doctor"]);
    assert!((doctor.stdout + &doctor.stderr).contains("dropped 2 requests of metrics or logs"));
}

#[test]
fn the_size_limit_holds_after_decompression_and_is_not_retried() {
    let folder = Folder::new();
    folder.write("uptake.toml", "collector.max_request_mib = 1");
    let server = folder.start(&["serve", "--config", "uptake.toml"]);
    let large = request([call("get").with("note", "a".repeat(2 << 20))]);
    let export = server.export(PROTOBUF, gzip(&large.encode_to_vec()));
    assert_eq!(export.header("content-encoding", "gzip").send().unwrap().status(), 413);
    for compression in [None, Some(CompressionEncoding::Gzip)] {
        let status = over_grpc(&server, large.clone(), compression).unwrap_err();
        assert_eq!(status.code(), Code::ResourceExhausted);
        assert!(status.get_details_retry_info().is_none());
    }
}

#[test]
fn a_storage_fault_asks_for_a_retry_which_then_succeeds() {
    let folder = Folder::new();
    let server = folder.serve();
    let (inbox, message) = ("uptake-data/projects/default/inbox", request([call("get")]));
    folder.write(inbox, "a file where the folder should be");
    let response = server.post(PROTOBUF, message.encode_to_vec());
    assert_eq!(response.status(), 503);
    assert!(response.headers().contains_key("retry-after"));
    let status = over_grpc(&server, message.clone(), None).unwrap_err();
    assert_eq!(status.code(), Code::Unavailable);
    assert!(status.get_details_retry_info().is_some());

    std::fs::remove_file(folder.path().join(inbox)).unwrap();
    over_grpc(&server, message, None).unwrap();
    assert_eq!(folder.metrics(&[])["totals"]["calls"], 1);
}
