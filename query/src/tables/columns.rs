//! The columns of calls as our queries see them.
//!
//! A *fact* is computed from one stored call, and is what a rollup stores, either as a key or summed
//! up. The plan's columns are computed from facts when a query runs, so a rollup does not depend on
//! them.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::get_field;
use datafusion::prelude::*;
use uptake_schemas::{Audience, Cause, ERASED, LATENCY_BOUNDS_MS, Plan, Table};

use super::scan::schema_of;
use crate::expr::{holds, is_value, is_write};
use crate::functions::{Functions, UdfSpec};
use crate::rollups::{RollupBasis, SESSION_PARTS};

/// The methods that rollups tell apart. A caller can invent any number of others.
const KNOWN_METHODS: [&str; 3] = ["initialize", "server/discover", "tools/list"];

fn text(text: &str) -> Expr {
    lit(ScalarValue::Utf8View(Some(text.into())))
}

/// The stored columns of calls, the facts that are computed from those, and the plan's columns.
pub(crate) struct Columns {
    pub schema: SchemaRef,
    /// Each fact that is not simply a stored column, as an expression over those.
    facts: HashMap<String, Expr>,
    /// Each column that depends on the plan, as an expression over facts.
    of_plan: HashMap<String, Expr>,
}

/// A computed column's name, type and value.
type Definition = (&'static str, DataType, Expr);

/// The ids, and what can be told from them. An erased caller is attributed, but does not count as a
/// user.
fn facts_of_ids(basis: &RollupBasis) -> Vec<Definition> {
    use DataType::{BinaryView, Boolean, Int32, UInt64, Utf8View};
    let id =
        |name: &str| if basis.has_erasures { nullif(col(name), text(ERASED)) } else { col(name) };
    let was_erased = |name: &str| {
        if basis.has_erasures { holds(col(name).eq(text(ERASED))) } else { lit(false) }
    };
    let is_test = basis
        .test_ids
        .iter()
        .map(|(name, ids)| holds(id(name).in_list(ids.iter().map(|id| text(id)).collect(), false)));
    let (hasher, set_of) =
        (UdfSpec::IdHash(basis.id_key).named("id_hash"), UdfSpec::IdSet.named("id_set"));
    let hash = |id| hasher.call(vec![id]);
    let set = |id| set_of.call(vec![hash(id)]);
    let part_size = lit(u64::MAX / SESSION_PARTS as u64 + 1);
    let cluster = coalesce(vec![col("session_id"), id("user_id"), id("token_id")]);
    vec![
        ("user_id", Utf8View, id("user_id")),
        ("tenant_id", Utf8View, id("tenant_id")),
        ("token_id", Utf8View, id("token_id")),
        ("erased", Boolean, was_erased("user_id").or(was_erased("token_id"))),
        ("had_user", Boolean, was_erased("user_id")),
        ("had_token", Boolean, was_erased("token_id")),
        ("has_user", Boolean, id("user_id").is_not_null()),
        ("has_tenant", Boolean, id("tenant_id").is_not_null()),
        ("has_token", Boolean, id("token_id").is_not_null()),
        ("is_test_caller", Boolean, is_test.reduce(Expr::or).unwrap_or(lit(false))),
        // Tokens are renewed often, so rollups keep one only where it stands in for the user.
        ("lone_token_id", Utf8View, only_if(id("user_id").is_null(), id("token_id"))),
        ("session_hash", UInt64, hash(col("session_id"))),
        ("session_part", Int32, cast(hash(col("session_id")) / part_size, Int32)),
        ("cluster_hash", UInt64, hash(cluster)),
        (
            "caller_hash",
            UInt64,
            hash(coalesce(vec![id("user_id"), id("token_id"), col("session_id")])),
        ),
        // A call that arrives after an erasure may take its erased caller from its session.
        (
            "kept_arguments",
            Utf8View,
            only_if(not(was_erased("user_id").or(was_erased("tenant_id"))), col("kept_arguments")),
        ),
        ("user_ids", BinaryView, set(id("user_id"))),
        ("tenant_ids", BinaryView, set(id("tenant_id"))),
        ("session_ids", BinaryView, set(col("session_id"))),
    ]
}

/// The value where the test holds, and null elsewhere.
fn only_if(test: Expr, value: Expr) -> Expr {
    Expr::Case(datafusion::logical_expr::Case::new(None, vec![(test.into(), value.into())], None))
}

fn attribute(name: &str) -> Expr {
    cast(get_field(col("attributes"), name), DataType::Utf8View)
}

fn other_facts() -> Vec<Definition> {
    use DataType::{BinaryView, Boolean, Float64, Int32, Int64, Utf8View};
    let has = |name| col(name).is_not_null();
    let weighted = |value| col("weight") * value;
    let agent = UdfSpec::DecidingAgent.named("deciding_agent");
    let histogram = UdfSpec::Histogram.named("histogram_of");
    let is_known_method = col("method").in_list(KNOWN_METHODS.map(text).into(), false);
    let time = DataType::Timestamp(arrow::datatypes::TimeUnit::Nanosecond, Some("UTC".into()));
    let log_ms = || ln(col("duration_ms") + lit(1.0));
    let is_over = |bound: f64| cast(col("duration_ms").gt(lit(bound)), Int32);
    let band = LATENCY_BOUNDS_MS.into_iter().map(is_over).fold(lit(0), |sum, one| sum + one);
    let spent = || try_cast(col("spent"), Float64);
    vec![
        ("known_method", Utf8View, only_if(is_known_method, col("method"))),
        ("client_agent", Utf8View, agent.call(vec![col("client_name"), col("user_agent")])),
        ("client_ui", Utf8View, attribute("uptake.client.ui")),
        (
            "is_dry_by_hearsay",
            Boolean,
            holds(attribute("uptake.dry_run_unconfirmed").eq(text("true"))),
        ),
        ("is_sampled", Boolean, col("weight").gt(lit(1.0))),
        ("has_session", Boolean, has("session_id")),
        ("has_arguments", Boolean, has("arguments")),
        ("has_arguments_hash", Boolean, has("arguments_hash")),
        ("has_request_id", Boolean, has("request_id")),
        ("has_duration", Boolean, has("duration_ms")),
        ("has_size", Boolean, has("result_bytes")),
        ("last_time", time, col("time")),
        ("seen", Int64, lit(1_i64)),
        ("merged_spans", Int64, cast(col("reports"), Int64) - lit(1_i64)),
        ("total_ms", Float64, weighted(col("duration_ms"))),
        ("total_log_ms", Float64, weighted(log_ms())),
        ("total_log_ms_squared", Float64, weighted(log_ms() * log_ms())),
        ("latency_band", Int32, band),
        ("total_downstream_ms", Float64, weighted(col("downstream_ms"))),
        ("total_bytes", Float64, weighted(cast(col("result_bytes"), Float64))),
        ("durations", BinaryView, histogram.call(vec![col("duration_ms"), col("weight")])),
        // These three are only in `RowSet::Dependencies`, which has a row for each dependency of a call.
        ("dependency", Utf8View, cast(col("used"), Utf8View)),
        ("dependency_ms", Float64, weighted(spent())),
        ("timed_weight", Float64, only_if(spent().is_not_null(), col("weight"))),
    ]
}

/// The plan's `[causes]`, which override the cause of an error code or type.
fn planned_causes(plan: &Plan) -> Result<[Definition; 2]> {
    let mut cause = when(is_value(col("server"), &plan.server).is_not_true(), col("cause"));
    // A code says more than a type, so it goes first.
    for column in ["error_code", "error_type"] {
        for (code, planned) in &plan.causes {
            cause = cause.when(col(column).eq(text(code)), text(planned.as_str()));
        }
    }
    let cause = cause.otherwise(col("cause"))?;
    let is_downstream = cause.clone().eq(text(Cause::Downstream.as_str()));
    Ok([
        ("cause", DataType::Utf8View, cause),
        ("failed_dependency", DataType::Utf8View, only_if(is_downstream, col("failed_dependency"))),
    ])
}

impl Columns {
    /// The facts alone.
    pub fn facts(basis: &RollupBasis) -> Self {
        let mut fields = schema_of(Table::Calls).fields().to_vec();
        let mut facts = HashMap::new();
        let labels =
            basis.label_columns().map(|(name, of)| (name, DataType::Utf8View, attribute(of)));
        let fixed = facts_of_ids(basis).into_iter().chain(other_facts());
        for (name, kind, value) in
            fixed.map(|(name, kind, value)| (name.into(), kind, value)).chain(labels)
        {
            add_field(&mut fields, &name, kind);
            facts.insert(name, value);
        }
        Self { schema: Schema::new(fields).into(), facts, of_plan: HashMap::new() }
    }

    /// The facts, and `plan_tool`, `tier`, `is_write`, `client` and `audience`.
    pub fn with_plan(
        basis: &RollupBasis,
        plan: Option<&Plan>,
        functions: &Functions,
    ) -> Result<Self> {
        use DataType::{Boolean, Utf8View};
        let Functions { plan_tool, tier, product, audience, .. } = functions;
        let tool = || vec![col("server"), col("tool")];
        let client = || vec![col("client_name"), col("client_agent"), col("client_header")];
        let mut audience = audience.call(client());
        if !basis.test_ids.is_empty() {
            audience =
                when(col("is_test_caller"), text(Audience::Test.as_str())).otherwise(audience)?;
        }
        let causes = plan.filter(|plan| !plan.causes.is_empty()).map(planned_causes).transpose()?;
        let definitions = [
            ("plan_tool", Utf8View, plan_tool.call(tool())),
            ("tier", Utf8View, tier.call(tool())),
            ("is_write", Boolean, is_write(tier.call(tool()))),
            ("client", Utf8View, product.call(client())),
            ("audience", Utf8View, audience),
        ];
        let mut columns = Self::facts(basis);
        let mut fields = columns.schema.fields().to_vec();
        for (name, kind, value) in definitions.into_iter().chain(causes.into_iter().flatten()) {
            add_field(&mut fields, name, kind);
            columns.of_plan.insert(name.into(), value);
        }
        columns.schema = Schema::new(fields).into();
        Ok(columns)
    }

    /// Turns an expression over any of the columns into one over facts.
    pub fn over_facts(&self, expr: Expr) -> Result<Expr> {
        with_definitions(expr, &self.of_plan)
    }

    /// Turns an expression over facts into one over stored calls.
    pub fn over_stored(&self, over_facts: Expr) -> Result<Expr> {
        with_definitions(over_facts, &self.facts)
    }

    pub fn definitions(&self) -> impl Iterator<Item = &Expr> {
        self.facts.values().chain(self.of_plan.values())
    }
}

/// Replaces each column that has a definition with that.
fn with_definitions(expr: Expr, definitions: &HashMap<String, Expr>) -> Result<Expr> {
    let define = |expr: Expr| {
        let definition =
            expr.try_as_col().and_then(|column| definitions.get(&column.name)).cloned();
        Ok(definition.map_or(Transformed::no(expr), Transformed::yes))
    };
    expr.transform_up(define).data()
}

/// Adds a column, unless it takes the place of a stored one.
fn add_field(fields: &mut Vec<FieldRef>, name: &str, kind: DataType) {
    if fields.iter().all(|field| field.name() != name) {
        fields.push(Arc::new(Field::new(name, kind, true)));
    }
}
