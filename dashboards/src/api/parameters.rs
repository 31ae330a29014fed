//! Parses a request from named values, and checks it against its schema. An unknown name is an
//! error, because ignoring a filter would give a wrong number.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use uptake_schemas::did_you_mean;

use crate::problem::Problem;

/// The JSON Schema of a request. It has no references, which some MCP clients cannot follow.
pub(crate) fn schema_of<T: JsonSchema>() -> Map<String, Value> {
    let settings = SchemaSettings::draft2020_12()
        .with(|it| (it.inline_subschemas, it.meta_schema) = (true, None));
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    std::mem::take(schema.ensure_object())
}

pub(crate) fn from_object<T: JsonSchema + DeserializeOwned>(
    object: Map<String, Value>,
) -> Result<T, Problem> {
    let schema = schema_of::<T>();
    let known =
        || schema["properties"].as_object().into_iter().flat_map(Map::keys).map(String::as_str);
    if let Some(name) = object.keys().find(|name| known().all(|it| it != *name)) {
        return Err(Problem::invalid(format!(
            "`{name}` is not a parameter{}",
            did_you_mean(name, known())
        )));
    }
    serde_json::from_value(object.into()).map_err(Problem::invalid)
}

/// Reads a URL's query. A list is given by repeating the name or with commas, except that `map`
/// must be repeated, since a column's name may have commas.
pub(crate) fn of_query<T: JsonSchema>(query: &str) -> Result<Map<String, Value>, Problem> {
    let schema = schema_of::<T>();
    let mut object = Map::new();
    for (name, text) in url::form_urlencoded::parse(query.as_bytes()) {
        let value = match (schema["properties"][&*name]["type"].as_str(), object.remove(&*name)) {
            (Some("array"), earlier) => {
                let earlier =
                    earlier.as_ref().and_then(Value::as_array).into_iter().flatten().cloned();
                let is_word = schema["properties"][&*name]["items"]["type"] != "string"
                    || schema["properties"][&*name]["items"]["enum"].is_array();
                let items = text.split(|it| it == ',' && name != "map").map(str::trim);
                earlier
                    .chain(
                        items.map(|it| if is_word { it.to_lowercase() } else { it.into() }.into()),
                    )
                    .collect()
            }
            (_, Some(_)) => return Err(Problem::invalid(format!("`{name}` is given twice"))),
            (Some("boolean"), _) => match text.to_lowercase().as_str() {
                "" | "true" | "1" => true.into(),
                "false" | "0" => false.into(),
                _ => return Err(Problem::invalid(format!("`{name}` must be true or false"))),
            },
            _ if schema["properties"][&*name]["type"][0] == "integer" => {
                text.parse::<i64>().map_or(text.into(), Value::from)
            }
            _ => text.into(),
        };
        object.insert(name.into(), value);
    }
    Ok(object)
}
