//! Which calls a question is about.

use uptake_schemas::{Interval, Plan, Timestamp};

use crate::{Condition, Dimension};

#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Inclusive.
    pub from: Option<Timestamp>,
    /// Exclusive.
    pub to: Option<Timestamp>,
    pub server: Option<String>,
    /// `""` stands for calls that name none.
    pub environment: Option<String>,
    /// Like `environment`, for any of several. Empty for all.
    pub environments: Vec<String>,
    pub exclude_test: bool,
    /// Also count the calls that only the asking side saw.
    pub include_client_side: bool,
    pub conditions: Vec<Condition>,
}

impl Filter {
    /// The server and the environments that gates judge.
    pub fn of_plan(plan: &Plan) -> Self {
        Self {
            server: Some(plan.server.clone()),
            environments: plan.environments.clone(),
            ..Self::default()
        }
    }

    /// For choosing files, so it includes its end.
    pub fn time(&self) -> Interval {
        Interval {
            first: self.from.unwrap_or(Interval::ALL.first),
            last: self.to.unwrap_or(Interval::ALL.last),
        }
    }

    pub fn holds(&self, time: Timestamp) -> bool {
        self.from.is_none_or(|from| from <= time) && self.to.is_none_or(|to| time < to)
    }

    pub fn allows_tool(&self, tool: &str) -> bool {
        let is_other = |it: &_| matches!(it, Condition::Is(Dimension::Tool, name) if name.as_deref() != Some(tool));
        !self.conditions.iter().any(is_other)
    }
}
