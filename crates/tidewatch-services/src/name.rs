//! Names and ports that keep tests apart on a shared server.

use std::hash::{BuildHasher, RandomState};

/// Returns `prefix`, an underscore and 16 random hexadecimal digits, to name a topic, group or table.
pub fn unique_name(prefix: &str) -> String {
    format!("{prefix}_{:016x}", RandomState::new().hash_one(()))
}

/// `127.0.0.1:PORT`, with a port that is free now and that no outgoing connection will take.
pub fn free_address() -> String {
    let random = || RandomState::new().hash_one(());
    let mut addresses = std::iter::repeat_with(|| format!("127.0.0.1:{}", 10_000 + random() % 22_000));
    addresses.find(|address| std::net::TcpListener::bind(address).is_ok()).expect("they never end")
}
