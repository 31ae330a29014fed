//! Queues finished spans and exports them to the collector.
//!
//! The SDK's batch processor gives up on a batch within seconds and does not say how many spans it
//! dropped. Uptake's figures count these spans, so this queue retries through a restart of the
//! collector, and reports what it drops.

mod endpoint;
mod grpc;

use std::collections::VecDeque;
use std::io::Write;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

use opentelemetry::{Key, KeyValue};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SpanData;

use crate::Settings;
use crate::settings::variable;
use endpoint::{Endpoint, Exporter};

const QUEUE_BYTES: usize = 64 << 20;
/// How long to retry a batch, so that one that the collector never accepts cannot block the rest.
const GIVE_UP_AFTER: Duration = Duration::from_mins(10);
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// The bounds on a pause that the collector asks for.
const SHORTEST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_mins(1);
const WARN_EVERY: Duration = Duration::from_mins(1);

/// A bounded queue of finished spans, which a background thread exports in batches.
pub(crate) struct Outbox {
    state: Mutex<State>,
    changed: Condvar,
    capacity: usize,
    batch_size: usize,
    delay: Duration,
    /// The name that the server reports, used as the service name if none is configured.
    pub server_name: OnceLock<String>,
}

#[derive(Default)]
struct State {
    /// The spans waiting for export. A span stays here until it is delivered.
    queue: VecDeque<SpanData>,
    bytes: usize,
    dropped: usize,
    /// How many of the dropped spans have been reported to the collector.
    reported: usize,
    is_closed: bool,
    is_done: bool,
    last_error: Option<String>,
}

/// Prints a warning. Unlike `eprintln!`, this does not panic if the client has closed stderr.
fn warn(message: &str) {
    let _ = std::io::stderr().write_all(format!("uptake: {message}\n").as_bytes());
}

/// Why a batch was not delivered.
struct ExportError {
    message: String,
    remedy: Remedy,
}

#[derive(Clone, Copy, PartialEq)]
enum Remedy {
    Retry,
    /// The collector is throttling, and asks for this pause.
    Wait(Duration),
    /// The same batch would be refused again, but its halves may not.
    Split,
}

fn bytes_of(span: &SpanData) -> usize {
    let length = |value: &_| match value {
        opentelemetry::Value::String(text) => text.as_str().len(),
        _ => 0,
    };
    span.attributes.iter().map(|attribute| 80 + length(&attribute.value)).sum()
}

impl Outbox {
    /// Creates an outbox with no exporter running.
    pub fn new() -> Self {
        let number = |name| variable(name).and_then(|it| it.parse().ok()).filter(|&it| it > 0);
        Self {
            state: Mutex::default(),
            changed: Condvar::new(),
            capacity: number("OTEL_BSP_MAX_QUEUE_SIZE").unwrap_or(32_768),
            batch_size: number("OTEL_BSP_MAX_EXPORT_BATCH_SIZE").unwrap_or(512),
            delay: Duration::from_millis(number("OTEL_BSP_SCHEDULE_DELAY").unwrap_or(500) as u64),
            server_name: OnceLock::new(),
        }
    }

    pub fn start(settings: &Settings, fallback_service: String) -> Option<Arc<Self>> {
        let is = |name, word: &str| variable(name).is_some_and(|it| it.eq_ignore_ascii_case(word));
        if is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none") {
            return None;
        }
        let outbox = Arc::new(Self::new());
        let built = Endpoint::resolve(settings.endpoint.as_ref())
            .and_then(|endpoint| Ok((endpoint.exporter()?, endpoint.url)));
        let (exporter, url) =
            built.inspect_err(|error| warn(&format!("no spans will be sent: {error}"))).ok()?;
        let configured = Resource::builder().build().get(&Key::new("service.name"));
        let configured =
            configured.map(|it| it.to_string()).filter(|it| !it.starts_with("unknown_service"));
        let (service, running) = (settings.service.clone().or(configured), outbox.clone());
        std::thread::spawn(move || {
            let name = || {
                service.as_ref().or(running.server_name.get()).unwrap_or(&fallback_service).clone()
            };
            // Show only the host, since the rest of a URL may hold a credential.
            let host = url.authority().and_then(|it| it.as_str().rsplit('@').next());
            running.run(exporter, name, host.unwrap_or_default());
            running.lock().is_done = true;
            running.changed.notify_all();
        });
        Some(outbox)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    pub fn push(&self, span: SpanData) {
        let mut state = self.lock();
        if state.queue.len() >= self.capacity || state.bytes > QUEUE_BYTES {
            state.dropped += 1;
            return;
        }
        state.bytes += bytes_of(&span);
        state.queue.push_back(span);
        if state.queue.len() == self.batch_size.min(self.capacity) {
            self.changed.notify_all();
        }
    }

