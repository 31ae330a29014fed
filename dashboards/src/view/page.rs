//! The pages of the dashboard, and where each one is.

/// One page. Its name in snake case is its path, and its name in the API.
#[derive(Clone, Copy, PartialEq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Page {
    Overview,
    Findings,
    Tools,
    Tool,
    Clients,
    Adoption,
    Customers,
    Tenant,
    Resources,
    Errors,
    Arguments,
    Releases,
    Sessions,
    Session,
    Trace,
    Calls,
    Writes,
    Readiness,
    Gateway,
    Quality,
    Sql,
}

impl Page {
    pub fn title(self) -> &'static str {
        match self {
            Self::Overview => "Overview",
            Self::Findings => "Findings",
            Self::Customers => "Customers",
            Self::Resources => "Resources and prompts",
            Self::Arguments => "Arguments",
            Self::Tools => "Tools",
            Self::Tool => "One tool",
            Self::Clients => "Clients",
            Self::Adoption => "Adoption",
            Self::Tenant => "One tenant",
            Self::Errors => "Errors",
            Self::Releases => "Releases",
            Self::Sessions => "Sessions",
            Self::Session => "One session",
            Self::Trace => "One trace",
            Self::Calls => "Calls",
            Self::Writes => "Writes",
            Self::Readiness => "Readiness",
            Self::Gateway => "Gateway logs",
            Self::Quality => "Data quality",
            Self::Sql => "SQL",
        }
    }

    /// The page's path, after the project's.
    pub fn path(self) -> String {
        match self {
            Self::Overview => String::new(),
            Self::Trace => "/traces/{id}".into(),
            page => format!("/{page}"),
        }
    }

    /// The tab that it is under.
    pub fn tab(self) -> Self {
        match self {
            Self::Tool => Self::Tools,
            Self::Tenant => Self::Customers,
            Self::Session | Self::Trace => Self::Sessions,
            page => page,
        }
    }

    /// The parameter that says what the page is about.
    pub fn subject(self) -> Option<&'static str> {
        match self {
            Self::Tool => Some("tool"),
            Self::Tenant => Some("tenant"),
            Self::Session => Some("session"),
            Self::Trace => Some("trace"),
            _ => None,
        }
    }

    pub fn filtering(self) -> Filtering {
        match self {
            Self::Session | Self::Trace | Self::Gateway => Filtering::None,
            Self::Readiness | Self::Releases => Filtering::OfVerdicts,
            Self::Findings => Filtering::OfFindings,
            _ => Filtering::All,
        }
    }

    /// Whether the start of the range matters. The gate and the findings have windows of their own.
    pub fn has_range(self) -> bool {
        self.filtering() == Filtering::All || self == Self::Releases
    }

    /// Whether its charts mark the releases.
    pub fn marks_releases(self) -> bool {
        use Page::*;
        matches!(
            self,
            Overview | Tools | Tool | Clients | Adoption | Tenant | Errors | Writes | Resources
        )
    }
}

/// Which filters a page uses.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Filtering {
    All,
    OfVerdicts,
    OfFindings,
    /// A session, a trace or a gateway's log is shown whole.
    None,
}

impl Filtering {
    pub fn uses(self, filter: &str) -> bool {
        match self {
            Self::All => true,
            Self::OfVerdicts => matches!(filter, "server" | "environment" | "exclude_test"),
            Self::OfFindings => {
                Self::OfVerdicts.uses(filter)
                    || matches!(
                        filter,
                        "tool" | "client" | "tenant" | "server_version" | "failed_dependency"
                    )
            }
            Self::None => false,
        }
    }
}
