use anyhow::{Context, Result};
use similar::TextDiff;
use uptake_analytics::propose_thresholds;
use uptake_schemas::{Plan, Timestamp, place_of};

use crate::options::Options;
use crate::output;

pub async fn run(options: &Options) -> Result<()> {
    let path = options.plan.clone().unwrap_or("rollout.toml".into());
    let old =
        std::fs::read_to_string(&path).with_context(|| format!("the plan {}", path.display()))?;
    let plan = options.require_plan().await?;
    let proposals = options
        .ask(async |it| {
            Ok(propose_thresholds(&it, &plan, it.calendar.day_of(Timestamp::now())).await?)
        })
        .await?;
    let mut new = old.clone();
    for proposal in proposals {
        eprintln!("{}: {}", proposal.threshold, proposal.reason);
        set_threshold(&mut new, proposal.threshold, proposal.value);
    }
    Plan::parse(&new).context("cannot place the thresholds in this plan; set them by hand")?;
    let name = path.display().to_string();
    output::print(&TextDiff::from_lines(&old, &new).unified_diff().header(&name, &name).to_string())
}

/// Leaves every other byte of the plan, comments included, as it is.
fn set_threshold(text: &mut String, key: &str, value: f64) {
    let end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    match place_of(text, &["thresholds", key]) {
        Some((2, bytes)) => text.replace_range(bytes, &value.to_string()),
        Some((_, bytes)) if text[bytes.clone()].starts_with('[') => {
            let line_end =
                text[bytes.end..].find(['\r', '\n']).map_or(text.len(), |it| bytes.end + it);
            text.insert_str(line_end, &format!("{end}{key} = {value}"));
        }
        Some((_, bytes)) if text[bytes.clone()].starts_with('{') => {
            let comma =
                if text[bytes.start + 1..].trim_start().starts_with('}') { "" } else { "," };
            text.insert_str(bytes.start + 1, &format!(" {key} = {value}{comma}"));
        }
        Some((_, bytes)) => {
            text.insert_str(bytes.start, &format!("thresholds.{key} = {value}{end}"))
        }
        None => *text += &format!("{end}[thresholds]{end}{key} = {value}{end}"),
    }
}
