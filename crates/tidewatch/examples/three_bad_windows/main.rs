//! An alert on three bad windows in a row: `cargo run -p tidewatch --example three_bad_windows`.
//!
//! A service's minute is bad if more than half of its requests fail. A minute with no requests has no window, so
//! counting bad windows isn't enough: each must start where the last one ended. A run alerts once, however long it is.

use std::collections::BTreeSet;
use std::time::Duration;

use tidewatch::connector::ListSource;
use tidewatch::*;

const SIZE: Duration = Duration::from_secs(60);
const IN_A_ROW: u32 = 3;
/// A request that comes later than this may miss its window. The job's `Report` counts those.
const DISORDER: Duration = Duration::from_secs(10);

/// The span of a service's last run of bad windows. It need only last until the next window ends.
const RUN: ValueState<Window> = ValueState::new("run").with_ttl(Ttl::event_time(SIZE.saturating_mul(2)));

fn second(second: u64) -> EventTime {
    EventTime::from_unix_millis(0) + Duration::from_secs(second)
}

/// Each service that is failing, and since when.
fn failing<'job>(job: &'job Job, log: &[(u64, char, u32, u16)]) -> Stream<'job, (char, EventTime)> {
    let requests =
        log.iter().map(|&(at, service, id, status)| (second(at), (service, (id, status)))).collect();
    job.source("requests", ListSource::new([requests]), Watermarks::bounded_disorder(DISORDER))
        .key_by_first()
        .window(Windows::tumbling(SIZE))
        // The log's last minute isn't over, and might yet have turned out well.
        .at_end_of_input(EndOfInput::StopClock)
        .on_window(|window, requests, cx| {
            // A request that is logged twice counts once.
            let requests: BTreeSet<(u32, u16)> = requests.collect();
            if 2 * requests.iter().filter(|(_, status)| *status >= 500).count() <= requests.len() {
                return RUN.clear(cx);
            }
            // Given the context itself, a handle means the key's state across all its windows.
            let start =
                RUN.get(cx)?.filter(|run| run.end == window.start).map_or(window.start, |run| run.start);
            if window.end.since(start) == SIZE * IN_A_ROW {
                cx.collect((*cx.key(), start));
            }
            RUN.set(cx, &Window { start, end: window.end })
        })
        .declare(RUN)
        .process("bad runs")
}

/// The second, the service, the request and its status. Both fail throughout, but `b` has no third minute.
const LOG: &[(u64, char, u32, u16)] = &[
    (10, 'a', 1, 500),
    (20, 'b', 2, 500),
    (70, 'a', 3, 503),
    (80, 'b', 4, 500),
    (130, 'a', 5, 500),
    (140, 'a', 6, 200),
    (185, 'b', 7, 500),
    (178, 'a', 8, 500),
    (190, 'a', 9, 500),
    (250, 'b', 10, 500),
    (310, 'b', 11, 500),
];

fn main() -> Result<()> {
    let job = Job::new();
    failing(&job, LOG).print("failing");
    Ok(job.run().map(drop)?)
}

#[cfg(test)]
mod tests;
