//! The filters in a page's URL.

use chrono::{Days, NaiveDate};
use serde::Deserialize;
use uptake_analytics::{Filter, QueryError, Snapshot};
use uptake_schemas::Moment;

/// The value of `environment` for calls that name none. An empty value means all.
pub(crate) const NO_ENVIRONMENT: &str = "(none)";

/// As a form sends them: empty where nothing is chosen.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Filters {
    /// So many days, today included. `from` and `to` go before it.
    pub days: String,
    pub from: String,
    pub to: String,
    /// Absent for the plan's server, empty for all.
    pub server: Option<String>,
    pub environment: String,
    pub exclude_test: Option<String>,
}

impl Filters {
    pub fn resolve(&self, snapshot: &Snapshot, today: NaiveDate) -> Result<Filter, QueryError> {
        let chosen = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
        let bound = |text: &str| chosen(text).map(|text| text.parse::<Moment>()).transpose();
        let days = chosen(&self.days).map(|days| days.parse::<std::num::NonZeroU16>()).transpose();
        let days =
            days.map_err(|_| QueryError::Unanswerable("`days` is not a number of days".into()))?;
        let recent = days.map(|days| Moment::Day(today - Days::new(u64::from(days.get()) - 1)));
        let instant = |bound| snapshot.calendar.instant(bound);
        Ok(Filter {
            from: bound(&self.from).map_err(QueryError::Unanswerable)?.or(recent).map(instant),
            to: bound(&self.to).map_err(QueryError::Unanswerable)?.map(instant),
            server: match &self.server {
                Some(server) => chosen(server),
                None => snapshot.plan.as_ref().map(|plan| plan.server.clone()),
            },
            environment: chosen(&self.environment)
                .map(|name| if name == NO_ENVIRONMENT { String::new() } else { name }),
            exclude_test: self.exclude_test.is_some(),
            ..Filter::default()
        })
    }
}

/// A `<select>` of the filter form.
pub(crate) struct Select {
    pub name: &'static str,
    pub label: &'static str,
    /// Value and text.
    pub options: Vec<(String, String)>,
    pub chosen: String,
}

impl Select {
    /// The chosen value is always among the options, so that the form never misstates the filter.
    pub fn new(
        name: &'static str,
        label: &'static str,
        mut options: Vec<(String, String)>,
        chosen: &str,
    ) -> Self {
        if options.iter().all(|(value, _)| value != chosen) {
            options.push((chosen.to_owned(), chosen.to_owned()));
        }
        Self { name, label, options, chosen: chosen.to_owned() }
    }

    pub fn is_chosen(&self, value: &str) -> bool {
        self.chosen == value
    }
}
