//! What listings say of the tools, and what a call's arguments leave in its span.

use std::time::{Duration, SystemTime};

use opentelemetry::KeyValue;
use quick_cache::unsync::Cache;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use uptake_conventions::mask;

use super::request::Attributes;
use crate::Settings;
use crate::read::short;

const MAX_TOOLS: usize = 10_000;
const LONGEST_LISTING: usize = 1 << 20;
const LONGEST_SHAPE: usize = 4096;
/// How often an unchanged listing is exported. A listing is long, and every session asks for it.
const LISTING_EVERY: Duration = Duration::from_hours(1);

const HINTS: [(&str, &str); 4] = [
    ("readOnlyHint", "uptake.tool.read_only"),
    ("destructiveHint", "uptake.tool.destructive"),
    ("idempotentHint", "uptake.tool.idempotent"),
    ("openWorldHint", "uptake.tool.open_world"),
];

struct Tool {
    attributes: Attributes,
    /// Its dry-run arguments, each with its default. Unknown if the schema lists no arguments.
    dry_runs: Option<Vec<(String, bool)>>,
}

pub(super) struct Tools {
    known: Cache<String, Tool>,
    /// By the cursor of the next page, the tools of the pages before it.
    pages: Cache<String, Vec<Value>>,
    sent: Cache<String, SystemTime>,
}

impl Default for Tools {
    fn default() -> Self {
        Self { known: Cache::new(MAX_TOOLS), pages: Cache::new(16), sent: Cache::new(256) }
    }
}

fn is_dry_run_name(name: &str, settings: &Settings) -> bool {
    name.replace(['_', '-'], "").eq_ignore_ascii_case("dryrun")
        || settings.dry_run_arguments.iter().any(|other| other == name)
}

fn canonical(mut value: Value) -> String {
    value.sort_all_objects();
    value.to_string()
}

impl Tools {
    /// Records one page of `tools/list`. The last page's span describes the whole list.
    pub fn learn(
        &mut self,
        cursor: Option<&str>,
        result: &Value,
        now: SystemTime,
        settings: &Settings,
        attributes: &mut Attributes,
    ) -> Option<()> {
        let page = result["tools"].as_array()?;
        for (name, tool) in page.iter().filter_map(|tool| Some((short(&tool["name"])?, tool))) {
            self.known.insert(name, Tool::new(tool, settings));
        }
        let mut tools =
            cursor.map_or(Some(Vec::new()), |cursor| self.pages.get(cursor).cloned())?;
        tools.extend_from_slice(page);
        tools.sort_by(|one, other| one["name"].as_str().cmp(&other["name"].as_str()));
        let listing = json!({"tools": tools}).to_string();
        if listing.len() > LONGEST_LISTING {
            return None;
        }
        if let Some(next) = short(&result["nextCursor"]).filter(|next| !next.is_empty()) {
            self.pages.insert(next, tools);
            return None;
        }
        let surface = |tool: &Value| {
            json!([tool["name"], tool["description"], tool["inputSchema"], tool["outputSchema"]])
        };
        let digest = |text: &str| hex::encode(&Sha256::digest(text)[..16]);
        attributes.set(
            "uptake.tools.hash",
            Some(digest(&canonical(tools.iter().map(surface).collect()))),
        );
        attributes.set("uptake.tools.count", Some(tools.len() as i64));
        attributes.set("uptake.tools.bytes", Some(listing.len() as i64));
        let whole = digest(&listing);
        if self.sent.get(&whole).is_none_or(|&sent| sent + LISTING_EVERY < now) {
            self.sent.insert(whole, now);
            attributes.set("uptake.tools.listing", Some(listing));
        }
        Some(())
    }

    /// Adds a call's argument shape, tool hints and dry-run flag to `attributes`, and returns the
    /// hash of the arguments.
    pub fn describe_call(
        &self,
        params: &Value,
        settings: &Settings,
        attributes: &mut Attributes,
    ) -> String {
        let none = json!({});
        let arguments = params.get("arguments").filter(|it| !it.is_null()).unwrap_or(&none);
        let masked =
            Some(mask::shape(arguments).to_string()).filter(|it| it.len() <= LONGEST_SHAPE);
        attributes.set("gen_ai.tool.call.arguments", masked.or(Some("\"<object>\"".into())));
        let hash = settings.hash(&canonical(arguments.clone()));
        attributes.set("uptake.arguments_hash", Some(hash.clone()));

        let name = params["name"].as_str().unwrap_or_default();
        let kept = settings.keep_arguments.iter().filter_map(|it| it.attribute(name, arguments));
        attributes.0.extend(kept.map(|(key, value)| KeyValue::new(key, value)));

        let tool = short(&params["name"]).and_then(|name| self.known.get(&name));
        attributes.0.extend(tool.iter().flat_map(|tool| tool.attributes.0.clone()));
        // A tool that does not declare the argument ignores it, and really writes. Arguments that
        // were too long to keep may have overridden a default.
        let declared = tool.and_then(|tool| tool.dry_runs.as_ref());
        let dry_run = arguments.as_object().and_then(|given| match declared {
            Some(declared) => (declared.iter())
                .map(|(name, default)| given.get(name).map_or(*default, |value| value == true))
                .max(),
            None => (given.iter().find(|(name, _)| is_dry_run_name(name, settings)))
                .map(|(_, value)| value == true),
        });
        attributes.set("uptake.dry_run", dry_run);
        let is_unconfirmed = dry_run == Some(true) && declared.is_none();
        attributes.set("uptake.dry_run_unconfirmed", is_unconfirmed.then_some(true));
        hash
    }
}

impl Tool {
    fn new(listed: &Value, settings: &Settings) -> Self {
        let mut attributes = Attributes::default();
        for (hint, name) in HINTS {
            attributes.set(name, listed["annotations"][hint].as_bool());
        }
        let (meta, ui) = (&listed["_meta"], &listed["_meta"]["ui"]);
        attributes.set(
            "uptake.tool.ui_resource",
            short(&ui["resourceUri"]).or(short(&meta["ui/resourceUri"])),
        );
        attributes
            .set("uptake.tool.app_only", ui.get("visibility").map(|it| *it == json!(["app"])));
        let dry_runs = listed["inputSchema"]["properties"].as_object().map(|properties| {
            let declared = properties.iter().filter(|(name, _)| is_dry_run_name(name, settings));
            declared.map(|(name, schema)| (name.clone(), schema["default"] == true)).collect()
        });
        Self { attributes, dry_runs }
    }
}
