//! What passes through the tap: JSON-RPC messages, server-sent events and trace context.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| uptake_tap::fuzz::replay(bytes));
