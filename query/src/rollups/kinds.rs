//! The kinds of rollups, and the columns of each.

use std::collections::HashSet;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::prelude::*;
use itertools::Itertools;
use uptake_schemas::{CallKind, READ_METHODS};

use super::RollupBasis;
use super::basis::LABEL_PREFIX;
use crate::expr::is_kept;
use crate::tables::columns::Columns;

/// Sessions are stored in this many parts, by their hashes, so that they can be counted a part at a
/// time.
pub(crate) const SESSION_PARTS: usize = 16;

/// Two keys that are no columns of a file: the local day of `time`, and its quarter of an hour.
pub(super) const DAY_KEY: &str = "day";
pub(super) const QUARTER_KEY: &str = "quarter";

/// Which rows of the stored `calls` table a kind of rollups sums up, or a query wants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum RowSet {
    /// Calls, other requests, interim rounds and duplicates.
    All,
    Calls,
    FailedCalls,
    /// Each call once for every dependency that it used.
    Dependencies,
    /// The requests that carry a listing of tools.
    Listings,
    /// The requests that read a resource or get a prompt.
    Reads,
}

impl RowSet {
    pub fn test(self) -> Expr {
        match self {
            Self::All => lit(true),
            Self::Calls | Self::Dependencies => is_kept(CallKind::Call),
            Self::FailedCalls => is_kept(CallKind::Call).and(col("status").not_eq(lit("ok"))),
            Self::Listings => col("listing").is_not_null(),
            Self::Reads => is_kept(CallKind::Request)
                .and(col("method").in_list(READ_METHODS.map(lit).into(), false)),
        }
    }

    pub fn includes(self, other: Self) -> bool {
        self == other
            || matches!(
                (self, other),
                (Self::All, Self::Calls | Self::FailedCalls) | (Self::Calls, Self::FailedCalls)
            )
    }
}

type Names = &'static [&'static str];

/// The keys of every kind, which let any of them be filtered by server and environment.
const COMMON: Names = &["server", "environment", "server_version", "vantage", "kind", "set_aside"];
/// The keys of nearly every kind, which let it be filtered by client, and leave out test traffic.
const CLIENT: Names = &[
    "known_method",
    "client_name",
    "client_agent",
    "client_header",
    "is_test_caller",
    "has_user",
    "had_user",
    "has_tenant",
];
const TOOL: Names = &["tool"];
/// What the plan's `[causes]` and exclusions need to know of a failure.
const FAILURE: Names = &["status", "cause", "error_type", "error_code"];
/// What the basic figures say that they rest on.
const COVERAGE: Names = &["errors_visible", "is_sampled", "erased", "has_session", "has_duration"];
const SOFTWARE: Names = &["client_version", "protocol_version", "transport"];
/// What gates and `doctor` need to know beyond those.
const AUDIT: Names = &[
    "twin",
    "rank",
    "emitter",
    "caller_sampling",
    "protocol_version",
    "transport",
    "client_ui",
    "approval",
    "dry_run",
    "is_dry_by_hearsay",
    "server_outcome",
    "tool_exists",
    "sent_write",
    "failed_dependency",
    "has_token",
    "had_token",
    "has_arguments",
    "has_arguments_hash",
    "has_request_id",
    "has_size",
];
const CALLER: Names = &["tenant_id", "user_id", "lone_token_id", "status"];
const SUMS: Names = &["last_time", "seen", "weight", "total_ms", "total_downstream_ms"];
const USERS: Names = &["user_ids", "tenant_ids"];

/// One kind of rollups. Every rollup also has the `time` of its first call.
#[derive(Debug, PartialEq)]
pub(crate) struct Kind {
    pub name: &'static str,
    pub rows: RowSet,
    /// The columns that a rollup's calls agree in, beside [`COMMON`].
    keys: &'static [Names],
    /// Whether they also agree in [`CLIENT`].
    is_by_client: bool,
    /// The columns that sum a rollup's calls up. See [`summed`](super::values::summed).
    values: &'static [Names],
    /// The order of a file's rows, which lets a filter skip most of them.
    pub sorted_by: Names,
    /// The order of the rows within each day, for a kind with no `sorted_by`. A filter cannot skip rows by
    /// it, but equal values that are next to each other take less space and are quicker to read.
    in_runs_of: Names,
    /// Whether a rollup is of a quarter of an hour, and not of a day.
    pub is_by_quarter: bool,
}

const fn kind(
    name: &'static str,
    rows: RowSet,
    keys: &'static [Names],
    values: &'static [Names],
) -> Kind {
    Kind {
        name,
        rows,
        keys,
        is_by_client: true,
        values,
        sorted_by: &[],
        in_runs_of: &[],
        is_by_quarter: false,
    }
}

