//! One row of a breakdown, and its flat form in JSON.

use schemars::JsonSchema;
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};
use uptake_query::Dimension;

use super::figures::Figures;

/// Whether a name is an attempt: in no plan or listing, and never known to have reached a tool.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Attempt {
    /// It is one of the server's tools.
    #[default]
    No,
    /// The server said that it has no such tool.
    NoSuchTool,
    /// Every call failed, and the spans cannot tell a broken tool from an agent's typo.
    NeverSucceeded,
}

impl Attempt {
    pub fn label(self) -> Option<&'static str> {
        match self {
            Self::No => None,
            Self::NoSuchTool => Some("no such tool"),
            Self::NeverSucceeded => Some("never succeeded"),
        }
    }
}

/// The figures of the calls that share one value of each dimension.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(from = "FlatRow")]
#[schemars(with = "FlatRow", rename = "Row")]
pub struct BreakdownRow {
    /// An unknown value is `None`.
    pub keys: Vec<(Dimension, Option<String>)>,
    pub figures: Figures,
    /// By tool only.
    pub attempt: Option<Attempt>,
}

/// The figures, beside a field for each key. An unknown value is null.
#[derive(Deserialize, JsonSchema)]
#[schemars(inline)]
struct FlatRow {
    #[serde(flatten)]
    figures: Figures,
    /// By tool only: the name is in no plan or listing, and no call of it is known to have reached a tool.
    attempt: Option<bool>,
    /// Of an attempt: the spans do not tell whether the server has such a tool.
    never_succeeded: Option<bool>,
    #[serde(flatten)]
    keys: serde_json::Map<String, serde_json::Value>,
}

impl From<FlatRow> for BreakdownRow {
    fn from(FlatRow { figures, attempt, never_succeeded, keys }: FlatRow) -> Self {
        let key = |(name, value): (&String, &serde_json::Value)| {
            Some((name.parse().ok()?, value.as_str().map(Into::into)))
        };
        let attempt = attempt.map(|is_attempt| match (is_attempt, never_succeeded) {
            (false, _) => Attempt::No,
            (true, Some(true)) => Attempt::NeverSucceeded,
            (true, _) => Attempt::NoSuchTool,
        });
        Self { keys: keys.iter().filter_map(key).collect(), figures, attempt }
    }
}

impl BreakdownRow {
    /// Whether its name is not known to be one of the server's tools.
    pub fn is_attempt(&self) -> bool {
        self.attempt.is_some_and(|it| it != Attempt::No)
    }

    pub fn key(&self, key: Dimension) -> Option<&str> {
        self.keys.iter().find(|(held, _)| *held == key)?.1.as_deref()
    }
}

impl Serialize for BreakdownRow {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        for (key, value) in &self.keys {
            map.serialize_entry(&key.to_string(), value)?;
        }
        let figures = serde_json::to_value(&self.figures).map_err(serde::ser::Error::custom)?;
        for (name, value) in figures.as_object().into_iter().flatten() {
            map.serialize_entry(name, value)?;
        }
        if let Some(attempt) = self.attempt {
            map.serialize_entry("attempt", &self.is_attempt())?;
            map.serialize_entry("never_succeeded", &(attempt == Attempt::NeverSucceeded))?;
        }
        map.end()
    }
}

impl AsRef<Figures> for BreakdownRow {
    fn as_ref(&self) -> &Figures {
        &self.figures
    }
}
