//! Runs one closure on several threads.

use std::thread;

use crate::error::{Error, Result};

/// Runs `work` on each thread, the calling one included. Returns all the results, or the first error.
pub(super) fn on_threads<T: Send>(threads: usize, work: impl Fn() -> Result<T> + Sync) -> Result<Vec<T>> {
    thread::scope(|scope| {
        // The threads take their work from a shared queue, so it still gets done if some can't be started.
        let helpers: Vec<_> =
            (1..threads).flat_map(|_| thread::Builder::new().spawn_scoped(scope, &work)).collect();
        let own = work();
        let theirs =
            helpers.into_iter().map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        [own].into_iter().chain(theirs).collect::<Result<_, Error>>()
    })
}
