//! Small DataFusion expressions that many queries share.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Operator, binary_expr};
use datafusion::prelude::*;
use uptake_schemas::{CallKind, NON_WRITE_TIERS, Timestamp};

pub fn time_literal(time: Timestamp) -> Expr {
    lit(ScalarValue::TimestampNanosecond(Some(time.0), Some("UTC".into())))
}

pub fn is_in(environment: impl AsRef<str>) -> Expr {
    match environment.as_ref() {
        "" => col("environment").is_null(),
        named => col("environment").eq(lit(named)),
    }
}

/// For a column that is computed. After a plain `=`, DataFusion takes it for a constant and leaves it
/// out of a sort. It may then lose track of that, and refuse its own plan.
pub fn is_value(computed: Expr, value: &str) -> Expr {
    binary_expr(computed, Operator::IsNotDistinctFrom, lit(value))
}

/// By their names in the plan.
pub fn is_one_of(tools: &[&str]) -> Expr {
    tools.iter().map(|tool| is_value(col("plan_tool"), tool)).fold(lit(false), Expr::or)
}

/// As a column, `IS TRUE` fails DataFusion's own check of what can be null.
pub fn holds(test: Expr) -> Expr {
    coalesce(vec![test, lit(false)])
}

/// Rows of this kind that are no duplicate of another.
pub fn is_kept(kind: CallKind) -> Expr {
    col("kind").eq(lit(kind.as_str())).and(not(col("set_aside")))
}

/// True if `tier` is one that writes.
pub fn is_write(tier: Expr) -> Expr {
    tier.in_list(NON_WRITE_TIERS.map(lit).into(), true)
}
