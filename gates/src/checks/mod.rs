//! The checks, one in each file. To add one, add a file, a [`CheckId`], and a line in [`run`].

mod approval;
mod apps;
mod attribution;
mod audit_trail;
mod auth;
mod curation;
pub(crate) mod custom;
mod error_rate;
pub(crate) mod evidence;
mod golden_prompts;
pub(crate) mod growth;
mod read_only;
mod safety;
mod safety_coverage;
mod served_tools;
mod surface;
mod telemetry;
mod write_controls;

use uptake_schemas::{CheckId, Waiver};

use crate::builder::CheckBuilder;
use crate::context::CheckContext;
use crate::outcome::Outcome;

/// Runs a built-in check, and applies the plan's waiver of it if there is one.
pub(crate) fn run(id: CheckId, context: &CheckContext, check: &mut CheckBuilder) -> Outcome {
    let outcome = match id {
        CheckId::Telemetry => telemetry::check(context, check),
        CheckId::ErrorRate => error_rate::check(context, check),
        CheckId::Curation => curation::check(context, check),
        CheckId::SafetyCoverage => safety_coverage::check(context, check),
        CheckId::Auth => auth::check(context, check),
        CheckId::Evidence => evidence::check(context, check),
        CheckId::Growth => growth::check(context, check),
        CheckId::ReadOnly => read_only::check(context, check),
        CheckId::Attribution => attribution::check(context, check),
        CheckId::AuditTrail => audit_trail::check(context, check),
        CheckId::Approval => approval::check(context, check),
        CheckId::WriteControls => write_controls::check(context, check),
        CheckId::Surface => surface::check(context, check),
        CheckId::Apps => apps::check(context, check),
    };
    match context.plan.waiver(id, context.today()) {
        Some(Waiver { author, date, reason, .. }) => {
            check.waive(outcome, format!("Waived by {author} on {}: {reason}", date.0))
        }
        None => outcome,
    }
}
