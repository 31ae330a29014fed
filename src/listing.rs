//! Where `init`, `tools check` and `golden submit` get a server's tools.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use uptake_analytics::observed_tools;
use uptake_schemas::{ListedTool, Transport};
use uptake_server::Secret;
use uptake_tap::{Target, Uri, list_tools};

use crate::options::Options;
use uptake_tap::url;

/// Where to get the tools. With none of these options, they come from the stored telemetry.
#[derive(clap::Args)]
#[group(multiple = false)]
pub struct Source {
    /// List the tools of this Streamable HTTP server. Set its bearer token in UPTAKE_MCP_TOKEN
    #[arg(long, value_name = "URL", value_parser = url)]
    upstream: Option<Uri>,
    /// Read the tools from a saved tools/list result, in JSON
    #[arg(long, value_name = "FILE")]
    listing: Option<PathBuf>,
    /// Start this stdio server, and list its tools
    #[arg(last = true, value_name = "CMD")]
    command: Vec<OsString>,
}

#[derive(Default)]
pub struct Found {
    pub server: Option<String>,
    pub transport: Option<Transport>,
    pub environments: Vec<String>,
    /// The tools. One that is known only from its calls has an empty `schema`.
    pub tools: Vec<ListedTool>,
}

impl Source {
    /// Whether the tools come from anywhere but the telemetry.
    pub fn is_given(&self) -> bool {
        self.upstream.is_some() || self.listing.is_some() || !self.command.is_empty()
    }

    pub async fn read(self, options: &Options, server: Option<String>) -> Result<Found> {
        if let Some(path) = self.listing {
            let tools = saved(&path).with_context(|| format!("the listing {}", path.display()))?;
            return Ok(Found { server, tools, ..Found::default() });
        }
        let (target, transport) = match self.upstream {
            Some(url) => (
                Target::Url { url, token: Secret::of_variable("UPTAKE_MCP_TOKEN")? },
                Transport::Http,
            ),
            None if !self.command.is_empty() => (Target::Command(self.command), Transport::Stdio),
            None => {
                let (server, environments, tools) =
                    options.ask(async |it| Ok(observed_tools(it, server).await?)).await?;
                ensure!(
                    !tools.is_empty(),
                    "the telemetry shows no tools; give --upstream, --listing or -- CMD"
                );
                return Ok(Found { server: Some(server), transport: None, environments, tools });
            }
        };
        let listing = tokio::task::spawn_blocking(move || list_tools(&target))
            .await?
            .context("cannot list the tools")?;
        let tools = ListedTool::all_in(&listing.tools);
        Ok(Found {
            server: server.or(listing.server),
            transport: Some(transport),
            environments: Vec::new(),
            tools,
        })
    }
}

/// Reads a saved listing: the whole JSON-RPC response, its result, or the bare list.
fn saved(path: &std::path::Path) -> Result<Vec<ListedTool>> {
    let json: Value =
        serde_json::from_str(std::fs::read_to_string(path)?.trim_start_matches('\u{feff}'))?;
    let listed =
        [&json["result"]["tools"], &json["tools"], &json].into_iter().find_map(Value::as_array);
    let listed = listed.context("it holds no list of tools")?;
    let tools = ListedTool::all_in(listed);
    ensure!(tools.len() == listed.len(), "a tool in it has no name");
    Ok(tools)
}
