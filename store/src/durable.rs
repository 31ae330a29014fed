//! An object store on local disk whose puts survive a power cut, and whose reads detect damage.
//!
//! `LocalFileSystem` never syncs, and a sync after its put is too late: the name could reach the
//! disk before the bytes.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::ops::Range;
use std::path::{Path as Place, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use quick_cache::sync::Cache;

use crate::directory::open_directory;
use crate::error::create_only;
use crate::layout::STAGING;
use crate::page_cache::read_if_cached;
use crate::{StoreError, checksum};

const FILES_REMEMBERED: usize = 100_000;

/// One system call of a put. Steps are data so that the power-cut simulation runs the same ones.
#[derive(Debug)]
pub enum Step<'a> {
    MakeDirectory(&'a Place),
    SyncDirectory(&'a Place),
    /// Writes to a staging file, which readers cannot see.
    Write,
    SyncFile,
    /// Links the staging file to its final name. Fails if the name is taken.
    Link(&'a Place),
}

/// Lists the steps that create `target` durably. Set `is_known` only if this process has already
/// put a file in the directory, because another process may have created it without syncing.
pub fn steps_of_a_put<'a>(root: &Place, target: &'a Place, is_known: bool) -> Vec<Step<'a>> {
    let (directory, mut steps) = (target.parent().unwrap_or(target), Vec::new());
    if !is_known {
        steps.push(Step::MakeDirectory(directory));
        steps.extend(
            directory
                .ancestors()
                .skip(1)
                .take_while(|it| it.starts_with(root))
                .map(Step::SyncDirectory),
        );
    }
    steps.extend([Step::Write, Step::SyncFile, Step::Link(target), Step::SyncDirectory(directory)]);
    steps
}

#[derive(Debug)]
pub(crate) struct DurableDisk {
    inner: LocalFileSystem,
    disk: Arc<Disk>,
}

#[derive(Debug)]
struct Disk {
    root: PathBuf,
    known: Mutex<HashSet<PathBuf>>,
    /// The size and modification time of each file when its checksum was last verified.
    verified: Cache<Path, (u64, SystemTime)>,
}

impl DurableDisk {
    pub fn open(root: &Place) -> Result<Self> {
        let inner = LocalFileSystem::new_with_prefix(root)?;
        let root = root.canonicalize().map_err(disk_error)?;
        Ok(Self {
            inner,
            disk: Arc::new(Disk {
                root,
                known: Mutex::default(),
                verified: Cache::new(FILES_REMEMBERED),
            }),
        })
    }

    /// Reads on this thread, if the file has been verified and the ranges are in memory.
    fn read_without_waiting(&self, path: &Path, ranges: &[Range<u64>]) -> Option<Vec<Bytes>> {
        let verified = self.disk.verified.get(path)?;
        let file = File::open(self.inner.path_to_filesystem(path).ok()?).ok()?;
        let about = file.metadata().ok()?;
        let is_unchanged = (about.len(), about.modified().ok()?) == verified;
        let is_inside = ranges.iter().all(|range| range.end <= about.len());
        (is_unchanged && is_inside).then(|| read_if_cached(&file, ranges))?
    }

    /// Verifies the whole file before a part of it is read. The result is cached until the file
    /// changes.
    async fn verify_checksum(&self, path: &Path) -> Result<()> {
        let (place, disk, path) =
            (self.inner.path_to_filesystem(path)?, self.disk.clone(), path.clone());
        tokio::task::spawn_blocking(move || match disk.verify_checksum(&path, &place) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Err(StoreError::missing(&path).into())
            }
            result => Ok(result.map_err(disk_error)??),
        })
        .await?
    }
}

impl Disk {
    fn create(&self, target: &Place, payload: &PutPayload) -> io::Result<()> {
        let (directory, staging) = (target.parent().unwrap_or(&self.root), self.root.join(STAGING));
        let known = || self.known.lock().expect("no holder panics");
        let is_known = known().contains(directory) && directory.is_dir();
        fs::create_dir_all(&staging)?;
        let mut staged =
            tempfile::Builder::new().make_in(staging, |path| File::create_new(path))?;
        for step in steps_of_a_put(&self.root, target, is_known) {
            match step {
                Step::MakeDirectory(directory) => fs::create_dir_all(directory)?,
                Step::SyncDirectory(directory) => open_directory(directory)?.sync_all()?,
                Step::Write => payload.iter().try_for_each(|chunk| staged.write_all(chunk))?,
                Step::SyncFile => staged.as_file().sync_all()?,
                Step::Link(target) => fs::hard_link(staged.path(), target)?,
            }
        }
        known().insert(directory.to_owned());
        Ok(())
    }

    fn verify_checksum(&self, path: &Path, place: &Place) -> io::Result<Result<(), StoreError>> {
        let about = place.metadata()?;
        let state = (about.len(), about.modified()?);
        if self.verified.get(path) == Some(state) {
            return Ok(Ok(()));
        }
        let (mut file, mut hasher) =
            (BufReader::with_capacity(256 << 10, File::open(place)?), flate2::Crc::new());
        while let chunk @ [_, ..] = file.fill_buf()? {
            hasher.update(chunk);
            let read = chunk.len();
            file.consume(read);
        }
        Ok(checksum::check(path, hasher.sum())
            .inspect(|()| self.verified.insert(path.clone(), state)))
    }
}

fn disk_error(error: io::Error) -> Error {
    Error::Generic { store: "disk", source: error.into() }
}

impl std::fmt::Display for DurableDisk {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.disk.root.display().fmt(formatter)
    }
}

#[async_trait]
impl ObjectStore for DurableDisk {
    async fn put_opts(&self, path: &Path, data: PutPayload, opts: PutOptions) -> Result<PutResult> {
        if opts.mode != PutMode::Create {
            return Err(create_only());
        }
        let (target, disk) = (self.inner.path_to_filesystem(path)?, self.disk.clone());
        match tokio::task::spawn_blocking(move || disk.create(&target, &data)).await? {
            Ok(()) => Ok(PutResult { e_tag: None, version: None }),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                Err(Error::AlreadyExists { path: path.to_string(), source: error.into() })
            }
            Err(error) => Err(disk_error(error)),
        }
    }

    async fn put_multipart_opts(
        &self,
        _: &Path,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        Err(create_only())
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        Err(create_only())
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        if options.range.is_some() {
            self.verify_checksum(path).await?;
        }
        self.inner.get_opts(path, options).await
    }

    async fn get_ranges(&self, path: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        if let Some(parts) = self.read_without_waiting(path, ranges) {
            return Ok(parts);
        }
        self.verify_checksum(path).await?;
        self.inner.get_ranges(path, ranges).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        self.inner.delete_stream(paths)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.inner.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.inner.list_with_delimiter(prefix).await
    }
}
