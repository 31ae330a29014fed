//! Figures by key.

use std::collections::BTreeSet;

use datafusion::prelude::*;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};
use uptake_schemas::CallKind;

use super::Attempt;
use super::figures::{Figures, Sums};
use crate::snapshot::is_kept;
use crate::sql::collect;
use crate::{QueryError, Selection};

const MAX_GROUPS: usize = 500_000;
const MAX_NAMES: usize = 10_000;
const OTHER_NAMES: &str = "(other names)";

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
    Serialize,
    Deserialize,
    JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
#[schemars(rename = "Key")]
pub enum Dimension {
    Tool,
    Client,
    ClientName,
    Audience,
    Tier,
    Tenant,
    Server,
    Environment,
    Day,
    Week,
    User,
    Status,
    Cause,
    ErrorType,
    ErrorCode,
    ErrorMessage,
    FailedDependency,
    ClientVersion,
    ServerVersion,
    ProtocolVersion,
    Transport,
    Session,
    /// The user, else the token.
    Caller,
    Approval,
    Emitter,
}

impl Dimension {
    pub(crate) fn sql(self) -> String {
        match self {
            Self::Tool => "plan_tool".into(),
            Self::Tenant => "tenant_id".into(),
            Self::User => "user_id".into(),
            Self::Session => "session_id".into(),
            Self::Caller => "coalesce(user_id, token_id)".into(),
            Self::Day => "local_day(time)".into(),
            Self::Week => "local_week(time)".into(),
            same_name => same_name.to_string(),
        }
    }

    /// Any caller can make one up.
    fn is_name(self) -> bool {
        matches!(self, Self::Tool | Self::Client | Self::ClientName | Self::ClientVersion)
    }

    pub(crate) fn is_in_rollups(self) -> bool {
        !matches!(self, Self::Tenant | Self::User | Self::Session | Self::Caller)
    }

    pub(super) fn is_time(self) -> bool {
        matches!(self, Self::Day | Self::Week)
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(from = "FlatRow")]
#[schemars(with = "FlatRow")]
pub struct Row {
    /// An unknown value is `None`.
    pub keys: Vec<(Dimension, Option<String>)>,
    pub figures: Figures,
    /// By tool only.
    pub attempt: Option<Attempt>,
}

/// The figures, beside a field for each key. An unknown value is null.
#[derive(Deserialize, JsonSchema)]
#[schemars(rename = "Row")]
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

impl From<FlatRow> for Row {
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

impl Row {
    /// Whether its name is not known to be one of the server's tools.
    pub fn is_attempt(&self) -> bool {
        self.attempt.is_some_and(|it| it != Attempt::No)
    }

    pub fn key(&self, key: Dimension) -> Option<&str> {
        self.keys.iter().find(|(held, _)| *held == key)?.1.as_deref()
    }
}

impl Serialize for Row {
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

impl Selection<'_> {
    pub async fn totals(&self) -> Result<Figures, QueryError> {
        let sql = format!("SELECT {} FROM selected", self.measures.aggregates());
        let query = self.query(self.rollups_by(&[])?, &sql).await?;
        let sums: Sums = collect(query).await?.pop().unwrap_or_default();
        Ok(sums.figures(sums.calls()))
    }

    /// The calls, with one name in this column for all but the commonest.
    fn with_few(&self, calls: DataFrame, column: &str) -> Result<DataFrame, QueryError> {
        let joined = calls.join(
            self.top(col(column), MAX_NAMES)?,
            JoinType::Left,
            &[column],
            &["top"],
            None,
        )?;
        let name = when(col(column).is_not_null().and(col("top").is_null()), lit(OTHER_NAMES))
            .otherwise(col(column))?;
        Ok(joined.with_column(column, name)?.drop_columns(&["top"])?)
    }

    /// In order of time, then with the most calls first.
    pub async fn by(&self, keys: &[Dimension]) -> Result<Vec<Row>, QueryError> {
        #[derive(Deserialize)]
        struct Group {
            #[serde(flatten)]
            sums: Sums,
            #[serde(flatten)]
            keys: std::collections::HashMap<String, Option<String>>,
        }
        let keys: Vec<_> = keys.iter().copied().unique().collect();
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let columns = keys.iter().map(|key| format!("{} AS by_{key}", key.sql())).join(", ");
        let groups = keys.iter().map(|key| key.sql()).join(", ");
        let aggregates = self.measures.aggregates();
        let calls = match keys.iter().all(|key| key.is_in_rollups()) {
            true => self.rollups_by(&keys)?,
            false => self.as_single_rollups()?.filter(is_kept(CallKind::Call))?,
        };
        let sql = |most: usize| {
            format!(
                "SELECT {columns}, {aggregates} FROM selected GROUP BY {groups} LIMIT {}",
                most + 1
            )
        };
        let names = keys.iter().filter(|key| key.is_name()).collect_vec();
        let most = if names.is_empty() { MAX_GROUPS } else { MAX_NAMES };
        let mut groups: Vec<Group> = collect(self.query(calls.clone(), &sql(most)).await?).await?;
        if !names.is_empty() && groups.len() > most {
            let calls =
                names.into_iter().try_fold(calls, |calls, key| self.with_few(calls, &key.sql()))?;
            groups = collect(self.query(calls, &sql(MAX_GROUPS)).await?).await?;
        }
        if groups.len() > MAX_GROUPS {
            return Err(QueryError::InvalidRequest(format!(
                "the breakdown has over {MAX_GROUPS} rows; choose a shorter range, or fewer keys"
            )));
        }

        let all_calls = groups.iter().map(|group| group.sums.calls()).sum();
        let row = |mut group: Group| Row {
            keys: keys
                .iter()
                .map(|&key| (key, group.keys.remove(&format!("by_{key}")).flatten()))
                .collect(),
            figures: group.sums.figures(all_calls),
            attempt: None,
        };
        let mut rows: Vec<_> = groups.into_iter().map(row).collect();
        if keys == [Dimension::Tool] {
            let called: BTreeSet<_> =
                rows.iter().filter_map(|row| row.key(Dimension::Tool)).collect();
            let known = self.snapshot.tools.known(self.filter.server.as_deref());
            let unused = known
                .difference(&called)
                .filter(|tool| self.filter.allows_tool(tool))
                .map(|&tool| Row {
                    keys: vec![(Dimension::Tool, Some(tool.to_owned()))],
                    figures: Sums::of_no_call(self.measures).figures(all_calls),
                    attempt: None,
                });
            rows.extend(unused.collect_vec());
        }
        if keys.contains(&Dimension::Tool) {
            self.mark_attempts(&mut rows).await?;
        }
        rows.sort_by_cached_key(|row| {
            let (time, other): (Vec<_>, Vec<_>) =
                row.keys.iter().cloned().partition(|(key, _)| key.is_time());
            let values = |keys: Vec<_>| keys.into_iter().map(|(_, value)| value).collect_vec();
            (values(time), std::cmp::Reverse(row.figures.calls), values(other))
        });
        Ok(rows)
    }

    /// The environments of the calls, by name. `""` stands for none.
    pub async fn environments(&self) -> Result<Vec<String>, QueryError> {
        #[derive(Deserialize)]
        struct Named {
            environment: Option<String>,
        }
        let found: Vec<Named> =
            collect(self.call_rollups()?.aggregate(vec![col("environment")], vec![])?).await?;
        Ok(found.into_iter().map(|it| it.environment.unwrap_or_default()).sorted().collect())
    }
}
