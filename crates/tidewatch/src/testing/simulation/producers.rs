//! A seeded shop whose producers misbehave: what each partition is sent, and when that arrives.

use std::time::Duration;

use crate::testing::rng::SeededRng;

/// All times are in milliseconds. Moments count from the shop's opening, by a clock that is right.
pub(super) const LIMIT: i64 = 3_000;
pub(super) const MAX_DELAY: i64 = 500;
pub(super) const MAX_STALL: i64 = 15_000;
const CLOSING: i64 = 22_000;
/// No producer misbehaves before the job has learnt every busy partition's usual rate.
const TROUBLE_FROM: i64 = 10_000;
const LONGEST_TROUBLE: i64 = MAX_STALL - 2_000;
const CLOCK_ERROR: i64 = 60_000;

pub(super) fn millis(count: i64) -> Duration {
    Duration::from_millis(count.max(0).unsigned_abs())
}

/// A case's start or end: when it reaches its partition, and what its producer stamped it with.
pub(super) struct Sent {
    pub(super) arrives: i64,
    pub(super) stamp: i64,
    pub(super) case: u32,
    pub(super) is_end: bool,
}

pub(super) struct Case {
    pub(super) started: i64,
    pub(super) ends_in_time: bool,
    pub(super) has_right_clock: bool,
}

/// How a producer delays what it sends. Each keeps its records in order.
#[derive(Clone, Copy)]
enum Producer {
    Prompt,
    /// Sends nothing for a while, and then its backlog at this many times its usual pace.
    Stalls {
        from: i64,
        length: i64,
        speed: i64,
    },
    /// Sends at a fifth of its pace, until it is so far behind.
    FallsBehind {
        from: i64,
        lag: i64,
    },
    /// Has been so far behind since before the job started.
    Lags(i64),
}

impl Producer {
    fn arrival(self, sent: i64) -> i64 {
        match self {
            Self::Stalls { from, length, speed } if sent >= from => {
                sent.max(from + length + (sent - from) / speed)
            }
            Self::FallsBehind { from, lag } => sent + ((sent - from) * 4).clamp(0, lag),
            Self::Lags(lag) => sent + lag,
            _ => sent,
        }
    }
}

pub(super) struct Shop {
    /// By source and partition, in order of arrival.
    pub(super) sources: Vec<Vec<Vec<Sent>>>,
    pub(super) cases: Vec<Case>,
    pub(super) job_starts: i64,
    /// Whether cases are seconds apart. A stall of such a stream can't be told from its gaps, so it has none.
    pub(super) is_sparse: bool,
    pub(super) stalls: usize,
    pub(super) lags: usize,
}

impl Shop {
    pub(super) fn new(rng: &mut SeededRng) -> Self {
        let is_sparse = rng.one_in(6);
        let (channels, splits_ends) = (1 + rng.below(2), !rng.one_in(3));
        let mut partitions =
            Vec::from_iter((0..channels * (1 + usize::from(splits_ends))).map(|_| Vec::new()));
        let mut between = |low: i64, high: i64| low + rng.below((high - low + 1) as usize) as i64;

        let (gap, has_wrong_clocks) =
            (if is_sparse { 2_500 } else { 160 / channels as i64 }, between(0, 1) == 1);
        let (mut cases, mut started) = (Vec::new(), 0);
        while started < CLOSING {
            let (case, channel) = (cases.len() as u32, cases.len() % channels);
            // A wrong clock can't be told from a right one until the partition has a time of its own.
            let error = match between(0, 15) {
                0 | 1 if has_wrong_clocks && started > 2 * LIMIT => -CLOCK_ERROR,
                2 if has_wrong_clocks && started > 2 * LIMIT => CLOCK_ERROR,
                _ => 0,
            };
            let took = match between(0, 19) {
                0 => None,
                1 => Some(between(LIMIT + 1, 2 * LIMIT)),
                _ => Some(between(0, LIMIT)),
            };
            let event = |at: i64, is_end| Sent { arrives: at, stamp: at + error, case, is_end };
            partitions[channel].push(event(started, false));
            partitions[channel + channels * usize::from(splits_ends)]
                .extend(took.map(|took| event(started + took, true)));
            let ends_in_time = took.is_some_and(|took| took <= LIMIT);
            cases.push(Case { started, ends_in_time, has_right_clock: error == 0 });
            started += between(gap * 3 / 4, gap * 5 / 4);
        }

        let (mut job_starts, mut stalls, mut lags, mut relay) = (0, 0, 0, None);
        let has_one_relay = between(0, 3) == 0;
        for partition in &mut partitions {
            let (from, length) =
                (between(TROUBLE_FROM, CLOSING - 2 * LIMIT), between(1_000, LONGEST_TROUBLE));
            let own = match between(0, 5) {
                _ if is_sparse => Producer::Prompt,
                0 | 1 => Producer::Stalls { from, length, speed: [3, 1_000][between(0, 1) as usize] },
                2 => Producer::FallsBehind { from, lag: length },
                3 if job_starts == 0 && from % 2 == 0 => Producer::Lags(length),
                _ => Producer::Prompt,
            };
            let producer = if has_one_relay { *relay.get_or_insert(own) } else { own };
            match producer {
                Producer::Lags(lag) => (job_starts, lags) = (lag + 2 * LIMIT, lags + 1),
                Producer::FallsBehind { .. } => lags += 1,
                Producer::Stalls { .. } => stalls += 1,
                Producer::Prompt => {}
            }
            partition.iter_mut().for_each(|sent| sent.arrives += between(0, MAX_DELAY / 5));
            partition.sort_by_key(|sent| sent.arrives);
            partition.iter_mut().for_each(|sent| sent.arrives = producer.arrival(sent.arrives));
        }
        let connectors =
            partitions.split_off(if splits_ends && between(0, 1) == 1 { channels } else { partitions.len() });
        let sources = [partitions, connectors].into_iter().filter(|source| !source.is_empty()).collect();
        Self { sources, cases, job_starts, is_sparse, stalls, lags }
    }

    pub(super) fn last_arrival(&self) -> i64 {
        self.sources.iter().flatten().flatten().map(|sent| sent.arrives).fold(self.job_starts, i64::max)
    }

    /// By when every timeout must have come.
    pub(super) fn over_at(&self) -> i64 {
        self.last_arrival() + MAX_STALL + CLOCK_ERROR + 4 * LIMIT
    }
}
