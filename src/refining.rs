//! Running the refine job from a command.

use anyhow::Result;
use uptake_query::{PlanSource, QueryEngine, build_all_rollups};
use uptake_refine::Refiner;
use uptake_schemas::{Table, Timestamp};
use uptake_store::Project;

use crate::output;

pub async fn stored_spans(project: &Project) -> Result<u64> {
    let catalog = project.catalog().await?;
    Ok(catalog
        .files
        .iter()
        .filter(|file| file.table == Table::Spans)
        .map(|file| file.rows as u64)
        .sum())
}

/// Refines the waiting spans, compacts the tables and builds their rollups, with a progress bar.
pub async fn refine_inbox(
    engine: &QueryEngine,
    project: &Project,
    refiner: &mut Refiner,
) -> Result<()> {
    let waiting = project.inbox().list().await?.iter().map(|file| file.spans as u64).sum();
    let bar = output::progress("refining", waiting, output::SPANS);
    refiner.drain(|spans| bar.inc(spans as u64)).await?;
    refiner.settle().await?;
    // A plan with a mistake, or a damaged file, is for the commands that need it to report.
    if let Ok(plan) = PlanSource::Default.load(project).await
        && let Err(error) =
            build_all_rollups(engine, project, plan.as_ref(), Timestamp::now()).await
        && error.damage().is_none()
    {
        tracing::warn!(%error, "cannot build rollups, so figures are slower");
    }
    Ok(())
}
