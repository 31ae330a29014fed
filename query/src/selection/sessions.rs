//! Reading a selection's sessions in bounded memory. There are far more of them than of any other id.

use datafusion::prelude::*;
use itertools::Itertools;

use super::Selection;
use crate::rollups::{Kind, SESSION_PARTS};
use crate::{Condition, Dimension};

/// How much of the stored sets of sessions one query reads. It holds a few times as much.
const BYTES_AT_ONCE: u64 = 24 << 20;

impl Selection<'_> {
    /// Tests that divide the selection's sessions into parts, so that no session is in two. They are
    /// for a query of rollups by these dimensions.
    pub fn session_parts(&self, dimensions: &[Dimension]) -> Vec<Expr> {
        let of_condition = |condition: &Condition| match condition {
            Condition::Is(dimension, _) => Some(*dimension),
            Condition::Matches(predicate) if predicate.is_of_tools() => Some(Dimension::Tool),
            _ => None,
        };
        let all = dimensions
            .iter()
            .copied()
            .map(Some)
            .chain(self.filter.conditions.iter().map(of_condition));
        let all: Option<Vec<_>> =
            all.map(|it| it.filter(|it| it.is_in_all_rollups() || it.is_of_tools())).collect();
        // Single calls are not stored by part, so each query would read them all.
        let Some(all) = all else { return vec![lit(true)] };
        // One tool has no more sessions than all tools together do.
        let is_of_one_tool = self.filter.fixes(Dimension::Tool);
        let kind = if all.iter().any(|it| it.is_of_tools()) && !is_of_one_tool {
            Kind::SESSIONS_BY_TOOL
        } else {
            Kind::SESSIONS
        };
        let batches =
            self.snapshot.files.batches.iter().filter(|it| it.time.overlaps(self.filter.time()));
        let bytes: u64 =
            batches.filter_map(|batch| batch.file_of(&kind)).map(|file| file.bytes).sum();
        match (bytes.div_ceil(BYTES_AT_ONCE) as usize).next_power_of_two().min(SESSION_PARTS) {
            1 => vec![lit(true)],
            queries => {
                let each = SESSION_PARTS / queries;
                let range = |first: usize| {
                    col("session_part").between(lit(first as i32), lit((first + each - 1) as i32))
                };
                (0..SESSION_PARTS).step_by(each).map(range).collect()
            }
        }
    }

    /// The test for the parts that hold the sessions with these hashes, or `None` if there are none.
    pub fn parts_of_sessions(hashes: impl Iterator<Item = u64>) -> Option<Expr> {
        let parts = hashes.map(|hash| (hash / (u64::MAX / SESSION_PARTS as u64 + 1)) as i32);
        parts.sorted().dedup().map(|part| col("session_part").eq(lit(part))).reduce(Expr::or)
    }
}
