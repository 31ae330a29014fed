//! What an attribute's name says about its value.

use std::sync::LazyLock;

use regex::RegexSet;

/// What is stored of an attribute's value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Treatment {
    /// No rule names the attribute. A long value or a JSON object is treated as `Payload`, and any
    /// other as `Plain`.
    Unlisted,
    /// Stored, less any URL query or bearer token inside it.
    Plain,
    /// An AI framework's convention puts user content here. It is treated as `Payload`, unless the
    /// project reads the attribute.
    Content,
    /// An argument that the operator chose to keep. It is stored like `Plain` text, unless its name is
    /// that of a credential.
    KeptArgument,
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
    /// An error message: the first line is stored, masked.
    Prose,
    /// Any other text for people. A long value or a JSON object is treated as `Payload`, and any
    /// other as `Prose`.
    Remark,
    Url,
}

/// Patterns of attribute names, of which the first match decides. A name is first put in lower
/// case, with `_` for `-` and between camelCase words.
const RULES: &[(&str, Treatment)] = &[
    (
        r"^(request|response|mcp\.response\.value|mcp\.(request|response)\.payload|traceloop\.entity\.(input|output)|uptake\.tools\.listing)$",
        Treatment::Message,
    ),
    (r"^uptake\.arguments_hash$", Treatment::Digest),
    (r"^uptake\.kept\.", Treatment::KeptArgument),
    (r"^(gen_ai|mcp)\.prompt\.name$", Treatment::Plain),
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
    (r"[._](count|size|length|bytes|tokens|hash|type)$|token[._]id$", Treatment::Unlisted),
    (r"^mcp\.auth\.(authorization_code|code_challenge|state)$", Treatment::Secret),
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
    (
        r"(^|[._])(user|assistant|system|chat|human|input|output)[._](message|msg)$",
        Treatment::Content,
    ),
    (
        r"(^|[._])(error|status_description|(error|exception|status|logfire)[._](message|msg|reason))$",
        Treatment::Prose,
    ),
    (r"(^|[._])(message|msg|reason)$", Treatment::Remark),
    (r"(^|[._])(url|uri)(\.(full|original|path))?$|^http\.target$", Treatment::Url),
    (OPENINFERENCE, Treatment::Content),
    (OPENLLMETRY, Treatment::Content),
    (OPENLIT, Treatment::Content),
    (GEN_AI, Treatment::Content),
    (LANGFUSE, Treatment::Content),
    (VERCEL_AI, Treatment::Content),
];

// What each convention stores content in, beside the names that the rules above already cover.

/// The Python package `openinference-semantic-conventions`.
const OPENINFERENCE: &str = r"(?x)
      ^llm\.(prompt_template\.(template|variables) | function_call)$
    | ^(llm\.(prompts|choices|tools) | embedding\.(embeddings|text|vector) | retrieval\.documents
        | reranker\.(input|output)_documents | (input|output)\.(documents|images)) (\.|$)
    | (^|\.)(document\.metadata | audio\.transcript | explanation
        | message\.function_call_arguments_json | message_content\.text)$
    | ^metadata$";

/// The Python package `opentelemetry-semantic-conventions-ai`.
const OPENLLMETRY: &str = r"(?x)
      ^traceloop\.prompt\.template(_variables)?$
    | ^(llm\.request\.functions | db\.(query|search)\.(embeddings|result)) (\.|$)
    | ^(db\.(chroma|milvus|marqo)|pinecone)\..*(where|where_document|filter|queries|expr)$
    | ^traceloop\.association\.properties\.
    | \.content\.completion\.chunk$
    | ^mcp\.request\.argument$";

/// The Python package `openlit`.
const OPENLIT: &str = r"(?x)
      ^gen_ai\.(content\.reasoning | task\.description | response\.(tool_calls|image)(\..*)? | response\.audio\.text
        | agent\.(context|goal|next_goal|memory|task|thinking|evaluation|actions|page_title)
        | agent\.(action|finish)\.log
        | framework\.(query\.text|pipeline\.(input|output)_data)
        | browser\.(action\.value|task\.description|console\.logs))$
    | ^db\.(documents|filter|metadata|where_document|query\.parameter|vector\.query\.filter|update\..+)$
    | ^mcp\.(error\.data|completion\.(values|argument_value))$";

