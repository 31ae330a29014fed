//! A gateway's log in every format, with its times, durations and ids.

#![no_main]

use std::sync::LazyLock;

use tokio::runtime::Runtime;
use uptake_gateway_logs::Mapping;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

libfuzzer_sys::fuzz_target!(|log: &[u8]| {
    let mapping = Mapping { timezone: Some("Europe/Berlin".into()), ..Mapping::default() };
    _ = RUNTIME.block_on(uptake_gateway_logs::read(log.to_vec().into(), mapping));
});
