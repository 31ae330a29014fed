# An OpenTelemetry Collector that forwards every trace to Uptake. To keep another backend, add this
# exporter to a pipeline of your own, one without sampling or filters: a dropped span is a call uncounted.
#
# It needs UPTAKE_OTLP_URL, as in https://uptake.example:4318, and an ingest token in UPTAKE_INGEST_TOKEN.
# It takes OTLP's usual ports, so on one machine give Uptake others, with --otlp-grpc and --otlp-http.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 127.0.0.1:4317
      http:
        endpoint: 127.0.0.1:4318

processors:
  batch:
    timeout: 2s
    send_batch_size: 4000
    send_batch_max_size: 8000

exporters:
  otlp_http/uptake:
    endpoint: ${env:UPTAKE_OTLP_URL}
    compression: zstd
    headers:
      Authorization: Bearer ${env:UPTAKE_INGEST_TOKEN}
    # Uptake counts a span once however often it comes, so retrying need never end. What waits is
    # in memory, though: a restart or a full queue drops it, unless sending_queue has a storage.
    retry_on_failure:
      max_elapsed_time: 0s

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [batch]
      exporters: [otlp_http/uptake]
