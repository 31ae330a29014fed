//! What narrows a selection beyond time, server and environment. Each has a name and a value, so that
//! a link can say which calls a number stands for.

use arrow::datatypes::DataType;
use datafusion::functions::core::expr_fn::get_field;
use datafusion::functions_aggregate::expr_fn::{min, sum};
use datafusion::prelude::*;
use strum::VariantNames;
use uptake_schemas::{Moment, Timestamp, did_you_mean};

use crate::doctor::test_of_field;
use crate::functions::UdfSpec;
use crate::scan::is_id;
use crate::selection::{is_one_of, is_value, time_literal};
use crate::{Dimension, QueryError, Selection, Snapshot};

const MAX_LABELS: usize = 10;
const WRITES: &str = "tier NOT IN ('read_only', 'unclassified')";

#[derive(Clone, Copy, Debug, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum CallPredicate {
    Failed,
    Succeeded,
    Write,
    DryRun,
    /// No dry run.
    Live,
    /// A write that ran, and lacks a field that `attribution` takes.
    Unattributed,
    Sampled,
    /// Several spans reported it.
    Merged,
    /// Its tool has an app.
    App,
    /// Only an app's view calls its tool.
    FromView,
    UiClient,
    TextClient,
    UnknownUi,
}

#[derive(Clone, Debug)]
pub enum Condition {
    /// `None` for the calls where it is unknown.
    Is(Dimension, Option<String>),
    Matches(CallPredicate),
    /// SQL from the table of fields, and whether it must hold.
    Carries(&'static str, bool),
    Uses(String),
    /// So many values of the key that have the most calls.
    Top(Dimension, usize),
    /// A segment, and a label.
    Labelled(String, Option<String>),
    /// The user's first call was at this time or later.
    FirstFrom(Timestamp),
    FirstBefore(Timestamp),
}

impl Condition {
    pub fn parse(name: &str, value: Option<&str>, snapshot: &Snapshot) -> Result<Self, QueryError> {
        let text = value.unwrap_or_default();
        let no =
            |what: &str| QueryError::InvalidRequest(format!("`{name}`: `{text}` is no {what}"));
        let time = || text.parse::<Moment>().map(|it| snapshot.calendar.instant(it));
        Ok(match (name, text) {
            ("top", "10_users") => Self::Top(Dimension::User, 10),
            ("top", "user" | "tenant" | "tool") => {
                Self::Top(text.parse().map_err(|_| no("key"))?, 1)
            }
            ("top", _) => return Err(no("ranking")),
            ("is", _) => Self::Matches(text.parse().map_err(|_| no("kind of call"))?),
            ("has" | "lacks", _) => {
                Self::Carries(test_of_field(text).ok_or(no("field"))?, name == "has")
            }
            ("dependency", _) => Self::Uses(text.into()),
            ("first_from", _) => Self::FirstFrom(time().map_err(QueryError::InvalidRequest)?),
            ("first_to", _) => Self::FirstBefore(time().map_err(QueryError::InvalidRequest)?),
            _ => {
                let key = name.parse().map_err(|_| {
                    let advice = did_you_mean(name, Dimension::VARIANTS.iter().copied());
                    QueryError::InvalidRequest(format!("`{name}` is no filter{advice}"))
                })?;
                Self::Is(key, value.map(Into::into))
            }
        })
    }

