//! The rules of `data/causes.toml`, which read a failure's cause from its codes and wording.

use std::sync::LazyLock;

use regex::{Regex, RegexSet};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use uptake_schemas::Cause;

static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct File {
        rule: Vec<Rule>,
    }
    toml::from_str::<File>(include_str!("../../data/causes.toml")).expect("valid rules").rule
});

/// One rule of `data/causes.toml`. The top of that file describes each field.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Rule {
    #[serde(rename = "source")]
    _source: String,
    #[serde(default)]
    codes: Vec<String>,
    #[serde(default)]
    types: Vec<String>,
    #[serde(default, deserialize_with = "patterns")]
    messages: RegexSet,
    pub cause: Option<Cause>,
    #[serde(default)]
    pub weak: bool,
    pub tool_exists: Option<bool>,
    #[serde(default)]
    pub cancellation: bool,
    #[serde(default)]
    wraps: bool,
}

/// What SDKs put before any error: its class, its code, and the method that was called.
static PREFIXES: LazyLock<Regex> = LazyLock::new(|| {
    let prefix = r"[\w.]*(error|exception)|mcp error \S+|calling …|invalid params";
    Regex::new(&format!("^(({prefix}): )+")).expect("a valid pattern")
});

fn patterns<'de, D: Deserializer<'de>>(deserializer: D) -> Result<RegexSet, D::Error> {
    RegexSet::new(Vec::<String>::deserialize(deserializer)?).map_err(D::Error::custom)
}

/// The rules that match a failure, in order. `names` are its type, its code and its exception's class.
pub(crate) fn matching(names: &[&str], message: &str) -> Vec<&'static Rule> {
    // `PermissionDenied` and `permission_denied` read alike.
    let names = Vec::from_iter(names.iter().map(|it| it.to_ascii_lowercase().replace('_', "")));
    let message = message.to_lowercase();
    let message = PREFIXES.replace(&message, "");
    let mut is_tools_own = false;
    let matches = |rule: &&Rule| {
        let is_named = |name: &String| {
            rule.codes.contains(name) || rule.types.iter().any(|part| name.contains(part))
        };
        let is_worded = !is_tools_own && rule.messages.is_match(&message);
        is_tools_own |= is_worded && rule.wraps;
        is_worded || names.iter().any(is_named)
    };
    RULES.iter().filter(matches).collect()
}

#[cfg(test)]
mod tests {
    use uptake_schemas::mask;

    use super::*;

    /// The cause, and whether the tool exists, for a tool error with this text.
    fn reading(message: &str) -> (Option<Cause>, Option<bool>) {
        let rules = matching(&["tool_error"], &mask::text(message));
        (rules.iter().find_map(|it| it.cause), rules.iter().find_map(|it| it.tool_exists))
    }

    #[test]
    fn each_sdks_words_for_an_unknown_tool_are_the_callers_fault() {
        for message in [
            "Unknown tool: get_invoices",
            "NotFoundError: Unknown tool: 'get_invoices'",
            "unknown tool \"get_invoices\"",
            "MCP error -32602: Tool get_invoices not found",
            "Tool get_v2 not found",
            "Tool not found: get_invoices",
            "tool 'get_invoices' not found: tool not found",
        ] {
            assert_eq!(reading(message), (Some(Cause::Caller), Some(false)), "{message}");
        }
    }

    #[test]
    fn each_sdks_words_for_a_wrong_argument_are_the_callers_fault() {
        for message in [
            "Error executing tool get_invoice: 2 validation errors for get_invoiceArguments\nid",
            "Error executing tool get_v2: 1 validation error for get_v2Arguments",
            "1 validation error for call[get_invoice]",
            "Input validation error: 'id' is a required property",
            "MCP error -32602: Input validation error: Invalid arguments for tool get: [",
            "validating \"arguments\": validating root: unexpected additional properties [\"x\"]",
            "failed to bind arguments: json: cannot unmarshal number",
            "required argument \"id\" not found",
            "argument \"id\" is not a string",
            "unknown arguments",
            "Tool (get_invoice) input validation failed: required property 'id' not found",
            "failed to deserialize parameters: missing field `id`",
            "The arguments dictionary is missing a value for the required parameter 'id'.",
            "Missing required arguments: id",
        ] {
            assert_eq!(reading(message), (Some(Cause::Caller), Some(true)), "{message}");
        }
    }

    #[test]
    fn a_tools_own_failure_is_not_blamed_on_the_caller() {
        for message in [
            "Error executing tool get_invoice: 1 validation error for Invoice",
            "Error executing tool get_invoice: invoice INV-1 not found",
            "Error executing tool get_invoice: invalid arguments to the billing API",
            "Error calling tool 'install': tool hammer not found",
            "Error executing tool install: Unknown tool: hammer",
            "billing answered: invalid arguments",
            "the workshop has an unknown tool",
            "Get \"http://billing.example\": context deadline exceeded",
            "MCP error -32602: Output validation error: Invalid structured content for tool get",
        ] {
            let (cause, tool_exists) = reading(message);
            assert!(cause != Some(Cause::Caller) && tool_exists != Some(false), "{message}");
        }
    }
}
