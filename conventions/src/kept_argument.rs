//! The arguments whose values an operator chooses to keep for the write audit.

use std::str::FromStr;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;

use crate::mask::is_type_name;

/// What the name of an attribute that holds a kept value starts with. The argument's path follows.
pub const KEPT_PREFIX: &str = "uptake.kept.";
const LONGEST_VALUE: usize = 200;

/// One argument of one tool, written as `void_invoice:invoice_id` or `refund:order.id`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct KeptArgument {
    tool: String,
    path: String,
}

impl FromStr for KeptArgument {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text.rsplit_once(':').map(|(tool, path)| [tool.trim(), path.trim()]);
        let is_one_name = |name: &&str| !name.is_empty() && !name.contains(['*', ',']);
        match parts.filter(|parts| parts.iter().all(is_one_name)) {
            Some([tool, path]) => Ok(Self { tool: tool.into(), path: path.into() }),
            None => Err(format!(
                "`{text}` does not name one argument of one tool; write it as in void_invoice:invoice_id"
            )),
        }
    }
}

impl TryFrom<String> for KeptArgument {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// A text, a number or a boolean as text. A shape's type name is not a value.
fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()).filter(|text| !is_type_name(text)),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

impl KeptArgument {
    /// The name and the value of the attribute that keeps this argument of a call, if the call has it.
    /// An object is never kept, since that would keep arguments that nobody named.
    pub fn attribute(&self, tool: &str, arguments: &Value) -> Option<(String, String)> {
        let arguments = Some(arguments).filter(|_| tool == self.tool)?;
        let value = self.path.split('.').try_fold(arguments, |value, name| value.get(name))?;
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let mut text = items.iter().filter_map(scalar).join(", ");
        if text.len() > LONGEST_VALUE {
            text.replace_range(text.floor_char_boundary(LONGEST_VALUE).., "…");
        }
        (!text.is_empty()).then(|| (format!("{KEPT_PREFIX}{}", self.path), text))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_named_value_of_the_named_tool_is_kept() {
        let arguments = json!({"id": 7, "order": {"ids": ["a", "b"]}, "masked": "<string>"});
        let kept = |rule: &str| {
            rule.parse::<KeptArgument>().unwrap().attribute("void", &arguments).map(|it| it.1)
        };
        assert_eq!(kept(" void : id ").as_deref(), Some("7"));
        assert_eq!(kept("void:order.ids").as_deref(), Some("a, b"));
        assert_eq!(["get:id", "void:order", "void:masked"].map(kept), [None, None, None]);
        for text in ["id", "*:id", "void:*", "void:", "void:a,b"] {
            assert!(text.parse::<KeptArgument>().is_err(), "{text}");
        }
    }
}