impl Kind {
    /// Every kind, from the quickest to read to the slowest.
    pub const ALL: &[Self] = &[
        kind("listings", RowSet::Listings, &[&["listing"]], &[&["last_time"]]),
        kind(
            "reads",
            RowSet::Reads,
            &[&["method", "target", "status"]],
            &[SUMS, USERS, &["durations"]],
        ),
        kind(
            "dependencies",
            RowSet::Dependencies,
            &[TOOL, FAILURE, &["dependency", "failed_dependency"]],
            &[&["weight", "dependency_ms", "timed_weight"]],
        ),
        kind(
            "errors",
            RowSet::FailedCalls,
            &[TOOL, FAILURE, COVERAGE, &["error_message", "failed_dependency"]],
            &[SUMS, USERS, &["session_ids", "durations"]],
        ),
        kind(
            "totals",
            RowSet::All,
            &[TOOL, FAILURE, COVERAGE, AUDIT],
            &[SUMS, &["total_bytes", "merged_spans", "trace_id"]],
        ),
        kind("users", RowSet::Calls, &[SOFTWARE], &[USERS]),
        Kind {
            is_by_client: false,
            sorted_by: TOOL,
            ..kind("latency_of_all_clients", RowSet::Calls, &[TOOL], &[&["durations"]])
        },
        Kind { sorted_by: TOOL, ..kind("latency", RowSet::Calls, &[TOOL], &[&["durations"]]) },
        kind(
            "latency_bands",
            RowSet::Calls,
            &[TOOL, &["status", "latency_band"]],
            &[&["weight", "total_ms"]],
        ),
        Self::SESSIONS,
        Kind {
            sorted_by: TOOL,
            ..kind(
                "users_by_tool",
                RowSet::Calls,
                &[TOOL, FAILURE, COVERAGE, SOFTWARE],
                &[SUMS, USERS],
            )
        },
        Self::SESSIONS_BY_TOOL,
        Kind {
            sorted_by: TOOL,
            ..kind(
                "arguments",
                RowSet::Calls,
                &[TOOL, &["arguments", "status"]],
                &[&["last_time", "weight"]],
            )
        },
        Kind {
            sorted_by: &["tenant_id"],
            ..kind(
                "customers",
                RowSet::Calls,
                &[&["tenant_id", "status", "has_duration"]],
                &[&["last_time", "weight", "total_log_ms", "user_ids"]],
            )
        },
        Kind {
            sorted_by: &["tenant_id", "user_id"],
            ..kind("callers", RowSet::Calls, &[CALLER], &[&["last_time", "weight", "session_ids"]])
        },
        Kind {
            sorted_by: &["tool", "tenant_id", "user_id"],
            ..kind("callers_by_tool", RowSet::Calls, &[TOOL, CALLER], &[&["weight", "session_ids"]])
        },
        Kind {
            is_by_quarter: true,
            in_runs_of: &["tool", "client_name"],
            ..kind(
                "trends",
                RowSet::Calls,
                &[TOOL, &["status", "has_session", "has_duration"]],
                &[&["last_time", "weight", "total_log_ms", "total_log_ms_squared"]],
            )
        },
        Kind {
            is_by_quarter: true,
            sorted_by: TOOL,
            ..kind("quarters", RowSet::All, &[TOOL, FAILURE, COVERAGE], &[SUMS, &["durations"]])
        },
        Kind {
            is_by_quarter: true,
            sorted_by: TOOL,
            ..kind(
                "failures",
                RowSet::FailedCalls,
                &[
                    TOOL,
                    FAILURE,
                    &["failed_dependency", "tenant_id", "cluster_hash", "caller_hash"],
                ],
                &[&["last_time", "seen", "weight"]],
            )
        },
        Kind {
            sorted_by: &["tenant_id"],
            ..kind(
                "tenants",
                RowSet::All,
                &[&["tenant_id", "error_message"], TOOL, FAILURE, COVERAGE, AUDIT],
                &[SUMS, USERS, &["durations", "total_bytes", "merged_spans"]],
            )
        },
    ];

    pub const SESSIONS: Self = Kind {
        sorted_by: &["session_part"],
        ..kind("sessions", RowSet::All, &[&["session_part"]], &[&["session_ids"]])
    };

    pub const SESSIONS_BY_TOOL: Self = Kind {
        sorted_by: &["session_part", "tool"],
        ..kind("sessions_by_tool", RowSet::All, &[&["session_part"], TOOL], &[&["session_ids"]])
    };

    fn fixed_keys(&self) -> impl Iterator<Item = &'static str> {
        let of_client = if self.is_by_client { CLIENT } else { &[] };
        COMMON.iter().chain(of_client).chain(self.keys.iter().copied().flatten()).copied()
    }

    pub fn values(&self) -> impl Iterator<Item = &'static str> {
        ["time"].iter().chain(self.values.iter().copied().flatten()).copied()
    }

    /// All that a rollup's calls agree in, in the order that a file's rows are sorted by.
    pub fn order(&self, basis: &RollupBasis) -> impl Iterator<Item = String> {
        let first = self.sorted_by.iter().chain(&[DAY_KEY]).chain(self.in_runs_of).copied();
        let first = first.chain(self.is_by_quarter.then_some(QUARTER_KEY));
        first.map(str::to_owned).chain(self.keys(basis)).unique()
    }

    /// Whether one tenant's rows are next to each other, among those that pass tests of these columns.
    pub fn keeps_tenants_together(&self, tested: &HashSet<&str>) -> bool {
        let place = self.sorted_by.iter().position(|&name| name == "tenant_id");
        place.is_some_and(|place| self.sorted_by[..place].iter().all(|it| tested.contains(it)))
    }

    /// A segment's labels go with the callers, since a segment is a group of those.
    fn has_labels(&self) -> bool {
        self.keys.contains(&CALLER)
    }

    pub fn keys(&self, basis: &RollupBasis) -> impl Iterator<Item = String> {
        let labels = basis.label_columns().map(|(name, _)| name).filter(|_| self.has_labels());
        self.fixed_keys().map(str::to_owned).chain(labels)
    }

    pub fn has(&self, fact: &str) -> bool {
        self.fixed_keys().chain(self.values()).any(|name| name == fact)
            || (fact.starts_with(LABEL_PREFIX) && self.has_labels())
    }

    /// The keys, and then the values.
    pub fn schema(&self, basis: &RollupBasis, columns: &Columns) -> SchemaRef {
        let names = self.keys(basis).chain(self.values().map(str::to_owned));
        let field = |name: String| columns.schema.fields().find(&name).expect("a fact").1.clone();
        Schema::new(Vec::from_iter(names.map(field))).into()
    }
}
