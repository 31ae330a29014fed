//! The plain data that checks judge.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, NaiveDate, Utc};
use serde::Deserialize;
use uptake_schemas::{
    Approval, CallKind, GoldenRun, ListedTool, Probe, Rank, ServerOutcome, Tier, Timestamp,
    is_write_tier,
};

use crate::sessions::SessionsByDay;

/// A number of calls for each day, weighted by sampling.
pub type CallsByDay = BTreeMap<NaiveDate, f64>;

/// Everything that a gate's checks may know about a server, beside its plan.
///
/// Unless a field says otherwise, it covers the environments that the plan judges, and ends with the
/// evaluation date.
#[derive(Debug, Default)]
pub struct GateInputs {
    /// The calls of at least the last 26 weeks.
    pub daily_counts: Vec<DailyCounts>,
    /// Reports that the first release dropped as duplicates though they may have been separate calls,
    /// and whose spans have expired, so that they cannot be counted again.
    pub doubtful_duplicates: Vec<DailyCounts>,
    /// The calls that are not judged only because they name no environment.
    pub without_environment: Vec<DailyCounts>,
    /// The days of the window, or since the first call, on which the server sent no span of any kind.
    pub silent_days: BTreeSet<NaiveDate>,
    /// If no call is of the plan's server and environments, a sentence that says where the calls are.
    pub calls_elsewhere: Option<String>,
    /// The time of the server's latest MCP request.
    pub newest_span: Option<DateTime<Utc>>,
    /// The sessions behind the error rate. Only `error_rate` needs them.
    pub sessions: SessionsByDay,
    /// The calls of the three callers whose use rose most. Only `growth` needs them, and only if
    /// [`Evaluation::needs_top_risers`](crate::Evaluation::needs_top_risers).
    pub top_risers: CallsByDay,
    /// The number of calls in the weeks of `growth` that name no user and no token.
    pub calls_without_caller: f64,
    /// The calls since the window began, in the detail that safety checks need.
    pub call_groups: Vec<CallGroup>,
    /// The requests for input since the window began that nobody answered.
    pub unanswered: Vec<UnansweredRound>,
    /// Every tool listing ever seen. The last one is the latest.
    pub listings: Vec<Listing>,
    /// The tools that were called by a client which may be able to show an app.
    pub called_with_ui: Vec<String>,
    /// The aliases whose last call met an unknown tool, or whose every call was refused as invalid.
    pub dead_aliases: Vec<String>,
    /// The results of `uptake auth check`, oldest first.
    pub probes: Vec<Probe>,
    /// The submitted results of the server's golden prompts, oldest first.
    pub golden_runs: Vec<GoldenRun>,
    /// What the query of each custom check gave, by the check's id. A null result has no entry.
    pub custom_values: BTreeMap<String, f64>,
}

impl GateInputs {
    /// The tools of the latest listing.
    pub fn listed(&self) -> &[ListedTool] {
        self.listings.last().map_or(&[], |listing| &listing.tools)
    }
}

/// The number of calls on one day that share a tool, an outcome and the other fields here.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct DailyCounts {
    pub day: NaiveDate,
    /// The tool's name in the plan. It is `None` for an attempt too, whose name a caller made up.
    pub tool: Option<String>,
    /// The calls asked for a name that is not one of the server's tools.
    #[serde(skip)]
    pub is_attempt: bool,
    /// An app's view made the calls, and not a person or a model.
    #[serde(skip)]
    pub is_polled: bool,
    pub tier: String,
    /// The instrumentation that reported the calls.
    pub emitter: String,
    /// The instrumentation would report any failure, including a result with `isError`.
    pub errors_visible: bool,
    pub is_test: bool,
    pub failed: bool,
    /// The plan leaves these errors out of `error_rate`.
    pub is_excluded: bool,
    /// The number of calls received.
    pub seen: u64,
    /// The number of calls that those stand for, given the sampling rate.
    pub calls: f64,
    /// The trace of one of the calls, if they failed.
    pub trace_id: Option<String>,
}

impl DailyCounts {
    /// Whether the tool writes, or has no tier and so might.
    pub(crate) fn may_write(&self) -> bool {
        self.tier != Tier::ReadOnly.as_str()
    }
}

/// The calls of one day that agree in every field that a safety check reads, test traffic included.
#[derive(Clone, Debug, Deserialize)]
pub struct CallGroup {
    pub day: NaiveDate,
    /// The tool's name in the plan.
    pub tool: Option<String>,
    /// The name that the caller used, which may be an alias.
    pub called_as: Option<String>,
    /// The calls succeeded, or failed inside the tool.
    pub reached_tool: bool,
    /// The calls sent a downstream request that changes something.
    pub sent_write: bool,
    pub tier: String,
    pub kind: CallKind,
    pub rank: Rank,
    /// These are reports like those in [`GateInputs::doubtful_duplicates`], and not counted calls.
    pub is_doubtful_duplicate: bool,
    pub server_outcome: ServerOutcome,
    pub approval: Option<Approval>,
    pub dry_run: bool,
    /// The server refused the calls for lack of permission.
    pub is_denied: bool,
    /// The calls failed by their caller's mistake.
    pub is_mistake: bool,
    /// The caller asked for a dry run, and the tool is not known to have one.
    pub is_dry_run_unconfirmed: bool,
    pub is_sampled: bool,
    /// The calls came over stdio. It is `None` if no span tells the transport.
    pub is_piped: Option<bool>,
    /// The server's version.
    pub version: Option<String>,
    /// The calls used a protocol revision that has no sessions.
    pub is_stateless: bool,
    /// The user id may be that of an OAuth application and not of a person.
    pub may_be_application: bool,
    pub has_client: bool,
    pub has_caller: bool,
    pub has_session: bool,
    pub has_arguments: bool,
    pub has_arguments_hash: bool,
    pub has_token_id: bool,
    pub has_request_id: bool,
    /// The number of calls received.
    pub seen: u64,
    /// The time of the earliest call.
    pub first: Timestamp,
    /// The trace of one of the calls.
    pub trace_id: String,
}

impl CallGroup {
    pub(crate) fn writes(&self) -> bool {
        is_write_tier(&self.tier)
    }

    /// Whether the tool writes, or has no tier and so might.
    pub(crate) fn may_write(&self) -> bool {
        self.tier != Tier::ReadOnly.as_str()
    }

    /// The tool's name, for a message.
    pub(crate) fn name(&self) -> &str {
        self.tool.as_deref().unwrap_or("(unnamed)")
    }
}

/// A round of a call that stopped to ask for input, and that no later round followed in time.
#[derive(Debug, Deserialize)]
pub struct UnansweredRound {
    pub day: NaiveDate,
    pub tool: Option<String>,
    pub time: Timestamp,
    pub trace_id: String,
    /// Whether the round asked for approval. It is `None` where the spans do not tell.
    pub asks_user: Option<bool>,
}

/// One result of `tools/list`, from one version of the server.
#[derive(Debug)]
pub struct Listing {
    pub tools: Vec<ListedTool>,
    pub version: Option<String>,
    /// When this listing was first seen.
    pub first: DateTime<Utc>,
    /// When this listing was last seen.
    pub last: DateTime<Utc>,
    /// The days on which it was seen, in no order.
    pub days: Vec<NaiveDate>,
}
