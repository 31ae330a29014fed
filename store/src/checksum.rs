//! File checksums. The Parquet that we write has no checksums of its own, so a flipped bit could
//! silently change a number. Each file's name therefore ends with one, as in
//! `NAME.1a2b3c4d.parquet`.

use object_store::path::Path;

use crate::StoreError;
use crate::layout::{PACKED_SPANS, PARQUET};

pub(crate) fn of(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}

pub(crate) fn name(stem: impl std::fmt::Display, checksum: u32, extension: &str) -> String {
    format!("{stem}.{checksum:08x}.{extension}")
}

/// Splits a file name into its stem and checksum.
pub(crate) fn parts(name: &str) -> Option<(&str, u32)> {
    let (rest, extension) = name.rsplit_once('.')?;
    let is_ours = [PARQUET, PACKED_SPANS, "json"].contains(&extension);
    let (stem, digits) = rest.rsplit_once('.').filter(|_| is_ours)?;
    Some((stem, u32::from_str_radix(digits, 16).ok()?))
}

/// Fails if `found` differs from the checksum in the file's name. A name with no checksum passes.
pub(crate) fn check(path: &Path, found: u32) -> Result<(), StoreError> {
    match path.filename().and_then(parts) {
        Some((_, stated)) if stated != found => {
            Err(StoreError::damaged(path, "its checksum is wrong"))
        }
        _ => Ok(()),
    }
}
