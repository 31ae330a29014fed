//! `audit_trail`: each write has its eight fields. Time, tool and result come with every write.

use strum::VariantArray;
use uptake_schemas::AuditField;

use super::safety::{CALLER, Field, require_fields};
use super::{Basis, Case, CheckBuilder, Outcome};
use crate::plural;

fn field(field: &AuditField) -> Field {
    match field {
        AuditField::Caller => CALLER,
        AuditField::ArgumentsHash => Field {
            name: "argument hash",
            attribute: "gen_ai.tool.call.arguments or uptake.arguments_hash",
            is_on: |it| Some(it.has_arguments_hash),
        },
        AuditField::Arguments => Field {
            name: "argument list",
            attribute: "gen_ai.tool.call.arguments",
            is_on: |it| Some(it.has_arguments),
        },
        AuditField::TokenId => Field {
            name: "token id",
            attribute: "uptake.token.id",
            is_on: |it| Some(it.has_token_id),
        },
        AuditField::RequestId => Field {
            name: "request id",
            attribute: "uptake.request.id",
            is_on: |it| Some(it.has_request_id),
        },
    }
}

pub(super) fn check(case: &Case, check: &mut CheckBuilder) -> Outcome {
    let waived = &case.plan.audit_trail.waived;
    let fields: Vec<_> =
        AuditField::VARIANTS.iter().filter(|it| !waived.contains_key(it)).map(field).collect();
    let writes = require_fields(case, check, &fields);
    for (field, reason) in waived {
        check.basis = Basis::Waived;
        check.warnings.push(format!("The plan waives {field}: {reason}"));
    }
    check.pass_unless_problems(format!(
        "Each of {} has {} of the 8 fields.",
        plural(writes, "write"),
        8 - waived.len()
    ))
}
