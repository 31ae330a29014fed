//! Maps the name that a client sends to a product and an audience.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::Plan;

string_enum!(Audience { Assistant, Fleet, Developer, Unknown, Test });

/// The product and audience of a client.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Client {
    pub product: String,
    pub audience: Audience,
}

/// Words in an unlisted client's name that mark it as test traffic.
const TEST_WORDS: [&str; 6] = ["probe", "scanner", "crawler", "health", "inspector", "uptime"];

static KNOWN: LazyLock<Names> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct Line {
        name: String,
        product: String,
        audience: Audience,
    }
    let mut names = Names::default();
    for line in csv::Reader::from_reader(&include_bytes!("../data/clients.csv")[..]).deserialize() {
        let Line { name, product, audience } = line.expect("the built-in catalogue is valid CSV");
        names.insert(&name, Client { product, audience });
    }
    names
});

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
struct Names {
    whole: HashMap<String, Client>,
    prefixes: Vec<(String, Client)>,
}

impl Names {
    fn insert(&mut self, name: &str, client: Client) {
        let name = name.trim().to_lowercase();
        match name.strip_suffix('*') {
            Some(prefix) => self.prefixes.push((prefix.to_owned(), client)),
            None => drop(self.whole.insert(name, client)),
        }
    }

    /// Tries the name as sent, then without a bridge's note and a version, then without any
    /// parenthesis.
    fn find(&self, name: &str) -> Option<&Client> {
        let name = name.trim().to_lowercase();
        let plain = plain_name(&name);
        let bare = plain.split('(').next().unwrap_or_default().trim();
        [&name, &plain, bare].into_iter().find_map(|name| self.whole.get(name)).or_else(|| {
            let matching = self.prefixes.iter().filter(|(prefix, _)| name.starts_with(prefix));
            matching.max_by_key(|(prefix, _)| prefix.len()).map(|(_, client)| client)
        })
    }
}

/// Drops ` (via mcp-remote 0.15.1)` and the `/1.2.3` that ends the name or precedes a parenthesis.
fn plain_name(name: &str) -> String {
    let name = name.split(" (via mcp-remote").next().unwrap_or_default();
    let (head, parenthesis) = name.split_at(name.find(" (").unwrap_or(name.len()));
    let is_version =
        |text: &str| text.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit());
    match head.rsplit_once('/') {
        Some((product, version)) if is_version(version) => format!("{product}{parenthesis}"),
        _ => name.trim().to_owned(),
    }
}

/// The known client names: those in the plan, and then the built-in ones.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClientCatalogue {
    planned: Names,
}

impl ClientCatalogue {
    pub fn new(plan: &Plan) -> Self {
        let mut planned = Names::default();
        let mut add = |name: &str, product: Option<&String>, audience: Option<Audience>| {
            let default = Self::default().by_name(name.trim_end_matches('*'), None, None);
            let product = product.cloned().unwrap_or(default.product);
            let audience = audience.unwrap_or(default.audience);
            planned.insert(name, Client { product, audience });
        };
        for (name, client) in &plan.clients {
            add(name, client.product.as_ref(), client.audience);
        }
        for name in &plan.test.clients {
            let product = plan.clients.get(name).and_then(|client| client.product.as_ref());
            add(name, product, Some(Audience::Test));
        }
        Self { planned }
    }

    /// Identifies a call's client. `header` is `x-anthropic-client`. If there is no name, the
    /// User-Agent is used only if the catalogue lists it.
    pub fn identify(
        &self,
        name: Option<&str>,
        user_agent: Option<&str>,
        header: Option<&str>,
    ) -> Option<Client> {
        let listed = |agent: &&str| self.planned.find(agent).or(KNOWN.find(agent)).is_some();
        Some(self.by_name(name.or(user_agent.filter(listed))?, user_agent, header))
    }

    fn by_name(&self, name: &str, user_agent: Option<&str>, header: Option<&str>) -> Client {
        if let Some(client) = self.planned.find(name) {
            return client.clone();
        }
        let plain = plain_name(name);
        if let Some(client) = shared_name(&plain, user_agent, header) {
            return client;
        }
        KNOWN.find(name).cloned().unwrap_or_else(|| {
            let lower = plain.to_lowercase().replace("healthcare", "");
            let is_test = TEST_WORDS.iter().any(|word| lower.contains(word));
            let audience = if is_test { Audience::Test } else { Audience::Unknown };
            Client { product: plain, audience }
        })
    }
}

/// What marks the Claude Agent SDK in a User-Agent.
const AGENT_SDK: &str = "(sdk-";

