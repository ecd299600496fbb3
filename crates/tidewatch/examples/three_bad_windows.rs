//! An alert on three bad windows in a row: `cargo run -p tidewatch --example three_bad_windows`.
//!
//! A service's minute is bad if more than half of its requests fail. A minute with no requests has no window, so
//! counting bad windows isn't enough: each must start where the last one ended. A run alerts once, however long it is.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidewatch::connector::ListSource;
use tidewatch::{
    EndOfInput, EventTime, Job, ProcessWindowFunction, Result, States, Stream, Ttl, ValueState, Watermarks,
    Window, WindowContext, Windows,
};

const SIZE: Duration = Duration::from_secs(60);
const IN_A_ROW: u32 = 3;
/// A request that comes later than this may miss its window. The job's `Report` counts those.
const DISORDER: Duration = Duration::from_secs(10);

/// The span of a service's last run of bad windows. It need only last until the next window ends.
const RUN: ValueState<Window> = ValueState::new("run").with_ttl(Ttl::event_time(SIZE.saturating_mul(2)));

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Request {
    service: char,
    id: u32,
    status: u16,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Failing {
    service: char,
    since: EventTime,
}

struct BadRuns;

impl ProcessWindowFunction for BadRuns {
    type Key = char;
    type In = Request;
    type Out = Failing;
    type Time = EventTime;

    fn declare_state(&self, states: &mut States) {
        states.declare(&RUN);
    }

    fn process(
        &self,
        window: Window,
        requests: impl Iterator<Item = Request>,
        cx: &mut WindowContext<char, Failing>,
    ) -> Result<()> {
        // A request that is logged twice counts once.
        let requests: BTreeSet<_> = requests.collect();
        if 2 * requests.iter().filter(|request| request.status >= 500).count() <= requests.len() {
            return RUN.clear(cx);
        }
        // Given the context itself, a handle means the key's state across all its windows.
        let start = RUN.get(cx)?.filter(|run| run.end == window.start).map_or(window.start, |run| run.start);
        if window.end.since(start) == SIZE * IN_A_ROW {
            cx.collect(Failing { service: *cx.key(), since: start });
        }
        RUN.set(cx, &Window { start, end: window.end })
    }
}

fn second(second: u64) -> EventTime {
    EventTime::from_unix_millis(0) + Duration::from_secs(second)
}

fn failing<'job>(job: &'job Job, log: &[(u64, char, u32, u16)]) -> Stream<'job, Failing> {
    let requests = log.iter().map(|&(at, service, id, status)| (second(at), Request { service, id, status }));
    job.source("requests", ListSource::new([requests.collect()]), Watermarks::bounded_disorder(DISORDER))
        .key_by(|request| request.service)
        .window(Windows::tumbling(SIZE))
        // The log's last minute isn't over, and might yet have turned out well.
        .at_end_of_input(EndOfInput::StopClock)
        .process("bad runs", BadRuns)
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
    failing(&job, LOG).print("alert");
    job.run()?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use tidewatch::connector::Collector;
    use tidewatch::testing::Simulation;

    use super::*;

    /// The sorted output, and how many keys still have state at the end.
    fn run(log: &[(u64, char, u32, u16)]) -> (Vec<Failing>, u64) {
        let (job, output) = (Job::new(), Collector::new());
        failing(&job, log).sink("output", output.clone());
        let keys = job.run().unwrap().operator("bad runs").unwrap().keys;
        let mut output = output.take();
        output.sort();
        (output, keys)
    }

    /// The minutes from which runs are reported. In the pattern `x` is a bad minute, `o` a good one and `.` none.
    fn runs(pattern: &str) -> Vec<i64> {
        let minutes = (0..).zip(pattern.chars()).filter(|(_, mark)| *mark != '.');
        let log = minutes.map(|(at, mark)| (60 * at, 'a', 1, if mark == 'x' { 500 } else { 200 }));
        let (alerts, keys) = run(&Vec::from_iter(log.chain([(9999, 'z', 0, 200)])));
        assert_eq!(keys, 1, "only the last service may have state");
        alerts.iter().map(|it| it.since.unix_millis() / 60_000).collect()
    }

    #[test]
    fn disorder_counts_and_the_unfinished_last_minute_does_not() {
        assert_eq!(run(LOG).0, [Failing { service: 'a', since: second(0) }]);
    }

    #[test]
    fn a_good_or_missing_window_ends_a_run() {
        assert_eq!(runs("xxoxx"), [0; 0]);
        assert_eq!(runs("xx.xx.x..x"), [0; 0]);
        assert_eq!(runs("xx.xxx"), [3]);
    }

    #[test]
    fn each_run_alerts_once() {
        assert_eq!(runs("xxxxxxx"), [0]);
        assert_eq!(runs("oxxxoxxxx.xxx"), [1, 5, 10]);
    }

    #[test]
    fn a_failure_that_is_logged_twice_counts_once() {
        let two_bad = [(0, 'a', 1, 500), (60, 'a', 2, 500)];
        let half_bad = [(120, 'a', 3, 500), (120, 'a', 3, 500), (120, 'a', 4, 200), (999, 'z', 0, 200)];
        assert_eq!(run(&[&two_bad[..], &half_bad].concat()).0, []);
    }

    #[test]
    fn crashes_and_new_worker_counts_change_nothing() {
        let simulation = Simulation::new(|job, world| {
            let file = world.file("output", |it: &Failing, line| Ok(write!(line, "{it:?}")?));
            failing(job, LOG).sink_exactly_once("output", file);
        });
        for seed in 0..30 {
            assert_eq!(simulation.run(seed).unwrap().lines, 1);
        }
    }
}
