//! The engine under the simulator, and the simulator under faults planted in the engine.
//!
//! `SIMULATION_SEEDS=FROM..TO` runs other seeds.

use std::io::Write;

use super::*;
use crate::api::connector::ListSource;
use crate::state::storage::snapshot::OperatorSnapshot;
use crate::worker::WorkerSignal;
use crate::*;

const DEADLINE: TimerName = TimerName::new("deadline");
const DISORDER_MS: usize = 900;

fn after<K, T>(cx: &KeyedContext<K, T>, millis: u64) -> EventTime {
    cx.timestamp() + Duration::from_millis(millis)
}

/// Every output depends on all of its key's earlier records and timers, so nothing can be lost or reordered unseen.
struct Cases {
    expired: SideOutput<(u32, u64)>,
    end: EndOfInput,
}

impl KeyedProcessFunction for Cases {
    type Key = String;
    type In = (u32, u64);
    type Out = String;
    type State = Vec<u64>;

    fn process_element(
        &self,
        (_, value): Self::In,
        seen: &mut Option<Vec<u64>>,
        cx: &mut Context<Self>,
    ) -> Result<()> {
        seen.get_or_insert_default().push(value);
        match value % 5 {
            0 => {
                cx.cancel_timer(DEADLINE);
                cx.collect(format!("{} closed {:?}", cx.key(), seen.take()));
            }
            // Many keys share this instant, which makes a storm.
            1 => cx.register_timer(EventTime::from_unix_millis(
                (cx.timestamp().unix_millis() / 4_000 + 1) * 4_000,
            )),
            2 => cx.register_timer(ProcessingTime::MAX),
            _ => cx.set_timer(DEADLINE, after(cx, value % 3_000)),
        }
        Ok(())
    }

    fn on_timer(&self, timer: Timer, seen: &mut Option<Vec<u64>>, cx: &mut Context<Self>) -> Result<()> {
        cx.count("fired");
        cx.collect(format!("{} {timer:?} {seen:?}", cx.key()));
        match (timer.name, seen.as_mut().and_then(Vec::pop)) {
            (Some(DEADLINE), Some(value)) => cx.output(&self.expired, (value as u32 % 3, value)),
            (None, Some(value)) => cx.set_timer(DEADLINE, after(cx, value % 700)),
            _ => *seen = None,
        }
        Ok(())
    }

    fn on_unfired_timer(
        &self,
        timer: Timer,
        seen: &mut Option<Vec<u64>>,
        cx: &mut Context<Self>,
    ) -> Result<()> {
        cx.collect(format!("{} unfired {timer:?} {:?}", cx.key(), seen.take()));
        Ok(())
    }

    fn end_of_input(&self) -> EndOfInput {
        self.end
    }

    fn order_at_one_instant(&self, a: &Self::In, b: &Self::In) -> std::cmp::Ordering {
        a.cmp(b)
    }
}

/// In order of arrival, so it sums, which no order changes. It reports at the end.
struct Totals;

impl KeyedProcessFunction for Totals {
    type Key = u32;
    type In = (u32, u64);
    type Out = String;
    type State = u64;

    fn process_element(
        &self,
        (_, value): Self::In,
        total: &mut Option<u64>,
        cx: &mut Context<Self>,
    ) -> Result<()> {
        *total.get_or_insert(0) += value;
        cx.register_timer(EventTime::MAX);
        cx.collect(format!("expired {value} at {:?}", cx.timestamp()));
        Ok(())
    }

    fn on_timer(&self, _: Timer, total: &mut Option<u64>, cx: &mut Context<Self>) -> Result<()> {
        cx.collect(format!("total of {} is {:?}", cx.key(), total.take()));
        Ok(())
    }
}

