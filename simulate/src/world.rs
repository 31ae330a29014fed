//! The simulated server's tools and clients.

pub const SERVER: &str = "demo-invoices-mcp";

pub(crate) struct Tool {
    pub name: &'static str,
    pub tier: &'static str,
    pub popularity: u32,
    pub typical_ms: f64,
    /// The part of its time that goes to the billing API.
    pub downstream: f64,
}

impl Tool {
    pub fn writes(&self) -> bool {
        self.tier != "read_only"
    }

    /// The tool's entry in `tools/list`. The report tool has an app, and version 2.1 changes the
    /// search tool's description.
    pub fn listed(&self, version: &str) -> String {
        let (name, reads) = (self.name, !self.writes());
        let more = if version >= "2.1" && name.contains("search") {
            " Takes a name, an e-mail address or a VAT number."
        } else {
            ""
        };
        let app = if name.contains("report") {
            r#","_meta":{"ui":{"resourceUri":"ui://demo/report"}}"#
        } else {
            ""
        };
        let action = name.trim_start_matches("demo_").replace('_', " ");
        format!(
            r#"{{"name":"{name}","description":"Use this to {action}.{more}","inputSchema":{{"type":"object","properties":{{"invoice":{{"type":"integer"}}}}}},"annotations":{{"readOnlyHint":{reads}}}{app}}}"#
        )
    }
}

const fn tool(
    name: &'static str,
    tier: &'static str,
    popularity: u32,
    typical_ms: f64,
    downstream: f64,
) -> Tool {
    Tool { name, tier, popularity, typical_ms, downstream }
}

pub(crate) const TOOLS: [Tool; 8] = [
    tool("demo_list_invoices", "read_only", 30, 35.0, 0.0),
    tool("demo_get_invoice", "read_only", 28, 80.0, 0.8),
    tool("demo_search_customers", "read_only", 22, 140.0, 0.0),
    tool("demo_get_report", "read_only", 6, 900.0, 0.9),
    tool("demo_export_ledger", "read_only", 0, 2500.0, 0.9),
    tool("demo_send_reminder", "minimal", 10, 260.0, 0.7),
    tool("demo_create_invoice", "contained", 12, 310.0, 0.6),
    tool("demo_delete_invoice", "critical", 2, 190.0, 0.6),
];

/// A tool name that agents guess, but that does not exist.
pub(crate) const UNKNOWN_TOOL: &str = "demo_get_invoices";

/// The client names. Each user always uses the same entry, so a repeated name is a more popular
/// client.
pub(crate) const CLIENTS: [&str; 13] = [
    "claude-ai",
    "claude-code",
    "openai-mcp (ChatGPT)",
    "claude-ai",
    "cursor-vscode",
    "claude-code",
    "Visual Studio Code",
    "claude-ai",
    "mcs",
    "openai-mcp (ChatGPT)",
    "mcp",
    "claude-ai",
    "@n8n/n8n-nodes-langchain.mcpClientTool",
];

pub(crate) const SCANNERS: [&str; 3] = ["glama", "smithery-probe", "mcpscan"];
