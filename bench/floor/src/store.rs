//! Keys, timers and time order, in one tight loop for records and one for timers.
//!
//! Order matters only within a key. So a record first fires its own key's earlier timer, and all other timers fire
//! after the round's records. Neither loop merges two queues, and each knows what it will touch far enough ahead.

use std::collections::BTreeMap;
use std::io::Write;

use compact_str::CompactString;
use prefetch_index::prefetch_index;
use xxhash_rust::xxh3::xxh3_64;

use crate::read::{Batch, Event};
use crate::rule::{Case, Deadline};

pub const NO_TIMER: i64 = i64::MAX;
const AHEAD: usize = 16;
const BUCKET_BITS: u32 = 10;

/// A key, its value and its timer, in two cache lines.
#[repr(align(64))]
struct Slot {
    timer: i64,
    hash: u64,
    key: CompactString,
    case: Option<Case>,
    is_saved: bool,
    is_changed: bool,
}

/// An entry of the timer queue. It is stale once its slot's version has moved on.
#[derive(Clone, Copy)]
struct Wake {
    slot: u32,
    version: u32,
}

#[derive(Default)]
struct Timers {
    /// Apart from the slots, so that a cancelled timer costs no miss to memory.
    versions: Vec<u32>,
    /// Those that the current round will reach.
    due: Vec<Wake>,
    later: BTreeMap<i64, Vec<Wake>>,
    /// The bucket last used.
    open: (i64, Vec<Wake>),
    watermark: i64,
}

pub struct Store {
    pub rule: Deadline,
    /// Open addressing: the low half of the hash, and the slot's number plus one.
    index: Vec<u64>,
    slots: Vec<Slot>,
    free: Vec<u32>,
    kills: Vec<u64>,
    timers: Timers,
    held: Vec<Event>,
    ready: Vec<Event>,
    order: Vec<u64>,
    /// Each held batch's text, and its latest time.
    texts: Vec<Option<(Vec<u8>, i64)>>,
    spares: (Vec<Vec<Event>>, Vec<Vec<u8>>),
}

impl Timers {
    #[inline(always)]
    fn set(&mut self, slot: usize, at: i64) {
        self.versions[slot] = self.versions[slot].wrapping_add(1);
        let wake = Wake { slot: slot as u32, version: self.versions[slot] };
        if at == NO_TIMER {
        } else if at <= self.watermark {
            self.due.push(wake);
        } else {
            if self.open.0 != at >> BUCKET_BITS {
                self.reopen(at >> BUCKET_BITS);
            }
            self.open.1.push(wake);
        }
    }

    #[inline(never)]
    fn reopen(&mut self, bucket: i64) {
        let (number, wakes) = std::mem::replace(&mut self.open, (bucket, Vec::new()));
        if !wakes.is_empty() {
            self.later.insert(number, wakes);
        }
        self.open.1 = self.later.remove(&bucket).unwrap_or_default();
    }
}

impl Store {
    pub fn new(rule: Deadline) -> Self {
        let (slots, free, kills, held, ready, order, texts, spares, timers) = Default::default();
        Self { rule, index: vec![0; 1 << 10], slots, free, kills, timers, held, ready, order, texts, spares }
    }

    pub fn spare_batch(&mut self) -> Batch {
        Batch {
            events: self.spares.0.pop().unwrap_or_default(),
            text: self.spares.1.pop().unwrap_or_default(),
        }
    }

    #[inline(never)]
    pub fn hold(&mut self, Batch { mut events, text }: Batch) {
        let number = self.texts.iter().position(Option::is_none).unwrap_or_else(|| {
            self.texts.push(None);
            self.texts.len() - 1
        });
        self.texts[number] = Some((text, events.iter().map(|it| it.time).max().unwrap_or(i64::MIN)));
        self.held.extend(events.drain(..).map(|event| Event { batch: number as u16, ..event }));
        self.spares.0.push(events);
    }

