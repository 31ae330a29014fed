//! Runs a refine job, a rollup job and a [`Watch`] for each project that this refiner is
//! responsible for, including projects created later.

use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;
use uptake_query::{PlanSource, QUERY_STACK_BYTES, QueryEngine, RollupJob};
use uptake_refine::{Cadence, Refiner};
use uptake_schemas::{ProjectId, Timestamp};
use uptake_store::{Project, Share, Store};

use crate::watch::Watch;
use crate::webhook::Webhook;

const LOOK_EVERY: Duration = Duration::from_millis(500);
const BEATS_TO_MISS: u32 = 3;
const RESTART_AFTER: Duration = Duration::from_secs(10);

pub struct Jobs {
    pub store: Store,
    pub home: ProjectId,
    pub home_plan: PlanSource,
    pub webhooks: BTreeMap<ProjectId, Webhook>,
    pub watch_every: Duration,
    pub cadence: Cadence,
    /// How long another refiner may be silent before its projects are taken over. With `None`, this
    /// refiner takes every project at once.
    pub takeover: Option<Duration>,
    pub queries: Handle,
    pub engine: QueryEngine,
    /// Where the dashboard is, for links in alerts.
    pub site_url: Option<String>,
}

type Running = JoinSet<io::Result<()>>;

impl Jobs {
    /// Returns once every job has ended after `stop`, or one cannot be started.
    pub async fn run(self, stop: CancellationToken) -> io::Result<()> {
        let mut membership = self.takeover.map(|silence| self.store.membership(silence));
        let pause = self.takeover.map_or(LOOK_EVERY, |silence| silence / BEATS_TO_MISS);
        let mut share = Share::WHOLE;
        let mut own = BTreeMap::new();
        let mut running = Running::new();
        while !stop.is_cancelled() {
            if let Some(membership) = &mut membership {
                match membership.heartbeat().await {
                    Ok(new) => share = new,
                    Err(error) => tracing::error!(%error, "cannot tell which refiners are alive"),
                }
            }
            match self.store.projects().await {
                Ok(all) => self.take_on(share.of(&all).collect(), &mut own, &mut running, &stop),
                Err(error) => tracing::error!(%error, "cannot list the projects"),
            }
            while let Some(ended) = running.try_join_next() {
                ended??;
            }
            stop.run_until_cancelled(tokio::time::sleep(pause)).await;
        }
        if let Some(membership) = membership {
            // Otherwise the others only take over later.
            membership.leave().await.ok();
        }
        running.join_all().await.into_iter().collect()
    }

    fn take_on(
        &self,
        wanted: Vec<&Project>,
        own: &mut BTreeMap<ProjectId, (Project, CancellationToken)>,
        running: &mut Running,
        stop: &CancellationToken,
    ) {
        for (id, (project, stop)) in
            own.extract_if(.., |id, _| wanted.iter().all(|it| it.id() != id))
        {
            tracing::info!(project = %id, "leaving it to another refiner");
            project.meters.is_refined_here.store(false, Relaxed);
            stop.cancel();
        }
        for project in wanted {
            own.entry(project.id().clone()).or_insert_with(|| {
                if self.takeover.is_some() {
                    tracing::info!(project = %project.id(), "refining");
                }
                let stop = stop.child_token();
                project.meters.is_refined_here.store(true, Relaxed);
                self.start(project, running, &stop);
                self.watch(project.clone(), stop.clone());
                (project.clone(), stop)
            });
        }
    }

    fn start(&self, project: &Project, running: &mut Running, stop: &CancellationToken) {
        let (cadence, own, its_stop) = (self.cadence, project.clone(), stop.clone());
        let refine =
            move || Refiner::new(own.clone(), Timestamp::now).run(cadence, its_stop.clone());
        running.spawn(keep_running("refine", project.clone(), stop.clone(), refine));

        let job = RollupJob::new(self.engine.clone(), project.clone(), self.plan_of(project));
        let its_stop = stop.clone();
        let roll_up = move || its_stop.clone().run_until_cancelled_owned(job.clone().run(cadence));
        running.spawn(keep_running("rollup", project.clone(), stop.clone(), roll_up));
    }

    fn plan_of(&self, project: &Project) -> PlanSource {
        if *project.id() == self.home { self.home_plan.clone() } else { PlanSource::Stored }
    }

    fn watch(&self, project: Project, stop: CancellationToken) {
        let plan = self.plan_of(&project);
        let span = tracing::warn_span!("watch", project = %project.id());
        let webhook = self.webhooks.get(project.id()).cloned();
        let watch = Watch {
            project,
            plan,
            webhook,
            pause: self.watch_every,
            engine: self.engine.clone(),
            site_url: self.site_url.clone(),
        }
        .run();
        self.queries.spawn(stop.run_until_cancelled_owned(watch).instrument(span));
    }
}

/// Runs one of a project's jobs on a thread of its own, since it is CPU-bound for long stretches.
/// The job is restarted after a crash, so that one project's data cannot stop the server.
async fn keep_running<F: Future>(
    name: &'static str,
    project: Project,
    stop: CancellationToken,
    job: impl Fn() -> F + Clone + Send + 'static,
) -> io::Result<()> {
    loop {
        let (runtime, job) = (Handle::current(), job.clone());
        let (done, finished) = oneshot::channel();
        std::thread::Builder::new().name(name.into()).stack_size(QUERY_STACK_BYTES).spawn(
            move || {
                runtime.block_on(job());
                done.send(())
            },
        )?;
        if finished.await.is_ok() {
            return Ok(());
        }
        project.meters.refine_failures.fetch_add(1, Relaxed);
        tracing::error!(project = %project.id(), "the {name} job crashed, which is a bug in Uptake");
        stop.run_until_cancelled(tokio::time::sleep(RESTART_AFTER)).await;
    }
}