/// OpenTelemetry's conventions for generative AI.
const GEN_AI: &str = r"(?x)
    ^gen_ai\.(retrieval\.(documents|query\.text) | tool\.definitions | request\.stop_sequences)$";

/// The Python package `langfuse`. It spreads metadata over one attribute for each key.
const LANGFUSE: &str = r"^langfuse\.(.+\.)?metadata(\.|$)";

/// The npm package `ai`.
const VERCEL_AI: &str = r"(?x)
      ^ai\.(values? | embeddings? | documents | ranking | schema | prompt\.tools
        | (response|result)\.(object|reasoning|tool_calls|files|provider_metadata) | result\.text)$
    | ^ai\.(decision|extraction|telemetry\.metadata)\.";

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
    let matches = Vec::from_iter(PATTERNS.matches(&name).iter().map(|rule| RULES[rule].1));
    match matches.first().copied().unwrap_or(Treatment::Unlisted) {
        // Users choose the last part of such a name, so its ending says nothing about the value.
        Treatment::Unlisted | Treatment::Prose | Treatment::Remark | Treatment::Url
            if matches.contains(&Treatment::Content) =>
        {
            Treatment::Content
        }
        Treatment::KeptArgument if matches.contains(&Treatment::Secret) => Treatment::Secret,
        first => first,
    }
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
            ("arguments_count", Unlisted),
            ("gen_ai.usage.input_tokens", Unlisted),
            ("app.accessToken", Secret),
            ("OPENAI_API_KEY", Secret),
            ("http.request.header.Authorization", Secret),
            ("http.request.header.x-anything", Secret),
            ("http.request.header.X-Request-Id", Header),
            ("exception.stacktrace", Secret),
            ("exception.message", Prose),
            ("exception.type", Unlisted),
            ("llm.prompt_template.variables", Content),
            ("llm.prompt_template.version", Unlisted),
            ("retrieval.documents.0.document.metadata", Content),
            ("embedding.embeddings.0.embedding.text", Content),
            ("embedding.model_name", Unlisted),
            ("traceloop.prompt.template_variables", Content),
            ("db.chroma.query.where_document", Content),
            ("gen_ai.agent.goal", Content),
            ("gen_ai.agent.name", Unlisted),
            ("gen_ai.retrieval.query.text", Content),
            ("langfuse.observation.metadata.ticket", Content),
            ("ai.response.toolCalls", Content),
            ("ai.model.id", Unlisted),
            ("app.message", Remark),
            ("langfuse.observation.metadata.message", Content),
            ("langfuse.trace.metadata.url", Content),
            ("langfuse.trace.metadata.blood_type", Content),
            ("app.user_message", Content),
            ("gen_ai.user.message", Content),
            ("gen_ai.task.description", Content),
            ("message.function_call_arguments_json", Content),
            ("message_content.text", Content),
            ("ai.telemetry.metadata.patient", Content),
            ("traceloop.association.properties.patient", Content),
            ("db.documents", Content),
            ("mcp.completion.argument_value", Content),
            ("mcp.auth.authorization_code", Secret),
            ("uptake.kept.params.query", KeptArgument),
            ("uptake.kept.password", Secret),
            ("gen_ai.prompt.name", Plain),
            ("url.query", Secret),
            ("http.target", Url),
        ] {
            assert_eq!(treatment(key), expected, "{key}");
        }
    }

    #[test]
    fn every_attribute_that_a_call_is_read_from_survives() {
        for name in Field::VARIANTS.iter().flat_map(|field| field.attribute_names()) {
            assert!(matches!(treatment(name), Unlisted | Header | Digest), "{name}");
        }
    }
}
