//! `audit_trail`: each write has its eight fields. Time, tool and result come with every write.

use strum::VariantArray;
use uptake_schemas::{AuditField, plural};

use super::safety::{CALLER, RequiredField, require_fields};
use super::{CheckBuilder, CheckContext, Outcome};
use crate::check::Basis;

fn field(field: &AuditField) -> RequiredField {
    match field {
        AuditField::Caller => CALLER,
        AuditField::ArgumentsHash => RequiredField {
            name: "argument hash",
            attribute: "gen_ai.tool.call.arguments or uptake.arguments_hash",
            is_on: |it| Some(it.has_arguments_hash),
        },
        AuditField::Arguments => RequiredField {
            name: "argument list",
            attribute: "gen_ai.tool.call.arguments",
            is_on: |it| Some(it.has_arguments),
        },
        AuditField::TokenId => RequiredField {
            name: "token id",
            attribute: "uptake.token.id",
            is_on: |it| Some(it.has_token_id),
        },
        AuditField::RequestId => RequiredField {
            name: "request id",
            attribute: "uptake.request.id",
            is_on: |it| Some(it.has_request_id),
        },
    }
}

pub(super) fn check(context: &CheckContext, check: &mut CheckBuilder) -> Outcome {
    let waived = &context.plan.audit_trail.waived;
    let fields: Vec<_> =
        AuditField::VARIANTS.iter().filter(|it| !waived.contains_key(it)).map(field).collect();
    let writes = require_fields(context, check, &fields);
    for (field, reason) in waived {
        check.basis = Basis::Waived;
        check.warnings.push(format!("The plan waives {field}: {reason}"));
    }
    let subject = match writes {
        1 => "The 1 write has".into(),
        _ => format!("All {} have", plural(writes, "write")),
    };
    let but_waived = if waived.is_empty() { "" } else { ", apart from the waived fields" };
    check.pass_unless_problems(format!("{subject} a complete audit record{but_waived}."))
}

#[cfg(test)]
mod tests {

    use crate::Verdict::*;
    use crate::scenario::*;

    #[test]
    fn a_missing_field_fails_unless_the_plan_waives_it() {
        for (plan, expected) in
            [("", Fail), ("audit_trail.waived.token_id = 'There are no tokens on stdio.'", Pass)]
        {
            let mut server = Scenario::healthy(plan);
            server.add_call(1, WRITE);
            server.add_call(1, WRITE).has_token_id = false;
            assert_eq!(server.verdict("audit_trail"), expected);
        }
    }
}
