//! The dashboard. To add a page, add a file that makes its [`View`], and a [`Page`].

mod adoption;
mod calls;
mod clients;
mod errors;
mod gateway;
mod overview;
mod quality;
mod readiness;
mod serve;
mod session;
mod sessions;
mod sql;
mod tenant;
mod tool;
mod tools;
mod trace;
mod writes;

use std::pin::Pin;

use uptake_analytics::{Figures, QueryError, note_on_sampling};

use crate::view::{PageRequest, View, figure, known, share};
pub(crate) use gateway::upload;
pub(crate) use serve::{home, routes};

#[derive(Clone, Copy, PartialEq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Page {
    Overview,
    Tools,
    Tool,
    Clients,
    Adoption,
    Tenant,
    Errors,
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

type Viewed = Result<View, QueryError>;

impl Page {
    pub fn title(self) -> &'static str {
        match self {
            Self::Overview => "Overview",
            Self::Tools => "Tools",
            Self::Tool => "One tool",
            Self::Clients => "Clients",
            Self::Adoption => "Adoption",
            Self::Tenant => "One tenant",
            Self::Errors => "Errors",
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

    /// After the project's.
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
            Self::Tenant => Self::Adoption,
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

    fn view<'a>(
        self,
        request: &'a PageRequest<'a>,
    ) -> Pin<Box<dyn Future<Output = Viewed> + Send + 'a>> {
        match self {
            Self::Overview => Box::pin(overview::view(request)),
            Self::Tools => Box::pin(tools::view(request)),
            Self::Tool => Box::pin(tool::view(request)),
            Self::Clients => Box::pin(clients::view(request)),
            Self::Adoption => Box::pin(adoption::view(request)),
            Self::Tenant => Box::pin(tenant::view(request)),
            Self::Errors => Box::pin(errors::view(request)),
            Self::Sessions => Box::pin(sessions::view(request)),
            Self::Session => Box::pin(session::view(request)),
            Self::Trace => Box::pin(trace::view(request)),
            Self::Calls => Box::pin(calls::view(request)),
            Self::Writes => Box::pin(writes::view(request)),
            Self::Readiness => Box::pin(readiness::view(request)),
            Self::Gateway => Box::pin(gateway::view(request)),
            Self::Quality => Box::pin(quality::view(request)),
            Self::Sql => Box::pin(sql::view(request)),
        }
    }
}

impl PageRequest<'_> {
    /// The value of the page's subject.
    fn subject(&self) -> Result<&str, QueryError> {
        let name = self.page.subject().unwrap_or_default();
        self.value(name).ok_or_else(|| {
            QueryError::InvalidRequest(format!("this page needs `{name}` in its URL"))
        })
    }

    fn thresholds(&self) -> uptake_schemas::Thresholds {
        self.snapshot.plan.as_ref().map(|plan| plan.thresholds.clone()).unwrap_or_default()
    }

    /// A view with these figures as its tiles, and with what every page must say of its calls. The totals
    /// have no other distinct counts or percentiles.
    async fn begin(&self, tiles: &[&str]) -> Result<(View, Figures), QueryError> {
        let (totals, mut view) =
            (self.selection.showing(tiles).totals().await?, View::new(self.page.title()));
        if totals.calls == 0 {
            let unmatched =
                "No call matches this range and these filters. Choose All, or remove a filter.";
            view.notes.push(self.selection.why_empty(0).await?.unwrap_or(unmatched.into()));
        }
        view.notes.extend(note_on_sampling(&totals));
        view.notes.extend(self.selection.note_on_future_calls(self.now).await?);
        let is_bound = totals.calls_with_errors_visible < totals.calls;
        let tile = |&key: &&str| match key {
            "calls" if totals.estimated => figure(key).headed("Calls, estimated"),
            "error_rate" => (figure(key).against(self.thresholds().error_rate))
                .headed(if is_bound { "Error rate, at least" } else { "Error rate" }),
            "p50_ms" | "p95_ms" | "p99_ms" => {
                figure(key).headed(&format!("Latency, {}", &key[..3]))
            }
            _ => figure(key),
        };
        (view.tiles, view.figures) = (tiles.iter().map(tile).collect(), known(&totals));
        Ok((view, totals))
    }

    /// Says how much of these figures the gate and the report leave out.
    async fn note_unreal(&self, view: &mut View, calls: u64) -> Result<(), QueryError> {
        let counts = self.selection.unreal().await?;
        for (key, filter, what) in [
            ("test", "audience", "are test traffic. Filter can leave it out"),
            (
                "elsewhere",
                "environment",
                "are from outside the plan's environments. Filter can choose one",
            ),
        ] {
            let some =
                counts[key].as_u64().filter(|&it| it > 0 && self.params.get(filter).is_none());
            view.notes.extend(some.map(|it| {
                format!(
                    "{} of these calls {what}, as the report's figures do.",
                    share(Some(it as f64 / calls as f64))
                )
            }));
        }
        Ok(())
    }

    /// Adds the period before to the tiles.
    async fn compare(&self, view: &mut View) -> Result<(), QueryError> {
        if let Some([from, to]) = self.previous().await? {
            let tiles = Vec::from_iter(view.tiles.iter().map(|tile| tile.key.as_str()));
            let earlier = self.selection.during(Some(from), Some(to))?.showing(&tiles);
            view.previous = Some(known(earlier.totals().await?));
            view.previous_range = Some([from, to]);
        }
        Ok(())
    }
}
