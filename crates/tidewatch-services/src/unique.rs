//! Names and ports that keep tests apart on a shared server.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Returns `prefix`, an underscore and 16 random hexadecimal digits, to name a topic, group or table.
pub fn unique_name(prefix: &str) -> String {
    format!("{prefix}_{:016x}", RandomState::new().hash_one(()))
}

/// `127.0.0.1:PORT`, with a port that is free now, that no outgoing connection will take and that no other test has got.
pub fn free_address() -> String {
    static NEXT: LazyLock<AtomicU32> =
        LazyLock::new(|| AtomicU32::new(RandomState::new().hash_one(()) as u32 / 2));
    let mut addresses =
        std::iter::repeat_with(|| format!("127.0.0.1:{}", 10_000 + NEXT.fetch_add(1, Relaxed) % 22_000));
    addresses.find(|address| std::net::TcpListener::bind(address).is_ok()).expect("they never end")
}
