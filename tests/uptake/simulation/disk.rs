//! An object store on a make-believe disk. It puts by the real disk's own steps, and any operation may
//! stall, fail, fail after it was applied, or be applied after it failed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path as Place, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Poll;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::*;
use rand::Rng;
use rand_chacha::ChaCha8Rng;
use uptake_store::{Step, steps_of_a_put};

/// A safeguard to leave out, to show that the simulation would notice.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    None,
    NoFileSync,
    NoDirectorySync,
    /// A put replaces a file of the same name, so a commit cannot lose a race.
    NoCommitCheck,
}

/// A file's number, or `None` for a directory.
type Entry = Option<usize>;

struct File {
    bytes: Bytes,
    is_synced: bool,
    modified: chrono::DateTime<chrono::Utc>,
}

pub struct State {
    pub random: ChaCha8Rng,
    /// The chance of each kind of fault.
    pub faults: f64,
    /// Puts whose callers have been told that they failed.
    pub late: Vec<BoxFuture<'static, ()>>,
    flaw: Flaw,
    seen: BTreeMap<PathBuf, Entry>,
    durable: BTreeMap<PathBuf, Entry>,
    files: Vec<File>,
}

impl State {
    /// As the kernel does by itself within a minute.
    pub fn write_back(&mut self) {
        self.durable = self.seen.clone();
        self.files.iter_mut().for_each(|file| file.is_synced = true);
    }

    /// Each change that was not synced may or may not have reached the disk.
    pub fn cut_the_power(&mut self) {
        let names: BTreeSet<_> = self.seen.keys().chain(self.durable.keys()).cloned().collect();
        let mut left = BTreeMap::new();
        for name in names {
            let entry =
                if self.random.random() { self.seen.get(&name) } else { self.durable.get(&name) };
            let has_parent = name.parent().is_some_and(|it| it == "/" || left.contains_key(it));
            left.extend(entry.filter(|_| has_parent).map(|&entry| (name, entry)));
        }
        for file in self.files.iter_mut().filter(|it| !it.is_synced) {
            file.bytes.truncate(file.bytes.len() / 2);
        }
        (self.seen, self.late) = (left, Vec::new());
        self.write_back();
    }

    fn apply(&mut self, step: &Step, file: usize) -> Result<()> {
        match *step {
            Step::MakeDirectory(place) => self
                .seen
                .extend(place.ancestors().filter(|it| *it != "/").map(|it| (it.into(), None))),
            Step::SyncDirectory(place) if self.flaw != Flaw::NoDirectorySync => {
                self.durable.retain(|name, _| name.parent() != Some(place));
                self.durable.extend(
                    self.seen
                        .iter()
                        .filter(|it| it.0.parent() == Some(place))
                        .map(|(name, entry)| (name.clone(), *entry)),
                );
            }
            Step::SyncFile if self.flaw != Flaw::NoFileSync => self.files[file].is_synced = true,
            Step::Link(place)
                if self.seen.contains_key(place) && self.flaw != Flaw::NoCommitCheck =>
            {
                return Err(Error::AlreadyExists {
                    path: place.display().to_string(),
                    source: "it exists".into(),
                });
            }
            Step::Link(place) => drop(self.seen.insert(place.into(), Some(file))),
            Step::Write | Step::SyncFile | Step::SyncDirectory(_) => {}
        }
        Ok(())
    }
}

#[derive(Clone)]
pub struct Disk(Arc<Mutex<State>>);

pub async fn pause(turns: u32) {
    let mut left = turns;
    std::future::poll_fn(|context| {
        left.checked_sub(1).map_or(Poll::Ready(()), |fewer| {
            left = fewer;
            context.waker().wake_by_ref();
            Poll::Pending
        })
    })
    .await;
}

fn place(path: &Path) -> PathBuf {
    Place::new("/").join(path.as_ref())
}

fn fault() -> Error {
    Error::Generic { store: "simulation", source: "an injected fault".into() }
}

impl Disk {
    pub fn new(random: ChaCha8Rng, faults: f64, flaw: Flaw) -> Self {
        let (seen, durable, files, late) = Default::default();
        Self(Arc::new(Mutex::new(State { random, faults, late, flaw, seen, durable, files })))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    fn strikes(&self) -> bool {
        let state = &mut *self.state();
        state.random.random_bool(state.faults)
    }

    /// Around every effect: others get a turn, or many, and then it may fail.
    async fn hazard(&self) -> Result<()> {
        let turns = if self.strikes() { self.state().random.random_range(1..300) } else { 1 };
        pause(turns).await;
        if self.strikes() { Err(fault()) } else { Ok(()) }
    }

    async fn create(self, target: PathBuf, bytes: Bytes) -> Result<()> {
        let file = {
            let files = &mut self.state().files;
            files.push(File { bytes, is_synced: false, modified: super::now().to_utc() });
            files.len() - 1
        };
        for step in steps_of_a_put(Place::new("/"), &target, false) {
            self.hazard().await?;
            self.state().apply(&step, file)?;
        }
        self.hazard().await
    }
}

impl std::fmt::Debug for Disk {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Disk")
    }
}

impl std::fmt::Display for Disk {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Debug::fmt(self, formatter)
    }
}

#[async_trait]
impl ObjectStore for Disk {
    async fn put_opts(&self, path: &Path, data: PutPayload, _: PutOptions) -> Result<PutResult> {
        let creating = self.clone().create(place(path), data.into());
        if self.strikes() {
            self.state().late.push(creating.map(drop).boxed());
            return Err(fault());
        }
        creating.await.map(|()| PutResult { e_tag: None, version: None })
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.hazard().await?;
        let found = {
            let state = self.state();
            state
                .seen
                .get(&place(path))
                .copied()
                .flatten()
                .map(|file| state.files[file].bytes.clone())
        };
        let alone = InMemory::new();
        if let Some(bytes) = found {
            alone.put(path, bytes.into()).await?;
        }
        self.hazard().await?;
        alone.get_opts(path, options).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let delete = async |disk: Self, path: Path| {
            disk.hazard().await?;
            disk.state().seen.remove(&place(&path));
            disk.hazard().await.map(|()| path)
        };
        let disk = self.clone();
        paths.and_then(move |path| delete(disk.clone(), path)).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (disk, prefix) = (self.clone(), place(prefix.unwrap()));
        let listing = async move {
            disk.hazard().await?;
            let found: Vec<_> = {
                let state = disk.state();
                let files = state
                    .seen
                    .iter()
                    .filter(|it| it.0.starts_with(&prefix))
                    .filter_map(|(name, entry)| Some((name, &state.files[(*entry)?])));
                let about = |(name, file): (&PathBuf, &File)| {
                    let (location, size) = (name.to_str().unwrap().into(), file.bytes.len() as u64);
                    Ok(ObjectMeta {
                        location,
                        last_modified: file.modified,
                        size,
                        e_tag: None,
                        version: None,
                    })
                };
                files.map(about).collect()
            };
            disk.hazard().await.map(|()| futures::stream::iter(found))
        };
        futures::stream::once(listing).try_flatten().boxed()
    }

    async fn list_with_delimiter(&self, _: Option<&Path>) -> Result<ListResult> {
        unreachable!("one project lists no folders")
    }

    async fn put_multipart_opts(
        &self,
        _: &Path,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        unreachable!("files are only ever created whole")
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        unreachable!("files are only ever created whole")
    }
}
