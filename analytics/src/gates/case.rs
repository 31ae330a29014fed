//! All that one check may look at.

use chrono::{Days, NaiveDate};
use itertools::Itertools;
use uptake_schemas::{Plan, ProjectId, Timestamp};

use super::check::Example;
use super::evidence::Evidence;
use super::facts::Facts;
use super::{Basis, CheckBuilder, Window};

const EXAMPLES: usize = 5;
const NAMES: usize = 6;

#[derive(Clone, Copy)]
pub(super) struct Case<'a> {
    pub evidence: &'a Evidence,
    pub facts: &'a Facts,
    pub plan: &'a Plan,
    pub project: &'a ProjectId,
    /// Whole days, after the check's last incident.
    pub window: Window,
    /// For the checks that go by the instant, and also see the evaluation date.
    pub since: Timestamp,
    /// The first day after the check's last incident, or of stage 1.
    pub restart: Option<NaiveDate>,
    /// The first whole day whose calls have not expired, if any calls have.
    pub stored_from: Option<NaiveDate>,
    /// The day on which the stage in force began, if the plan says.
    pub stage_began: Option<NaiveDate>,
}

impl Case<'_> {
    pub fn today(&self) -> NaiveDate {
        self.window.to
    }

    /// How far back a window may be lengthened.
    pub fn earliest_day(&self) -> Option<NaiveDate> {
        self.restart.max(self.stored_from).max(self.stage_began)
    }

    /// Data with no call on such a day is stale.
    pub fn is_recent(&self, day: NaiveDate) -> bool {
        day + Days::new(3) >= self.today()
    }

    pub fn with_today(&self) -> Window {
        Window { to: self.today() + Days::new(1), ..self.window }
    }

    /// Gives the check the latest of these traces as counter-examples.
    pub fn show<'e>(
        &self,
        check: &mut CheckBuilder,
        all: impl Iterator<Item = (NaiveDate, &'e Option<String>, &'e String)>,
    ) {
        let example = |(day, tool, trace_id): (_, &Option<String>, &String)| Example {
            day,
            tool: tool.clone(),
            link: self.plan.link_to(self.project, trace_id),
            trace_id: trace_id.clone(),
        };
        check.counter_examples = all.sorted().rev().dedup().take(EXAMPLES).map(example).collect();
    }

    /// A missing or expired statement is inconclusive.
    pub fn require_statement(&self, check: &mut CheckBuilder, saying: &str) {
        check.basis = Basis::Stated;
        if let Some(statement) = self.plan.statement(&check.id, self.today()) {
            return check.rest_on(statement);
        }
        let own = self.plan.statements.iter().filter(|it| it.check.eq_ignore_ascii_case(&check.id));
        let reason = match own.map(|it| it.expires.0).filter(|&day| day < self.today()).max() {
            Some(day) => format!("The statement {saying} expired on {day}."),
            None => format!("There is no statement {saying}."),
        };
        check.doubt(reason, &format!("Add a statement for {} to the plan.", check.id));
    }
}

/// `None` for no names.
pub(super) fn names(all: impl IntoIterator<Item = impl ToString>) -> Option<String> {
    let all = all.into_iter().map(|name| name.to_string()).sorted().dedup().collect_vec();
    let more = all.len().checked_sub(NAMES).filter(|&more| more > 0);
    let more = more.map(|more| format!(" and {more} more")).unwrap_or_default();
    (!all.is_empty()).then(|| all.iter().take(NAMES).join(", ") + &more)
}
