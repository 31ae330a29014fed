//! `apps`: customers' security teams accept embedded UI.

use super::case::names;
use super::{Case, CheckBuilder, Outcome};

pub(super) fn check(case: &Case, check: &mut CheckBuilder) -> Outcome {
    let apps: Vec<_> =
        case.facts.listed().iter().filter(|tool| tool.has_ui).map(|tool| &tool.name).collect();
    let unused: Vec<_> =
        apps.iter().filter(|name| !case.facts.called_with_ui.contains(name)).collect();
    (check.numerator, check.denominator) = (Some(unused.len() as u64), Some(apps.len() as u64));
    case.require_statement(check, "that customers' security teams accept embedded UI");
    if let Some(list) = names(unused) {
        check.warnings.push(format!(
            "No client that can show them called these apps, so consider retiring them: {list}."
        ));
    }
    check.pass_unless_problems(
        "It is stated that customers' security teams accept embedded UI.".into(),
    )
}