    #[inline(never)]
    pub fn advance(&mut self, watermark: i64, flush: &mut impl FnMut(&mut Vec<u8>)) {
        self.timers.watermark = watermark;
        self.release(watermark);
        let (ready, texts) = (std::mem::take(&mut self.ready), std::mem::take(&mut self.texts));
        let text = |event: &Event| &texts[event.batch as usize].as_ref().unwrap().0[event.from as usize..];
        while 2 * (self.slots.len() - self.free.len() + ready.len()) > self.index.len() {
            self.grow();
        }
        for (place, event) in ready.iter().enumerate() {
            if let Some(far) = ready.get(place + 2 * AHEAD) {
                prefetch_index(&self.index, far.hash as u32 as usize & (self.index.len() - 1));
                prefetch_index(text(far), far.key.0 as usize);
                prefetch_index(text(far), (far.raw_length + far.json_length / 2) as usize);
            }
            if let Some(near) = ready.get(place + AHEAD)
                && let Ok(slot) = self.probe(near.hash, |_| true)
            {
                self.prefetch(slot);
            }
            let text = text(event);
            let key = &text[event.key.0 as usize..event.key.1 as usize];
            let number = match self.probe(event.hash, |slot| self.slots[slot].key.as_bytes() == key) {
                Ok(number) => number,
                Err(gap) => self.claim(gap, event.hash, key),
            };
            let slot = &mut self.slots[number];
            let before = slot.timer;
            while slot.timer < event.time {
                slot.timer = self.rule.on_timer(&slot.key, &mut slot.case, slot.timer);
            }
            let json = &text[event.raw_length as usize..][..event.json_length as usize];
            slot.timer = self.rule.on_event(&slot.key, &mut slot.case, event, json).unwrap_or(slot.timer);
            slot.is_changed = true;
            if slot.timer != before {
                self.timers.set(number, slot.timer);
            }
        }
        (self.ready, self.texts) = (ready, texts);
        for held in &mut self.texts {
            if let Some((mut text, _)) = held.take_if(|it| it.1 <= watermark) {
                text.clear();
                self.spares.1.push(text);
            }
        }
        self.fire(watermark, flush);
    }

    /// Moves what the watermark has reached into `ready`, in order. It sorts words, and only ties look at text.
    #[inline(never)]
    fn release(&mut self, watermark: i64) {
        let times = self.held.iter().map(|it| it.time).filter(|&time| time <= watermark);
        let (first, last) =
            times.fold((i64::MAX, i64::MIN), |(low, high), time| (low.min(time), high.max(time)));
        let shift = 40u32.saturating_sub(last.wrapping_sub(first).leading_zeros());
        self.order.clear();
        for (place, event) in self.held.iter().enumerate().filter(|(_, it)| it.time <= watermark) {
            let hash = if shift == 0 { event.hash & 0xffff } else { 0 };
            self.order.push(((event.time - first) as u64 >> shift) << 40 | hash << 24 | place as u64);
        }
        self.order.sort_unstable();
        let rank = |word: &u64| {
            let it = &self.held[(word & 0xff_ffff) as usize];
            let text = &self.texts[it.batch as usize].as_ref().unwrap().0;
            (it.time, it.is_end, &text[it.from as usize..][..it.raw_length as usize])
        };
        self.order
            .chunk_by_mut(|a, b| a >> 24 == b >> 24)
            .filter(|tied| tied.len() > 1)
            .for_each(|tied| tied.sort_by_key(rank));
        self.ready.clear();
        self.ready.extend(self.order.iter().map(|word| self.held[(word & 0xff_ffff) as usize]));
        self.held.retain(|it| it.time > watermark);
    }

    fn fire(&mut self, watermark: i64, flush: &mut impl FnMut(&mut Vec<u8>)) {
        let mut due = std::mem::take(&mut self.timers.due);
        self.timers.reopen(i64::MIN);
        while let Some(bucket) =
            self.timers.later.first_entry().filter(|it| *it.key() <= watermark >> BUCKET_BITS)
        {
            due.extend(
                bucket.remove().into_iter().filter(|it| self.timers.versions[it.slot as usize] == it.version),
            );
        }
        for (place, wake) in due.iter().enumerate() {
            due.get(place + 2 * AHEAD).inspect(|far| self.prefetch(far.slot as usize));
            if let Some(near) = due.get(place + AHEAD) {
                let hash = self.slots[near.slot as usize].hash;
                prefetch_index(&self.index, hash as u32 as usize & (self.index.len() - 1));
            }
            let number = wake.slot as usize;
            if self.timers.versions[number] != wake.version {
                continue;
            }
            let slot = &mut self.slots[number];
            while slot.timer <= watermark && slot.case.is_some() {
                slot.timer = self.rule.on_timer(&slot.key, &mut slot.case, slot.timer);
                slot.is_changed = true;
            }
            self.timers.set(number, slot.timer);
            if slot.case.is_none() {
                self.remove(number);
            }
            if place % 1024 == 0 {
                flush(&mut self.rule.lines);
            }
        }
        due.clear();
        self.timers.due = due;
    }

