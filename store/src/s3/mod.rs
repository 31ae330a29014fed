//! A bucket with the guarantees of the local disk: a create never replaces, and a read notices damage.

mod client;
mod requests;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::StreamExt;
use futures::stream::BoxStream;
use object_store::path::Path;
use object_store::{
    Attribute, CopyOptions, Error, GetOptions, GetResult, GetResultPayload, ListResult,
    MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, PutMultipartOptions,
    PutOptions, PutPayload, PutResult, Result,
};
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use tokio::sync::OnceCell;

use crate::error::create_only;
use crate::layout::{self, STAGING};
use crate::{StoreError, checksum};
pub(crate) use client::connect;
pub use requests::requests_to_s3;

/// The object metadata that marks a file uploaded by Uptake. The store verified such a file on
/// upload and keeps it intact, so reads need not verify it again.
const CHECKSUM_METADATA: Attribute =
    Attribute::Metadata(std::borrow::Cow::Borrowed("uptake-checksum"));
const FILES_REMEMBERED: usize = 100_000;
const PAUSES_MS: [u64; 5] = [20, 50, 100, 200, 500];
const FRESH_BYTES: u64 = 32 << 20;

#[derive(Clone)]
struct ByBytes;

impl Weighter<Path, Bytes> for ByBytes {
    fn weight(&self, _: &Path, bytes: &Bytes) -> u64 {
        bytes.len() as u64 + 256
    }
}

#[derive(Debug)]
pub(crate) struct S3 {
    inner: Arc<dyn ObjectStore>,
    probed: OnceCell<()>,
    /// For files that another program uploaded, the ETag at which the checksum was verified.
    verified: Cache<Path, Option<String>>,
    /// A cache of table files that this process has just put. The next passes read them in many
    /// small parts.
    fresh: Cache<Path, Bytes, ByBytes>,
}

fn stated_checksum(path: &Path) -> Option<String> {
    Some(format!("{:08x}", checksum::parts(path.filename()?)?.1))
}

impl S3 {
    pub fn new(inner: Arc<dyn ObjectStore>) -> Self {
        let (verified, fresh) =
            (Cache::new(FILES_REMEMBERED), Cache::with_weighter(64, FRESH_BYTES, ByBytes));
        Self { inner, probed: OnceCell::new(), verified, fresh }
    }

    /// Creates a file, retrying on 409. Amazon returns 409 while another put of the key is in
    /// progress. The client reports that as "already exists", although the other put may still
    /// fail.
    async fn create(&self, path: &Path, data: &PutPayload, opts: &PutOptions) -> Result<PutResult> {
        let mut may_break = true;
        for pause in PAUSES_MS {
            match self.inner.put_opts(path, data.clone(), opts.clone()).await {
                Err(Error::AlreadyExists { source, .. })
                    if source.to_string().contains("409 Conflict") =>
                {
                    tokio::time::sleep(Duration::from_millis(pause)).await
                }
                // A store may close the connection on which it has refused a create.
                Err(Error::Generic { .. }) if std::mem::take(&mut may_break) => {}
                result => return result,
            }
        }
        Err(StoreError::Unavailable(format!("others keep writing {path}")).into())
    }

    /// Checks that the store refuses to create a file twice. Otherwise two writers could both
    /// commit, and one writer's spans would be lost.
    async fn probe(&self) -> Result<()> {
        let path = Path::from(STAGING).join(format!("probe-{}", uuid::Uuid::now_v7()));
        let create = async || self.create(&path, &"probe".into(), &PutMode::Create.into()).await;
        let first = create().await;
        let second = if first.is_ok() { create().await } else { first };
        if self.inner.delete(&path).await.is_err() {
            self.inner.delete(&path).await.ok();
        }
        match second {
            Err(Error::AlreadyExists { .. }) => Ok(()),
            Ok(_) | Err(Error::NotImplemented { .. }) => Err(StoreError::Overwrites.into()),
            Err(error) => Err(error),
        }
    }

    async fn get_part(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let part = match self.inner.get_opts(path, options).await {
            Err(Error::NotFound { .. }) => Err(StoreError::missing(path))?,
            part => part?,
        };
        let was_put_by_uptake = part.attributes.get(&CHECKSUM_METADATA).map(|it| it.to_string())
            == stated_checksum(path);
        if !was_put_by_uptake && self.verified.get(path).as_ref() != Some(&part.meta.e_tag) {
            let same = GetOptions::new().with_if_match(part.meta.e_tag.clone());
            let whole = self.inner.get_opts(path, same).await?.bytes().await?;
            checksum::check(path, checksum::of(&whole))?;
            self.verified.insert(path.clone(), part.meta.e_tag.clone());
        }
        Ok(part)
    }
}

impl std::fmt::Display for S3 {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.inner.fmt(formatter)
    }
}

#[async_trait]
impl ObjectStore for S3 {
    async fn put_opts(
        &self,
        path: &Path,
        data: PutPayload,
        mut opts: PutOptions,
    ) -> Result<PutResult> {
        if opts.mode != PutMode::Create {
            return Err(create_only());
        }
        self.probed.get_or_try_init(|| self.probe()).await?;
        if let Some(checksum) = stated_checksum(path) {
            opts.attributes.insert(CHECKSUM_METADATA, checksum.into());
        }
        let result = match self.create(path, &data, &opts).await {
            // Its name is unique, so this is our own put, retried after its reply was lost.
            Err(Error::AlreadyExists { .. }) if stated_checksum(path).is_some() => {
                PutResult { e_tag: None, version: None }
            }
            result => result?,
        };
        if layout::is_of_a_table(path) && data.content_length() as u64 <= FRESH_BYTES / 8 {
            self.fresh.insert(path.clone(), Bytes::from(data).to_vec().into());
        }
        Ok(result)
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
        let Some(range) = &options.range else {
            return self.inner.get_opts(path, options).await;
        };
        let fresh = self.fresh.get(path);
        match fresh.and_then(|bytes| Some((range.as_range(bytes.len() as u64).ok()?, bytes))) {
            None => self.get_part(path, options).await,
            Some((range, bytes)) => {
                let part = bytes.slice(range.start as usize..range.end as usize);
                let meta = ObjectMeta {
                    location: path.clone(),
                    last_modified: Default::default(),
                    size: bytes.len() as u64,
                    e_tag: None,
                    version: None,
                };
                let payload = GetResultPayload::Stream(futures::stream::iter([Ok(part)]).boxed());
                Ok(GetResult { payload, meta, range, attributes: Default::default() })
            }
        }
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
