//! Merges the markers of several inputs into those of one stream, like Flink's `StatusWatermarkValve`.

use crate::time::EventTime;
use crate::time::element::Marker;

#[derive(Clone, Copy, PartialEq, Eq)]
enum InputStatus {
    Active,
    Idle,
    Ended,
}

/// The merged watermark is the lowest among the active inputs or, with none active, the highest of all.
///
/// It never goes back: an input that returns from idleness holds it still until that input has caught up.
pub(crate) struct Valve {
    inputs: Vec<(InputStatus, EventTime)>,
    /// The first so many inputs are the main ones. Once they have ended, no other input takes the watermark past
    /// theirs.
    main_inputs: usize,
    status: InputStatus,
    watermark: EventTime,
    latest: EventTime,
    /// The last [`Marker::Proven`] of each input, and their minimum.
    proven: (Vec<EventTime>, EventTime),
    /// The last [`Marker::PastStalls`] of each input.
    past_stalls: Vec<EventTime>,
}

impl Valve {
    pub(crate) fn new(inputs: usize) -> Self {
        Self {
            inputs: vec![(InputStatus::Active, EventTime::MIN); inputs],
            main_inputs: inputs,
            status: InputStatus::Active,
            watermark: EventTime::MIN,
            latest: EventTime::MIN,
            proven: (vec![EventTime::MAX; inputs], EventTime::MAX),
            past_stalls: vec![EventTime::MIN; inputs],
        }
    }

    /// Adds an idle input, which holds the watermark back only after it has sent [`Marker::Active`].
    pub(crate) fn add_input(&mut self) {
        self.inputs.push((InputStatus::Idle, EventTime::MIN));
        self.proven.0.push(EventTime::MAX);
        self.past_stalls.push(EventTime::MIN);
        self.main_inputs += 1;
    }

    pub(crate) fn with_main_inputs(self, first_inputs: usize) -> Self {
        Self { main_inputs: first_inputs, ..self }
    }

    /// Corrects the timestamps of records from `input`. A processing timer's output is stamped just after its operator's
    /// watermark. If that operator is idle, the merged watermark moves on, so the stamp is raised to keep it on time.
    #[inline]
    pub(crate) fn restamp<T>(&self, input: usize, records: &mut [(EventTime, T)]) {
        if let (InputStatus::Idle, watermark) = self.inputs[input] {
            for (time, _) in records.iter_mut().filter(|(time, _)| *time == watermark.just_after()) {
                *time = self.watermark.just_after().max(*time);
            }
        }
    }

    /// Takes a marker from one input, and calls `pass` with each merged marker that results.
    #[inline]
    pub(crate) fn push(&mut self, input: usize, marker: Marker, mut pass: impl FnMut(Marker)) {
        match marker {
            Marker::Proven(time) => return self.merge_proven(input, time, pass),
            Marker::PastStalls(time) => return self.merge_past_stalls(input, time, pass),
            Marker::Watermark(time) => {
                let watermark = &mut self.inputs[input].1;
                let held_time_back = *watermark <= self.watermark;
                *watermark = time.max(*watermark);
                if !held_time_back {
                    return;
                }
            }
            Marker::Idle => self.inputs[input].0 = InputStatus::Idle,
            Marker::Active => self.inputs[input].0 = InputStatus::Active,
            Marker::End { latest } => {
                // An input that has ended no longer limits how far time is proven.
                self.merge_proven(input, EventTime::MAX, &mut pass);
                self.inputs[input] = (InputStatus::Ended, latest.just_before().max(self.inputs[input].1));
                self.latest = if input < self.main_inputs { self.latest.max(latest) } else { self.latest };
            }
        }

        let active = self.inputs.iter().filter(|input| input.0 == InputStatus::Active);
        let slowest = active.map(|input| input.1).min();
        let status = match slowest {
            Some(_) => InputStatus::Active,
            None if self.inputs.iter().any(|input| input.0 == InputStatus::Idle) => InputStatus::Idle,
            None => InputStatus::Ended,
        };
        let changed = std::mem::replace(&mut self.status, status) != status;
        if changed && status == InputStatus::Active {
            pass(Marker::Active);
        }
        let merged = slowest.or_else(|| self.inputs.iter().map(|input| input.1).max());
        let main_inputs = &self.inputs[..self.main_inputs];
        let merged = match main_inputs.iter().all(|input| input.0 == InputStatus::Ended) {
            true => merged.min(main_inputs.iter().map(|input| input.1).max()),
            false => merged,
        };
        if let Some(merged) = merged.filter(|&merged| merged > self.watermark) {
            self.watermark = merged;
            pass(Marker::Watermark(merged));
        }
        match status {
            InputStatus::Idle if changed => pass(Marker::Idle),
            InputStatus::Ended if changed => pass(Marker::End { latest: self.latest }),
            _ => {}
        }
    }

    /// Scans all inputs. Passing the minimum once for a round of them would be cheaper, but would drop markers that a
    /// function which ignores stalls takes as its watermarks.
    fn merge_past_stalls(&mut self, input: usize, time: EventTime, mut pass: impl FnMut(Marker)) {
        self.past_stalls[input] = time;
        let active =
            self.inputs.iter().zip(&self.past_stalls).filter(|(input, _)| input.0 == InputStatus::Active);
        let merged = active.map(|(input, &past_stalls)| input.1.max(past_stalls)).min();
        if let Some(merged) = merged.filter(|&merged| merged > self.watermark) {
            pass(Marker::PastStalls(merged));
        }
    }

    fn merge_proven(&mut self, input: usize, time: EventTime, mut pass: impl FnMut(Marker)) {
        self.proven.0[input] = time;
        let merged = self.proven.0.iter().copied().fold(EventTime::MAX, EventTime::min);
        if std::mem::replace(&mut self.proven.1, merged) != merged {
            pass(Marker::Proven(merged));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn watermark(millis: i64) -> Marker {
        Marker::Watermark(EventTime::from_unix_millis(millis))
    }

    fn end(millis: i64) -> Marker {
        Marker::End { latest: EventTime::from_unix_millis(millis) }
    }

    fn merge(markers: &[(usize, Marker)]) -> Vec<Marker> {
        let (mut valve, mut passed) = (Valve::new(2), Vec::new());
        markers.iter().for_each(|&(input, marker)| valve.push(input, marker, |marker| passed.push(marker)));
        passed
    }

    #[test]
    fn the_slowest_input_sets_the_time() {
        let markers = [(0, watermark(10)), (1, watermark(5)), (0, watermark(20)), (1, watermark(30))];
        assert_eq!(merge(&markers), [watermark(5), watermark(20)]);
    }

    #[test]
    fn with_every_input_idle_time_goes_to_the_highest() {
        let markers = [(0, watermark(10)), (1, watermark(5)), (0, Marker::Idle), (1, Marker::Idle)];
        assert_eq!(merge(&markers), [watermark(5), watermark(10), Marker::Idle]);
    }

    #[test]
    fn an_input_that_returns_holds_time_without_turning_it_back() {
        let markers = [
            (1, Marker::Idle),
            (0, watermark(10)),
            (1, Marker::Active),
            (1, watermark(3)),
            (0, watermark(20)),
            (1, watermark(15)),
        ];
        assert_eq!(merge(&markers), [watermark(10), watermark(15)]);
    }

    #[test]
    fn an_ended_input_neither_holds_time_nor_sends_it_to_the_maximum() {
        let markers = [(0, end(100)), (1, watermark(50)), (1, end(60))];
        assert_eq!(merge(&markers), [watermark(50), watermark(99), end(100)]);
    }
}