/// Faults in the engine that the simulator has to notice.
#[derive(Clone, Copy)]
enum Flaw {
    NoSyncOf(&'static str),
    PublishBeforeCheckpoint,
}

/// Publishes a worker's staged output at once, in place of handing it to the checkpoint.
fn publish_early(process: &Process, signal: &mut WorkerSignal) -> Result<()> {
    let WorkerSignal::EpochEnded(acks) = signal else { return Ok(()) };
    for ack in acks {
        if let Some(OperatorSnapshot::Staged(files)) = &mut ack.part {
            process.coordinator.job.queues[&process.plan.nodes[ack.node].id].enqueue(&std::mem::take(files));
        }
    }
    Ok(process.commit_output()?)
}

fn simulate(seed: u64, flaw: Option<Flaw>) -> Result<SimulationStats, Divergence> {
    simulate_writing(seed, flaw, false)
}

/// Each seed has its own records too.
fn simulate_writing(seed: u64, flaw: Option<Flaw>, is_unstaged: bool) -> Result<SimulationStats, Divergence> {
    let build = |job: &Job, world: &World| {
        let mut rng = SeededRng::new(!seed << 20);
        let (keys, end) =
            (rng.pick(&[2, 15, 60]), rng.pick(&[EndOfInput::FireTimers, EndOfInput::StopClock]));
        let mut source = |id| {
            let partitions = (0..1 + rng.below(3)).map(|_| {
                let records = (0..rng.below(50)).map(|index| {
                    let time = EventTime::from_unix_millis(
                        (index * 200 + rng.below(DISORDER_MS) / 100 * 100) as i64,
                    );
                    (time, (rng.below(keys) as u32, rng.next() % 100_000))
                });
                records.collect()
            });
            let watermarks = Watermarks::bounded_disorder(Duration::from_millis(DISORDER_MS as u64));
            job.source(id, ListSource::new(partitions.collect::<Vec<_>>()), watermarks)
        };
        let file = |name| {
            let file = world.file(name, |text: &String, line: &mut Vec<u8>| Ok(write!(line, "{text}")?));
            if is_unstaged { file.unstaged("") } else { file }
        };
        let expired = job.side_output("expired");
        let both = source("left").union(source("right"));
        let cases =
            both.key_by(|it| format!("k{}", it.0)).process_in_time_order("cases", Cases { expired, end });
        cases
            .side_output(&expired)
            .key_by(|it| it.0)
            .process("totals", Totals)
            .sink_exactly_once("b", file("totals"));
        let (cases, copies) = cases.fork();
        cases.sink_exactly_once("a", file("cases"));
        // Many of these are equal or start alike. Under some seeds a few hold a line break, and so have to be staged.
        let has_breaks = rng.one_in(4);
        let length = move |text: String| match text.len() {
            length if has_breaks && length % 23 == 0 => format!("{}\n{}", length / 10, length % 10),
            length => length.to_string(),
        };
        copies.map(length).sink_exactly_once("c", file("lengths"));
    };
    let plant = |world: &World, process: &mut Process| match flaw {
        Some(Flaw::NoSyncOf(kind)) => world.disk.state().ignored_syncs = Some(kind),
        Some(Flaw::PublishBeforeCheckpoint) => process.intercept = publish_early,
        None => {}
    };
    Simulation::new(build).compare(seed, &plant).map_err(|what| Divergence { seed, what })
}

#[test]
fn every_run_equals_the_undisturbed_one() {
    check_seeds(false);
}

#[test]
fn every_run_with_unstaged_output_equals_the_undisturbed_one() {
    check_seeds(true);
}

fn check_seeds(is_unstaged: bool) {
    let range = std::env::var("SIMULATION_SEEDS").unwrap_or("0..500".to_owned());
    let (from, to) = range.split_once("..").unwrap();
    let seeds = from.parse().unwrap()..to.parse().unwrap();
    let stats = Vec::from_iter(seeds.map(|seed| simulate_writing(seed, None, is_unstaged).unwrap()));
    let total = |count: fn(&SimulationStats) -> usize| stats.iter().map(count).sum::<usize>();
    let [lives, resumes, power_cuts, lines] =
        [total(|it| it.lives), total(|it| it.resumes), total(|it| it.power_cuts), total(|it| it.lines)];
    println!(
        "{} seeds: {lives} lives, {resumes} resumes, {power_cuts} power cuts, {lines} lines",
        stats.len()
    );
    assert!(resumes >= stats.len() && power_cuts >= stats.len() / 2 && lines > 20 * stats.len());
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..20 {
        assert_eq!(format!("{:?}", simulate(seed, None)), format!("{:?}", simulate(seed, None)));
    }
}

#[test]
fn it_catches_each_removed_sync() {
    for kind in ["keys", "kills", "held", "input", "output", "new", "out"] {
        assert!((0..300).any(|seed| simulate(seed, Some(Flaw::NoSyncOf(kind))).is_err()), "{kind}");
    }
    assert!((0..300).any(|seed| simulate_writing(seed, Some(Flaw::NoSyncOf("out")), true).is_err()));
}

#[test]
fn it_catches_output_published_before_its_checkpoint() {
    let results: Vec<_> = (0..60).map(|seed| simulate(seed, Some(Flaw::PublishBeforeCheckpoint))).collect();
    // Only a crash between the two shows it, so the flaw alone must not fail a run.
    assert!(results.iter().any(Result::is_ok));
    assert!(results.iter().any(|result| {
        result.as_ref().is_err_and(|it| it.what.contains("more than the checkpoint knows of"))
    }));
}
