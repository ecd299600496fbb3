//! State behind a lock, for whose changes a task or a thread can wait.

use std::sync::{Mutex, MutexGuard};

use event_listener::Event;

use super::threads::lock;

#[derive(Default)]
pub(crate) struct Watched<S> {
    state: Mutex<S>,
    changed: Event,
}

impl<S> Watched<S> {
    /// For reading the state, or for a change that nobody waits for.
    pub(crate) fn lock(&self) -> MutexGuard<'_, S> {
        lock(&self.state)
    }

    /// Changes the state, and wakes all that wait.
    pub(crate) fn change<T>(&self, change: impl FnOnce(&mut S) -> T) -> T {
        let result = change(&mut self.lock());
        self.changed.notify(usize::MAX);
        result
    }

    /// Calls `try_take` now and after each change, until it returns `Some`. It works on any async runtime.
    pub(crate) async fn wait_for<T>(&self, mut try_take: impl FnMut(&mut S) -> Option<T>) -> T {
        loop {
            let changed = {
                let mut state = self.lock();
                match try_take(&mut state) {
                    Some(taken) => return taken,
                    None => self.changed.listen(),
                }
            };
            changed.await;
        }
    }
}
