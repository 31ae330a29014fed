//! Logs on stderr. `UPTAKE_LOG` sets their level, and `UPTAKE_LOG_FORMAT=json` their form.

use std::io::IsTerminal;

use tracing_subscriber::EnvFilter;

fn is_json() -> bool {
    std::env::var("UPTAKE_LOG_FORMAT").is_ok_and(|format| format.eq_ignore_ascii_case("json"))
}

pub fn start() {
    // A line for each request would bury what a person at a terminal is looking for.
    let usual = if is_json() { "warn,uptake=info" } else { "warn,uptake=info,uptake_access=off" };
    // A later directive for the same target wins, and the others stand.
    let levels =
        EnvFilter::new(format!("{usual},{}", std::env::var("UPTAKE_LOG").unwrap_or_default()));
    let logs = tracing_subscriber::fmt().with_env_filter(levels).with_writer(std::io::stderr);
    if is_json() {
        logs.json().flatten_event(true).init();
    } else {
        logs.with_ansi(std::io::stderr().is_terminal()).init();
    }
}

pub fn announce(port: &str, url: &str) {
    if is_json() { tracing::info!(port, url, "listening") } else { eprintln!("{port:10} {url}") }
}
