//! The columns of the rollups table, which is stored as `tallies`. One rollup summarises the calls
//! of one file and one local day that are equal in every column of [`AS_STORED`] and [`DERIVED`].

use std::sync::LazyLock;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use crate::{Call, Row};

/// The grouping columns that are copied unchanged from `calls`.
pub const AS_STORED: [&str; 30] = [
    "server",
    "environment",
    "tool",
    "status",
    "error_type",
    "error_code",
    "error_message",
    "cause",
    "failed_dependency",
    "client_name",
    "client_version",
    "user_agent",
    "client_header",
    "approval",
    "dry_run",
    "server_outcome",
    "server_version",
    "protocol_version",
    "transport",
    "vantage",
    "emitter",
    "errors_visible",
    "kind",
    "method",
    "rank",
    "set_aside",
    "listing",
    "twin",
    "tool_exists",
    "sent_write",
];

/// The grouping columns that are computed from a call.
pub const DERIVED: [(&str, DataType); 14] = [
    ("call_weight", DataType::Float64),
    ("client_ui", DataType::Utf8View),
    ("is_dry_by_hearsay", DataType::Boolean),
    ("is_test_caller", DataType::Boolean),
    ("erased", DataType::Boolean),
    ("had_token", DataType::Boolean),
    ("has_user", DataType::Boolean),
    ("has_token", DataType::Boolean),
    ("has_session", DataType::Boolean),
    ("has_arguments", DataType::Boolean),
    ("has_arguments_hash", DataType::Boolean),
    ("has_request_id", DataType::Boolean),
    ("has_duration", DataType::Boolean),
    ("has_size", DataType::Boolean),
];

pub fn list_of(item: DataType) -> DataType {
    DataType::new_list(item, true)
}

pub(crate) fn schema() -> SchemaRef {
    static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
        let calls = Call::schema();
        let type_of = |name| match calls.field_with_name(name).map(Field::data_type) {
            Ok(DataType::Utf8) => DataType::Utf8View,
            other => other.expect("a column of calls").clone(),
        };
        let sums = [
            // The times of the first call and the last.
            ("time", type_of("time")),
            ("last_time", type_of("time")),
            ("seen", DataType::Int64),
            // These four are weighted by sampling.
            ("weight", DataType::Float64),
            ("total_ms", DataType::Float64),
            ("total_downstream_ms", DataType::Float64),
            ("total_bytes", DataType::Float64),
            // The greatest trace id, kept as an example.
            ("trace_id", DataType::Utf8View),
            // Every id, so that distinct counts stay exact.
            ("user_ids", list_of(DataType::Utf8View)),
            ("tenant_ids", list_of(DataType::Utf8View)),
            ("session_ids", list_of(DataType::Utf8View)),
            // The buckets that percentiles come from.
            ("durations", list_of(DataType::Float64)),
        ];
        let columns =
            AS_STORED.map(|name| (name, type_of(name))).into_iter().chain(DERIVED).chain(sums);
        Schema::new(Vec::from_iter(columns.map(|(name, kind)| Field::new(name, kind, true)))).into()
    });
    SCHEMA.clone()
}
