//! Maps a log's columns to fields, using presets and the user's options.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use foldhash::HashMap;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::VariantNames;
use uptake_schemas::did_you_mean;

use crate::{Columns, Unreadable};

/// How to read a log. It can be saved in the project under a name.
#[derive(Clone, Debug, Default, PartialEq, clap::Args, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Mapping {
    /// Map a field to a column: time, tool, status, duration_ms, trace_id, request_id, session_id,
    /// jsonrpc_id
    #[arg(long, value_name = "FIELD=COLUMN")]
    pub map: Vec<String>,
    /// The gateway's log format [default: recognised from the columns]
    #[arg(long, value_name = "NAME")]
    pub preset: Option<String>,
    /// The time zone for times that have none, such as Europe/Berlin or UTC
    #[arg(long, value_name = "ZONE")]
    pub timezone: Option<String>,
    /// dmy or mdy, for dates such as 03/04/2026
    #[arg(long, value_name = "ORDER")]
    pub date_order: Option<String>,
    /// comma or point, for numbers such as 1,250
    #[arg(long, value_name = "SIGN")]
    pub decimal: Option<String>,
    /// Only requests whose path has this prefix [default: those with `mcp` in it, if there are any]
    #[arg(long, value_name = "PREFIX")]
    pub path: Option<String>,
}

