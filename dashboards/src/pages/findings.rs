//! What needs attention, and why.

use uptake_analytics::{Findings, FindingsScope, find};
use uptake_query::QueryError;

use crate::view::{PageRequest, View};

/// The findings at the end of the page's range, less those that are about other calls than its filters.
pub(super) async fn findings(request: &PageRequest<'_>) -> Result<Findings, QueryError> {
    let (server, environment) = (request.filter.server.clone(), request.filter.environment.clone());
    let scope = FindingsScope { server, environment, ..FindingsScope::at(request.end()) };
    let mut found = find(request.snapshot, &scope).await?;
    let all = found.findings.len();
    let differs = |(name, value): (&str, &str)| request.value(name).is_some_and(|it| it != value);
    found.findings.retain(|finding| !finding.slice.pairs().any(differs));
    found.hidden = all - found.findings.len();
    Ok(found)
}

pub(super) async fn view(request: &PageRequest<'_>) -> Result<View, QueryError> {
    let lead = "Uptake compares the latest calls with the 14 days before, and lists each change with the smallest \
                slice of traffic that explains it. The range only sets when that ends. Test traffic is left out.";
    let found = findings(request).await?;
    Ok(View {
        lead: Some(lead.into()),
        notes: found.notes.clone(),
        findings: Some(found),
        ..View::new("Findings")
    })
}
