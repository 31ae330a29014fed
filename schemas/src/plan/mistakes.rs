//! Validates a plan, and reports each mistake with its line.

use itertools::Itertools;
use strum::VariantArray;
use toml::de::{DeTable, DeValue};

use super::{CheckId, Plan};
use crate::Field;

/// Suggests the choice nearest to a misspelt word, as a suffix for an error message. Returns an
/// empty string if no choice is close.
pub fn did_you_mean<'a>(word: &str, choices: impl Iterator<Item = &'a str>) -> String {
    let likeness = |choice: &'a str| (strsim::jaro(&word.to_lowercase(), choice), choice);
    let best = choices.map(likeness).filter(|it| it.0 > 0.75).max_by(|a, b| a.0.total_cmp(&b.0));
    best.map(|(_, choice)| format!("; did you mean `{choice}`?")).unwrap_or_default()
}

pub(super) fn explain(error: &toml::de::Error) -> String {
    let mut quoted = error.message().split('`').skip(1).step_by(2);
    let misspelt = quoted.next().filter(|_| error.message().starts_with("unknown field"));
    let advice = misspelt.map(|word| did_you_mean(word, quoted)).unwrap_or_default();
    format!("{}{advice}", error.to_string().trim_end())
}

/// Finds the value at this path of keys and list positions, or at its longest prefix that exists.
/// Returns the length of that prefix and the value's byte range.
pub fn place_of(text: &str, path: &[&str]) -> Option<(usize, std::ops::Range<usize>)> {
    let root = DeValue::Table(DeTable::parse(text).ok()?.into_inner());
    let (mut value, mut found) = (&root, None);
    for (depth, step) in path.iter().enumerate() {
        let by_position = || value.get(step.parse::<usize>().ok()?);
        let Some(next) = value.get(*step).or_else(by_position) else { break };
        (value, found) = (next.get_ref(), Some((depth + 1, next.span())));
    }
    found
}

pub(super) fn contradiction(plan: &Plan, text: &str) -> Result<(), String> {
    let require = |holds: bool, path: &[&str], message: &str| {
        if holds {
            return Ok(());
        }
        let start = place_of(text, path).map_or(0, |(_, bytes)| bytes.start);
        Err(format!("line {}: {message}", text[..start].matches('\n').count() + 1))
    };
    let said = |text: &str| !text.trim().is_empty();
    require(
        said(&plan.server),
        &["server"],
        "`server` is empty; give the server's `service.name`",
    )?;
    let is_link = plan
        .dashboard_url
        .as_ref()
        .is_none_or(|it| it.starts_with("http://") || it.starts_with("https://"));
    require(is_link, &["dashboard_url"], "`dashboard_url` must start with http:// or https://")?;
    let limits = &plan.thresholds;
    let is_sane = (7..=366).contains(&limits.window_days);
    require(is_sane, &["thresholds", "window_days"], "`window_days` must be between 7 and 366")?;
    let is_range = limits.min_tools <= limits.max_tools;
    require(is_range, &["thresholds"], "`min_tools` is greater than `max_tools`")?;

    let mut owners = std::collections::BTreeMap::new();
    for (name, tool) in &plan.tools {
        for alias in std::iter::once(name).chain(&tool.aliases).unique() {
            let message = format!("`{alias}` names two tools; an alias belongs to one tool only");
            require(owners.insert(alias, name).is_none(), &["tools", name], &message)?;
        }
        let is_reading = tool.tier.is_some() && !tool.writes();
        let message = "a read_only tool cannot be irreversible";
        require(!(tool.irreversible && is_reading), &["tools", name], message)?;
    }
    for ((early, first), (late, next)) in plan.stage_started.iter().tuple_windows() {
        let message = format!("in `stage_started`, stage {late} begins before stage {early}");
        require(first <= next, &["stage_started", &late.to_string()], &message)?;
    }
    for (name, segment) in &plan.segments {
        let has_one = segment.attribute.is_some() != segment.csv.is_some();
        require(has_one, &["segments", name], "a segment needs `attribute` or `csv`, not both")?;
        let is_its = |field: &&Field| {
            field.attribute_names().iter().any(|&it| segment.attribute.as_deref() == Some(it))
        };
        let message = "this attribute is a column of `calls`, and no label; label ids with `csv`";
        require(Field::VARIANTS.iter().find(is_its).is_none(), &["segments", name], message)?;
    }
    let has_reasons = plan.audit_trail.waived.values().all(|reason| said(reason));
    require(has_reasons, &["audit_trail", "waived"], "a waived field needs a reason")?;
    let has_demand = plan.procurement.as_ref().is_none_or(|it| said(&it.requirement));
    require(has_demand, &["procurement"], "`requirement` is empty")?;

    let mut ids: Vec<_> = CheckId::VARIANTS.iter().map(|id| id.as_str()).collect();
    for (index, check) in plan.checks.iter().enumerate() {
        let path = ["checks", &index.to_string(), "id"];
        let is_word = check.id.bytes().all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'_'));
        require(
            is_word && said(&check.id),
            &path,
            "an id may contain only a to z, 0 to 9 and `_`",
        )?;
        require(!ids.contains(&&*check.id), &path, &format!("`{}` is taken", check.id))?;
        require(check.limit.is_finite(), &path[..2], "`limit` is not a number")?;
        ids.push(&check.id);
    }
    let is_check = |list: &str, index: &str, id: &str| {
        let message = format!("`{id}` is not a check{}", did_you_mean(id, ids.iter().copied()));
        require(ids.iter().any(|it| it.eq_ignore_ascii_case(id)), &[list, index, "check"], &message)
    };
    for (index, it) in plan.statements.iter().enumerate() {
        let path = ["statements", &index.to_string()];
        is_check(path[0], path[1], &it.check)?;
        require(
            said(&it.author) && said(&it.text),
            &path,
            "a statement needs an author and a text",
        )?;
        require(it.date <= it.expires, &path, "the statement expires before its date")?;
    }
    for (index, it) in plan.waivers.iter().enumerate() {
        let path = ["waivers", &index.to_string()];
        let waivable = CheckId::VARIANTS.iter().filter(|id| id.is_waivable()).join(", ");
        let advice = match it.check {
            CheckId::Growth => "a [procurement] requirement waives it".into(),
            _ => format!("only these can be: {waivable}"),
        };
        let message = format!("`{}` cannot be waived here; {advice}", it.check);
        require(it.check.is_waivable(), &[path[0], path[1], "check"], &message)?;
        require(
            said(&it.author) && said(&it.reason),
            &path,
            "a waiver needs an author and a reason",
        )?;
        let is_ordered = it.expires.is_none_or(|last| it.date <= last);
        require(is_ordered, &path, "the waiver expires before its date")?;
    }
    for (index, it) in plan.incidents.iter().enumerate() {
        let path = ["incidents", &index.to_string()];
        is_check(path[0], path[1], &it.check)?;
        require(said(&it.cause) && said(&it.fix), &path, "an incident needs a cause and a fix")?;
        let is_ordered = it.from.day(plan.timezone) <= it.to.day(plan.timezone);
        require(is_ordered, &path, "the incident ends before it begins")?;
    }
    Ok(())
}
