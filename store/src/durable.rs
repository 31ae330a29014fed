//! A local disk whose puts survive a power cut.
//!
//! `LocalFileSystem` never syncs, and a sync after its put is too late: the name could reach the
//! disk before the bytes. So a put here syncs a staged file, links it into place, and syncs the
//! directory.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

use crate::layout::STAGING;

#[derive(Debug)]
pub(crate) struct DurableDisk {
    inner: LocalFileSystem,
    writer: Arc<Writer>,
}

#[derive(Debug)]
struct Writer {
    root: PathBuf,
    /// Directories whose own names are known to be on disk.
    synced: Mutex<HashSet<PathBuf>>,
}

impl DurableDisk {
    pub fn open(root: &std::path::Path) -> Result<Self> {
        let inner = LocalFileSystem::new_with_prefix(root)?;
        let root = root.canonicalize().map_err(disk_error)?;
        Ok(Self { inner, writer: Arc::new(Writer { root, synced: Mutex::default() }) })
    }
}

impl Writer {
    fn create(&self, target: &std::path::Path, payload: &PutPayload) -> io::Result<()> {
        let directory = target.parent().unwrap_or(&self.root);
        self.prepare(directory)?;
        let staging = self.root.join(STAGING);
        fs::create_dir_all(&staging)?;
        let mut staged =
            tempfile::Builder::new().make_in(staging, |path| File::create_new(path))?;
        for chunk in payload {
            staged.write_all(chunk)?;
        }
        staged.as_file().sync_all()?;
        fs::hard_link(staged.path(), target)?;
        File::open(directory)?.sync_all()
    }

    /// Another process may have made the directory and not synced it yet, so existing is not enough.
    fn prepare(&self, directory: &std::path::Path) -> io::Result<()> {
        let mut synced = self.synced.lock().expect("no holder panics");
        if synced.contains(directory) && directory.is_dir() {
            return Ok(());
        }
        fs::create_dir_all(directory)?;
        for parent in directory.ancestors().skip(1).take_while(|it| it.starts_with(&self.root)) {
            File::open(parent)?.sync_all()?;
        }
        synced.insert(directory.to_owned());
        Ok(())
    }
}

fn disk_error(error: io::Error) -> Error {
    Error::Generic { store: "disk", source: error.into() }
}

fn create_only() -> Error {
    Error::NotSupported { source: "files are only ever created whole".into() }
}

impl std::fmt::Display for DurableDisk {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.writer.root.display().fmt(formatter)
    }
}

#[async_trait]
impl ObjectStore for DurableDisk {
    async fn put_opts(&self, path: &Path, data: PutPayload, opts: PutOptions) -> Result<PutResult> {
        if opts.mode != PutMode::Create {
            return Err(create_only());
        }
        let (target, writer) = (self.inner.path_to_filesystem(path)?, self.writer.clone());
        match tokio::task::spawn_blocking(move || writer.create(&target, &data)).await? {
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
        self.inner.get_opts(path, options).await
    }

    async fn get_ranges(&self, path: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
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
