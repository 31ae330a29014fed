//! A custom check: one number from the team's own SQL, against a limit.

use uptake_schemas::{CustomCheck, Direction};

use super::{CheckBuilder, CheckContext, Outcome};
use crate::freshness::staleness;

pub(crate) fn check(
    custom: &CustomCheck,
    context: &CheckContext,
    check: &mut CheckBuilder,
) -> Outcome {
    check.observed = context.inputs.custom_values.get(&custom.id).copied();
    check.limit = Some(custom.limit);
    let outcome = match check.observed {
        Some(observed) => compare(custom, observed),
        None => {
            Outcome::inconclusive("The query gave no number.", "Wait for the calls that it needs.")
        }
    };
    outcome.and_maybe(staleness(context.inputs, context.window, |_| true))
}

fn compare(custom: &CustomCheck, observed: f64) -> Outcome {
    let (holds, bound) = match custom.direction {
        Some(Direction::AtLeast) => (observed >= custom.limit, "at least"),
        _ => (observed <= custom.limit, "at most"),
    };
    let reason = format!("The query gives {observed}, and must give {bound} {}.", custom.limit);
    match holds {
        true => Outcome::pass(reason),
        false => Outcome::fail(reason, "Run the check's query with `uptake sql` to see why."),
    }
}

#[cfg(test)]
mod tests {

    use crate::Verdict::*;
    use crate::scenario::*;

    #[test]
    fn the_value_is_compared_in_the_direction_of_the_check() {
        let mut server = Scenario::healthy(
            "checks = [{ id = 'users', sql = 'SELECT 1', limit = 10, direction = 'at_least' }]",
        );
        assert_eq!(server.verdict("users"), Inconclusive);
        for (value, expected) in [(9.0, Fail), (10.0, Pass)] {
            server.inputs.custom_values.insert("users".into(), value);
            assert_eq!(server.verdict("users"), expected);
        }
    }
}
