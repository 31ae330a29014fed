//! What narrows a selection beyond time, server and environment. Each has a name and a value, so that
//! a link can say which calls a number stands for.

use strum::VariantNames;
use uptake_schemas::{Calendar, Moment, Timestamp, did_you_mean};

use crate::{CallField, Dimension, QueryError};

#[derive(Clone, Copy, Debug, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum CallPredicate {
    Failed,
    Succeeded,
    Write,
    DryRun,
    /// No dry run.
    Live,
    /// A write that ran, and lacks a field that `attribution` takes.
    Unattributed,
    Sampled,
    /// Several spans reported it.
    Merged,
    /// Its tool has an app.
    App,
    /// Only an app's view calls its tool.
    FromView,
    UiClient,
    TextClient,
    UnknownUi,
}

#[derive(Clone, Debug)]
pub enum Condition {
    /// `None` for the calls where it is unknown.
    Is(Dimension, Option<String>),
    Matches(CallPredicate),
    /// SQL from the table of fields, and whether it must hold.
    Has(CallField),
    /// The call does not carry the field.
    Lacks(CallField),
    Uses(String),
    /// So many values of the key that have the most calls.
    Top(Dimension, usize),
    /// A segment, and a label.
    Labelled(String, Option<String>),
    /// The user's first call was at this time or later.
    FirstFrom(Timestamp),
    FirstBefore(Timestamp),
}

impl Condition {
    pub fn parse(name: &str, value: Option<&str>, calendar: Calendar) -> Result<Self, QueryError> {
        let text = value.unwrap_or_default();
        let no =
            |what: &str| QueryError::InvalidRequest(format!("`{name}`: `{text}` is no {what}"));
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
                    QueryError::InvalidRequest(format!("`{name}` is no filter{advice}"))
                })?;
                Self::Is(key, value.map(Into::into))
            }
        })
    }

    pub fn is_of_time(&self) -> bool {
        matches!(
            self,
            Self::Is(Dimension::Day | Dimension::Week, _)
                | Self::FirstFrom(_)
                | Self::FirstBefore(_)
        )
    }
}
