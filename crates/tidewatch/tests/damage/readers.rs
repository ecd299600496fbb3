//! All that users do with a checkpoint: look at it, copy it, edit it, and go on from it.

use std::path::Path;
use std::time::Duration;

use tidewatch::checkpoint::{Checkpoints, SavedState, Savepoint, savepoint};
use tidewatch::connector::{Publisher, SinkContext, TwoStepSink};
use tidewatch::*;

use crate::every_state::{self, Show};
use crate::sample::Sample;
use crate::support::{Call, Script, Site, at, ms, up_to, wall};

/// To go on: on one worker, on two as before, and on three from a savepoint.
pub const WAYS: u64 = 3;
/// The sample has had 600.
const RECORDS: u64 = 660;

const DUE: TimerName = TimerName::new("due");
/// Its long keys make a tree of three levels out of few items.
const DEEP: MapState<String, u64> =
    MapState::new("deep").with_ttl(Ttl::event_time(Duration::from_millis(600)));
const RECENT: ListState<u64> = ListState::new("recent");

pub fn errors_of_all(sample: &Sample, way: u64) -> Vec<String> {
    let site = Site::new();
    let (state, copy) = (site.path("state"), site.path("copy"));
    sample.write(&state);
    let mut results = look_at(&state);
    results.push(savepoint(&state, &copy, None).map(drop));
    results.push(edit(&state, &site.path("edited")));
    let checkpoints = match way {
        2 => Checkpoints::open(site.path("new state")).and_then(|new| new.starting_from(copy)),
        _ => Checkpoints::open(state),
    };
    results.push(checkpoints.and_then(|checkpoints| resume(checkpoints, 1 + way as usize)));
    results.into_iter().filter_map(Result::err).map(|error| error.to_string()).collect()
}

fn look_at(state: &Path) -> Vec<Result<(), Error>> {
    let explain = |key| observe::explain(state, key, &()).map(|explanation| drop(explanation.to_string()));
    let mut results = Vec::from(["0", "1"].map(explain));
    let opened = SavedState::open(state).map(|saved| {
        results.extend(saved.verify().into_iter().map(|damage| Err(Cause::from(damage).into())));
        results.push(saved.summarise(3, &()).map(drop));
        for operator in saved.keyed_operators() {
            results.push(saved.for_each_key(operator, |_| Ok(())));
            results.push(saved.for_each_held_record(operator, |_| Ok(())));
        }
    });
    results.push(opened);
    results
}

fn edit(state: &Path, to: &Path) -> Result<(), Error> {
    let mut savepoint = Savepoint::open(state)?;
    let declare = |states: &mut States| _ = states.declare(&DEEP).declare(&RECENT);
    savepoint.with_keys::<u32, i64, _>("orders", declare, |keys| {
        keys.for_each(|_, cx| {
            DEEP.iter(cx)?.step_by(2).try_for_each(|(key, _)| DEEP.remove(cx, &key).map(drop))?;
            RECENT.push(cx, &(RECENT.iter(cx)?.count() as u64))
        })
    })?;
    savepoint.write(to)
}

fn resume(checkpoints: Checkpoints, workers: usize) -> Result<(), Error> {
    let job = Job::new()
        .with_checkpoints(checkpoints)
        .with_workers(workers)
        .with_memory(32 << 20)
        .with_notices(|_| {});
    let numbers = job.source(
        "numbers",
        up_to(RECORDS, None, |n| (at(n as i64), n)),
        Watermarks::bounded_disorder(ms(10)),
    );
    let ((orders, slow), (late, rest)) = {
        let (first, second) = numbers.fork();
        (first.fork(), second.fork())
    };
    let late =
        late.key_by(|&n| n as u32 % 2).window(Windows::sliding(ms(40), ms(20))).allowed_lateness(ms(50));
    every_state::functions(rest, false)
        .union(late.process("late windows", Show { hangs: false }))
        .union(slow.key_by(|&n| n as u32 % 4).process("slow", Script::new(|_, _, _| Ok(()))))
        .union(orders.key_by(|&n| n as u32 % 12).process_in_time_order("orders", timers_and_trees()))
        .sink_exactly_once("out", Target { mark: 0 });
    job.run().map(drop)
}

fn timers_and_trees() -> Script<u64, String> {
    let script = Script::new(|call, state, cx| {
        let Call::Record(n) = call else {
            cx.collect(format!("{} {}", DEEP.iter(cx)?.count(), RECENT.iter(cx)?.count()));
            return DEEP.clear(cx);
        };
        *state = Some(n as i64);
        cx.set_timer(DUE, cx.timestamp() + ms(1000));
        cx.register_timer(wall(i64::MAX));
        if *cx.key() == 0 {
            DEEP.insert(cx, &format!("{:300}", n % 17 * 1000 + n % 1000), &(DEEP.len(cx)? as u64))?;
        }
        RECENT.push(cx, &n)
    });
    script.declaring(DEEP).declaring(RECENT)
}

/// Keeps nothing but its mark.
struct Target {
    mark: u64,
}

impl TwoStepSink<String> for Target {
    fn stage(&self, _: EventTime, line: String, staged: &mut Vec<u8>) -> Result<()> {
        staged.extend(line.bytes().next());
        Ok(())
    }

    fn open(&self, _: &SinkContext) -> Result<Box<dyn Publisher>> {
        Ok(Box::new(Self { ..*self }))
    }
}

impl Publisher for Target {
    fn mark(&mut self) -> Result<Option<u64>> {
        Ok(Some(self.mark))
    }

    fn publish(&mut self, from: u64, staged: &[u8]) -> Result<()> {
        if from != self.mark {
            return Err("output was lost or doubled".into());
        }
        self.mark += staged.len() as u64;
        Ok(())
    }
}
