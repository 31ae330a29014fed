//! What a tool's input schema asks of its arguments, and how the shape of a call's arguments differs
//! from that.
//!
//! Only names and JSON types are judged, since a shape holds no values. A part of a schema that is
//! not understood accepts anything, so that it never causes a false report.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::mask::{MASKED_KEY, SHAPE_KEYS, is_field_name};

/// How deep a schema is read, counting each reference and each list of alternatives.
const MAX_DEPTH: usize = 14;
/// The most parts that are read of one schema. One that refers to itself has no end.
const MAX_PARTS: usize = 2000;
/// Keywords whose effect on names and types depends on values, or on other documents.
const NOT_UNDERSTOOD: [&str; 6] =
    ["if", "not", "dependencies", "dependentSchemas", "$dynamicRef", "$recursiveRef"];

string_enum! {
    /// How an argument differs from the schema.
    ArgumentProblem { Missing, Unknown, WrongType }
}

string_enum!(JsonType { Null, Boolean, Number, String, Array, Object });

/// The names and types that one value may have. The default accepts anything.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ArgumentSchema {
    /// With none, any type will do.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    types: Vec<JsonType>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    fields: BTreeMap<String, Self>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    required: Vec<String>,
    /// Whether `fields` are all that the tool reads.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_closed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    items: Option<Box<Self>>,
    /// If there are any, the value must fit one of these.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    alternatives: Vec<Self>,
}

/// One way in which arguments differ from a schema.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Mismatch {
    /// The argument, as in `filter.status` or `lines[].amount`.
    pub path: String,
    pub problem: ArgumentProblem,
    /// For an unknown argument, the real name that is closest, if any is close.
    pub nearest: Option<String>,
    /// For a wrong type, the types that the schema allows, as in `number or null`.
    pub expected: Option<String>,
}

/// Reads one JSON Schema document.
struct Reader<'a> {
    root: &'a Value,
    parts_left: usize,
}

impl Reader<'_> {
    fn read(&mut self, schema: &Value, depth: usize) -> ArgumentSchema {
        let has = |keyword: &str| schema.get(keyword).is_some();
        if depth > MAX_DEPTH || self.parts_left == 0 || NOT_UNDERSTOOD.into_iter().any(has) {
            return ArgumentSchema::default();
        }
        self.parts_left -= 1;
        let ways = ["$ref", "allOf", "anyOf", "oneOf", "properties"];
        if ways.into_iter().filter(|way| has(way)).count() > 1 {
            return ArgumentSchema::default();
        }
        let mut read = self.read_parts(schema, depth + 1);
        // OpenAPI's way to allow null.
        if schema["nullable"] == true && !read.types.is_empty() {
            read.types.push(JsonType::Null);
        }
        read
    }

    fn read_parts(&mut self, schema: &Value, depth: usize) -> ArgumentSchema {
        if let Some(reference) = schema["$ref"].as_str() {
            let target = reference.strip_prefix('#').and_then(|path| self.root.pointer(path));
            return self.read(target.unwrap_or(&Value::Null), depth);
        }
        match schema["allOf"].as_array().map(Vec::as_slice) {
            Some([only]) => return self.read(only, depth),
            Some(_) => return ArgumentSchema::default(),
            None => {}
        }
        if let Some(choices) = schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
            let alternatives = choices.iter().map(|it| self.read(it, depth)).collect();
            return ArgumentSchema { alternatives, ..ArgumentSchema::default() };
        }
        let properties = schema["properties"].as_object();
        let allows_others = ["additionalProperties", "unevaluatedProperties", "patternProperties"]
            .into_iter()
            .any(|keyword| schema.get(keyword).is_some_and(|it| *it != false));
        // Generators write a free-form object as one with no properties. A tool with none takes nothing.
        let names_its_fields = properties.is_some_and(|it| !it.is_empty() || depth == 1);
        let required = schema["required"].as_array().into_iter().flatten();
        let has_one_item_type = schema["items"].is_object() && schema.get("prefixItems").is_none();
        ArgumentSchema {
            types: types_in(&schema["type"]).unwrap_or_default(),
            fields: (properties.into_iter().flatten())
                .map(|(name, field)| (name.clone(), self.read(field, depth)))
                .collect(),
            required: required.filter_map(|name| Some(name.as_str()?.to_owned())).collect(),
            is_closed: names_its_fields && !allows_others,
            items: has_one_item_type.then(|| self.read(&schema["items"], depth).into()),
            alternatives: Vec::new(),
        }
    }
}

