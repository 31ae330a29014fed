//! From bytes on the wire to messages, in bounded memory.

mod body;
mod events;
mod frame;
mod message;

pub(crate) use body::{Body, Piece};
pub(crate) use frame::{Frame, Gather, LONGEST_VALUE};
pub(crate) use message::{Message, short};
