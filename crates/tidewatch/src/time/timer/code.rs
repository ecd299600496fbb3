//! A timer's kind and name in 32 bits. A program has few names, so the process numbers them as it meets them.

use std::sync::OnceLock;

use super::{RawTimer, TimerKind, TimerName};

const NUMBER_BITS: u32 = 9;
/// A name whose place and this many after it are taken gets no number.
const PROBES: usize = 8;
const UNNAMED: usize = (1 << NUMBER_BITS) + PROBES;
const KIND_BITS: u32 = 3;

/// By a hash of their address. Equal names at two addresses get two numbers.
static NAMES: [OnceLock<TimerName>; UNNAMED] = [const { OnceLock::new() }; _];

#[derive(Clone, Copy)]
pub(crate) struct TimerCode(u32);

impl TimerCode {
    /// `None` if the process has too many names.
    #[inline(always)]
    pub(super) fn of(RawTimer { kind, name, .. }: RawTimer) -> Option<Self> {
        let number = name.map_or(Some(UNNAMED), |name| number_in(&NAMES, name))?;
        Some(Self((number as u32) << KIND_BITS | kind as u32))
    }

    #[inline(always)]
    pub(super) fn at(self, at_ms: i64) -> RawTimer {
        let kind = TimerKind::ALL[(self.0 as usize % (1 << KIND_BITS)).min(TimerKind::COUNT - 1)];
        let name = NAMES.get((self.0 >> KIND_BITS) as usize).and_then(OnceLock::get).copied();
        RawTimer { kind, at_ms, name }
    }
}

#[inline(always)]
fn number_in(names: &[OnceLock<TimerName>; UNNAMED], name: TimerName) -> Option<usize> {
    let hash = (name.0.as_ptr().addr() as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let home = (hash >> (u64::BITS - NUMBER_BITS)) as usize;
    (home..home + PROBES).find(|&number| std::ptr::eq(names[number].get_or_init(|| name).0, name.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_gives_its_timer_back() {
        for (kind, name) in
            TimerKind::ALL.into_iter().flat_map(|kind| [(kind, None), (kind, Some(TimerName("due")))])
        {
            let timer = RawTimer { kind, at_ms: -1, name };
            assert_eq!(TimerCode::of(timer).map(|code| code.at(-1)), Some(timer));
        }
    }

    #[test]
    fn a_name_keeps_its_own_number_or_gets_none() {
        let (names, text) = ([const { OnceLock::new() }; _], &*"n".repeat(2 * UNNAMED).leak());
        let number = |start| number_in(&names, TimerName(&text[start..]));
        let numbers = Vec::from_iter((0..text.len()).map(number));
        assert!(numbers[..100].iter().all(Option::is_some) && numbers.contains(&None));
        for (start, first) in numbers.into_iter().enumerate() {
            assert_eq!(number(start), first);
            assert!(first.is_none_or(|first| names[first].get() == Some(&TimerName(&text[start..]))));
        }
    }
}
