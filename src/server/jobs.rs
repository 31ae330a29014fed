//! A refine job and a watch for each project, also for one that is created later.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;
use uptake_analytics::{PlanSource, QUERY_STACK_BYTES, Tallier};
use uptake_refine::Refiner;
use uptake_schemas::{ProjectId, Timestamp};
use uptake_store::{Project, Store};

use super::watch::Watch;

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// So that a sender of bad spans cannot flood the project's log.
const REJECTIONS_EVERY: Duration = Duration::from_secs(30);

pub struct Jobs {
    pub store: Store,
    pub home: ProjectId,
    pub home_plan: PlanSource,
    pub webhooks: BTreeMap<ProjectId, String>,
    pub watch_every: Duration,
    pub queries: Handle,
}

impl Jobs {
    /// Returns once every refine job has ended after `stop`, or one has crashed.
    pub async fn run(self, stop: CancellationToken) -> io::Result<()> {
        let (mut started, mut refiners) = (BTreeSet::new(), JoinSet::new());
        while !stop.is_cancelled() {
            let projects = self.store.projects().await;
            let projects =
                projects.inspect_err(|error| tracing::error!(%error, "cannot list the projects"));
            for project in
                projects.into_iter().flatten().filter(|it| started.insert(it.id().clone()))
            {
                refiners.spawn(refine(project.clone(), self.plan_of(&project), stop.clone()));
                refiners.spawn(keep_rejections(project.clone(), stop.clone()));
                self.watch(project);
            }
            if let Some(ended) = refiners.try_join_next() {
                ended??;
            }
            stop.run_until_cancelled(tokio::time::sleep(LOOK_EVERY)).await;
        }
        refiners.join_all().await.into_iter().collect()
    }

    fn plan_of(&self, project: &Project) -> PlanSource {
        if *project.id() == self.home { self.home_plan.clone() } else { PlanSource::Stored }
    }

    fn watch(&self, project: Project) {
        let plan = self.plan_of(&project);
        let span = tracing::warn_span!("watch", project = %project.id());
        let webhook = self.webhooks.get(project.id()).cloned();
        self.queries.spawn(
            Watch { project, plan, webhook, pause: self.watch_every }.run().instrument(span),
        );
    }
}

async fn keep_rejections(project: Project, stop: CancellationToken) -> io::Result<()> {
    loop {
        let pause = tokio::time::sleep(REJECTIONS_EVERY);
        let is_last = stop.run_until_cancelled(pause).await.is_none();
        if let Err(error) = project.store_rejections(chrono::Utc::now().date_naive()).await {
            tracing::error!(%error, "cannot store the count of rejected spans");
        }
        if is_last {
            return Ok(());
        }
    }
}

/// A pass computes for long stretches, so it gets a thread of its own.
async fn refine(project: Project, plan: PlanSource, stop: CancellationToken) -> io::Result<()> {
    let crash = io::Error::other(format!("the refine job of `{}` crashed", project.id()));
    let (runtime, (done, finished)) = (Handle::current(), tokio::sync::oneshot::channel());
    std::thread::Builder::new().name("refine".into()).stack_size(QUERY_STACK_BYTES).spawn(move || {
        let mut tallier = Tallier::new(project.clone(), plan);
        let tally = async || {
            if let Err(error) = tallier.take_turn().await {
                tracing::warn!(project = %project.id(), %error, "cannot tally calls, so figures are slower");
            }
        };
        runtime.block_on(Refiner::new(project.clone(), Timestamp::now).run(stop, tally));
        done.send(())
    })?;
    finished.await.map_err(|_| crash)
}
