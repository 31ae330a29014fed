//! `evidence`: each claim that the plan adds to the report has a source that may be cited.

use uptake_schemas::{Claim, Plan, plural};

use super::{CheckBuilder, CheckContext, Outcome};
use crate::check::Basis;

/// Why a claim may not go in the report.
pub fn claim_fault(claim: &Claim, plan: &Plan) -> Option<&'static str> {
    let source = claim.source.as_deref().unwrap_or_default().trim();
    let words = format!("{} {source}", claim.text).to_lowercase();
    let is_barred =
        |it: &String| !it.trim().is_empty() && words.contains(&it.trim().to_lowercase());
    if source.is_empty() {
        return Some("has no source");
    }
    plan.evidence.do_not_cite.iter().any(is_barred).then_some("is on the do-not-cite list")
}

pub(super) fn check(
    &CheckContext { plan, .. }: &CheckContext,
    check: &mut CheckBuilder,
) -> Outcome {
    check.basis = Basis::Stated;
    if plan.claims.is_empty() {
        return Outcome::not_applicable("Nothing to check: the plan cites no external sources.");
    }
    let mut faults = 0;
    for (number, fault) in
        (1..).zip(&plan.claims).filter_map(|(number, it)| Some((number, claim_fault(it, plan)?)))
    {
        check.fail(
            format!("Claim {number} {fault}."),
            "Give it a source that may be cited, or remove it.",
        );
        faults += 1;
    }
    check.count_faults(faults, plan.claims.len() as u64);
    check.pass_unless_problems(format!(
        "The plan has {}, each with a source that may be cited.",
        plural(plan.claims.len() as u64, "claim")
    ))
}

#[cfg(test)]
mod tests {

    use crate::Verdict::*;
    use crate::scenario::*;

    #[test]
    fn each_claim_needs_a_source_that_may_be_cited() {
        let verdict = |claims| {
            Scenario::healthy(&format!(
                "evidence.do_not_cite = ['Rumour Mill']\nclaims = [{claims}]"
            ))
            .verdict("evidence")
        };
        assert_eq!(verdict(""), NotApplicable);
        assert_eq!(verdict("{ text = 'Use doubled.', source = 'Our survey' }"), Pass);
        assert_eq!(verdict("{ text = 'Use doubled.' }"), Fail);
        assert_eq!(verdict("{ text = 'Use doubled.', source = 'the rumour mill' }"), Fail);
    }
}
