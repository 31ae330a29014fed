//! Drafts a first plan from a server's tools.

use chrono::NaiveDate;
use itertools::Itertools;

use crate::{ListedTool, Tier, Transport};

/// Proposes a tool's tier from its hints, or else its name. A tool not known to be read-only is
/// assumed to write.
fn propose(tool: &ListedTool) -> Tier {
    const READS: [&str; 10] =
        ["get", "list", "search", "find", "read", "fetch", "query", "describe", "show", "view"];
    const DESTROYS: [&str; 5] = ["delete", "remove", "drop", "purge", "destroy"];
    const WRITES: [&str; 8] = ["create", "update", "set", "add", "send", "replace", "or", "and"];
    let name = tool.name.to_lowercase();
    let says = |verbs: &[&str]| name.split(['_', '-', '.']).any(|word| verbs.contains(&word));
    match (tool.read_only, tool.destructive.unwrap_or(says(&DESTROYS))) {
        (Some(true), _) => Tier::ReadOnly,
        (_, true) => Tier::Critical,
        (None, _) if says(&READS) && !says(&WRITES) => Tier::ReadOnly,
        _ => Tier::Contained,
    }
}

/// The comment placed above the tools, so that whoever checks a tier need not open the manual.
const LEGEND: &str = "
# Each tool has a tier, which says how much harm it can do:
#   read_only  changes nothing
#   minimal    makes a small change that is easy to undo, such as adding a comment
#   contained  changes real records within one customer's data, such as editing an invoice
#   critical   deletes, moves money, changes access or reaches outside the product
# Each tool that writes lists the safeguards that it has:
#   policy_gate          a rule on the server decides whether each call may run
#   approval             the user is asked, and the tool runs only if they agree
#   scoped_credentials   its credentials allow no more than it needs
#   read_only_isolation  it is absent or refused where the server runs read-only
#   idempotency          repeating a call does not repeat its effect
#   dry_run              a caller can see what it would do, without doing it
# The tiers below are guesses. Check each one, and then remove its `unconfirmed`.
";

/// What is known of a server when its first plan is drafted.
pub struct DraftInputs<'a> {
    pub server: &'a str,
    /// The day on which stage 1 began.
    pub started: NaiveDate,
    pub transport: Option<Transport>,
    pub environments: &'a [String],
    pub tools: &'a [ListedTool],
}

/// The text of a first `rollout.toml`, in which every tool's tier is marked as a guess.
pub fn draft_plan(inputs: &DraftInputs) -> String {
    let &DraftInputs { server, started, transport, environments, tools } = inputs;
    let quoted = |text: &str| toml::Value::from(text).to_string();
    let mut text = format!("server = {}\nstage = 1\ntimezone = \"UTC\"\n", quoted(server));
    if environments.len() > 1 {
        let all = environments.iter().map(|it| quoted(it)).join(", ");
        text += &format!("# Gates need a choice among these.\n# environments = [{all}]\n");
    }
    text += &format!(
        "\n# The day on which each stage began. Gates judge no earlier day.\n[stage_started]\n1 = {started}\n"
    );
    text.extend(transport.map(|it| format!("\n[hosting]\ntransport = \"{it}\"\n")));
    text += LEGEND;
    for tool in tools {
        let is_bare = !tool.name.is_empty()
            && tool.name.chars().all(|it| it.is_ascii_alphanumeric() || "_-".contains(it));
        let key = if is_bare {
            tool.name.clone()
        } else {
            serde_json::Value::from(&*tool.name).to_string()
        };
        let tier = propose(tool);
        text += &format!("\n[tools.{key}]\ntier = \"{tier}\"\nunconfirmed = true\n");
        text += if tier == Tier::ReadOnly { "" } else { "safeguards = []\n" };
        if !tool.schema.is_empty() {
            text += &format!(
                "description = {}\nschema = \"{}\"\n",
                quoted(&tool.description),
                tool.schema
            );
        }
    }
    text
}
