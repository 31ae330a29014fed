//! `attribution`: each write names its client, its caller, and its session where there are any.

use uptake_schemas::plural;

use super::safety::{CALLER, RequiredField, require_fields};
use super::{CheckBuilder, CheckContext, Outcome};

const CLIENT: RequiredField =
    RequiredField { name: "client", attribute: "mcp.client.name", is_on: |it| Some(it.has_client) };
const SESSION: RequiredField = RequiredField {
    name: "session",
    attribute: "mcp.session.id",
    is_on: |it| (!it.is_stateless).then_some(it.has_session),
};

pub(super) fn check(context: &CheckContext, check: &mut CheckBuilder) -> Outcome {
    let fields = if context.plan.hosting.sessions == Some(false) { 2 } else { 3 };
    let writes = require_fields(context, check, &[CLIENT, CALLER, SESSION][..fields]);
    if !context.plan.auth.users_are_people
        && context.calls().any(|it| it.writes() && it.may_be_application)
    {
        let warning = "FastMCP falls back to the OAuth client id, so a caller may be an application. \
                       If it never is, set auth.users_are_people in the plan.";
        check.warnings.push(warning.into());
    }
    check.pass_unless_problems(format!(
        "Every write names its client, its caller and any session ({}).",
        plural(writes, "write")
    ))
}

#[cfg(test)]
mod tests {

    use crate::Verdict::*;
    use crate::scenario::*;

    #[test]
    fn a_field_that_no_write_has_is_inconclusive_and_one_that_some_lack_fails() {
        let mut server = Scenario::healthy("");
        server.add_call(1, WRITE).has_caller = false;
        assert_eq!(server.verdict("attribution"), Inconclusive);
        server.add_call(1, WRITE);
        assert_eq!(server.verdict("attribution"), Fail);
    }

    #[test]
    fn a_stateless_write_needs_no_session() {
        let mut server = Scenario::healthy("");
        assert_eq!(server.verdict("attribution"), Inconclusive, "no write has run");
        let write = server.add_call(1, WRITE);
        write.has_session = false;
        write.is_stateless = true;
        assert_eq!(server.verdict("attribution"), Pass);
    }
}
