//! All that one check may look at.

use chrono::{Days, NaiveDate};
use itertools::Itertools;
use uptake_schemas::{Calendar, CallKind, Plan, ProjectId, Timestamp};

use crate::freshness::STALE_AFTER_DAYS;
use crate::inputs::{CallGroup, GateInputs};
use crate::window::Window;

const MAX_NAMES: usize = 6;

/// The inputs, the plan and the days of one check.
#[derive(Clone, Copy)]
pub(crate) struct CheckContext<'a> {
    pub inputs: &'a GateInputs,
    pub plan: &'a Plan,
    pub project: &'a ProjectId,
    /// The whole days that the check judges, after its last incident.
    pub window: Window,
    /// The start of the judged time, for checks that go by the instant and also see the evaluation
    /// date.
    pub since: Timestamp,
    /// The first day after the check's last incident, or of stage 1.
    pub restart: Option<NaiveDate>,
    /// The first whole day whose calls have not expired, if any calls have.
    pub stored_from: Option<NaiveDate>,
    /// The day on which the stage in force began, if the plan says.
    pub stage_began: Option<NaiveDate>,
}

impl<'a> CheckContext<'a> {
    pub fn today(&self) -> NaiveDate {
        self.window.to
    }

    pub fn calendar(&self) -> Calendar {
        Calendar(self.plan.timezone)
    }

    pub fn end_of_today(&self) -> Timestamp {
        self.calendar().start_of(self.today() + Days::new(1))
    }

    /// The groups since [`Self::since`], with the interim rounds and doubtful duplicates among them.
    pub fn all_groups(&self) -> impl Iterator<Item = &'a CallGroup> + use<'a> {
        let since = self.since;
        self.inputs.call_groups.iter().filter(move |it| it.first >= since)
    }

    /// The calls since [`Self::since`], with test traffic and the tools that other tools ran.
    pub fn calls(&self) -> impl Iterator<Item = &'a CallGroup> + use<'a> {
        self.all_groups().filter(|it| !it.is_doubtful_duplicate && it.kind != CallKind::Interim)
    }

    /// How far back a window may be lengthened.
    pub fn earliest_day(&self) -> Option<NaiveDate> {
        self.restart.max(self.stored_from).max(self.stage_began)
    }

    /// Whether a call on this day makes the data fresh.
    pub fn is_recent(&self, day: NaiveDate) -> bool {
        day + Days::new(STALE_AFTER_DAYS) >= self.today()
    }

    pub fn with_today(&self) -> Window {
        Window { to: self.today() + Days::new(1), ..self.window }
    }
}

/// The first few names in order, for a message. Gives `None` if there are no names.
pub(crate) fn name_list(all: impl IntoIterator<Item = impl ToString>) -> Option<String> {
    let all = all.into_iter().map(|name| name.to_string()).sorted().dedup().collect_vec();
    let more = all.len().checked_sub(MAX_NAMES).filter(|&more| more > 0);
    let more = more.map(|more| format!(" and {more} more")).unwrap_or_default();
    (!all.is_empty()).then(|| all.iter().take(MAX_NAMES).join(", ") + &more)
}
