//! Parses and prints a store's location: a directory or an S3 URL.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use object_store::path::Path;

/// Where a store keeps its data.
#[derive(Clone, Debug, PartialEq)]
pub enum Location {
    Disk(PathBuf),
    Bucket(Bucket),
}

/// A bucket and a prefix in it, written as `s3://NAME/PREFIX`.
#[derive(Clone, Debug, PartialEq)]
pub struct Bucket {
    pub(crate) name: String,
    pub(crate) prefix: Path,
}

impl Location {
    pub fn folder(&self) -> Option<&std::path::Path> {
        match self {
            Self::Disk(folder) => Some(folder),
            Self::Bucket(_) => None,
        }
    }

    pub fn contains(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Disk(own), Self::Disk(other)) => {
                let [own, other] = [own, other].map(|it| std::path::absolute(it).ok());
                own.zip(other).is_some_and(|(own, other)| other.starts_with(own))
            }
            (Self::Bucket(own), Self::Bucket(other)) => {
                own.name == other.name && other.prefix.prefix_matches(&own.prefix)
            }
            _ => false,
        }
    }
}

impl FromStr for Location {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Some((scheme, rest)) = text.split_once("://") else {
            return match text {
                "" => Err("it is empty".into()),
                // Treating this typo as a folder would silently keep the data on this machine.
                _ if text.to_lowercase().starts_with("s3:") => {
                    Err("write it as s3://BUCKET/PREFIX".into())
                }
                _ => Ok(Self::Disk(text.into())),
            };
        };
        if !scheme.trim().eq_ignore_ascii_case("s3") {
            return Err("it must be a directory or s3://BUCKET/PREFIX. A custom endpoint goes in \
                        AWS_ENDPOINT_URL, and a running Uptake in --url"
                .into());
        }
        let (name, prefix) = rest.trim().split_once('/').unwrap_or((rest.trim(), ""));
        let is_allowed = |it: char| it.is_ascii_alphanumeric() || ".-_".contains(it);
        if name.is_empty() || !name.chars().all(is_allowed) {
            return Err("s3:// must be followed by a bucket's name. A custom endpoint goes in \
                        AWS_ENDPOINT_URL"
                .into());
        }
        let prefix = Path::parse(prefix).map_err(|error| error.to_string())?;
        Ok(Self::Bucket(Bucket { name: name.into(), prefix }))
    }
}

impl fmt::Display for Bucket {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        format!("s3://{}/{}", self.name, self.prefix).trim_end_matches('/').fmt(formatter)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Disk(folder) => folder.display().fmt(formatter),
            Self::Bucket(bucket) => bucket.fmt(formatter),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Location, String> {
        text.parse()
    }

    #[test]
    fn spellings_of_one_bucket_are_the_same_place() {
        for text in ["s3://acme/a/b", "S3://acme/a/b/", " s3://acme/a/b "] {
            assert_eq!(parse(text).unwrap().to_string(), "s3://acme/a/b");
        }
        assert_eq!(parse("s3://acme/").unwrap().to_string(), "s3://acme");
    }

    #[test]
    fn a_mistyped_url_is_never_taken_for_a_folder() {
        for text in
            ["s3:/acme", "s3://", "s3://host:9000/acme", "gs://acme", "s3://acme/a/../b", ""]
        {
            assert!(parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_prefix_contains_whole_segments_only() {
        let contains = |own, other| parse(own).unwrap().contains(&parse(other).unwrap());
        assert!(
            contains("s3://acme/data", "s3://acme/data/copy")
                && contains("s3://acme", "s3://acme/a")
        );
        assert!(
            !contains("s3://acme/data", "s3://acme/data-copy") && !contains("s3://acme", "acme")
        );
    }
}
