//! Senders, two refine jobs, a reader and clean-up race over a faulty disk, on one thread and in a seeded
//! order, and are killed at random. `UPTAKE_SEEDS=1000` runs more schedules.

mod disk;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::Duration;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use prost::Message;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use uptake_collector::{Collector, Settings};
use uptake_otlp::Encoding;
use uptake_refine::{RefineError, Refiner, read_acknowledged};
use uptake_schemas::{Call, Interval, PackedSpans, Row, Span, SpanId, Timestamp};
use uptake_simulate::{Emitter, Simulator, Visit, request};
use uptake_store::{Project, StoreError, TableSnapshot, Transaction};

use crate::arrival_order::seeds;
use crate::spans::*;
use disk::{Disk, Flaw, pause};

const BATCHES: usize = 10;
const ACTORS: usize = 6;
const MAX_TURNS: usize = 200_000;

thread_local!(static NOW: Cell<Timestamp> = Cell::new(Timestamp(nanos(NOON) as i64)));

fn now() -> Timestamp {
    NOW.get()
}

fn finish<T>(work: impl Future<Output = T>) -> T {
    let mut work = std::pin::pin!(work);
    std::iter::repeat_with(|| work.as_mut().now_or_never()).flatten().next().unwrap()
}

/// The calls and the spans, in no order of their files.
async fn tables(project: &Project) -> Result<(Vec<String>, Vec<Span>), RefineError> {
    async fn rows<R: Row>(tables: &TableSnapshot) -> Result<Vec<R>, StoreError> {
        let mut rows = Vec::new();
        for file in tables.files(R::TABLE) {
            rows.extend(tables.read(file, None).await?);
        }
        Ok(rows)
    }
    let tables = read_acknowledged(project).await?;
    if let Some(damage) = tables.damaged.first() {
        return Err(damage.error().into());
    }
    let (mut calls, mut spans) = (
        Vec::from_iter(rows::<Call>(&tables).await?.iter().map(|it| format!("{it:?}"))),
        rows(&tables).await?,
    );
    calls.sort_unstable();
    spans.sort_unstable();
    Ok((calls, spans))
}

struct World {
    disk: Disk,
    batches: Vec<(PackedSpans, Vec<SpanId>)>,
    acknowledged: RefCell<BTreeSet<usize>>,
    breach: RefCell<Option<String>>,
}

#[tokio::main(flavor = "current_thread")]
async fn traffic(seed: u64, random: &mut ChaCha8Rng) -> Vec<(PackedSpans, Vec<SpanId>)> {
    let mut simulator = Simulator::new(seed);
    let visit = |(user, &emitter)| {
        simulator.visit(&Visit {
            emitter,
            ..Visit::new(nanos(NOON) + u64::from(user) * 300 * MINUTE, user, 2)
        })
    };
    let mut spans: Vec<_> = (0..).zip(&Emitter::ALL).flat_map(visit).collect();
    spans.shuffle(random);
    let collector = Collector::start(&Project::in_memory(), &Settings::default()).await.unwrap();
    let encode = |spans: &[_]| {
        let message = request(spans.to_vec()).encode_to_vec().into();
        let packed = collector.decoder().decode(message, Encoding::Protobuf).unwrap().spans;
        (packed.clone(), packed.into_spans().iter().map(|it| it.span_id).collect())
    };
    spans.chunks(spans.len().div_ceil(BATCHES)).map(encode).collect()
}

impl World {
    /// As a new process has it, knowing nothing.
    fn project(&self) -> Project {
        Project::new(Arc::new(self.disk.clone()), &Default::default())
    }

    fn roll(&self, sides: u32) -> u32 {
        self.disk.state().random.random_range(0..sides)
    }

    async fn send(&self, half: usize) {
        let project = self.project();
        for (number, (batch, _)) in self.batches.iter().enumerate().skip(half).step_by(2) {
            while !self.acknowledged.borrow().contains(&number) {
                pause(self.roll(300)).await;
                if project.inbox().put(batch.clone()).await.is_ok() {
                    self.acknowledged.borrow_mut().insert(number);
                }
            }
        }
    }

    async fn refine(&self) {
        let mut refiner = Refiner::new(self.project(), now);
        loop {
            let _ = match self.roll(20) {
                0 => refiner.rebuild(Interval::ALL, |_| {}, |_| {}).await,
                1 => {
                    refiner
                        .rebuild(Interval::at(Timestamp(nanos(NOON) as i64)), |_| {}, |_| {})
                        .await
                }
                2..5 => refiner.settle().await,
                _ => refiner.pass().await.map(drop),
            };
        }
    }

