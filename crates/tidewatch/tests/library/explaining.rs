//! Each cause of a timer that has not fired is brought about in a running job, and `explain` must name it.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

use tidewatch::connector::{Publisher, ReadStatus, Sink, SinkContext, SinkWriter, TwoStepSink};
use tidewatch::observe::{Explanation, Glossary, Json, Meaning, Observer, Phase, Why};
use tidewatch::*;

use crate::log::{Event, Log};
use crate::support::{Call, Script, Site, at, eventually, ms, reads};

const PAY_BY: TimerName = TimerName::new("pay by");
const NOTES: ListState<String> = ListState::new("notes");
const MINUTE: i64 = 60_000;
const PAID: i64 = -1;

pub fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

/// Blocks whoever passes it while it is shut.
#[derive(Clone, Default)]
pub struct Gate(Arc<AtomicBool>);

impl Gate {
    pub fn shut(&self, is_shut: bool) {
        self.0.store(is_shut, SeqCst);
    }

    fn pass(&self) {
        eventually(|| !self.0.load(SeqCst));
    }
}

impl Sink<u32> for Gate {
    type Writer = Self;

    fn open(&self, _: Worker) -> Result<Self> {
        Ok(self.clone())
    }
}

impl SinkWriter<u32> for Gate {
    fn write(&mut self, _: EventTime, _: u32) -> Result<()> {
        self.pass();
        Ok(())
    }
}

/// As a target, it can't be reached while it is shut.
impl TwoStepSink<u32> for Gate {
    fn stage(&self, _: EventTime, _: u32, staged: &mut Vec<u8>) -> Result<()> {
        staged.push(0);
        Ok(())
    }

    fn open(&self, _: &SinkContext) -> Result<Box<dyn Publisher>> {
        Ok(Box::new(self.clone()))
    }
}

impl Publisher for Gate {
    fn mark(&mut self) -> Result<Option<u64>> {
        Ok(None)
    }

    fn publish(&mut self, _: u64, _: &[u8]) -> Result<()> {
        if self.0.load(SeqCst) { Err(Transient::new("connection refused").into()) } else { Ok(()) }
    }
}

struct Words;

impl Glossary for Words {
    fn state(&self, _: &str, state: &Json) -> Option<Meaning> {
        (state.parse() == Some(PAID)).then(|| Meaning::closed("It was paid."))
    }
}

/// A job on another thread, which is stopped when this is dropped.
pub struct Watched {
    pub observer: Observer,
    pub gate: Gate,
    pub site: Site,
    has_checkpoints: bool,
    stop: Stop,
    thread: Option<JoinHandle<Result<Report, Error>>>,
}

impl Watched {
    pub fn start(has_checkpoints: bool, build: impl FnOnce(&Job, Gate) + Send + 'static) -> Self {
        let (observer, gate, site, stop) =
            (Observer::with_glossary(Words), Gate::default(), Site::new(), Stop::new());
        let checkpoints = has_checkpoints.then(|| site.checkpoints().every(ms(100)));
        let (job_observer, job_gate, job_stop) = (observer.clone(), gate.clone(), stop.clone());
        let thread = std::thread::spawn(move || {
            let job = Job::new()
                .with_workers(2)
                .with_observer(&job_observer)
                .with_stop(job_stop)
                .with_notices(|_| {});
            let job = checkpoints
                .into_iter()
                .fold(job, Job::with_checkpoints)
                .with_restarts(Restarts::fixed_delay(ms(60_000)));
            build(&job, job_gate);
            job.run()
        });
        eventually(|| observer.status().phase != Phase::Starting);
        Self { observer, gate, site, has_checkpoints, stop, thread: Some(thread) }
    }

    /// Waits for the cause, from the job itself and from its folder. Returns the job's own answer.
    #[track_caller]
    fn says(&self, key: u32, why: Why, words: &[&str]) -> Explanation {
        if self.has_checkpoints {
            self.folder_says(key, why, words);
        }
        await_answer(|| self.observer.explain(&key.to_string()), why, words)
    }

