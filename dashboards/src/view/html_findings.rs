//! The findings as a page lists them.

use itertools::Itertools;
use uptake_analytics::Findings;
use uptake_findings::{Finding, FindingState};
use uptake_schemas::plural;

use super::{Page, PageRequest};

/// The most findings on any page but their own.
pub(crate) const MAX_ON_OVERVIEW: usize = 5;

pub(super) struct HtmlFindings {
    pub headline: String,
    /// The text and the URL of the link to all of them.
    pub more: Option<(String, String)>,
    pub items: Vec<HtmlFinding>,
}

pub(super) struct HtmlFinding {
    pub state: FindingState,
    pub title: &'static str,
    pub href: String,
    /// When it began, and how many callers it affected.
    pub facts: String,
    pub summary: String,
    pub details: Vec<String>,
    /// The start of each trace's id, and its URL.
    pub examples: Vec<(String, String)>,
}

/// The overview has the first few in brief, which its script may fetch with `show=first`.
fn is_whole(request: &PageRequest) -> bool {
    request.page == Page::Findings && request.params.get("show") != Some("first")
}

fn item(request: &PageRequest, finding: &Finding) -> HtmlFinding {
    // A finding's links name the public address, and the reader may have come by another.
    let pages = format!("/projects/{}/", request.snapshot.project);
    let here = |link: &str| {
        format!("{}/{}", request.frame.base(), link.split_once(&pages).unwrap_or_default().1)
    };
    let example = |link: &String| {
        (link.rsplit('/').next().unwrap_or_default().chars().take(8).collect(), here(link))
    };
    let is_whole = is_whole(request);
    let server = request
        .filter
        .server
        .is_none()
        .then(|| finding.server.clone())
        .filter(|_| request.snapshot.servers().len() > 1);
    let details = finding.beside.iter().take(if is_whole { usize::MAX } else { 1 });
    HtmlFinding {
        state: finding.state,
        title: finding.kind.title(),
        href: here(&finding.link),
        facts: server.into_iter().chain([finding.facts(request.snapshot.calendar)]).join(" · "),
        summary: finding.summary.clone(),
        details: details.chain(is_whole.then_some(&finding.next)).cloned().collect(),
        examples: finding.examples.iter().filter(|_| is_whole).map(example).collect(),
    }
}

impl HtmlFindings {
    pub fn new(request: &PageRequest, found: &Findings) -> Self {
        let (all, is_whole) = (found.findings.len() + found.hidden, is_whole(request));
        let headline = match found.open() {
            0 if found.hidden > 0 => "No finding is about these filters".into(),
            0 => found.all_clear().trim_end_matches('.').into(),
            1 => "1 thing needs attention".into(),
            open => format!("{open} things need attention"),
        };
        let unfiltered =
            request.params.keeping(|name, _| ["server", "environment", "to"].contains(&name));
        let has_more = if is_whole { found.hidden > 0 } else { all > 0 };
        let shown = found.findings.iter().take(if is_whole { usize::MAX } else { MAX_ON_OVERVIEW });
        Self {
            headline,
            more: has_more.then(|| {
                (
                    format!("See {} in full", plural(all as u64, "finding")),
                    request.link(Page::Findings, &unfiltered),
                )
            }),
            items: shown.map(|finding| item(request, finding)).collect(),
        }
    }
}
