//! Builds an S3 client from the `AWS_` environment variables.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::prefix::PrefixStore;
use object_store::{ClientConfigKey, RetryConfig};
use url::Url;

use super::S3;
use super::requests::Counted;
use crate::{Bucket, StoreError};

/// How long to retry a request. This is short, because a sender is waiting and will retry by
/// itself.
const RETRY_FOR: Duration = Duration::from_secs(10);
const RETRIES: usize = 4;
/// The timeout of one request, which may carry a file of 64 MiB.
const LONGEST_REQUEST: &str = "120s";

/// Creates a client for the bucket. Its requests run on the current runtime, so that busy queries
/// cannot stall a connection.
pub(crate) fn connect(
    bucket: &Bucket,
    variables: impl IntoIterator<Item = (String, String)>,
) -> Result<S3, StoreError> {
    let variables = variables.into_iter().map(|(name, value)| (name, value.trim().to_owned()));
    let variables: BTreeMap<_, _> =
        variables.filter(|(name, value)| name.starts_with("AWS_") && !value.is_empty()).collect();
    let mut builder = AmazonS3Builder::new()
        .with_config(Key::Client(ClientConfigKey::Timeout), LONGEST_REQUEST)
        .with_retry(RetryConfig {
            max_retries: RETRIES,
            retry_timeout: RETRY_FOR,
            ..Default::default()
        })
        .with_http_connector(Counted::on_this_runtime());
    for (name, value) in &variables {
        if let Ok(key) = name.to_lowercase().parse() {
            builder = builder.with_config(key, value);
        }
    }
    let endpoint = endpoint(&builder)?;
    if endpoint.as_ref().is_some_and(|url| url.scheme() == "http") {
        builder = builder.with_allow_http(true);
    }
    require_credentials(&builder, &variables, endpoint.as_ref())?;
    let client = builder.with_bucket_name(&bucket.name).build()?;
    Ok(S3::new(Arc::new(PrefixStore::new(client, bucket.prefix.clone()))))
}

fn endpoint(builder: &AmazonS3Builder) -> Result<Option<Url>, StoreError> {
    let parse = |text: String| {
        Url::parse(&text).ok().filter(|url| ["http", "https"].contains(&url.scheme())).ok_or_else(
            || {
                StoreError::Settings(
                    "write AWS_ENDPOINT_URL as in https://s3.example.com:9000".into(),
                )
            },
        )
    };
    [Key::S3Endpoint, Key::Endpoint]
        .iter()
        .find_map(|key| builder.get_config_value(key))
        .map(parse)
        .transpose()
}

/// Fails if no credentials are configured. Without them, the client falls back to the instance
/// metadata service, which is appropriate only on EC2 and for Amazon's own S3.
fn require_credentials(
    builder: &AmazonS3Builder,
    variables: &BTreeMap<String, String>,
    endpoint: Option<&Url>,
) -> Result<(), StoreError> {
    let has = |key| builder.get_config_value(&key).is_some();
    let has_source = has(Key::AccessKeyId)
        || has(Key::SecretAccessKey)
        || has(Key::ContainerCredentialsRelativeUri)
        || (has(Key::WebIdentityTokenFile) && has(Key::RoleArn))
        || (has(Key::ContainerCredentialsFullUri) && has(Key::ContainerAuthorizationTokenFile));
    let is_amazon =
        endpoint.is_none_or(|url| url.domain().is_some_and(|it| it.ends_with(".amazonaws.com")));
    let may_ask = variables
        .get("AWS_EC2_METADATA_DISABLED")
        .is_none_or(|it| !it.eq_ignore_ascii_case("true"));
    let advice = match variables.contains_key("AWS_PROFILE") {
        _ if has_source => return Ok(()),
        true => {
            "profiles are not read; run `eval \"$(aws configure export-credentials --format env)\"`"
        }
        false if is_amazon && may_ask => return Ok(()),
        false => "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
    };
    Err(StoreError::Settings(format!("there are no credentials: {advice}")))
}
