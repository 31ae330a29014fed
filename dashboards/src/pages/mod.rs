//! The dashboard's pages, one in each file.
//!
//! To add a page, add a [`Page`], a file whose `view` makes its [`View`], a line in [`view_of`], and its
//! place in the navigation.
//! The routes for HTML, CSV and JSON follow from the `Page`.

mod adoption;
mod answer;
mod arguments;
mod calls;
mod clients;
mod customers;
mod errors;
mod findings;
mod gateway;
mod overview;
pub(crate) mod projects;
mod quality;
mod readiness;
mod releases;
mod resources;
mod search;
mod serve;
mod session;
mod sessions;
pub(crate) mod settings;
mod sql;
mod start;
mod suggestions;
mod tenant;
mod tool;
mod tools;
mod trace;
mod writes;

use futures::FutureExt;
use futures::future::BoxFuture;
use uptake_query::QueryError;

use crate::view::{Page, PageRequest, View};
pub(crate) use gateway::{delete_run, upload};
pub(crate) use serve::{home, routes, run_sql};
pub(crate) use suggestions::{Correction, suggestions};

/// Runs the queries of the request's page.
fn view_of<'a>(request: &'a PageRequest<'a>) -> BoxFuture<'a, Result<View, QueryError>> {
    match request.page {
        Page::Overview => overview::view(request).boxed(),
        Page::Findings => findings::view(request).boxed(),
        Page::Customers => customers::view(request).boxed(),
        Page::Resources => resources::view(request).boxed(),
        Page::Arguments => arguments::view(request).boxed(),
        Page::Tools => tools::view(request).boxed(),
        Page::Tool => tool::view(request).boxed(),
        Page::Clients => clients::view(request).boxed(),
        Page::Adoption => adoption::view(request).boxed(),
        Page::Tenant => tenant::view(request).boxed(),
        Page::Errors => errors::view(request).boxed(),
        Page::Releases => releases::view(request).boxed(),
        Page::Sessions => sessions::view(request).boxed(),
        Page::Session => session::view(request).boxed(),
        Page::Trace => trace::view(request).boxed(),
        Page::Calls => calls::view(request).boxed(),
        Page::Writes => writes::view(request).boxed(),
        Page::Readiness => readiness::view(request).boxed(),
        Page::Gateway => gateway::view(request).boxed(),
        Page::Quality => quality::view(request).boxed(),
        Page::Sql => sql::view(request).boxed(),
    }
}
