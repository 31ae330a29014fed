//! `attribution`: each write names its client, its caller, and its session where there are any.

use super::safety::{CALLER, Field, require_fields};
use super::{Case, CheckBuilder, Outcome};
use crate::plural;

const CLIENT: Field =
    Field { name: "client", attribute: "mcp.client.name", is_on: |it| Some(it.has_client) };
const SESSION: Field = Field {
    name: "session",
    attribute: "mcp.session.id",
    is_on: |it| (!it.is_stateless).then_some(it.has_session),
};

pub(super) fn check(case: &Case, check: &mut CheckBuilder) -> Outcome {
    let fields = if case.plan.hosting.sessions == Some(false) { 2 } else { 3 };
    let writes = require_fields(case, check, &[CLIENT, CALLER, SESSION][..fields]);
    if !case.plan.auth.users_are_people
        && case.calls().any(|it| it.writes() && it.may_be_application)
    {
        let warning = "FastMCP falls back to the OAuth client id, so a caller may be an application. \
                       If it never is, set auth.users_are_people in the plan.";
        check.warnings.push(warning.into());
    }
    check.pass_unless_problems(format!(
        "Each of {} names its client, its caller and any session.",
        plural(writes, "write")
    ))
}