    /// Its empty commits take the log past checkpoints, so that old entries are deleted.
    async fn clean_up(&self) {
        let project = self.project();
        loop {
            pause(self.roll(200)).await;
            let _ = if self.roll(4) == 0 {
                project.purge(now()).await
            } else {
                project.gc_orphans(now()).await
            };
            let Ok(mut transaction) = Transaction::begin(&project).await else { continue };
            while self.roll(30) > 0 && transaction.commit(now()).await.is_ok() {}
        }
    }

    /// It may fail, but it may never see too little or too much. Nor may a backup hold either.
    async fn read(&self) {
        loop {
            let (mut project, promised) = (self.project(), self.acknowledged.borrow().clone());
            if self.roll(4) == 0 {
                let copy = Project::in_memory();
                let Ok(()) = project.back_up(&copy, |_| {}).await else { continue };
                project = copy;
            }
            if let Ok((_, spans)) = tables(&project).await {
                let ids: BTreeSet<_> = spans.iter().map(|it| it.span_id).collect();
                if ids.len() != spans.len()
                    || promised
                        .iter()
                        .flat_map(|&it| &self.batches[it].1)
                        .any(|id| !ids.contains(id))
                {
                    self.breach.replace(Some("a reader saw a span twice, or missed one".into()));
                }
            }
            pause(self.roll(400)).await;
        }
    }

    fn actor(&self, number: usize) -> LocalBoxFuture<'_, ()> {
        match number {
            0 | 1 => self.send(number).then(|()| std::future::pending()).boxed_local(),
            2 | 3 => self.refine().boxed_local(),
            4 => self.clean_up().boxed_local(),
            _ => self.read().boxed_local(),
        }
    }

    fn race(&self) {
        let start_all = || Vec::from_iter((0..ACTORS).map(|it| self.actor(it)));
        let (mut actors, context) = (start_all(), &mut Context::from_waker(Waker::noop()));
        for _ in
            (0..MAX_TURNS).take_while(|_| self.acknowledged.borrow().len() < self.batches.len())
        {
            let chosen = self.roll(ACTORS as u32 + 1) as usize;
            match self.roll(6000) {
                0 => {
                    actors = start_all();
                    self.disk.state().cut_the_power();
                    NOW.set(now() + Duration::from_hours(25) * self.roll(2));
                }
                1 => {
                    self.disk.state().write_back();
                    NOW.set(now() + Duration::from_mins(11));
                }
                2..6 if chosen < ACTORS => actors[chosen] = self.actor(chosen),
                _ if chosen < ACTORS => _ = actors[chosen].poll_unpin(context),
                _ => {
                    let mut late = std::mem::take(&mut self.disk.state().late);
                    late.retain_mut(|put| put.poll_unpin(context).is_pending());
                    self.disk.state().late = late;
                }
            }
        }
    }

    async fn judge(&self) -> Result<(), Box<dyn std::error::Error>> {
        let (expected, project) = (Project::in_memory(), self.project());
        for (batch, _) in &self.batches {
            expected.inbox().put(batch.clone()).await?;
        }
        let (expected, mut refiner) =
            (tables(&expected).await?, Refiner::new(project.clone(), now));
        let compare = async |when: &str| -> Result<(), Box<dyn std::error::Error>> {
            (tables(&project).await? == expected)
                .then_some(())
                .ok_or(format!("the tables differ {when}").into())
        };
        compare("after the last power cut").await?;
        refiner.drain(|_| {}).await?;
        compare("once refined").await?;
        refiner.rebuild(Interval::ALL, |_| {}, |_| {}).await?;
        compare("once rebuilt").await?;
        let faults = project.verify(|_| {}).await?.faults.into_iter().map(|it| it.to_string());
        self.breach.take().into_iter().chain(faults).next().map_or(Ok(()), |it| Err(it.into()))
    }
}

fn run(seed: u64, flaw: Flaw) -> Result<(), String> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let (batches, faults) =
        (traffic(seed, &mut random), [0.0, 0.002, 0.01, 0.03][seed as usize % 4]);
    let world = World {
        disk: Disk::new(random, faults, flaw),
        batches,
        acknowledged: RefCell::default(),
        breach: RefCell::default(),
    };
    world.race();
    world.disk.state().cut_the_power();
    world.disk.state().faults = 0.0;
    finish(world.judge()).map_err(|error| format!("seed {seed}: {error}"))
}

#[test]
fn what_was_acknowledged_is_there_once_whatever_fails() {
    assert_eq!(seeds(24).try_for_each(|seed| run(seed, Flaw::None)), Ok(()));
}

#[test]
fn without_a_sync_or_the_commit_check_it_would_not_be() {
    for flaw in [Flaw::NoFileSync, Flaw::NoDirectorySync, Flaw::NoCommitCheck] {
        assert!(
            (0..200)
                .any(|seed| run(seed, flaw).inspect_err(|it| println!("{flaw:?}: {it}")).is_err()),
            "{flaw:?}"
        );
    }
}