    pub fn count_dropped(&self, spans: usize) {
        self.lock().dropped += spans;
    }

    /// Signals that no more spans will be pushed.
    pub fn close(&self) {
        self.lock().is_closed = true;
        self.changed.notify_all();
    }

    pub fn wait_until_sent(&self, longest: Duration) {
        drop(self.changed.wait_timeout_while(self.lock(), longest, |state| !state.is_done));
        let state = self.lock();
        let dropped = state.dropped + state.queue.len();
        let reason = state.last_error.clone().unwrap_or("they could not be sent in time".into());
        drop(state);
        if dropped > 0 {
            warn(&format!(
                "dropped {dropped} span{} in all: {reason}",
                if dropped == 1 { "" } else { "s" }
            ));
        }
    }

    fn run(&self, mut exporter: Exporter, service: impl Fn() -> String, host: &str) {
        let (mut failing_since, mut warned): (Option<Instant>, Option<Instant>) = (None, None);
        let mut most = self.batch_size;
        loop {
            let pause = if failing_since.is_some() { RETRY_AFTER } else { self.delay };
            let is_due = |state: &State| {
                let is_full = state.queue.len() >= most.min(self.capacity);
                state.is_closed || (is_full && failing_since.is_none())
            };
            drop(self.changed.wait_timeout_while(self.lock(), pause, |state| !is_due(state)));

            let state = self.lock();
            let mut batch: Vec<_> = state.queue.iter().take(most).cloned().collect();
            let (size, is_closed) = (batch.len(), state.is_closed);
            let untold = state.dropped - state.reported;
            drop(state);
            match batch.first_mut() {
                None if is_closed => return,
                None => continue,
                Some(span) if untold > 0 => {
                    span.attributes.push(KeyValue::new("uptake.dropped_spans", untold as i64));
                }
                Some(_) => {}
            }
            let result =
                exporter.export(batch, &Resource::builder().with_service_name(service()).build());
            let remedy = result.as_ref().err().map(|error| error.remedy);

            let mut state = self.lock();
            match &result {
                Ok(()) => (state.reported, failing_since) = (state.reported + untold, None),
                Err(error) => {
                    state.last_error = Some(format!("cannot export to {host}: {}", error.message))
                }
            }
            let is_refused = remedy == Some(Remedy::Split);
            if is_refused && size > 1 {
                most = size / 2;
                continue;
            }
            let is_hopeless = is_refused
                || (result.is_err()
                    && failing_since.get_or_insert_with(Instant::now).elapsed() > GIVE_UP_AFTER);
            if size == state.queue.len() {
                most = self.batch_size;
            }
            if is_hopeless {
                (state.dropped, failing_since) = (state.dropped + size, None);
            }
            if result.is_ok() || is_hopeless {
                state.bytes -= state.queue.drain(..size).map(|span| bytes_of(&span)).sum::<usize>();
            } else if is_closed && remedy == Some(Remedy::Retry) {
                return;
            }
            let error = state.last_error.as_ref().filter(|_| result.is_err());
            let message = (error.is_some() || untold > 0).then(|| {
                let reason = error.map_or("the queue was full", String::as_str);
                format!("{reason}; {} spans waiting, {} dropped", state.queue.len(), state.dropped)
            });
            drop(state);
            if let Some(message) =
                message.filter(|_| warned.is_none_or(|it| it.elapsed() > WARN_EVERY))
            {
                warned = Some(Instant::now());
                warn(&message);
            }
            if let Some(Remedy::Wait(asked)) = remedy {
                std::thread::sleep(asked.clamp(SHORTEST_WAIT, LONGEST_WAIT));
            }
        }
    }
}
