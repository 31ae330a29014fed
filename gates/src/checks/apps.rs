//! `apps`: customers' security teams accept embedded UI.

use super::{CheckBuilder, CheckContext, Outcome};
use crate::context::name_list;

pub(super) fn check(context: &CheckContext, check: &mut CheckBuilder) -> Outcome {
    let apps: Vec<_> =
        context.inputs.listed().iter().filter(|tool| tool.has_ui).map(|tool| &tool.name).collect();
    let unused: Vec<_> =
        apps.iter().filter(|name| !context.inputs.called_with_ui.contains(name)).collect();
    (check.numerator, check.denominator) = (Some(unused.len() as u64), Some(apps.len() as u64));
    check.require_statement(context, "that customers' security teams accept embedded UI");
    if let Some(list) = name_list(unused) {
        check.warnings.push(format!(
            "No client that can show them called these apps, so consider retiring them: {list}."
        ));
    }
    check.pass_unless_problems(
        "The plan states that customers' security teams accept embedded UI.".into(),
    )
}

#[cfg(test)]
mod tests {

    use crate::Verdict::*;
    use crate::scenario::*;

    #[test]
    fn it_needs_a_statement_and_counts_the_apps_that_no_client_could_show() {
        assert_eq!(Scenario::healthy("").verdict("apps"), Inconclusive);
        let mut server = Scenario::healthy(&statement("apps", "Customers accept embedded UI."));
        server
            .add_listing(1, "1.0", &[READ, WRITE])
            .tools
            .iter_mut()
            .for_each(|tool| tool.has_ui = true);
        server.inputs.called_with_ui.push(READ.into());
        let check = server.check("apps");
        assert_eq!((check.verdict, check.numerator, check.denominator), (Pass, Some(1), Some(2)));
    }
}