    #[track_caller]
    fn folder_says(&self, key: u32, why: Why, words: &[&str]) -> Explanation {
        await_answer(|| observe::explain(self.site.path("state"), &key.to_string(), &Words), why, words)
    }

    pub fn end(&mut self) {
        self.gate.shut(false);
        self.stop.request();
        _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        self.end();
    }
}

#[track_caller]
fn await_answer(explain: impl Fn() -> Result<Explanation, Error>, why: Why, words: &[&str]) -> Explanation {
    let began = Instant::now();
    loop {
        match explain() {
            Ok(found) if found.answer.why == why && words.iter().all(|it| found.to_string().contains(it)) => {
                return found;
            }
            other => assert!(
                began.elapsed().as_secs() < 30,
                "not {why:?} with {words:?}, but {:?}",
                other.map(|it| it.to_string())
            ),
        }
        std::thread::sleep(ms(20));
    }
}

/// An order has a minute. `before` sees each call first.
fn orders(before: impl Fn(&Call<Event>, u32) -> Result<()> + Send + Sync + 'static) -> Script<Event, u32> {
    Script::new(move |call, state, cx| {
        before(&call, *cx.key())?;
        match call {
            Call::Record((_, false)) => {
                *state = Some(5);
                cx.set_timer(PAY_BY, cx.timestamp() + ms(MINUTE as u64));
            }
            Call::Record((_, true)) => {
                *state = Some(PAID);
                cx.cancel_timer(PAY_BY);
            }
            _ => {
                *state = None;
                cx.collect(*cx.key());
            }
        }
        Ok(())
    })
}

fn live_shop(
    log: &Log,
    delay_ms: u64,
    script: impl FnOnce(Gate) -> Script<Event, u32> + Send + 'static,
) -> Watched {
    let log = log.clone();
    Watched::start(true, move |job, gate| {
        job.source("orders", log, Watermarks::bounded_disorder(ms(delay_ms)).with_grace(ms(60_000)))
            .key_by(|event| event.0)
            .process("unpaid", script(gate))
            .discard();
    })
}

fn plain(_: Gate) -> Script<Event, u32> {
    orders(|_, _| Ok(()))
}

/// Its deadline comes in so many milliseconds.
fn place(log: &Log, order: u32, due_in_ms: i64) {
    let placed = now() - MINUTE + due_in_ms;
    log.write(0, placed, placed, (order, false));
    // Alone, an old order would show a producer that runs behind.
    log.write(0, now(), now(), (u32::MAX, true));
}

#[test]
fn not_due_yet() {
    let log = Log::new(2);
    let job = live_shop(&log, 0, plain);
    place(&log, 1, 50_000);
    eventually(|| job.observer.status().operators[0].watermark.is_some());
    let found = job.says(
        1,
        Why::NotDue,
        &["It is not due yet: event time is at ", "s to go.", "State: 5", "Timer `pay by` for "],
    );
    assert!(found.troubles.is_empty() && found.checkpoint.is_none(), "{found}");
}

#[test]
fn due_but_within_the_allowed_delay() {
    let log = Log::new(2);
    let job = live_shop(&log, 120_000, plain);
    place(&log, 1, -1_000);
    job.says(1, Why::WithinDelay, &["It is due, but within the allowed delay of 2m", "That is over in 1m"]);
}

#[test]
fn a_named_partition_is_behind_then_unreachable_then_in_its_grace_period() {
    let log = Log::new(3);
    log.change(2, |it| it.trouble = Some(ReadStatus::Behind));
    let job = live_shop(&log, 0, plain);
    place(&log, 1, -1_000);
    job.says(
        1,
        Why::PartitionBehind,
        &["It is due, but time waits for partition 2 of `orders`, which is behind"],
    );
    let status = job.observer.status();
    assert_eq!(
        Vec::from_iter(status.operators[0].partitions.iter().map(|it| it.holds_time_back)),
        [false, false, true]
    );
    log.change(2, |it| it.trouble = Some(ReadStatus::Unreachable));
    job.says(
        1,
        Why::PartitionUnreachable,
        &["It is due, but time waits for partition 2 of `orders`, which is unreachable"],
    );
    log.change(2, |it| it.trouble = None);
    job.says(
        1,
        Why::PartitionInGrace,
        &["partition 2 of `orders` was unreachable or stalled, and time waits "],
    );
}

