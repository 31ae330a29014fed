-- The OpenTelemetry exporter's table, with its codecs, partitions and sort key. Its skipping indexes
-- are left out: they would cost CPU and bytes, and no query here would gain from them.

-- name: database
CREATE DATABASE IF NOT EXISTS otel;

-- name: table
CREATE TABLE IF NOT EXISTS otel.otel_traces (
    Timestamp DateTime64(9) CODEC(Delta, ZSTD(1)),
    TraceId String CODEC(ZSTD(1)),
    SpanId String CODEC(ZSTD(1)),
    ParentSpanId String CODEC(ZSTD(1)),
    TraceState String CODEC(ZSTD(1)),
    SpanName LowCardinality(String) CODEC(ZSTD(1)),
    SpanKind LowCardinality(String) CODEC(ZSTD(1)),
    ServiceName LowCardinality(String) CODEC(ZSTD(1)),
    ResourceAttributes Map(LowCardinality(String), String) CODEC(ZSTD(1)),
    ScopeName String CODEC(ZSTD(1)),
    ScopeVersion String CODEC(ZSTD(1)),
    SpanAttributes Map(LowCardinality(String), String) CODEC(ZSTD(1)),
    Duration UInt64 CODEC(ZSTD(1)),
    StatusCode LowCardinality(String) CODEC(ZSTD(1)),
    StatusMessage String CODEC(ZSTD(1)),
    Events Nested (
        Timestamp DateTime64(9), Name LowCardinality(String),
        Attributes Map(LowCardinality(String), String)
    ) CODEC(ZSTD(1)),
    Links Nested (
        TraceId String, SpanId String, TraceState String,
        Attributes Map(LowCardinality(String), String)
    ) CODEC(ZSTD(1))
) ENGINE = MergeTree
PARTITION BY toDate(Timestamp)
ORDER BY (ServiceName, SpanName, toDateTime(Timestamp));

-- name: attribute
CREATE OR REPLACE FUNCTION attribute AS (attributes, key) -> attributes[key];

-- name: to_number
CREATE OR REPLACE FUNCTION to_number AS (text) -> toInt64OrZero(text);

-- name: day_of
CREATE OR REPLACE FUNCTION day_of AS (moment) -> toDate(moment);

-- name: percentiles
-- A hair under each level gives the nearest rank.
CREATE OR REPLACE FUNCTION percentiles AS (x) ->
    quantilesExact(0.4999999999, 0.9499999999, 0.9899999999)(x);
