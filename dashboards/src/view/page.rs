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

    /// A session, a trace or a gateway's log is shown whole.
    pub fn is_filtered(self) -> bool {
        !matches!(self, Self::Session | Self::Trace | Self::Gateway)
    }
}