/// Partition 0 has an order and then a record an hour on. Partition 1 has at most one record.
fn shop_that_is_not_live(second_partition: Option<i64>) -> Watched {
    Watched::start(true, move |job, _| {
        let source = reads(2, move |partition, reads, out| {
            match (partition, reads) {
                (0, 0) => [(0, 1), (60 * MINUTE, 2)]
                    .into_iter()
                    .for_each(|(time, order)| out.emit(at(time), (order, false))),
                (1, 0) => second_partition.into_iter().for_each(|time| out.emit(at(time), (3, false))),
                _ => {}
            }
            Ok(ReadStatus::CaughtUp)
        });
        job.source("orders", source, Watermarks::in_order())
            .key_by(|it| it.0)
            .process("unpaid", orders(|_, _| Ok(())))
            .discard();
    })
}

#[test]
fn a_named_partition_has_never_sent_a_record_or_has_stopped() {
    let job = shop_that_is_not_live(None);
    job.says(
        1,
        Why::PartitionNeverSent,
        &["It is due, but time waits for partition 1 of `orders`, which has never sent a record"],
    );
    job.says(
        2,
        Why::NotDue,
        &["Only later records move it.", "Time waits for partition 1 of `orders`, which has never sent"],
    );
    let job = shop_that_is_not_live(Some(5_000));
    job.says(
        1,
        Why::PartitionSilent,
        &["partition 1 of `orders`, which has sent nothing after 1970-01-01 00:00:05 UTC"],
    );
}

#[test]
fn the_sink_is_blocking() {
    let log = Log::new(1);
    let source = log.clone();
    let job = Watched::start(true, move |job, gate| {
        let events = job.source("orders", source, Watermarks::in_order());
        events.key_by(|event| event.0).process("unpaid", plain(gate.clone())).sink("mail", gate);
    });
    job.gate.shut(true);
    // One for each worker blocks it.
    (10..20).for_each(|order| place(&log, order, 3_000));
    place(&log, 1, 4_000);
    job.says(1, Why::SinkBlocking, &["It is due, but the sink `mail` is blocking: it has held up worker "]);
}

#[test]
fn a_timeout_that_has_fired_and_waits_for_its_target_is_told_so() {
    let log = Log::new(1);
    let source = log.clone();
    let job = Watched::start(true, move |job, gate| {
        let events = job.source("orders", source, Watermarks::in_order());
        events.key_by(|event| event.0).process("unpaid", plain(gate.clone())).sink_exactly_once("mail", gate);
    });
    job.gate.shut(true);
    place(&log, 1, 0);
    let words = [
        "already closed, and forgotten",
        "The timer `pay by` for ",
        "The sink `mail` is blocking, though timers still fire",
        "connection refused",
    ];
    job.says(1, Why::Closed, &words);
}

#[test]
fn a_callback_is_still_running_and_on_which_key() {
    let log = Log::new(1);
    let job = live_shop(&log, 0, |gate| {
        orders(move |_, key| {
            if key == 666 {
                gate.pass();
            }
            Ok(())
        })
    });
    job.gate.shut(true);
    // Some are on the worker that hangs, and some are not.
    (1..6).for_each(|order| place(&log, order, 4_000));
    (1..6).for_each(|order| _ = job.folder_says(order, Why::NotDue, &[]));
    place(&log, 666, 50_000);
    let words = ["a callback of `unpaid` on the key \"666\" is still running, after at least "];
    eventually(|| {
        (1..6)
            .any(|order| job.observer.explain(&order.to_string()).unwrap().answer.why == Why::CallbackRunning)
    });
    let is_held_up =
        |order: &u32| job.observer.explain(&order.to_string()).unwrap().answer.why == Why::CallbackRunning;
    job.says((1..6).find(is_held_up).unwrap(), Why::CallbackRunning, &words);
}

