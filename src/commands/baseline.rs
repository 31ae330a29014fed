//! `uptake baseline` proposes thresholds as a diff of the plan.

use anyhow::{Context, Result};
use similar::TextDiff;
use uptake_analytics::propose_thresholds;
use uptake_schemas::{Plan, Timestamp, set_threshold};

use crate::options::Options;
use crate::output;

pub async fn run(options: &Options) -> Result<()> {
    let path = options.plan.clone().unwrap_or("rollout.toml".into());
    let old =
        std::fs::read_to_string(&path).with_context(|| format!("the plan {}", path.display()))?;
    let plan = options.require_plan().await?;
    let proposals = options
        .ask(async |it| {
            Ok(propose_thresholds(it, &plan, it.calendar.day_of(Timestamp::now())).await?)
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
