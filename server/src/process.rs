//! The process's Tokio runtimes and signals.

use std::time::Duration;

use uptake_query::QUERY_STACK_BYTES;

/// The allocator keeps a thread's memory until the thread ends, so idle threads must end soon.
const KEEP_IDLE: Duration = Duration::from_millis(100);

/// A builder for a runtime whose threads have enough stack to plan any permitted query.
pub fn runtime() -> tokio::runtime::Builder {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    runtime.thread_stack_size(QUERY_STACK_BYTES).thread_keep_alive(KEEP_IDLE).enable_all();
    runtime
}

/// Returns a future that ends on Ctrl-C or SIGTERM.
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
