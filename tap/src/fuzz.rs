//! The fuzzer's entry point to the tap's parsers. It opens no connection.

use std::sync::Arc;
use std::time::SystemTime;

use hyper::header::{CONTENT_TYPE, HeaderMap, HeaderValue};

use crate::export::Outbox;
use crate::feed::{Ending, Event, Side};
use crate::lineage::Lineage;
use crate::proxy::endpoint_event::EndpointEvent;
use crate::read::{Body, Gather};
use crate::watch::Watcher;

/// Reads the bytes as the lines of a stdio session, client and server in turn, and as an event stream.
pub fn replay(bytes: &[u8]) {
    let mut watcher = Watcher::new(Default::default(), Arc::new(Outbox::new()));
    let mut handle = |event| watcher.handle(0, SystemTime::now(), event);
    handle(Event::Opened(None));
    let sides = [Side::Client, Side::Server].into_iter().cycle();
    for (line, side) in bytes.split(|&byte| byte == b'\n').zip(sides) {
        let mut message = Gather::default();
        message.push(line);
        let lineage = Lineage::pass_on(line, None).map(|(lineage, _)| lineage);
        handle(Event::Passed(side, message.finish().into(), lineage));
    }
    handle(Event::Closed(Ending::Server));

    let stream =
        HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"))]);
    let mut body = Body::new(&stream, drop).expect("a known type");
    let mut endpoint = EndpointEvent::of(hyper::Uri::from_static("http://127.0.0.1:1/sse"));
    for chunk in bytes.chunks(1 + bytes.len() % 64) {
        body.push(chunk);
        endpoint.pass(chunk.to_vec().into());
    }
    endpoint.rest();
}
