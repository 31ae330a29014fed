//! Small DataFusion expressions that many queries share.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Operator, binary_expr};
use datafusion::prelude::*;
use uptake_schemas::{CallKind, Interval, NON_WRITE_TIERS, Plan, Timestamp};

/// A timestamp as a literal that can be compared with the `time` column.
pub fn time_literal(time: Timestamp) -> Expr {
    lit(ScalarValue::TimestampNanosecond(Some(time.0), Some("UTC".into())))
}

/// Tests whether a row is in the environment. `""` stands for rows that name none.
pub fn is_in(environment: impl AsRef<str>) -> Expr {
    match environment.as_ref() {
        "" => col("environment").is_null(),
        named => col("environment").eq(lit(named)),
    }
}

/// Tests a computed column for equality. With a plain `=`, DataFusion treats the column as a
/// constant and drops it from a sort, and may then reject its own plan.
pub fn is_value(computed: Expr, value: &str) -> Expr {
    binary_expr(computed, Operator::IsNotDistinctFrom, lit(value))
}

/// Tests whether a row's tool is one of these, by their names in the plan.
pub fn is_one_of(tools: &[&str]) -> Expr {
    tools.iter().map(|tool| is_value(col("plan_tool"), tool)).fold(lit(false), Expr::or)
}

/// Turns a test into a column that is false where the test is null. `IS TRUE` would do the same,
/// but fails DataFusion's own nullability check.
pub fn holds(test: Expr) -> Expr {
    coalesce(vec![test, lit(false)])
}

/// Tests for the rows of this kind that are not duplicates.
pub fn is_kept(kind: CallKind) -> Expr {
    col("kind").eq(lit(kind.as_str())).and(not(col("set_aside")))
}

/// True if `tier` is one that writes.
pub fn is_write(tier: Expr) -> Expr {
    tier.in_list(NON_WRITE_TIERS.map(lit).into(), true)
}

/// Tests whether a row's time is at or after `from`, and before `to`.
pub fn is_during(from: Option<Timestamp>, to: Option<Timestamp>) -> Expr {
    let from = from.map(|from| col("time").gt_eq(time_literal(from)));
    let to = to.map(|to| col("time").lt(time_literal(to)));
    from.into_iter().chain(to).reduce(Expr::and).unwrap_or(lit(true))
}

/// Tests whether a row's time is in the interval, which includes both its ends.
pub fn is_within(time: Interval) -> Expr {
    col("time").gt_eq(time_literal(time.first)).and(col("time").lt_eq(time_literal(time.last)))
}

/// True of a call whose error the plan leaves out of `error_rate`. Such a call leaves both sides of
/// the rate, so that it cannot dilute the others.
pub fn is_excluded(plan: &Plan) -> Expr {
    let causes = &plan.error_rate.exclude_causes;
    let codes = &plan.error_rate.exclude_codes;
    let by_cause = causes.iter().map(|cause| col("cause").eq(lit(cause.as_str())));
    let by_code =
        codes.iter().flat_map(|code| ["error_code", "error_type"].map(|it| col(it).eq(lit(code))));
    by_cause.chain(by_code).reduce(Expr::or).map_or(lit(false), holds)
}