#[test]
fn with_no_checkpoint_to_fall_back_on_a_stuck_callback_is_still_named() {
    let job = Watched::start(false, |job, gate| {
        gate.shut(true);
        let source = reads(1, |_, _, out| {
            out.emit(at(0), (7, false));
            Ok(ReadStatus::CaughtUp)
        });
        let script = orders(move |_, _| {
            gate.pass();
            Ok(())
        });
        job.source("orders", source, Watermarks::in_order())
            .key_by(|event| event.0)
            .process("unpaid", script)
            .discard();
    });
    job.says(
        7,
        Why::CallbackRunning,
        &["The key's state can't be seen, because a callback of `unpaid` on the key \"7\""],
    );
}

#[test]
fn so_many_earlier_timers_are_due_first() {
    let (log, fired) = (Log::new(1), Arc::new(AtomicU32::new(0)));
    let counted = Arc::clone(&fired);
    let job = live_shop(&log, 0, |gate| {
        orders(move |call, _| {
            if matches!(call, Call::Timer(_)) && gate.0.load(SeqCst) {
                counted.fetch_add(1, SeqCst);
                std::thread::sleep(ms(40));
            }
            Ok(())
        })
    });
    job.gate.shut(true);
    let then = now() - 10 * MINUTE;
    (10..4_010).for_each(|order| log.write(0, then, now(), (order, false)));
    log.write(0, then + 1, now(), (1, false));
    job.folder_says(1, Why::NotDue, &[]);
    log.write(0, then + 2 * MINUTE, now(), (2, false));
    let sentence =
        job.says(1, Why::EarlierTimers, &["earlier timers on its worker are due first."]).answer.sentence;
    let count: u32 = String::from_iter(sentence.chars().filter(char::is_ascii_digit)).parse().unwrap();
    // Its worker has about half of them.
    assert!(
        !sentence.contains("about") && (1_850..2_150).contains(&(count + fired.load(SeqCst) / 2)),
        "{sentence}"
    );
}

#[test]
fn the_job_is_restarting_after_an_error_which_is_shown() {
    let log = Log::new(1);
    let failing = |_: &Call<Event>, key| {
        if key == 2 { Err(Transient::new("the ledger is locked").into()) } else { Ok(()) }
    };
    let job = live_shop(&log, 0, move |_| orders(failing));
    place(&log, 1, 4_000);
    job.folder_says(1, Why::NotDue, &[]);
    place(&log, 2, 50_000);
    job.says(
        1,
        Why::Restarting,
        &["the job is restarting after this error: operator `unpaid` failed on key 2: the ledger is locked"],
    );
    assert_eq!(job.observer.status().restarts, 1);
}

#[test]
fn the_job_is_not_running() {
    let log = Log::new(1);
    let mut job = live_shop(&log, 120_000, plain);
    place(&log, 1, -1_000);
    job.says(1, Why::WithinDelay, &[]);
    job.end();
    job.says(
        1,
        Why::NotRunning,
        &["the job is not running: it was stopped at ", "Its watermark stands at ", "State: 5"],
    );
}

#[test]
fn the_key_has_state_but_no_timer() {
    let log = Log::new(1);
    let script =
        Script::new(|_, _, cx| NOTES.extend(cx, (0..3_000).map(|n| format!("note {n}")))).declaring(NOTES);
    let job = live_shop(&log, 0, |_| script);
    place(&log, 1, 0);
    let words = [
        "The key has state but no timer in `unpaid`",
        "this is a leak",
        "`notes`, a list of 3,000 items: \"note 0\", \"note 1\"",
    ];
    assert_eq!(
        job.says(1, Why::NoTimer, &words).findings[0].stored.as_ref().unwrap().collections[0].items.len(),
        20
    );
}

#[test]
fn its_timer_is_implausibly_far_off() {
    let log = Log::new(1);
    let in_wrong_unit = Script::new(|_, _, cx| {
        cx.register_timer(at(cx.timestamp().unix_millis() * 1_000));
        cx.register_timer(cx.processing_time() + Duration::from_secs(3_600));
        Ok(())
    });
    let job = live_shop(&log, 0, |_| in_wrong_unit);
    place(&log, 1, 0);
    job.says(1, Why::FarOff, &["It is implausibly far off: ", "Check the units", "the wall clock has 59m"]);
}

