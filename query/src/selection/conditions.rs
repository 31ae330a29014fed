//! Applies a [`Condition`] to a selection's rows.

use std::time::Duration;

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::functions::core::expr_fn::get_field;
use datafusion::functions_aggregate::expr_fn::{min, sum};
use datafusion::prelude::*;

use super::Selection;
use crate::expr::{is_during, is_one_of, is_value, time_literal};
use crate::functions::UdfSpec;
use crate::tables::scan::is_id;
use crate::{CallPredicate, Condition, Dimension, Period, QueryError};

const HOUR: Duration = Duration::from_hours(1);

fn equals(expr: Expr, value: &Option<String>) -> Expr {
    match value {
        Some(value) => is_value(cast(expr, DataType::Utf8View), value),
        None => expr.is_null(),
    }
}

impl Selection<'_> {
    /// The most labels that a segment shows. The rest are grouped as `(other)`.
    pub const MAX_LABELS: usize = 10;

    /// The rows that also meet the filter's condition with this index.
    pub(super) fn meeting(&self, rows: DataFrame, index: usize) -> Result<DataFrame, QueryError> {
        // A ranking is of the calls that the conditions before it leave.
        let so_far = || {
            let mut so_far = self.clone();
            so_far.filter.conditions.truncate(index);
            so_far
        };
        let condition = &self.filter.conditions[index];
        let test = match condition {
            // A scan looks an id up only by `=`.
            Condition::Is(key, Some(id)) if is_id(&key.sql()) => col(key.sql()).eq(lit(id)),
            // Rollups are sorted by the name that was called, so testing that lets a scan skip most.
            Condition::Is(Dimension::Tool, Some(name)) => {
                let called = self.snapshot.tools.names_of(name).map(lit).collect();
                col("tool").in_list(called, false).and(is_value(col("plan_tool"), name))
            }
            // The range lets a scan skip the files of other times.
            Condition::Is(unit, Some(key)) if unit.is_below_a_day() => {
                let calendar = self.snapshot.calendar;
                let period = Period::start_of_key(key, calendar).map(|start| start..start + HOUR);
                let is_near =
                    period.map_or(lit(false), |it| is_during(Some(it.start), Some(it.end)));
                is_near.and(is_value(rows.parse_sql_expr(&unit.sql())?, key))
            }
            Condition::Is(key, value) => equals(rows.parse_sql_expr(&key.sql())?, value),
            Condition::Matches(predicate) => self.matching(*predicate)?,
            Condition::Has(field) => rows.parse_sql_expr(&field.sql())?,
            Condition::Lacks(field) => rows.parse_sql_expr(&field.sql())?.is_not_true(),
            Condition::Uses(name) => get_field(col("dependencies"), name.as_str()).is_not_null(),
            Condition::Labelled(segment, label) => {
                let rows =
                    so_far().with_label(rows, segment)?.filter(equals(col("label"), label))?;
                return Ok(rows.drop_columns(&["label"])?);
            }
            Condition::Top(key, most) => {
                let value = rows.parse_sql_expr(&key.sql())?;
                let top = so_far().top(value.clone(), *most)?;
                return Ok(rows.join_on(top, JoinType::LeftSemi, [value.eq(col("top"))])?);
            }
            Condition::FirstFrom(time) | Condition::FirstBefore(time) => {
                let is_before = col("first_call").lt(time_literal(*time));
                let wanted = matches!(condition, Condition::FirstBefore(_));
                let rows = self.with_first_call(rows)?.filter(is_before.eq(lit(wanted)))?;
                return Ok(rows.drop_columns(&["first_call"])?);
            }
        };
        Ok(rows.filter(test)?)
    }

    /// The test for a predicate.
    pub fn matching(&self, predicate: CallPredicate) -> Result<Expr, QueryError> {
        let listed =
            |test| is_one_of(&self.snapshot.tools.listed_as(self.filter.server.as_deref(), test));
        let sql = match predicate {
            CallPredicate::App => return Ok(listed(|it| it.has_ui && !it.is_app_only)),
            CallPredicate::FromView => return Ok(listed(|it| it.is_app_only)),
            CallPredicate::Failed => "status <> 'ok'",
            CallPredicate::Succeeded => "status = 'ok'",
            CallPredicate::Write => "is_write",
            CallPredicate::DryRun => "dry_run",
            CallPredicate::Live => "NOT dry_run",
            CallPredicate::Sampled => "is_sampled",
            CallPredicate::Merged => "reports > 1",
            CallPredicate::UiClient => "client_ui = 'true'",
            CallPredicate::TextClient => "client_ui = 'false'",
            CallPredicate::UnknownUi => "coalesce(client_ui, '') NOT IN ('true', 'false')",
            CallPredicate::Unattributed => {
                let plan = self.snapshot.plan.as_ref();
                let has_sessions = plan.is_none_or(|plan| plan.hosting.sessions != Some(false));
                &format!(
                    "is_write AND NOT dry_run AND coalesce(approval, '') <> 'declined'
                     AND NOT (server_outcome = 'failed' AND coalesce(cause, '') IN ('denied', 'caller'))
                     AND (client IS NULL OR NOT (has_user OR has_token OR erased)
                          OR {has_sessions} AND NOT has_session
                             AND coalesce(protocol_version, '') < '{}')",
                    uptake_schemas::STATELESS
                )
            }
        };
        let schema = DFSchema::try_from(self.snapshot.columns.schema.clone())?;
        Ok(self.snapshot.context().parse_sql_expr(sql, &schema)?)
    }

    /// The label that a segment gives a row, however few calls have it.
    pub fn own_label(&self, segment: &str) -> Result<Expr, QueryError> {
        let found = self.snapshot.plan.as_ref().and_then(|plan| plan.segments.get(segment));
        let missing = || QueryError::InvalidRequest(format!("the plan has no segment `{segment}`"));
        let segment = found.ok_or_else(missing)?;
        let labels = &segment.labels;
        let id = col(if labels.is_by_tenant { "tenant_id" } else { "user_id" });
        let mut of_attributes = self.snapshot.files.basis.label_columns();
        let label = match of_attributes.find(|it| Some(it.1) == segment.attribute.as_deref()) {
            Some((column, _)) => col(column),
            None => UdfSpec::Label(labels.by_id.clone()).named("label").call(vec![id]),
        };
        let is_id = (label.clone().eq(col("user_id")))
            .or(label.clone().eq(col("tenant_id")))
            .or(label.clone().like(lit("%@%")));
        Ok(when(is_id, lit("(ids)")).otherwise(label)?)
    }

    /// Adds each row's `label` in one of the plan's segments. Rare labels are grouped, and labels
    /// that look like ids are hidden, so that a report never names a customer.
    pub fn with_label(&self, rows: DataFrame, segment: &str) -> Result<DataFrame, QueryError> {
        let label = self.own_label(segment)?;
        let largest = self.top(label.clone(), Self::MAX_LABELS)?;
        let rows = rows.with_column("named", label)?.join(
            largest,
            JoinType::Left,
            &["named"],
            &["top"],
            None,
        )?;
        let label = when(col("named").is_not_null().and(col("top").is_null()), lit("(other)"))
            .otherwise(col("top"))?;
        Ok(rows.with_column("label", label)?.drop_columns(&["named", "top"])?)
    }

    /// The rows that name a user, with the time of that user's first call under these filters.
    fn with_first_call(&self, rows: DataFrame) -> Result<DataFrame, QueryError> {
        let firsts = (self.without(Condition::is_of_time)?.during(None, None)?.call_rollups()?)
            .aggregate(
                vec![col("user_id").alias("first_user")],
                vec![min(col("time")).alias("first_call")],
            )?;
        let joined = rows.join(firsts, JoinType::Inner, &["user_id"], &["first_user"], None)?;
        Ok(joined.drop_columns(&["first_user"])?)
    }

    /// The `most` known values that have the most calls, in a column named `top`.
    pub fn top(&self, value: Expr, most: usize) -> Result<DataFrame, QueryError> {
        let values = (self.call_rollups()?.select(vec![value.alias("top"), col("weight")])?)
            .filter(col("top").is_not_null())?
            .aggregate(vec![col("top")], vec![sum(col("weight")).alias("calls")])?
            .sort(vec![col("calls").sort(false, false), col("top").sort(true, false)])?;
        Ok(values.limit(0, Some(most))?.select_columns(&["top"])?)
    }
}
