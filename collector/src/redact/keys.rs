//! What an attribute's name says about its value.

use std::sync::LazyLock;

use regex::RegexSet;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Treatment {
    /// Stored, less any URL query or bearer token inside it.
    Plain,
    /// Stored as sent, by configuration.
    Verbatim,
    /// Replaced by a pseudonym, by configuration.
    User,
    /// A header that is known to be harmless.
    Header,
    /// Replaced by a marker.
    Secret,
    /// User data: only size, shape and hash are stored.
    Payload,
    /// A hash of user data. It is hashed again with the key, so that a guess cannot be checked.
    Digest,
    /// A payload that may be an MCP result, whose outcome is kept.
    Result,
    /// A payload that may be a whole MCP request or response, whose protocol fields are kept.
    Message,
    /// Text for people: the first line is stored, masked.
    Prose,
    Url,
}

/// The first match decides. Names are in lower case, with `_` for `-` and at camelCase humps.
const RULES: &[(&str, Treatment)] = &[
    (
        r"^(request|response|mcp\.response\.value|traceloop\.entity\.(input|output)|uptake\.tools\.listing)$",
        Treatment::Message,
    ),
    (r"^uptake\.arguments_hash$", Treatment::Digest),
    (r"^(gen_ai\.tool\.call\.result|mcp\.tool\.(result|output)|output\.value)$", Treatment::Result),
    (
        r"^mcp\.tool\.result\.(is_error|content_count|content_type)$|^logfire\.(json_schema|msg_template)$",
        Treatment::Plain,
    ),
    (
        r"(?x) ^(http|rpc)\.(request|response)\.(header|metadata)\.(
            user_agent | host | accept | content_(type|length|encoding) | traceparent
            | x_anthropic_client | (x_)?(request|correlation|tenant|user|org|organization)_id
            | mcp_(session_id|protocol_version|method|name) )$",
        Treatment::Header,
    ),
    (r"(^|[._])(headers?|metadata\.(authorization|cookie))(\.|$)", Treatment::Secret),
    (r"^rpc\.(grpc\.)?(request|response)\.metadata\.", Treatment::Secret),
    (r"(^|\.)(argument|arg|param|parameter)s?\.", Treatment::Payload),
    // A measure or an id of a sensitive thing is not itself sensitive.
    (r"[._](count|size|length|bytes|tokens|hash|type)$|token[._]id$", Treatment::Plain),
    (
        r"(?x) (^|[._]) (authorization|cookies?|password|passwd|passphrase|secrets?|credentials?
            | (api|access|private|secret|signing)[._]?key | token | jwt | bearer | signature
            | connection_string | dsn) ($|\.)
          | (^|[._]) (stack_?trace|stack|traceback|backtrace) $
          | ^process\.(command_args|command_line|environment_variable)
          | ^(url|http)\.(query|query_string|fragment)$",
        Treatment::Secret,
    ),
    (
        r"(?x) (^|[._]) (arguments|args|kwargs|params|parameters|input|inputs|output|outputs
            | result|results|content|body|payload|prompt|completion|messages|instructions
            | user_intent|query|request|response|return) $
          | ^(input\.value|db\.statement|db\.query\.text|mcp\.logging\.(message|data))$
          | ^(mcp\.(tool|prompt)\.result|gen_ai\.(prompt|completion)|llm\.(input|output)_messages)\.
          | (request|response)\.(body|data|value|text)($|\.)",
        Treatment::Payload,
    ),
    (r"(^|[._])(message|msg|error|reason|status_description)$", Treatment::Prose),
    (r"(^|[._])(url|uri)(\.(full|original|path))?$|^http\.target$", Treatment::Url),
];

pub(super) fn treatment(key: &str) -> Treatment {
    static PATTERNS: LazyLock<RegexSet> = LazyLock::new(|| {
        RegexSet::new(RULES.iter().map(|(pattern, _)| pattern)).expect("valid patterns")
    });
    let mut name = String::with_capacity(key.len());
    let mut after_lower = false;
    for letter in key.chars() {
        if after_lower && letter.is_ascii_uppercase() {
            name.push('_');
        }
        after_lower = letter.is_ascii_lowercase();
        name.push(if letter == '-' { '_' } else { letter.to_ascii_lowercase() });
    }
    PATTERNS.matches(&name).iter().next().map_or(Treatment::Plain, |rule| RULES[rule].1)
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;
    use uptake_schemas::Field;

    use super::Treatment::*;
    use super::*;

    #[test]
    fn names_tell_the_treatment() {
        for (key, expected) in [
            ("gen_ai.tool.call.arguments", Payload),
            ("mcp.request.argument.page_size", Payload),
            ("mcp.tool.result.content", Payload),
            ("mcp.tool.result.is_error", Plain),
            ("arguments_count", Plain),
            ("gen_ai.usage.input_tokens", Plain),
            ("app.accessToken", Secret),
            ("OPENAI_API_KEY", Secret),
            ("http.request.header.Authorization", Secret),
            ("http.request.header.x-anything", Secret),
            ("http.request.header.X-Request-Id", Header),
            ("exception.stacktrace", Secret),
            ("exception.message", Prose),
            ("exception.type", Plain),
            ("url.query", Secret),
            ("http.target", Url),
        ] {
            assert_eq!(treatment(key), expected, "{key}");
        }
    }

    #[test]
    fn every_attribute_that_a_call_is_read_from_survives() {
        for name in Field::VARIANTS.iter().flat_map(|field| field.attribute_names()) {
            assert!(matches!(treatment(name), Plain | Header | Digest), "{name}");
        }
    }
}
