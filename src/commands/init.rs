use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use itertools::Itertools;
use uptake_analytics::plural;
use uptake_schemas::{ListedTool, Plan, Tier};

use crate::listing::{Found, Source};
use crate::options::Options;
use crate::output;

#[derive(clap::Args)]
pub struct Arguments {
    /// Its service.name [default: what the server calls itself, or the only one stored]
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// A file that does not exist yet, or - for stdout
    #[arg(short, long, value_name = "FILE", default_value = "rollout.toml")]
    output: PathBuf,
    #[command(flatten)]
    source: Source,
}

pub async fn run(options: &Options, Arguments { server, output, source }: Arguments) -> Result<()> {
    let found = source.read(options, server).await?;
    let text = draft(&found).context("the server's name is not known; give --server")?;
    Plan::parse(&text).context("the draft would not be a valid plan")?;
    if output.as_os_str() == "-" {
        return output::print(&text);
    }
    let written =
        std::fs::File::create_new(&output).and_then(|mut file| file.write_all(text.as_bytes()));
    written
        .with_context(|| format!("cannot create {} (choose another with -o)", output.display()))?;
    let tools = plural(found.tools.len() as u64, "tool");
    output::print(&format!(
        "Wrote {} with {tools}. Check each tier, then remove its `unconfirmed`.\n",
        output.display()
    ))
}

/// From the hints, else the name. What is not known to be a read is taken for a write.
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

fn draft(Found { server, transport, environments, tools }: &Found) -> Option<String> {
    let quoted = |text: &str| toml::Value::from(text).to_string();
    let mut text =
        format!("server = {}\nstage = 1\ntimezone = \"UTC\"\n", quoted(server.as_ref()?));
    if environments.len() > 1 {
        let all = environments.iter().map(|it| quoted(it)).join(", ");
        text += &format!("# Gates need a choice among these.\n# environments = [{all}]\n");
    }
    text.extend(transport.map(|it| format!("\n[hosting]\ntransport = \"{it}\"\n")));
    for tool in tools {
        let is_bare = !tool.name.is_empty()
            && tool.name.chars().all(|it| it.is_ascii_alphanumeric() || "_-".contains(it));
        let key =
            if is_bare { tool.name.clone() } else { serde_json::to_string(&tool.name).ok()? };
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
    Some(text)
}