/// The types that the keyword `type` names. A shape does not tell an integer from another number.
fn types_in(keyword: &Value) -> Option<Vec<JsonType>> {
    let names = keyword.as_array().map_or(std::slice::from_ref(keyword), Vec::as_slice);
    names.iter().map(|name| name.as_str()?.replace("integer", "number").parse().ok()).collect()
}

/// The type of the value that a shape stands for.
fn type_of(shape: &Value) -> Option<JsonType> {
    match shape {
        Value::Null => Some(JsonType::Null),
        Value::Array(_) => Some(JsonType::Array),
        Value::Object(_) => Some(JsonType::Object),
        other => other.as_str()?.trim_matches(['<', '>']).parse().ok(),
    }
}

/// How alike two names are, from 0 to 1, whatever their letter case and separators.
fn similarity(sent: &str, real: &str) -> f64 {
    let [one, other] = [sent, real].map(|name| name.to_lowercase().replace(['_', '-'], ""));
    let is_a_word_of = |part: &str, name: &str| {
        let mut words = name.split('_');
        name.contains('_') && (words.next() == Some(part) || words.next_back() == Some(part))
    };
    // As `id` or `invoice` for `invoice_id`.
    let shares_a_word = is_a_word_of(sent, real) || is_a_word_of(real, sent);
    strsim::normalized_damerau_levenshtein(&one, &other).max(if shares_a_word { 0.7 } else { 0.0 })
}

impl ArgumentSchema {
    /// Reads a tool's `inputSchema`.
    pub fn of(schema: &Value) -> Self {
        Reader { root: schema, parts_left: MAX_PARTS }.read(schema, 0)
    }

    /// How arguments of this [shape](crate::mask::shape) differ from the schema. It is `None` if the
    /// shape is not that of an object, as when the arguments were cut short.
    pub fn mismatches(&self, shape: &Value) -> Option<Vec<Mismatch>> {
        shape.is_object().then(|| self.compare(shape, ""))
    }

    fn allows(&self, sent: JsonType) -> bool {
        match &self.alternatives[..] {
            [] => self.types.is_empty() || self.types.contains(&sent),
            alternatives => alternatives.iter().any(|it| it.allows(sent)),
        }
    }

    fn compare(&self, shape: &Value, path: &str) -> Vec<Mismatch> {
        let Some(sent) = type_of(shape) else { return Vec::new() };
        if !self.allows(sent) {
            let all = <JsonType as strum::VariantArray>::VARIANTS.iter().rev();
            let allowed = Vec::from_iter(all.filter(|it| self.allows(**it)).map(|it| it.as_str()));
            let expected = Some(allowed.join(" or "));
            return vec![Mismatch { expected, ..Mismatch::at(path, ArgumentProblem::WrongType) }];
        }
        let fitting = Vec::from_iter(self.alternatives.iter().filter(|it| it.allows(sent)));
        match (&fitting[..], shape, &self.items) {
            ([only], ..) => only.compare(shape, path),
            ([], Value::Object(fields), _) => self.compare_fields(fields, path),
            ([], Value::Array(items), Some(schema)) => {
                items.iter().flat_map(|item| schema.compare(item, &format!("{path}[]"))).collect()
            }
            // Of several alternatives, only the values could say which one was meant.
            _ => Vec::new(),
        }
    }

    fn compare_fields(&self, sent: &Map<String, Value>, path: &str) -> Vec<Mismatch> {
        let below =
            |name: &str| if path.is_empty() { name.into() } else { format!("{path}.{name}") };
        let may_be_masked = |name: &String| !is_field_name(name) && sent.contains_key(MASKED_KEY);
        let is_missing = |name: &&String| {
            !sent.contains_key(*name) && !may_be_masked(name) && sent.len() < SHAPE_KEYS
        };
        let missing = self.required.iter().filter(is_missing);
        let mut found = Vec::from_iter(
            missing.map(|name| Mismatch::at(&below(name), ArgumentProblem::Missing)),
        );
        for (name, shape) in sent {
            let may_be_known = self.required.contains(name)
                || (name == MASKED_KEY && self.fields.keys().any(may_be_masked));
            match self.fields.get(name) {
                Some(schema) => found.extend(schema.compare(shape, &below(name))),
                None if self.is_closed && !may_be_known => found.push(Mismatch {
                    nearest: self.nearest(name, sent),
                    ..Mismatch::at(&below(name), ArgumentProblem::Unknown)
                }),
                None => {}
            }
        }
        found
    }

