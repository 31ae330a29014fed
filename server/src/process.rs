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
    #[cfg(unix)]
    let (mut interrupt, mut terminate) = {
        use tokio::signal::unix::{SignalKind, signal};
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
    };
    #[cfg(windows)]
    let (mut interrupt, mut terminate) =
        (tokio::signal::windows::ctrl_c()?, tokio::signal::windows::ctrl_break()?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
