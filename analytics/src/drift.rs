//! Where a server's listing and the plan disagree.

use chrono::{Days, NaiveDate};
use serde::Serialize;
use uptake_schemas::{ListedTool, Plan};

#[derive(Debug, Serialize)]
pub struct Finding {
    pub tool: String,
    pub is_drift: bool,
    pub finding: String,
}

pub fn drift(plan: &Plan, listed: &[ListedTool], today: NaiveDate) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut find = |tool: &str, is_drift, finding: String| {
        findings.push(Finding { tool: tool.into(), is_drift, finding })
    };
    for tool in listed.iter().filter(|it| {
        !plan
            .tools
            .iter()
            .any(|(name, planned)| *name == it.name || planned.aliases.contains(&it.name))
    }) {
        find(&tool.name, true, "is listed, and not in the plan.".into());
    }
    let days = plan.thresholds.deprecation_days;
    for (name, planned) in &plan.tools {
        for alias in
            planned.aliases.iter().filter(|&alias| listed.iter().all(|it| it.name != *alias))
        {
            find(
                name,
                false,
                format!("has the alias {alias}, which is not listed. Keep it callable."),
            );
        }
        let Some(tool) = listed.iter().find(|it| it.name == *name) else {
            match planned.deprecated.map(|it| it.0 + Days::new(days.into())) {
                Some(day) if day <= today => {}
                Some(day) => find(name, true, format!("is gone, and must stay until {day}.")),
                None if planned.off_by_default => {
                    find(name, false, "is off by default, and not listed.".into())
                }
                None if planned.writes() && plan.stage.number() == 1 => {
                    find(name, false, "writes, and is not listed in stage 1.".into())
                }
                None => find(
                    name,
                    true,
                    format!("is gone. Set `deprecated`, and keep it for {days} days."),
                ),
            }
            continue;
        };
        match &planned.description {
            Some(text) if *text != tool.description => {
                find(name, true, format!("has a new description: {:?}", tool.description))
            }
            None => find(name, false, "has no `description` in the plan to compare.".into()),
            Some(_) => {}
        }
        if planned.schema.as_ref().is_some_and(|hash| *hash != tool.schema) {
            find(name, true, format!("has a new schema: \"{}\"", tool.schema));
        }
        if planned.tier.is_some() && tool.read_only == Some(planned.writes()) {
            find(name, true, "has a readOnlyHint that disagrees with its tier.".into());
        }
    }
    findings
}
