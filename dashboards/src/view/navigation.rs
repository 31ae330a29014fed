//! The list of pages, grouped by the question that they answer.

use super::page::Page;
use super::request::PageRequest;

const GROUPS: [(&str, &[Page]); 6] = [
    ("", &[Page::Overview, Page::Findings]),
    ("Who uses it?", &[Page::Adoption, Page::Customers, Page::Clients]),
    ("What do they use?", &[Page::Tools, Page::Resources, Page::Writes]),
    ("What goes wrong?", &[Page::Errors, Page::Arguments, Page::Sessions, Page::Calls]),
    ("Can we ship?", &[Page::Releases, Page::Readiness]),
    ("Is the data right?", &[Page::Quality, Page::Gateway, Page::Sql]),
];

pub(crate) struct Link {
    pub text: String,
    pub href: String,
    pub is_current: bool,
}

/// Each question, with the links to its pages. They keep the filters, except that the list of tools or of
/// customers is never narrowed to one.
pub(super) fn navigation(request: &PageRequest) -> Vec<(&'static str, Vec<Link>)> {
    let link = |&page: &Page| {
        let is_listed = |name: &str| {
            matches!((page, name), (Page::Tools, "tool") | (Page::Customers, "tenant"))
        };
        Link {
            text: page.title().into(),
            href: request.link(page, &request.params.main().keeping(|name, _| !is_listed(name))),
            is_current: page == request.page.tab(),
        }
    };
    GROUPS.map(|(question, pages)| (question, pages.iter().map(link).collect())).into()
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use super::*;

    #[test]
    fn every_page_is_under_a_question() {
        for page in Page::VARIANTS {
            assert!(GROUPS.iter().any(|(_, pages)| pages.contains(&page.tab())), "{page}");
        }
    }
}
