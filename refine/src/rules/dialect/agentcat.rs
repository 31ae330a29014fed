//! AgentCat and MCPcat. Their spans have no parent, so only twin pairing links them to an SDK's.

use uptake_schemas::Rank;

use super::{Reading, Side};
use crate::rules::observed::Observed;

pub(super) fn read<'a>(span: &Observed<'a>, _: Option<&Observed<'a>>) -> Option<Reading<'a>> {
    let method = span.attributes().get("mcp.event_type")?.strip_prefix("mcp:")?;
    Some(Reading { rank: Rank::Analytics, ..Reading::new(span, Side::Handler, method) })
}
