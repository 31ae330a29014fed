//! The one definition of "this span failed".

use uptake_schemas::{Event, Field, Span, SpanStatus};

use super::dialect::Reading;
use super::observed::Observed;

/// Whether the span shows any sign of failure. A sign outranks a status of OK.
pub(crate) fn has_failed(observed: &Observed, reading: Option<&Reading>) -> bool {
    let span = observed.span;
    let get = |field| observed.get(field).or_else(|| reading?.fact(field));
    span.status == SpanStatus::Error
        || get(Field::ErrorType).is_some()
        || get(Field::RpcCode).is_some()
        || reading.is_some_and(|reading| reading.facts.is_error == Some(true))
        || http_error(span).is_some()
        // An exception event alone may have been caught.
        || exception(span).is_some_and(|event| event.attributes.is("exception.escaped", true))
}

/// The span's HTTP status, if it is 400 or above.
pub(crate) fn http_error(span: &Span) -> Option<u16> {
    let keys = ["http.response.status_code", "http.status_code", "http.status"];
    let status = keys.iter().find_map(|key| span.attributes.get(key))?;
    status.parse().ok().filter(|&status| status >= 400)
}

/// The span's first `exception` event.
pub(crate) fn exception(span: &Span) -> Option<Event> {
    let events: Vec<Event> = serde_json::from_str(span.events.as_ref()?).ok()?;
    events.into_iter().find(|event| event.name == "exception")
}
