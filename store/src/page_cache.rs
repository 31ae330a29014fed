//! Reads that the operating system can serve from memory. They take less time than handing them to
//! another thread would, and a page makes hundreds of them.

use std::fs::File;
use std::ops::Range;

use bytes::Bytes;

/// These ranges of the file, or `None` if reading them would wait for the disk, or fails.
#[cfg(target_os = "linux")]
pub(crate) fn read_if_cached(file: &File, ranges: &[Range<u64>]) -> Option<Vec<Bytes>> {
    use rustix::io::{ReadWriteFlags, preadv2};
    let read = |range: &Range<u64>| {
        let mut bytes = vec![0; range.end.checked_sub(range.start)? as usize];
        let buffers = &mut [std::io::IoSliceMut::new(&mut bytes)];
        let length = preadv2(file, buffers, range.start, ReadWriteFlags::NOWAIT).ok()?;
        (length == bytes.len()).then(|| bytes.into())
    };
    ranges.iter().map(read).collect()
}

/// Other systems have no read that promises not to wait.
#[cfg(not(target_os = "linux"))]
pub(crate) fn read_if_cached(_: &File, _: &[Range<u64>]) -> Option<Vec<Bytes>> {
    None
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_range_is_read_whole_or_not_at_all() {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(b"0123456789").unwrap();
        assert_eq!(read_if_cached(&file, &[0..2, 8..11]), None);
        // Some file systems refuse every such read.
        let read = read_if_cached(&file, &[7..10, 1..3]);
        assert!(read.is_none_or(|it| it == ["789", "12"]));
    }
}