    /// The field that was probably meant, among those that were not sent.
    fn nearest(&self, name: &str, sent: &Map<String, Value>) -> Option<String> {
        const CLOSE: f64 = 0.7;
        let unsent = self.fields.keys().filter(|real| !sent.contains_key(*real));
        let scored = unsent.map(|real| (similarity(name, real), real));
        let (score, real) = scored.max_by(|one, other| one.0.total_cmp(&other.0))?;
        (score >= CLOSE).then(|| real.clone())
    }
}

impl Mismatch {
    fn at(path: &str, problem: ArgumentProblem) -> Self {
        Self { path: path.into(), problem, nearest: None, expected: None }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::mask::shape;

    fn mistakes(schema: &Value, arguments: Value) -> Vec<String> {
        let found = ArgumentSchema::of(schema).mismatches(&shape(&arguments)).unwrap();
        let describe = |it: Mismatch| {
            let hint = it.nearest.or(it.expected).map(|it| format!(" ({it})")).unwrap_or_default();
            format!("{} {}{hint}", it.problem, it.path)
        };
        found.into_iter().map(describe).collect()
    }

    #[test]
    fn nested_arguments_are_judged_through_references_and_optional_types() {
        let schema = json!({
            "type": "object",
            "required": ["invoice_id"],
            "properties": {
                "invoice_id": {"type": "integer"},
                "filter": {"anyOf": [{"$ref": "#/$defs/Filter"}, {"type": "null"}]},
                "lines": {"type": "array", "items": {"$ref": "#/$defs/Filter"}},
            },
            "$defs": {"Filter": {"type": "object", "properties": {"status": {"type": "string"}}}},
        });
        for (arguments, expected) in [
            (json!({"invoice_id": 1, "filter": null, "lines": []}), &[][..]),
            (json!({"invoiceId": 1}), &["missing invoice_id", "unknown invoiceId (invoice_id)"]),
            (json!({"id": 1}), &["missing invoice_id", "unknown id (invoice_id)"]),
            (json!({"invoice_id": "1"}), &["wrong_type invoice_id (number)"]),
            (json!({"invoice_id": 1, "colour": 1}), &["unknown colour"]),
            (json!({"invoice_id": 1, "filter": "x"}), &["wrong_type filter (object or null)"]),
            (
                json!({"invoice_id": 1, "filter": {"stauts": ""}}),
                &["unknown filter.stauts (status)"],
            ),
            (
                json!({"invoice_id": 1, "lines": [{"status": 1}]}),
                &["wrong_type lines[].status (string)"],
            ),
        ] {
            assert_eq!(mistakes(&schema, arguments), expected);
        }
    }

    #[test]
    fn nothing_is_reported_where_the_schema_or_the_shape_says_too_little() {
        let named = |name: &str| json!({"properties": {name: {}}, "required": [name]});
        for schema in [
            json!({"type": "object"}),
            json!({"properties": {"a": {}}, "additionalProperties": {"type": "number"}}),
            json!({"properties": {"a": {}}, "patternProperties": {"^b": {}}}),
            json!({"properties": {"a": {}}, "if": {}, "then": named("b")}),
            json!({"properties": {"a": {}}, "anyOf": [named("b")]}),
            json!({"properties": {"b": {"$ref": "https://example.com/b.json"}}}),
            json!({"oneOf": [named("x"), named("y")]}),
            json!({"allOf": [named("a"), named("b")]}),
            json!({"$ref": "#"}),
        ] {
            assert_eq!(mistakes(&schema, json!({"b": 1})), [""; 0], "{schema}");
        }
        // A shape hides this name.
        assert_eq!(mistakes(&named("x-id"), json!({"x-id": 1})), [""; 0]);
        assert_eq!(ArgumentSchema::of(&named("a")).mismatches(&json!("<string>")), None);
    }
}
