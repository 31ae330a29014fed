//! Extracts: narrow copies of the few calls of a day that one question needs. They keep the columns of the
//! usual filters, so a query can filter them, and gets the same answer as from all calls.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use datafusion::prelude::*;
use itertools::Itertools;
use uptake_store::RollupWriter;

use super::sessions::{self, request_hash};
use super::{Day, fingerprint, write_hours};
use crate::expr::is_within;
use crate::{Condition, Dimension, Filter, QueryError, Snapshot};

/// The facts that every extract has, which let it be filtered.
pub(super) const FILTERABLE: [&str; 12] = [
    "time",
    "server",
    "environment",
    "vantage",
    "tool",
    "client_name",
    "client_agent",
    "client_header",
    "is_test_caller",
    "tenant_id",
    "user_id",
    "lone_token_id",
];
/// The plan's columns that follow from those.
pub(super) const OF_PLAN: [&str; 3] = ["plan_tool", "client", "audience"];
/// The columns of [`Extract::SessionCalls`].
const OF_SESSION_CALLS: [&str; 11] = [
    "time",
    "server",
    "plan_tool",
    "client",
    "user_id",
    "session_hash",
    "session_id",
    "arguments_hash",
    "status",
    "weight",
    "duration_ms",
];

#[derive(Clone, Copy, PartialEq, strum::EnumString, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Extract {
    /// The calls of sessions, less some that neither repeat a call nor are repeated.
    ///
    /// The columns are `time`, `session_hash`, `session_from`, `session_until` and `request_hash`. The
    /// two times enclose a call, and those of all a session's rows enclose its calls of that day. The
    /// last column is the same for a call and its repeats, and is null if the arguments are unknown.
    Repeats,
    /// The writes that name a caller and are not dry runs. In place of most of a caller's writes, a stored day
    /// has one row for their busiest hour.
    ///
    /// The columns are `time`, `caller`, `weight` and `is_hour`. Where `is_hour` holds, the row is no
    /// write of its own. It sums up the caller's writes of an hour that starts at its time.
    WriteHours,
    /// Takes the place of `WriteHours` under a filter on one tool.
    WriteHoursByTool,
    /// All of a day's calls of some sessions: those that repeat a call, and those that are under way
    /// around midnight, or around the latest of the calls.
    SessionCalls,
}

/// A column of an extract that is not copied from calls.
pub(super) struct ExtraColumn {
    pub name: &'static str,
    kind: DataType,
    /// Its value where a single call is read in place of the extract.
    pub of_a_call: Expr,
}

/// Whether an extract has the columns that a condition tests.
pub(super) fn can_filter_by(condition: &Condition) -> bool {
    use Dimension::*;
    let known =
        [Tool, Client, ClientName, Audience, Server, Environment, Tenant, User, Caller, Day, Week];
    matches!(condition, Condition::Is(dimension, _) if known.contains(dimension))
}

impl Extract {
    /// The extracts that may be [partial](super::partial).
    pub(in crate::rollups) const OF_SESSIONS: [Self; 2] = [Self::Repeats, Self::SessionCalls];

    pub(super) fn basis(self, snapshot: &Snapshot) -> String {
        let (name, basis, tools): (&str, _, _) =
            (self.into(), &snapshot.files.basis.hash, &snapshot.tools);
        match self {
            Self::Repeats | Self::SessionCalls => {
                fingerprint((name, basis, FILTERABLE, tools.aliases()))
            }
            Self::WriteHours | Self::WriteHoursByTool => {
                let writing = tools.writing().into_iter();
                let with_planned_names = writing
                    .map(|(server, tool)| (server, tool, tools.planned_name(Some(server), tool)));
                fingerprint((name, basis, FILTERABLE, with_planned_names.collect_vec()))
            }
        }
    }

    /// The stored columns that are copied from calls.
    pub(super) fn facts(self) -> impl Iterator<Item = &'static str> {
        let own: &[&str] = match self {
            Self::Repeats => &["session_hash", "arguments_hash"],
            Self::WriteHours | Self::WriteHoursByTool => &["weight"],
            Self::SessionCalls => {
                &["session_hash", "session_id", "arguments_hash", "status", "weight", "duration_ms"]
            }
        };
        FILTERABLE.into_iter().chain(own.iter().copied())
    }

    pub(super) fn extra_columns(self) -> Vec<ExtraColumn> {
        let time = |name| ExtraColumn {
            name,
            kind: DataType::Timestamp(TimeUnit::Nanosecond, Some("UTC".into())),
            of_a_call: col("time"),
        };
        match self {
            Self::Repeats => vec![time("session_from"), time("session_until")],
            Self::WriteHours | Self::WriteHoursByTool => {
                vec![ExtraColumn {
                    name: "is_hour",
                    kind: DataType::Boolean,
                    of_a_call: lit(false),
                }]
            }
            Self::SessionCalls => Vec::new(),
        }
    }

    pub(super) fn schema(self, snapshot: &Snapshot) -> SchemaRef {
        let fact = |name| snapshot.columns.schema.field_with_name(name).expect("a fact").clone();
        let extra = self.extra_columns().into_iter().map(|it| Field::new(it.name, it.kind, false));
        Arc::new(Schema::new(self.facts().map(fact).chain(extra).collect_vec()))
    }

    /// The test for the calls that it is about.
    pub(super) fn test(self) -> Expr {
        match self {
            Self::Repeats | Self::SessionCalls => col("has_session"),
            Self::WriteHours | Self::WriteHoursByTool => {
                col("is_write").and(not(col("dry_run"))).and(col("has_user").or(col("has_token")))
            }
        }
    }

    /// The columns that a query gets, apart from the [extra](Self::extra_columns) ones.
    pub(super) fn columns(self, snapshot: &Snapshot) -> Vec<Expr> {
        match self {
            Self::Repeats => {
                vec![col("time"), col("session_hash"), request_hash(snapshot).alias("request_hash")]
            }
            Self::WriteHours | Self::WriteHoursByTool => {
                let caller = coalesce(vec![col("user_id"), col("lone_token_id")]);
                vec![col("time"), caller.alias("caller"), col("weight")]
            }
            Self::SessionCalls => OF_SESSION_CALLS.map(col).into(),
        }
    }

    pub(super) async fn write(
        self,
        snapshot: &Snapshot,
        day: &Day,
    ) -> Result<RollupWriter, QueryError> {
        let snapshot = &snapshot.with_calls(|file| day.calls.iter().any(|it| it.id == file.id));
        let all = snapshot.select(Filter { include_client_side: true, ..Filter::default() })?;
        let calls = all.calls()?.filter(is_within(day.time).and(self.test()))?;
        let mut writer = RollupWriter::new(self.schema(snapshot), &[])?;
        match self {
            Self::Repeats => sessions::write_repeats(snapshot, calls, day, &mut writer).await?,
            Self::SessionCalls => sessions::write_calls(snapshot, calls, day, &mut writer).await?,
            Self::WriteHours | Self::WriteHoursByTool => {
                write_hours::write(snapshot, self, calls, day, &mut writer).await?
            }
        }
        Ok(writer)
    }
}