#[test]
fn the_key_is_unknown_or_already_closed_and_rejects_are_shown() {
    let log = Log::new(1);
    let script = Script::new(|call, state, cx| {
        match call {
            Call::Record((0, _)) => cx.reject(|| "the field `order` is empty".to_owned()),
            _ => *state = Some(PAID),
        }
        Ok(())
    });
    let job = live_shop(&log, 0, |_| script);
    [0, 1].into_iter().for_each(|order| log.write(0, now(), now(), (order, false)));
    job.says(1, Why::Closed, &["The key is already closed. It was paid."]);
    job.says(
        9,
        Why::Unknown,
        &[
            "The key is unknown",
            "keys look like these: [\"1\"]",
            "rejected 1 record",
            "the field `order` is empty",
        ],
    );
}

#[test]
fn records_that_are_held_in_time_order_are_shown_from_memory_and_from_disk() {
    for has_checkpoints in [false, true] {
        let (log, calls) = (Log::new(1), Arc::new(Mutex::new(0)));
        let (source, counted) = (log.clone(), Arc::clone(&calls));
        let job = Watched::start(has_checkpoints, move |job, _| {
            let script = orders(move |_, _| {
                *counted.lock().unwrap() += 1;
                Ok(())
            });
            let events = job.source("orders", source, Watermarks::bounded_disorder(ms(120_000)));
            events.key_by(|event| event.0).process_in_time_order("unpaid", script).discard();
        });
        (0..3_000).for_each(|order| place(&log, order, 0));
        log.write(0, now(), now(), (1, true));
        let found =
            job.says(1, Why::WithinDelay, &["is held until time gets there", "[1,false]", "[1,true]"]);
        assert_eq!((found.findings[0].held.len(), *calls.lock().unwrap()), (2, 0));
    }
}

#[test]
fn a_program_that_has_the_folder_and_has_not_run_its_job_yet_is_starting() {
    let mut job = live_shop(&Log::new(1), 0, plain);
    job.folder_says(1, Why::Unknown, &[]);
    job.end();
    job.folder_says(1, Why::Unknown, &["The job is not running: it was stopped"]);
    std::thread::sleep(ms(2));
    let _opened = job.site.checkpoints();
    job.folder_says(1, Why::Unknown, &["The job is still starting"]);
}

#[test]
fn a_timer_that_is_set_in_the_past_waits_for_the_watermark_to_move() {
    let job = Watched::start(true, |job, _| {
        let source = reads(1, |_, reads, out| {
            [(60 * MINUTE, 2), (0, 1)]
                .get(reads as usize)
                .into_iter()
                .for_each(|&(time, key)| out.emit(at(time), (key, false)));
            Ok(ReadStatus::CaughtUp)
        });
        job.source("orders", source, Watermarks::in_order())
            .key_by(|event| event.0)
            .process("unpaid", plain(Gate::default()))
            .discard();
    });
    job.says(
        1,
        Why::PartitionSilent,
        &["fires when the watermark next moves, and that waits for partition 0 of `orders`"],
    );
}

#[test]
fn the_source_with_the_lowest_watermark_is_marked() {
    let (slow, busy) = (Log::new(1), Log::new(1));
    [&slow, &busy].into_iter().for_each(|log| place(log, 1, -1_000));
    let job = Watched::start(false, move |job, gate| {
        let slow = job.source("slow", slow, Watermarks::bounded_disorder(ms(600_000)));
        let busy = job.source("busy", busy, Watermarks::in_order().without_running_on());
        slow.union(busy).key_by(|event| event.0).process("unpaid", plain(gate)).discard();
    });
    job.says(1, Why::WithinDelay, &["allowed delay of 10m"]);
    let status = job.observer.status();
    let marked = status.operators.iter().filter(|it| it.partitions.iter().any(|it| it.holds_time_back));
    assert_eq!(Vec::from_iter(marked.map(|it| &it.id)), ["slow"]);
}