    #[inline(always)]
    fn prefetch(&self, slot: usize) {
        prefetch_index(&self.slots, slot);
        prefetch_index(std::slice::from_ref(&self.slots[slot].is_changed), 0);
        prefetch_index(&self.timers.versions, slot);
    }

    /// The key's slot, or the gap in the index where it would go.
    #[inline(always)]
    fn probe(&self, hash: u64, is_it: impl Fn(usize) -> bool) -> Result<usize, usize> {
        let mask = self.index.len() - 1;
        let mut at = hash as u32 as usize & mask;
        loop {
            match self.index[at] {
                0 => return Err(at),
                entry if (entry >> 32) as u32 == hash as u32 && is_it(entry as u32 as usize - 1) => {
                    return Ok(entry as u32 as usize - 1);
                }
                _ => at = (at + 1) & mask,
            }
        }
    }

    #[inline(always)]
    fn claim(&mut self, gap: usize, hash: u64, key: &[u8]) -> usize {
        let key = CompactString::from(simdutf8::basic::from_utf8(key).unwrap());
        let slot = Slot { timer: NO_TIMER, hash, key, case: None, is_saved: false, is_changed: true };
        let number = match self.free.pop() {
            Some(number) => {
                self.slots[number as usize] = slot;
                number as usize
            }
            None => {
                self.slots.push(slot);
                self.timers.versions.push(0);
                self.slots.len() - 1
            }
        };
        self.index[gap] = hash << 32 | (number as u64 + 1);
        number
    }

    #[inline(always)]
    fn remove(&mut self, number: usize) {
        let (slot, mask) = (&mut self.slots[number], self.index.len() - 1);
        self.kills.extend(slot.is_saved.then_some(slot.hash));
        slot.is_changed = false;
        self.free.push(number as u32);
        let mut gap = slot.hash as u32 as usize & mask;
        while self.index[gap] as u32 != number as u32 + 1 {
            gap = (gap + 1) & mask;
        }
        let mut at = (gap + 1) & mask;
        while self.index[at] != 0 {
            if at.wrapping_sub((self.index[at] >> 32) as usize) & mask >= at.wrapping_sub(gap) & mask {
                (self.index[gap], gap) = (self.index[at], at);
            }
            at = (at + 1) & mask;
        }
        self.index[gap] = 0;
    }

    fn grow(&mut self) {
        let mut index = vec![0; 2 * self.index.len()];
        let mask = index.len() - 1;
        for &entry in self.index.iter().filter(|&&entry| entry != 0) {
            let gap = ((entry >> 32) as usize..).find(|at| index[at & mask] == 0).unwrap();
            index[gap & mask] = entry;
        }
        self.index = index;
    }

    /// Writes what has changed, the kills and the held records, as MessagePack with field names in checksummed frames.
    #[inline(never)]
    pub fn save(&mut self, file: &mut impl Write) {
        let mut frame = Vec::new();
        let mut seal = |frame: &mut Vec<u8>, from_bytes: usize| {
            if frame.len() >= from_bytes {
                frame.extend(xxh3_64(frame).to_le_bytes());
                file.write_all(frame).unwrap();
                frame.clear();
            }
        };
        for slot in self.slots.iter_mut().filter(|slot| slot.is_changed) {
            rmp_serde::encode::write_named(&mut frame, &(slot.hash, &slot.key, &slot.case, slot.timer))
                .unwrap();
            (slot.is_changed, slot.is_saved) = (false, true);
            seal(&mut frame, 256 << 10);
        }
        frame.extend(self.kills.drain(..).flat_map(u64::to_le_bytes));
        for it in &self.held {
            let text = &self.texts[it.batch as usize].as_ref().unwrap().0[it.from as usize..];
            let text = serde_bytes::Bytes::new(&text[..(it.raw_length + it.json_length) as usize]);
            rmp_serde::encode::write(&mut frame, &(it.time, it.hash, it.is_end, it.key, text)).unwrap();
        }
        seal(&mut frame, 0);
    }
}
