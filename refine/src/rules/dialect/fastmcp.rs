//! FastMCP follows the convention, but its server marks only what a tool throws.

use super::{Reading, Side, convention};
use crate::rules::observed::Observed;

pub(super) fn read<'a>(span: &Observed<'a>, parent: Option<&Observed<'a>>) -> Option<Reading<'a>> {
    if &*span.span.scope != "fastmcp" && !span.attributes().has("fastmcp.component.key") {
        return None;
    }
    let mut reading = convention::read(span, parent)?;
    reading.sees_is_error = reading.side == Side::Asking;
    // A mounted server knows the tool without its namespace.
    reading.is_delegated = parent.is_some_and(|parent| parent.span.name.starts_with("delegate "));
    if let Some(key) = span.attributes().get("fastmcp.component.key")
        && let Some((tool, _version)) = key.strip_prefix("tool:").and_then(|it| it.rsplit_once('@'))
    {
        reading.facts.tool = Some(tool.to_owned());
    }
    Some(reading)
}
