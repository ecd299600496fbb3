//! For reading what a running job may remove at any moment.

/// The first outcome that `is_final`, or else that of the last try. There is no pause between tries.
pub(crate) fn retry<T>(tries: usize, mut attempt: impl FnMut() -> T, is_final: impl Fn(&T) -> bool) -> T {
    (1..tries).map(|_| attempt()).find(is_final).unwrap_or_else(attempt)
}
