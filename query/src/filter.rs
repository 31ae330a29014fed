//! Which calls a question is about.

use uptake_schemas::{Interval, Plan, Timestamp};

use crate::{Condition, Dimension};

/// A choice of calls. The default selects every call that a server handled.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// The start of the time range, inclusive.
    pub from: Option<Timestamp>,
    /// The end of the time range, exclusive.
    pub to: Option<Timestamp>,
    pub server: Option<String>,
    /// One environment. `""` stands for calls that name none.
    pub environment: Option<String>,
    /// Any of several environments. An empty list selects all.
    pub environments: Vec<String>,
    pub exclude_test: bool,
    /// Also selects the calls that only a client or a gateway saw.
    pub include_client_side: bool,
    pub conditions: Vec<Condition>,
}

impl Filter {
    /// The filter for the server and environments that gates judge.
    pub fn of_plan(plan: &Plan) -> Self {
        Self {
            server: Some(plan.server.clone()),
            environments: plan.environments.clone(),
            ..Self::default()
        }
    }

    /// The time range as an interval for choosing files. Unlike the range, it includes its end.
    pub fn time(&self) -> Interval {
        Interval {
            first: self.from.unwrap_or(Interval::ALL.first),
            last: self.to.unwrap_or(Interval::ALL.last),
        }
    }

    pub fn holds(&self, time: Timestamp) -> bool {
        self.from.is_none_or(|from| from <= time) && self.to.is_none_or(|to| time < to)
    }

    /// Whether it selects one value of this dimension, such as one tool.
    pub fn fixes(&self, dimension: Dimension) -> bool {
        self.conditions
            .iter()
            .any(|it| matches!(it, Condition::Is(fixed, _) if *fixed == dimension))
    }

    pub fn allows_tool(&self, tool: &str) -> bool {
        let is_other = |it: &_| matches!(it, Condition::Is(Dimension::Tool, name) if name.as_deref() != Some(tool));
        !self.conditions.iter().any(is_other)
    }
}