    pub fn is_of_time(&self) -> bool {
        matches!(
            self,
            Self::Is(Dimension::Day | Dimension::Week, _)
                | Self::FirstFrom(_)
                | Self::FirstBefore(_)
        )
    }
}

fn equals(expr: Expr, value: &Option<String>) -> Expr {
    match value {
        Some(value) => is_value(cast(expr, DataType::Utf8View), value),
        None => expr.is_null(),
    }
}

impl Selection<'_> {
    /// The rows that also meet the condition.
    pub(crate) fn meeting(&self, condition: &Condition) -> Result<DataFrame, QueryError> {
        let rows = self.rows.clone();
        let test = match condition {
            // A scan looks an id up only by `=`.
            Condition::Is(key, Some(id)) if is_id(&key.sql()) => col(key.sql()).eq(lit(id)),
            Condition::Is(key, value) => equals(rows.parse_sql_expr(&key.sql())?, value),
            Condition::Matches(predicate) => self.matching(*predicate)?,
            Condition::Carries(sql, true) => rows.parse_sql_expr(sql)?,
            Condition::Carries(sql, false) => rows.parse_sql_expr(sql)?.is_not_true(),
            Condition::Uses(name) => get_field(col("dependencies"), name.as_str()).is_not_null(),
            Condition::Labelled(segment, label) => {
                let rows = self.with_label(rows, segment)?.filter(equals(col("label"), label))?;
                return Ok(rows.drop_columns(&["label"])?);
            }
            Condition::Top(key, most) => {
                let value = rows.parse_sql_expr(&key.sql())?;
                let top = self.top(value.clone(), *most)?;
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

    pub(crate) fn matching(&self, predicate: CallPredicate) -> Result<Expr, QueryError> {
        let listed =
            |test| is_one_of(&self.snapshot.tools.listed_as(self.filter.server.as_deref(), test));
        let sql = match predicate {
            CallPredicate::App => return Ok(listed(|it| it.has_ui && !it.is_app_only)),
            CallPredicate::FromView => return Ok(listed(|it| it.is_app_only)),
            CallPredicate::Failed => "status <> 'ok'",
            CallPredicate::Succeeded => "status = 'ok'",
            CallPredicate::Write => WRITES,
            CallPredicate::DryRun => "dry_run",
            CallPredicate::Live => "NOT dry_run",
            CallPredicate::Sampled => "weight > 1",
            CallPredicate::Merged => "reports > 1",
            CallPredicate::UiClient => "attributes['uptake.client.ui'] = 'true'",
            CallPredicate::TextClient => "attributes['uptake.client.ui'] = 'false'",
            CallPredicate::UnknownUi => {
                "coalesce(attributes['uptake.client.ui'], '') NOT IN ('true', 'false')"
            }
            CallPredicate::Unattributed => {
                let plan = self.snapshot.plan.as_ref();
                let has_sessions = plan.is_none_or(|plan| plan.hosting.sessions != Some(false));
                &format!(
                    "{WRITES} AND NOT dry_run AND coalesce(approval, '') <> 'declined'
                     AND NOT (server_outcome = 'failed' AND coalesce(cause, '') IN ('denied', 'caller'))
                     AND (client IS NULL OR coalesce(user_id, token_id) IS NULL AND NOT erased
                          OR {has_sessions} AND session_id IS NULL
                             AND coalesce(protocol_version, '') < '{}')",
                    uptake_schemas::STATELESS
                )
            }
        };
        Ok(self.rows.parse_sql_expr(sql)?)
    }

    /// The rows, each with its `label` in one of the plan's segments. An attribute with a value for
    /// each customer must neither list them all nor name one.
    pub(crate) fn with_label(
        &self,
        rows: DataFrame,
        segment: &str,
    ) -> Result<DataFrame, QueryError> {
        let found = self.snapshot.plan.as_ref().and_then(|plan| plan.segments.get(segment));
        let missing = || QueryError::InvalidRequest(format!("the plan has no segment `{segment}`"));
        let segment = found.ok_or_else(missing)?;
        let labels = &segment.labels;
        let id = col(if labels.is_by_tenant { "tenant_id" } else { "user_id" });
        let label = match &segment.attribute {
            Some(attribute) => get_field(col("attributes"), attribute.as_str()),
            None => UdfSpec::Label(labels.by_id.clone()).named("label").call(vec![id]),
        };
        let is_id = (label.clone().eq(col("user_id")))
            .or(label.clone().eq(col("tenant_id")))
            .or(label.clone().like(lit("%@%")));
        let label = when(is_id, lit("(ids)")).otherwise(label)?;
        let largest = self.top(label.clone(), MAX_LABELS)?;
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
    pub(crate) fn with_first_call(&self, rows: DataFrame) -> Result<DataFrame, QueryError> {
        let firsts = (self.without(Condition::is_of_time)?.during(None, None)?.calls()?)
            .aggregate(
                vec![col("user_id").alias("first_user")],
                vec![min(col("time")).alias("first_call")],
            )?;
        let joined = rows.join(firsts, JoinType::Inner, &["user_id"], &["first_user"], None)?;
        Ok(joined.drop_columns(&["first_user"])?)
    }

    /// As `top`, the known values that have the most calls.
    pub(crate) fn top(&self, value: Expr, most: usize) -> Result<DataFrame, QueryError> {
        let values = (self.calls()?.select(vec![value.alias("top"), col("weight")])?)
            .filter(col("top").is_not_null())?
            .aggregate(vec![col("top")], vec![sum(col("weight")).alias("calls")])?
            .sort(vec![col("calls").sort(false, false), col("top").sort(true, false)])?;
        Ok(values.limit(0, Some(most))?.select_columns(&["top"])?)
    }
}
