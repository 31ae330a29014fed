//! Plain data for the tests of checks: a healthy server, which each test then changes.

use chrono::{Days, NaiveDate};
use uptake_schemas::{
    Calendar, CallKind, ListedTool, Plan, ProjectId, Rank, ServerOutcome, Timestamp, UNCLASSIFIED,
};

use crate::{
    CallGroup, Check, DailyCounts, Evaluation, Gate, GateInputs, GateRequest, Listing,
    SessionSizes, Verdict,
};

/// The tool that the healthy server's calls use.
pub const READ: &str = "acme_get_invoice";
/// A tool that writes, with approval and scoped credentials. It has no calls until a test adds them.
pub const WRITE: &str = "acme_update_invoice";

const PLAN: &str = "
server = 'acme-mcp'
stage = 1
tools.acme_get_invoice = { tier = 'read_only' }
tools.acme_update_invoice = { tier = 'contained', safeguards = ['approval', 'scoped_credentials'] }
";

/// A day counted back from the evaluation date, which is Monday 2026-03-30.
pub fn days_ago(days: u64) -> NaiveDate {
    NaiveDate::from_ymd_opt(2026, 3, 30).unwrap() - Days::new(days)
}

pub fn start_of(day: NaiveDate) -> Timestamp {
    Calendar(chrono_tz::UTC).start_of(day)
}

/// The TOML of a statement for a check, which holds on the evaluation date.
pub fn statement(check: &str, text: &str) -> String {
    format!(
        "[[statements]]\ncheck = '{check}'\nauthor = 'the team'\ndate = 2026-01-01\n\
         expires = 2026-12-31\ntext = '{text}'\n"
    )
}

pub struct Scenario {
    pub plan: Plan,
    pub inputs: GateInputs,
}

impl Scenario {
    /// A server with 100 successful reads in 100 sessions on each of the last 28 days. `more_plan` is
    /// TOML to add to its plan.
    pub fn healthy(more_plan: &str) -> Self {
        let mut scenario = Self::without_calls(more_plan);
        for days in 1..=28 {
            scenario.add_reads(days, 100, 0);
        }
        scenario
    }

    pub fn without_calls(more_plan: &str) -> Self {
        let plan = Plan::parse(&format!("{PLAN}{more_plan}")).unwrap();
        Self { plan, inputs: GateInputs::default() }
    }

    /// Adds `calls` reads on one day, each in a session of its own. `errors` of them fail.
    pub fn add_reads(&mut self, days: u64, calls: u64, errors: u64) {
        let day = days_ago(days);
        for (failed, seen) in [(false, calls - errors), (true, errors)] {
            self.inputs.daily_counts.extend((seen > 0).then(|| DailyCounts {
                day,
                tool: Some(READ.into()),
                tier: "read_only".into(),
                errors_visible: true,
                failed,
                seen,
                calls: seen as f64,
                trace_id: failed.then(|| "failed".into()),
                ..DailyCounts::default()
            }));
        }
        let sizes = SessionSizes {
            sessions: calls,
            calls: calls as f64,
            squares: calls as f64,
            calls_without_session: 0,
        };
        self.inputs.sessions.0.insert(day, sizes);
        self.add_call(days, READ).seen = calls;
    }

    /// Adds one successful call with every field, for the safety checks, and returns it for changes.
    pub fn add_call(&mut self, days: u64, tool: &str) -> &mut CallGroup {
        let tier = self.plan.tools.get(tool).and_then(|tool| tool.tier);
        self.inputs.call_groups.push_mut(CallGroup {
            day: days_ago(days),
            tool: Some(tool.into()),
            called_as: Some(tool.into()),
            reached_tool: true,
            sent_write: false,
            tier: tier.map_or(UNCLASSIFIED, |tier| tier.as_str()).into(),
            kind: CallKind::Call,
            rank: Rank::Tap,
            is_doubtful_duplicate: false,
            server_outcome: ServerOutcome::Succeeded,
            approval: None,
            dry_run: false,
            is_denied: false,
            is_mistake: false,
            is_dry_run_unconfirmed: false,
            is_sampled: false,
            is_piped: Some(false),
            version: None,
            is_stateless: false,
            may_be_application: false,
            has_client: true,
            has_caller: true,
            has_session: true,
            has_arguments: true,
            has_arguments_hash: true,
            has_token_id: true,
            has_request_id: true,
            seen: 1,
            first: start_of(days_ago(days)),
            trace_id: format!("trace of {tool}"),
        })
    }

    /// Adds a listing of these tools that was seen on one day, and returns it for changes.
    pub fn add_listing(&mut self, days: u64, version: &str, tools: &[&str]) -> &mut Listing {
        let tool = |&name: &&str| ListedTool {
            input: None,
            name: name.into(),
            description: String::new(),
            schema: String::new(),
            read_only: None,
            destructive: None,
            has_ui: false,
            is_app_only: false,
            bytes: 0,
        };
        let time = start_of(days_ago(days)).to_utc();
        self.inputs.listings.push_mut(Listing {
            tools: tools.iter().map(tool).collect(),
            version: Some(version.into()),
            first: time,
            last: time,
            days: vec![days_ago(days)],
        })
    }

    /// Runs these checks, or with none the whole gate of the plan's stage.
    pub fn gate(&self, checks: &[&str]) -> Gate {
        let checks = checks.iter().map(|&id| id.into()).collect();
        let request = GateRequest { as_of: days_ago(0), checks, ..GateRequest::default() };
        Evaluation::new(&self.plan, &ProjectId::default(), &request, None)
            .unwrap()
            .judge(&self.inputs)
    }

    pub fn check(&self, id: &str) -> Check {
        self.gate(&[id]).checks.remove(0)
    }

    pub fn verdict(&self, id: &str) -> Verdict {
        self.check(id).verdict
    }
}
