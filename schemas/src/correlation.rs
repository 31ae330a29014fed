//! The schema of a correlation's result table.

use std::sync::LazyLock;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};

static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    use DataType::{Boolean, Float64, Int64, Utf8};
    let time = || DataType::Timestamp(TimeUnit::Nanosecond, Some("UTC".into()));
    let columns = [
        ("time", time()),
        ("class", Utf8),
        ("matched_by", Utf8),
        ("outcome_mismatch", Boolean),
        ("side", Utf8),
        ("tool", Utf8),
        ("line", Int64),
        ("gateway_time", time()),
        ("gateway_tool", Utf8),
        ("gateway_status", Utf8),
        ("gateway_outcome", Utf8),
        ("gateway_ms", Float64),
        ("status", Utf8),
        ("cause", Utf8),
        ("error_type", Utf8),
        ("duration_ms", Float64),
        ("downstream_ms", Float64),
        ("added_ms", Float64),
        ("trace_id", Utf8),
        ("span_id", Utf8),
        ("request_id", Utf8),
        ("session_id", Utf8),
        ("jsonrpc_id", Utf8),
        ("tenant_id", Utf8),
        ("user_id", Utf8),
        ("shareable", Boolean),
    ];
    Schema::new(Vec::from(columns.map(|(name, kind)| Field::new(name, kind, true)))).into()
});

/// The columns of a correlation's rows. They are stored and visible in SQL, so a column can be added
/// but never changed or removed.
pub fn correlation_schema() -> SchemaRef {
    SCHEMA.clone()
}
