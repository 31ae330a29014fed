//! The sources that reported a call, and which of its ids another source would also see. Twin
//! pairing uses both.

use compact_str::CompactStringExt;
use itertools::Itertools;
use uptake_schemas::{CompactString, Field, Rank};

use super::forest::Node;
use crate::rules::dialect::Reading;

/// Builds [`Call::sources`](uptake_schemas::Call::sources). One emitter with two ranks counts as
/// two sources.
pub(super) fn of<'a>(own: impl Iterator<Item = &'a Node<'a>>) -> CompactString {
    let source = |reading: &Reading| {
        let words = [reading.rank.as_str()].into_iter().chain(reading.emitter.split('\n'));
        words.join_compact(" ")
    };
    let sources = own.filter_map(|node| node.reading.as_ref()).map(source);
    sources.sorted().dedup().join_compact("\n")
}

/// Whether the span's session id is the one that the transport carries, and not made up by its source.
pub(super) fn has_wire_session(node: &Node) -> bool {
    let Some(id) = node.get(Field::SessionId) else { return false };
    let is_minted = node.reading.as_ref().is_some_and(|reading| match &*reading.emitter {
        // If the request has no session header, FastMCP generates a UUID. The SDK's real session
        // ids have no dashes.
        "fastmcp" => id.len() != 32,
        "shinzo" | "Experimental.ModelContextProtocol" => true,
        _ => reading.rank == Rank::Analytics,
    });
    let is_conversation = node.span().attributes.get("gen_ai.conversation.id") == Some(id);
    // Stdio has no session id.
    !is_minted && !is_conversation && node.get(Field::Transport) != Some("pipe")
}

/// Whether the span's JSON-RPC id is the one in the request, and not made up by its source.
pub(super) fn has_wire_jsonrpc_id(node: &Node) -> bool {
    node.reading.as_ref().is_some_and(|reading| &*reading.emitter != "shinzo")
}