/// Whether any User-Agent can change which client this name stands for. It must agree with
/// `shared_name`, whose third name is settled by another header.
pub fn needs_user_agent(name: Option<&str>) -> bool {
    let is_shared = |name: String| name.starts_with("claude-code") || name == "openai-mcp";
    name.is_none_or(|name| is_shared(plain_name(name).to_lowercase()))
}

/// As much of a User-Agent as [`ClientCatalogue::identify`] can depend on, under any plan. Beside a
/// client's name, most say nothing more, and there are thousands of them.
pub fn deciding_user_agent<'a>(name: Option<&str>, user_agent: &'a str) -> Option<&'a str> {
    let Some(name) = name else { return Some(user_agent) };
    let name = plain_name(name);
    let decides = shared_name(&name, Some(user_agent), None).is_some();
    decides.then_some(if name.eq_ignore_ascii_case("openai-mcp") { user_agent } else { AGENT_SDK })
}

/// Resolves the three names that several products share, using the HTTP headers.
fn shared_name(name: &str, user_agent: Option<&str>, header: Option<&str>) -> Option<Client> {
    match name.to_lowercase().as_str() {
        "anthropic/claudeai" if header?.eq_ignore_ascii_case("ClaudeCode") => {
            KNOWN.find("claude-code").cloned()
        }
        name if name.starts_with("claude-code") && user_agent?.contains(AGENT_SDK) => {
            Some(Client { product: "Claude Agent SDK".into(), audience: Audience::Fleet })
        }
        "openai-mcp" if user_agent?.starts_with("openai-mcp") => KNOWN.find(user_agent?).cloned(),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::Audience::*;
    use super::*;

    fn client(product: &str, audience: Audience) -> Option<Client> {
        Some(Client { product: product.into(), audience })
    }

    #[test]
    fn names_fold_into_products() {
        for (name, product, audience) in [
            ("CLAUDE-AI (via mcp-remote 0.15.1)", "Claude", Assistant),
            ("cursor/1.2.3", "Cursor", Developer),
            ("Anthropic/API", "Anthropic API MCP connector", Fleet),
            ("openai-mcp (Codex)", "OpenAI Codex", Developer),
            ("Zed (nightly)", "Zed", Developer),
            ("kiro-cli", "Kiro", Developer),
            ("mcp", "Python SDK default", Unknown),
            ("acme-Scanner/2.0", "acme-Scanner", Test),
            ("healthcare-agent", "healthcare-agent", Unknown),
        ] {
            let found = ClientCatalogue::default().identify(Some(name), None, None);
            assert_eq!(found, client(product, audience), "{name}");
        }
    }

    #[test]
    fn headers_settle_a_shared_name() {
        let catalogue = ClientCatalogue::default();
        let found = catalogue.identify(Some("Anthropic/ClaudeAI"), None, Some("ClaudeCode"));
        assert_eq!(found, client("Claude Code", Developer));
        let found =
            catalogue.identify(Some("claude-code"), Some("claude-code/2.1.0 (sdk-ts)"), None);
        assert_eq!(found, client("Claude Agent SDK", Fleet));
        let found = catalogue.identify(Some("openai-mcp"), Some("openai-mcp/1.0 (ChatGPT)"), None);
        assert_eq!(found, client("ChatGPT", Assistant));
        assert_eq!(catalogue.identify(None, Some("python-httpx/0.29.0"), None), None);
    }

    #[test]
    fn the_deciding_part_of_a_user_agent_identifies_the_same_client() {
        let catalogue = ClientCatalogue::default();
        let names = ["claude-code", "Claude-Code/2", "openai-mcp", "Anthropic/ClaudeAI", "zed"];
        let agents = ["claude-code/2.1 (sdk-ts)", "openai-mcp/1.0 (Codex)", "zed/1.4 (linux)"];
        for name in names.map(Some).into_iter().chain([None]) {
            for agent in agents {
                let identify = |agent| catalogue.identify(name, agent, Some("ClaudeCode"));
                assert_eq!(identify(deciding_user_agent(name, agent)), identify(Some(agent)));
                assert!(needs_user_agent(name) || deciding_user_agent(name, agent).is_none());
            }
        }
        assert_eq!(deciding_user_agent(Some("zed"), agents[2]), None);
    }

    #[test]
    fn the_plan_overrides_the_catalogue() {
        let text = "server = 's'\nstage = 1\ntest.clients = ['Zed']\n\
                    clients.'batch-*' = { product = 'Batch', audience = 'fleet' }";
        let catalogue = ClientCatalogue::new(&Plan::parse(text).unwrap());
        assert_eq!(catalogue.identify(Some("zed/1.0"), None, None), client("Zed", Test));
        assert_eq!(catalogue.identify(Some("Batch-7"), None, None), client("Batch", Fleet));
    }
}
