//! Notices that tell the user which live partition holds event time back, and why.

use std::time::Duration;

use super::partition::Partition;
use crate::api::connector::SourceReader;
use crate::metrics::PartitionState;
use crate::notice::{Notice, NoticeKind, Notifier};
use crate::time::ProcessingTime;
use crate::time::watermark::{LiveClock, LiveSettings, Stall};
use crate::util::display::{count_in_words, duration_in_words};

const REPORT_AFTER: Duration = Duration::from_secs(60);
const REPORT_AGAIN_AFTER: Duration = Duration::from_secs(10 * 60);

/// Sends a notice if the partition has stalled or resumed since its last read, and returns that change.
pub(super) fn report_stall<R: SourceReader>(
    partition: &mut Partition<R>,
    settings: Option<LiveSettings>,
    name: &dyn Fn() -> String,
    notify: &Notifier,
    now: ProcessingTime,
) -> Option<Stall> {
    let (live, settings, reported) = (partition.time.live.as_ref()?, settings?, &mut partition.reported);
    let (until, stalled_at) = (live.stalled_until(), live.newest().filter(|_| live.has_stalled()));
    let said = std::mem::replace(&mut reported.is_awaited, stalled_at.map(|_| until.is_some()));
    let before = std::mem::replace(&mut reported.stalled_at, stalled_at);
    let stalled = || {
        let silence = roughly(live.silent_since().map_or(Duration::ZERO, |since| now.since(since)));
        let usual = match live.usual_gap().unwrap_or_default() {
            gap if gap.as_secs() == 0 => "at least once a second".to_owned(),
            gap => format!("about every {}", roughly(gap)),
        };
        format!("{} has stalled: it was sending {usual}, and has sent nothing for {silence}.", name())
    };
    let longest = roughly(settings.max_stall);
    let risk = "If its records come later, timeouts from now on may be false.";
    let notice = match (said, reported.is_awaited) {
        _ if before.is_some() && stalled_at.is_none() => Some(format!("{} is sending again.", name())),
        (None, Some(_)) if settings.max_stall.is_zero() => Some(stalled()),
        (None, Some(_)) if !settings.runs_on => {
            Some(format!("{} Time waits for it, until the others are {longest} ahead.", stalled()))
        }
        (None, Some(true)) => {
            let left = roughly(until.map_or(Duration::ZERO, |until| until.since(now)));
            Some(format!("{} Time waits for it, for up to {left} more.", stalled()))
        }
        (None, Some(false)) => Some(format!("{} Time no longer waits for it. {risk}", stalled())),
        (Some(true), Some(false)) if settings.runs_on => {
            Some(format!("time no longer waits for {}, which has been stalled for {longest}. {risk}", name()))
        }
        _ => None,
    };
    let kind = if stalled_at.is_some() { NoticeKind::PartitionStalled } else { NoticeKind::PartitionResumed };
    notice.into_iter().for_each(|text| notify.send(Notice::from(text).about(kind, name())));
    let last_seen = before.xor(stalled_at)?;
    Some(Stall { partition: name(), is_over: before.is_some(), at: now, last_seen })
}

/// Sends a notice about the slowest of the partitions that have held time back for a minute, and counts the rest.
pub(super) fn report_slowest<R: SourceReader>(
    partitions: &mut [Partition<R>],
    settings: Option<LiveSettings>,
    name: &dyn Fn(usize) -> String,
    notify: &Notifier,
    now: ProcessingTime,
) {
    let mut due = Vec::new();
    for partition in partitions {
        let cause = Holdup::of(partition.state(settings, now), partition.time.live.as_ref(), settings);
        let next_notice = &mut partition.reported.next_notice;
        *next_notice = cause.map(|_| next_notice.unwrap_or(now + REPORT_AFTER));
        if let Some(cause) = cause.filter(|_| *next_notice <= Some(now)) {
            *next_notice = Some(now + REPORT_AGAIN_AFTER);
            due.push((&*partition, cause));
        }
    }
    let Some(&(slowest, cause)) = due.iter().min_by_key(|it| it.0.time.watermark) else { return };
    let others = match due.len() - 1 {
        0 => String::new(),
        count => format!(" It also waits for {}.", count_in_words(count as u64, "other partition")),
    };
    let cause = cause.in_words(slowest.time.live.as_ref());
    notify.send(format!("time waits for {}, {cause}.{others}", name(slowest.index)));
}

/// Why a partition holds time back. A stall and an outage are not among these, since they are reported at once.
#[derive(Clone, Copy)]
enum Holdup {
    Behind,
    Lagging,
    /// Only the partition's own records may move its time, and the other partitions have gone further.
    Silent,
}

impl Holdup {
    fn of(state: PartitionState, live: Option<&LiveClock>, settings: Option<LiveSettings>) -> Option<Self> {
        let is_silent = |(live, settings): (&LiveClock, LiveSettings)| {
            !settings.runs_on && live.is_lagging() && live.lag().is_none_or(|lag| lag > settings.disorder)
        };
        match state {
            PartitionState::Behind => Some(Self::Behind),
            PartitionState::Lagging => Some(Self::Lagging),
            PartitionState::CaughtUp => live.zip(settings).is_some_and(is_silent).then_some(Self::Silent),
            _ => None,
        }
    }

    fn in_words(self, live: Option<&LiveClock>) -> String {
        let newest = live.and_then(LiveClock::newest);
        let lag = live.and_then(LiveClock::lag).unwrap_or_default();
        match (self, newest) {
            (Self::Behind, _) => format!(
                "which has had more to read for a minute{}. A backlog, an open transaction or a failing server can cause that",
                newest.map(|time| format!(", and has been read up to {time}")).unwrap_or_default()
            ),
            (Self::Lagging, _) => format!("whose records run {} behind", roughly(lag)),
            (Self::Silent, Some(time)) => {
                format!("which has sent nothing after {time}. Only its own records move its time")
            }
            (Self::Silent, None) => {
                "which has never sent a record. Only its own records move its time".into()
            }
        }
    }
}

fn roughly(duration: Duration) -> String {
    duration_in_words(Duration::from_secs(duration.saturating_add(Duration::from_millis(500)).as_secs()))
}
