//! The queue between the code that forwards bytes and the thread that makes spans. Sending never
//! blocks.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant, SystemTime};

use hyper::{HeaderMap, StatusCode, Uri};

use crate::Settings;
use crate::export::Outbox;
use crate::lineage::Lineage;
use crate::read::Piece;
use crate::watch::Watcher;

const QUEUE_BYTES: usize = 64 << 20;
/// How long the thread sleeps when the queue is empty, so that under load a sender rarely has to
/// wake it.
const NAP: Duration = Duration::from_millis(10);
/// While less than this is queued, the thread gives up its core after each event. A forwarding thread
/// that wakes on that core then waits for one event, and not for a whole nap's worth. With more
/// queued, catching up comes first.
const YIELD_BELOW_BYTES: usize = 4 << 20;
const TICK: Duration = Duration::from_secs(1);
const FLUSH: Duration = Duration::from_millis(1200);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Side {
    Client,
    Server,
}

/// Who ended an exchange.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Ending {
    Client,
    Server,
    Unreachable,
    Tap,
}

pub(crate) enum Event {
    /// An exchange began. Holds the request's URI and headers, unless this is stdio.
    Opened(Option<Box<(Uri, HeaderMap)>>),
    Answered(StatusCode, HeaderMap),
    /// Data passed from one side. Holds the trace context that the server was given, if any.
    Passed(Side, Piece, Option<Lineage>),
    Closed(Ending),
}

impl Event {
    fn bytes(&self) -> usize {
        match self {
            Self::Passed(_, Piece::Message(frame), _) => 256 + frame.json.capacity(),
            Self::Opened(_) | Self::Answered(..) => 2048,
            _ => 256,
        }
    }
}

/// A queued event with its exchange number and time. `None` tells the thread to finish.
type Item = Option<(u64, SystemTime, Event)>;

#[derive(Clone)]
pub(crate) struct Feed(Arc<Shared>);

struct Shared {
    sender: Sender<Item>,
    queued_bytes: AtomicUsize,
    exchanges: AtomicU64,
    outbox: Arc<Outbox>,
}

impl Feed {
    /// Starts the background threads. Returns `None` if telemetry is switched off or cannot be set
    /// up, in which case the server still runs.
    pub fn start(settings: Settings, fallback_service: String) -> Option<Self> {
        let outbox = Outbox::start(&settings, fallback_service)?;
        let watcher = Watcher::new(settings, outbox.clone());
        let (sender, receiver) = channel();
        let shared =
            Arc::new(Shared { sender, queued_bytes: 0.into(), exchanges: 0.into(), outbox });
        let feed = Self(shared.clone());
        std::thread::spawn(move || watch(watcher, &receiver, &shared));
        Some(feed)
    }

    /// Begins an exchange. Returns `None` if the queue is full.
    pub fn open(&self, head: Option<Box<(Uri, HeaderMap)>>) -> Option<Exchange> {
        if self.is_full() {
            self.0.outbox.count_dropped(1);
            return None;
        }
        let number = self.0.exchanges.fetch_add(1, Relaxed);
        let exchange = Exchange { feed: self.clone(), number, is_losing: false.into() };
        exchange.send(Event::Opened(head));
        Some(exchange)
    }

    /// Ends the pending requests, and exports as many spans as it can in a short time.
    pub fn finish(&self) {
        let _ = self.0.sender.send(None);
        self.0.outbox.wait_until_sent(FLUSH);
    }

    fn is_full(&self) -> bool {
        self.0.queued_bytes.load(Relaxed) > QUEUE_BYTES
    }
}

/// One HTTP request with its response, or the whole life of a stdio server.
pub(crate) struct Exchange {
    feed: Feed,
    number: u64,
    is_losing: AtomicBool,
}

impl Exchange {
    pub fn send(&self, event: Event) {
        self.feed.0.queued_bytes.fetch_add(event.bytes(), Relaxed);
        let _ = self.feed.0.sender.send(Some((self.number, SystemTime::now(), event)));
    }

    pub fn pass(&self, side: Side, piece: Piece, lineage: Option<Lineage>) {
        if !matches!(piece, Piece::Lost) && !self.feed.is_full() {
            self.is_losing.store(false, Relaxed);
            return self.send(Event::Passed(side, piece, lineage));
        }
        // A lost response still gives a span, with no outcome. A lost request gives none.
        if side == Side::Client {
            self.feed.0.outbox.count_dropped(1);
        } else if !self.is_losing.swap(true, Relaxed) {
            self.send(Event::Passed(side, Piece::Lost, None));
        }
    }
}

fn watch(mut watcher: Watcher, receiver: &Receiver<Item>, shared: &Shared) {
    let mut last_tick = Instant::now();
    loop {
        for item in receiver.recv_timeout(TICK).into_iter().chain(receiver.try_iter().take(10_000))
        {
            let Some((exchange, time, event)) = item else { return watcher.finish() };
            let queued_bytes = shared.queued_bytes.fetch_sub(event.bytes(), Relaxed);
            watcher.handle(exchange, time, event);
            if queued_bytes < YIELD_BELOW_BYTES {
                std::thread::yield_now();
            }
        }
        if shared.queued_bytes.load(Relaxed) == 0 {
            std::thread::sleep(NAP);
        }
        if last_tick.elapsed() >= TICK {
            last_tick = Instant::now();
            watcher.tick(SystemTime::now());
        }
    }
}
