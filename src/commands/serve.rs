//! `uptake serve` runs the server.

use anyhow::Result;
use uptake_query::PlanSource;
use uptake_server::{Arguments, Data, Listeners, Server};

use crate::logging::announce;
use crate::options::{Options, author};

/// Binds the ports, and only then creates the data directory.
pub async fn open_server(
    options: &Options,
    arguments: Arguments,
    home_plan: PlanSource,
) -> Result<Server> {
    let listeners = Listeners::bind(arguments, options.config()?).await?;
    let data = Data {
        store: options.create_store().await?,
        location: options.data.clone(),
        engine: options.engine()?.clone(),
        home: options.project(),
        home_plan,
        author: author(),
    };
    Server::new(listeners, data).await
}

pub async fn run(options: &Options, arguments: Arguments) -> Result<()> {
    let server = open_server(options, arguments, options.plan_source()).await?;
    if server.store.project(&options.project()).metadata().await.is_ok_and(|it| it.simulated) {
        tracing::warn!(
            "this project holds the demo's simulated data; use another --data for real spans"
        );
    }
    server.serve(announce).await
}
