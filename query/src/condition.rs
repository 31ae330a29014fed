//! Conditions that narrow a selection beyond time, server and environment. Each has a name and a
//! value in a URL, so that a number on a page can link to the calls behind it.

use strum::VariantNames;
use uptake_schemas::{Calendar, Moment, Timestamp, did_you_mean};

use crate::{CallField, Dimension, Period, QueryError};

/// A yes-or-no property of a call. Its name in snake case is a value of the filter `is`.
#[derive(Clone, Copy, Debug, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum CallPredicate {
    Failed,
    Succeeded,
    Write,
    DryRun,
    /// The call is not a dry run.
    Live,
    /// A write that ran, and lacks a field that the check `attribution` requires.
    Unattributed,
    Sampled,
    /// Several spans reported the call.
    Merged,
    /// The call's tool has an app.
    App,
    /// The call's tool can only be called by an app's view.
    FromView,
    UiClient,
    TextClient,
    UnknownUi,
}

impl CallPredicate {
    /// Whether it depends on the call's tool alone.
    pub(crate) fn is_of_tools(self) -> bool {
        matches!(self, Self::Write | Self::App | Self::FromView)
    }
}

/// One test that selected calls must pass.
#[derive(Clone, Debug)]
pub enum Condition {
    /// The dimension has this value. `None` selects the calls where it is unknown.
    Is(Dimension, Option<String>),
    Matches(CallPredicate),
    /// The call carries the field.
    Has(CallField),
    /// The call does not carry the field.
    Lacks(CallField),
    /// The call sent a request to this dependency.
    Uses(String),
    /// The call's value of the dimension is among this many with the most calls.
    Top(Dimension, usize),
    /// The call has this label in this segment of the plan.
    Labelled(String, Option<String>),
    /// The user's first call was at this time or later.
    FirstFrom(Timestamp),
    FirstBefore(Timestamp),
}

impl Condition {
    /// Reads one filter from a URL. `calendar` gives the time zone of dates.
    pub fn parse(name: &str, value: Option<&str>, calendar: Calendar) -> Result<Self, QueryError> {
        let text = value.unwrap_or_default();
        let no = |what: &str| {
            QueryError::InvalidRequest(format!("`{name}`: `{text}` is not a known {what}"))
        };
        let time = || text.parse::<Moment>().map(|it| calendar.instant(it));
        Ok(match (name, text) {
            ("top", "10_users") => Self::Top(Dimension::User, 10),
            ("top", "user" | "tenant" | "tool") => {
                Self::Top(text.parse().map_err(|_| no("key"))?, 1)
            }
            ("top", _) => return Err(no("ranking")),
            ("is", _) => Self::Matches(text.parse().map_err(|_| no("kind of call"))?),
            ("has", _) => Self::Has(text.parse().map_err(|_| no("field"))?),
            ("lacks", _) => Self::Lacks(text.parse().map_err(|_| no("field"))?),
            ("dependency", _) => Self::Uses(text.into()),
            ("first_from", _) => Self::FirstFrom(time().map_err(QueryError::InvalidRequest)?),
            ("first_to", _) => Self::FirstBefore(time().map_err(QueryError::InvalidRequest)?),
            _ => {
                let key = name.parse().map_err(|_| {
                    let advice = did_you_mean(name, Dimension::VARIANTS.iter().copied());
                    QueryError::InvalidRequest(format!("`{name}` is not a filter{advice}"))
                })?;
                match value {
                    // Any time in an hour or a minute names it, in any zone.
                    Some(_) if Dimension::is_below_a_day(key) => {
                        let time = time().map_err(QueryError::InvalidRequest)?;
                        Self::Is(key, Some(Period::of(key, time, calendar).key))
                    }
                    _ => Self::Is(key, value.map(Into::into)),
                }
            }
        })
    }

    /// Whether the usual figures can still come from rollups under it.
    pub(crate) fn is_in_rollups(&self) -> bool {
        match self {
            Self::Is(Dimension::Tenant, _) => true,
            Self::Is(dimension, _) => dimension.is_in_rollups(),
            Self::Matches(_) | Self::Has(_) | Self::Lacks(_) => true,
            _ => false,
        }
    }

    /// Whether the calls that pass depend on which users, tools or labels have the most.
    pub fn is_ranking(&self) -> bool {
        matches!(self, Self::Top(..) | Self::Labelled(..))
    }

    pub fn is_of_time(&self) -> bool {
        matches!(
            self,
            Self::Is(Dimension::Day | Dimension::Week | Dimension::Hour | Dimension::Minute, _)
                | Self::FirstFrom(_)
                | Self::FirstBefore(_)
        )
    }
}
