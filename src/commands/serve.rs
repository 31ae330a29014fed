use anyhow::Result;

use crate::options::Options;
use crate::server::{Arguments, Server};

pub async fn run(options: &Options, arguments: Arguments) -> Result<()> {
    let server = Server::bind(options, arguments, options.plan_source()).await?;
    if server.store.project(&options.project()).metadata().await.is_ok_and(|it| it.simulated) {
        tracing::warn!(
            "this project holds the demo's simulated data; give real data another --data"
        );
    }
    server.serve().await
}
