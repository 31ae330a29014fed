//! What needs attention, and why.

use uptake_analytics::{Findings, FindingsScope, find};
use uptake_query::QueryError;
use uptake_schemas::{DAY, Interval, Table};

use crate::view::{Layout, PageRequest, View};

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

/// Whether the overview is sent without its findings, which its script then fetches. With many calls they take
/// as long as the rest of the page. A program always gets them.
pub(super) fn are_deferred(request: &PageRequest) -> bool {
    const MAX_CALLS: usize = 50_000;
    let searched = Interval { first: request.end() - DAY * 15, last: request.end() };
    let files =
        request.snapshot.tables.files(Table::Calls).filter(|file| file.time.overlaps(searched));
    request.layout == Layout::Html
        && request.params.get("table").is_none()
        && files.map(|file| file.rows).sum::<usize>() > MAX_CALLS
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
