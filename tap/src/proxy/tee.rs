//! An HTTP body that forwards each chunk as it arrives, and copies it to the tap.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::HeaderMap;
use hyper::body::{Body, Frame, Incoming, SizeHint};

use super::endpoint_event::EndpointEvent;
use crate::feed::{Ending, Event, Exchange, Side};
use crate::read;

/// An exchange shared by a request body and its response body. It closes when both are dropped, and
/// counts as ended by the client unless `ended_by` says otherwise.
pub(super) struct Passage {
    pub exchange: Exchange,
    ending: AtomicU8,
}

impl Passage {
    pub fn new(exchange: Exchange) -> Arc<Self> {
        Arc::new(Self { exchange, ending: AtomicU8::new(Ending::Client as u8) })
    }

    pub fn ended_by(&self, ending: Ending) {
        self.ending.store(ending as u8, Relaxed);
    }

    pub fn reader(self: &Arc<Self>, side: Side, headers: &HeaderMap) -> Option<read::Body> {
        let passage = self.clone();
        read::Body::new(headers, move |piece| passage.exchange.pass(side, piece, None))
    }
}

impl Drop for Passage {
    fn drop(&mut self) {
        let endings = [Ending::Client, Ending::Server, Ending::Unreachable];
        self.exchange.send(Event::Closed(endings[usize::from(self.ending.load(Relaxed))]));
    }
}

pub(super) struct Tee {
    body: Incoming,
    reader: Option<read::Body>,
    /// Set only for a response body, whose end means that the server ended the exchange.
    passage: Option<Arc<Passage>>,
    /// Set only for a response that may be a legacy SSE stream.
    pub endpoint_event: Option<EndpointEvent>,
}

impl Tee {
    pub fn new(
        body: Incoming,
        passage: Option<&Arc<Passage>>,
        side: Side,
        headers: &HeaderMap,
    ) -> Self {
        let reader = passage.and_then(|passage| passage.reader(side, headers));
        let mut tee = Self {
            body,
            reader,
            passage: passage.filter(|_| side == Side::Server).cloned(),
            endpoint_event: None,
        };
        if tee.body.is_end_stream() {
            tee.end();
        }
        tee
    }

    fn end(&mut self) {
        self.passage.take().inspect(|passage| passage.ended_by(Ending::Server));
        self.reader = None;
    }
}

impl Body for Tee {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        let passed = frame.as_ref().and_then(|frame| frame.as_ref().ok());
        if let Some((reader, bytes)) = self.reader.as_mut().zip(passed.and_then(Frame::data_ref)) {
            reader.push(bytes);
        }
        if passed.is_none() || self.body.is_end_stream() {
            self.end();
        }
        let Some(event) = &mut self.endpoint_event else { return Poll::Ready(frame) };
        Poll::Ready(match frame {
            Some(frame) => Some(frame.map(|frame| frame.map_data(|bytes| event.pass(bytes)))),
            None => event.rest().map(|rest| Ok(Frame::data(rest))),
        })
    }

    fn is_end_stream(&self) -> bool {
        self.endpoint_event.is_none() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        if self.endpoint_event.is_some() { SizeHint::default() } else { self.body.size_hint() }
    }
}
