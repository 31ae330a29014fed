//! The days that a gate judges.

use chrono::{Days, NaiveDate};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uptake_schemas::Plan;

/// Whole days in the plan's time zone. `to` is the evaluation date, and is not inside.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Window {
    pub from: NaiveDate,
    pub to: NaiveDate,
}

impl Window {
    /// The window of a gate that is evaluated on this day.
    pub fn on(plan: &Plan, today: NaiveDate) -> Self {
        let whole = today - Days::new(plan.thresholds.window_days.into());
        Self { from: stage_began(plan, today).map_or(whole, |began| began.max(whole)), to: today }
    }

    pub fn contains(self, day: NaiveDate) -> bool {
        (self.from..self.to).contains(&day)
    }

    pub fn days(self) -> impl Iterator<Item = NaiveDate> {
        self.from.iter_days().take_while(move |day| *day < self.to)
    }

    /// The days for a reader, with both ends included.
    pub fn in_words(self) -> String {
        match self.days().last() {
            Some(last) => format!("{} to {last}", self.from),
            None => format!("no whole day before {} yet", self.to),
        }
    }

    /// The last `days` days of the window.
    pub fn last(self, days: u64) -> Self {
        Self { from: self.from.max(self.to - Days::new(days)), to: self.to }
    }
}

/// The day on which the stage in force today began, if the plan says.
pub(crate) fn stage_began(plan: &Plan, today: NaiveDate) -> Option<NaiveDate> {
    plan.stage_started.get(&plan.stage_on(today)).map(|date| date.0.min(today))
}