impl Mapping {
    /// Fills in the options that this mapping leaves unset from `saved`.
    pub fn over(self, saved: Self) -> Self {
        Self {
            map: saved.map.into_iter().chain(self.map).collect(),
            preset: self.preset.or(saved.preset),
            timezone: self.timezone.or(saved.timezone),
            date_order: self.date_order.or(saved.date_order),
            decimal: self.decimal.or(saved.decimal),
            path: self.path.or(saved.path),
        }
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Deserialize,
    strum::EnumString,
    strum::EnumCount,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[derive(strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Field {
    Time,
    EndTime,
    /// The date, if the time column has none.
    Date,
    Tool,
    Status,
    /// A column that may hold either a status or the text of the response.
    Result,
    Success,
    Error,
    /// The level of the log line. An error means that the call failed.
    Level,
    Flags,
    DurationMs,
    DurationS,
    /// A duration with a unit in each value.
    Duration,
    #[strum(serialize = "traceparent", to_string = "trace_id")]
    TraceId,
    RequestId,
    SessionId,
    JsonrpcId,
    Method,
    HttpMethod,
    Path,
    /// The JSON-RPC request.
    Body,
}

impl Field {
    /// The group of interchangeable fields that this one is in. Mapping any field of a group
    /// disables the default columns of the whole group.
    fn kind(self) -> Self {
        match self {
            Self::EndTime => Self::Time,
            Self::DurationS | Self::Duration => Self::DurationMs,
            Self::Success | Self::Result => Self::Status,
            field => field,
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Preset {
    pub name: String,
    signature: Vec<String>,
    pub pattern: Option<String>,
    pub each: Option<String>,
    #[serde(default)]
    pub is_mixed: bool,
    #[serde(default)]
    pub logs_twice: bool,
    #[serde(default)]
    ignores: Vec<String>,
    fields: BTreeMap<Field, Vec<String>>,
}

pub(crate) static PRESETS: LazyLock<Vec<Preset>> = LazyLock::new(|| {
    let file: BTreeMap<String, Vec<Preset>> =
        toml::from_str(include_str!("../presets.toml")).expect("valid presets");
    file.into_values().flatten().collect()
});

/// Normalises a column name: `Duration (ms)` becomes `duration_ms`.
pub(crate) fn normal(name: &str) -> String {
    name.to_lowercase()
        .split(|it: char| !it.is_alphanumeric())
        .filter(|it| !it.is_empty())
        .join("_")
}

/// A field, and how good a source of it the column is. Lower is better.
pub(crate) type Slot = (Field, usize);

pub(crate) struct Layout {
    pub preset: &'static Preset,
    slots: HashMap<String, Slot>,
    /// The fields that have a column.
    pub fields: Vec<Field>,
    pub columns: Columns,
}

impl Layout {
    /// Chooses a preset and maps the columns. `known` is the preset whose pattern matched a text
    /// log.
    pub fn new(
        mapping: &Mapping,
        columns: &[String],
        known: Option<&'static Preset>,
    ) -> Result<Self, Unreadable> {
        let names = columns.iter().map(|it| normal(it)).collect_vec();
        let is_asked = |it: &&Preset| {
            mapping.preset.as_ref().is_none_or(|name| it.name.eq_ignore_ascii_case(name))
        };
        let mut asked = PRESETS.iter().filter(is_asked);
        let fitting = asked.clone().find(|it| it.signature.iter().all(|name| names.contains(name)));
        let known = known.filter(|it| is_asked(it) && !it.signature.is_empty());
        let preset = known.or(fitting).or(asked.next()).ok_or_else(|| {
            Unreadable(format!(
                "--preset is one of {}",
                PRESETS.iter().map(|it| &it.name).dedup().join(", ")
            ))
        })?;

        let mut mapped = BTreeMap::new();
        for pair in &mapping.map {
            let (field, column) = pair
                .split_once('=')
                .ok_or_else(|| Unreadable(format!("--map {pair}: write FIELD=COLUMN")))?;
            let field: Field = normal(field).parse().map_err(|_| {
                let advice = did_you_mean(field, Field::VARIANTS.iter().copied());
                Unreadable(format!(
                    "--map: `{field}` is not one of {}{advice}",
                    Field::VARIANTS.join(", ")
                ))
            })?;
            mapped.insert(field, (normal(column), column));
        }
        if let Some((name, column)) = mapped.values().find(|it| !names.contains(&it.0)) {
            let advice = did_you_mean(name, names.iter().map(String::as_str));
            return Err(Unreadable(format!(
                "--map: `{column}` is not one of the columns {}{advice}",
                listed(columns)
            )));
        }
        let has_own = |field: Field| {
            let mut own = preset.fields.iter().filter(|it| it.0.kind() == field.kind());
            own.any(|(_, columns)| columns.iter().any(|column| names.contains(column)))
        };
        let generic =
            PRESETS.last().into_iter().flat_map(|it| &it.fields).filter(|it| !has_own(*it.0));
        let usual = preset.fields.iter().chain(generic);
        let usual = usual.filter(|(field, _)| mapped.keys().all(|it| it.kind() != field.kind()));
        let usual = usual.flat_map(|(&field, names)| names.iter().map(move |name| (field, name)));
        let usual = usual.filter(|(_, name)| !preset.ignores.contains(name));
        let mut slots = HashMap::default();
        for (rank, (field, name)) in
            mapped.iter().map(|(&field, it)| (field, &it.0)).chain(usual).enumerate()
        {
            slots.entry(name.clone()).or_insert((field, rank));
        }

        let mut fields = names.iter().filter_map(|name| Some(slots.get(name)?.0)).collect_vec();
        if !fields.iter().any(|it| [Field::Time, Field::EndTime, Field::Date].contains(it)) {
            return Err(Unreadable(format!(
                "no column holds the time; name one of {} with --map time=COLUMN",
                listed(columns)
            )));
        }
        // A structured log omits the error field when there is no error.
        fields.extend(
            preset
                .fields
                .contains_key(&Field::Error)
                .then_some(Field::Error)
                .filter(|_| !preset.signature.is_empty()),
        );
        let field_of = |column: &str| Some(slots.get(&normal(column))?.0.into());
        let columns = Columns::new(columns, field_of);
        Ok(Self { preset, slots, fields, columns })
    }

    pub fn slot(&self, column: &str) -> Option<Slot> {
        self.slots.get(column).or_else(|| self.slots.get(&normal(column))).copied()
    }
}

fn listed(columns: &[String]) -> String {
    columns.iter().take(40).map(|it| it.chars().take(40).collect::<String>()).join(", ")
}
