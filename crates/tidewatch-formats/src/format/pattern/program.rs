//! Finds the groups of a regular expression by backtracking, which for a usual log line is many times as fast as `regex`.
//!
//! A repeated class, such as `\S+`, is one step that takes many bytes at a time. Choices are tried in the order that
//! `regex` prefers, so the groups are the same. The backtracker gives up on a line that takes too many steps, or that
//! needs Unicode's tables, and `regex` then reads that line.

use regex_syntax::hir::{Class, Hir, HirKind, Look, Repetition};

use crate::simd::{Literal, Vector, find, not, within};

/// The bound of a group that took no part in the match.
pub(super) const UNSET: usize = usize::MAX;

const MAX_STEPS: usize = 512;
/// How often a line may backtrack.
const MAX_RETRIES: usize = 256;
const VECTOR_RANGES: usize = 4;

pub(super) struct Program {
    steps: Vec<Step>,
    /// Whether a match can start only at the line's start.
    pub(super) is_anchored: bool,
    /// Whether a match may leave steps out, so that a group's bounds have to be cleared and restored.
    has_choices: bool,
}

#[repr(u8)]
enum Step {
    Byte(u8),
    Literal(Literal),
    Run(Run),
    /// Records the position as the bound with this index.
    Save(usize),
    /// Goes to the first step and, if that fails, to the second.
    Choice(usize, usize),
    Jump(usize),
    Look(Look),
    Match,
}

/// From `min` to `max` characters of a class.
struct Run {
    members: Box<[bool; 256]>,
    /// The same bytes as ranges, each a start and a span, if they are few.
    ranges: Option<[[Vector; 2]; VECTOR_RANGES]>,
    /// Whether the class has characters beyond ASCII that `members` doesn't cover.
    needs_unicode: bool,
    min: usize,
    max: usize,
    is_greedy: bool,
    /// The byte that must follow the run, if that is known.
    next_byte: Option<u8>,
    /// Whether only the longest run can be followed by the rest of a match.
    is_possessive: bool,
}

impl Program {
    /// `None` if the expression is large, or has a part that no step stands for.
    pub(super) fn compile(pattern: &str) -> Option<Self> {
        let hir = regex_syntax::parse(pattern).ok()?;
        let is_anchored = hir.properties().look_set_prefix().contains(Look::Start);
        let mut program = Self { steps: Vec::new(), is_anchored, has_choices: false };
        program.add(&hir)?;
        program.steps.push(Step::Match);
        program.has_choices = program.steps.iter().any(|step| matches!(step, Step::Choice(..)));
        for index in 0..program.steps.len() {
            let (next_byte, is_last) =
                match program.steps[index + 1..].iter().find(|it| !matches!(it, Step::Save(_))) {
                    Some(Step::Byte(byte)) => (Some(*byte), false),
                    Some(Step::Literal(literal)) => (literal.bytes().first().copied(), false),
                    next => (None, matches!(next, Some(Step::Look(Look::End)))),
                };
            if let Step::Run(run) = &mut program.steps[index] {
                let stops_before_next = next_byte.is_some_and(|byte| !run.members[usize::from(byte)]);
                (run.next_byte, run.is_possessive) =
                    (next_byte, is_last || stops_before_next || run.min == run.max);
            }
        }
        Some(program)
    }

    fn add(&mut self, hir: &Hir) -> Option<()> {
        match hir.kind() {
            _ if self.steps.len() > MAX_STEPS => return None,
            HirKind::Empty => {}
            HirKind::Literal(literal) => self.steps.push(match *literal.0 {
                [byte] => Step::Byte(byte),
                _ => Step::Literal(Literal::new(&literal.0)),
            }),
            HirKind::Class(class) => self.steps.push(Step::Run(Run::new(class, 1, Some(1), true))),
            HirKind::Look(look @ (Look::Start | Look::End | Look::WordUnicode | Look::WordAscii)) => {
                self.steps.push(Step::Look(*look));
            }
            HirKind::Look(_) => return None,
            HirKind::Capture(group) => {
                self.steps.push(Step::Save(2 * group.index as usize));
                self.add(&group.sub)?;
                self.steps.push(Step::Save(2 * group.index as usize + 1));
            }
            HirKind::Concat(parts) => parts.iter().try_for_each(|part| self.add(part))?,
            HirKind::Alternation(choices) => {
                let ((last, others), mut jumps) = (choices.split_last()?, Vec::new());
                for other in others {
                    let choice = self.reserve();
                    self.add(other)?;
                    jumps.push(self.reserve());
                    self.steps[choice] = Step::Choice(choice + 1, self.steps.len());
                }
                self.add(last)?;
                let end = self.steps.len();
                jumps.into_iter().for_each(|jump| self.steps[jump] = Step::Jump(end));
            }
            HirKind::Repetition(repetition) => self.add_repetition(repetition)?,
        }
        Some(())
    }

    fn add_repetition(&mut self, &Repetition { min, max, greedy, ref sub }: &Repetition) -> Option<()> {
        if let HirKind::Class(class) = sub.kind() {
            self.steps.push(Step::Run(Run::new(class, min, max, greedy)));
            return Some(());
        }
        // Engines differ on the groups of a repeated part that can match nothing.
        if max != Some(1) && sub.properties().minimum_len()? == 0 {
            return None;
        }
        (0..min).try_for_each(|_| self.add(sub))?;
        let mut choices = Vec::new();
        for _ in 0..max.map_or(1, |max| max - min) {
            choices.push(self.reserve());
            self.add(sub)?;
        }
        if max.is_none() {
            self.steps.push(Step::Jump(choices[0]));
        }
        let end = self.steps.len();
        for choice in choices {
            self.steps[choice] =
                if greedy { Step::Choice(choice + 1, end) } else { Step::Choice(end, choice + 1) };
        }
        Some(())
    }

    /// Adds a step that is filled in later, and returns its index.
    fn reserve(&mut self) -> usize {
        self.steps.push(Step::Match);
        self.steps.len() - 1
    }
}

impl Run {
    fn new(class: &Class, min: u32, max: Option<u32>, is_greedy: bool) -> Self {
        let characters: Vec<(u32, u32)> = match class {
            Class::Unicode(class) => class.iter().map(|it| (it.start().into(), it.end().into())).collect(),
            Class::Bytes(class) => class.iter().map(|it| (it.start().into(), it.end().into())).collect(),
        };
        let (from, to) = characters.last().copied().unwrap_or_default();
        // Bytes can stand for characters beyond ASCII if the class has them all, and they need not be counted.
        let takes_any_beyond = from <= 0x80 && to == u32::from(char::MAX) && min <= 1 && max.is_none();
        let last_byte = if takes_any_beyond { 0xff } else { 0x7f };
        let in_bytes = characters.iter().filter(|(from, _)| *from <= last_byte);
        let bytes = Vec::from_iter(in_bytes.map(|&(from, to)| from as u8..=to.min(last_byte) as u8));
        let vectors = |index: usize| {
            let range = &bytes[index.min(bytes.len() - 1)];
            [Vector::splat(*range.start()), Vector::splat(range.end() - range.start())]
        };
        Self {
            members: Box::new(std::array::from_fn(|byte| {
                bytes.iter().any(|range| range.contains(&(byte as u8)))
            })),
            ranges: (1..=VECTOR_RANGES).contains(&bytes.len()).then(|| std::array::from_fn(vectors)),
            needs_unicode: to >= 0x80 && !takes_any_beyond,
            min: min as usize,
            max: max.map_or(usize::MAX, |max| max as usize),
            is_greedy,
            next_byte: None,
            is_possessive: false,
        }
    }

    /// Where the longest run from `at` ends. `None` if that depends on a character beyond ASCII.
    #[inline(always)]
    fn longest(&self, line: &[u8], at: usize) -> Option<usize> {
        let line_part = &line[..line.len().min(at.saturating_add(self.max))];
        let end = match &self.ranges {
            Some(ranges) => find(line_part, at, |bytes| {
                let is_in = |index: usize| within(bytes, ranges[index][0], ranges[index][1]);
                not(is_in(0) | is_in(1) | is_in(2) | is_in(3))
            }),
            None => at + line_part[at..].iter().take_while(|&&byte| self.members[usize::from(byte)]).count(),
        };
        (!self.needs_unicode || line_part.get(end).is_none_or(u8::is_ascii)).then_some(end)
    }

    /// Takes the preferred end from `ends` at which the rest of the expression could go on.
    fn take_end(&self, line: &str, ends: &mut std::ops::Range<usize>) -> Option<usize> {
        let may_go_on = |&end: &usize| match self.next_byte {
            Some(byte) => line.as_bytes().get(end) == Some(&byte),
            None => line.is_char_boundary(end),
        };
        if self.is_greedy { ends.rfind(may_go_on) } else { ends.find(may_go_on) }
    }
}

/// What to do when a step fails.
enum Retry {
    Step {
        step: usize,
        at: usize,
    },
    /// Try the run at this step with another of these ends.
    Run {
        step: usize,
        ends: std::ops::Range<usize>,
    },
    Restore {
        bound: usize,
        value: usize,
    },
}

pub(super) struct Backtracker {
    /// The start and the end of each group in the last match.
    pub(super) bounds: Vec<usize>,
    retries: Vec<Retry>,
}

impl Backtracker {
    pub(super) fn new(groups: usize) -> Self {
        Self { bounds: vec![UNSET; 2 * groups], retries: Vec::new() }
    }

    /// Whether a match begins at `at`, in the line that is all of `text` from `start` on. `None` if it gives up.
    #[inline]
    pub(super) fn run(&mut self, program: &Program, text: &str, start: usize, mut at: usize) -> Option<bool> {
        let (bytes, mut step, mut retries_left) = (text.as_bytes(), 0, MAX_RETRIES);
        self.retries.clear();
        if program.has_choices {
            self.bounds.fill(UNSET);
        }
        loop {
            let next = match &program.steps[step] {
                Step::Byte(byte) => (bytes.get(at) == Some(byte)).then_some(at + 1),
                Step::Literal(literal) => literal.is_at(bytes, at).then(|| at + literal.len()),
                Step::Run(run) => {
                    let longest = run.longest(bytes, at)?;
                    if run.is_possessive {
                        (longest - at >= run.min).then_some(longest)
                    } else {
                        let mut ends = at + run.min..longest + 1;
                        run.take_end(text, &mut ends)
                            .inspect(|_| self.retries.push(Retry::Run { step, ends }))
                    }
                }
                &Step::Save(bound) => {
                    let value = std::mem::replace(&mut self.bounds[bound], at);
                    if program.has_choices && !self.retries.is_empty() {
                        self.retries.push(Retry::Restore { bound, value });
                    }
                    Some(at)
                }
                &Step::Choice(first, second) => {
                    // A long loop would otherwise take memory for each of its rounds.
                    if self.retries.len() > MAX_STEPS * 4 {
                        return None;
                    }
                    self.retries.push(Retry::Step { step: second, at });
                    step = first;
                    continue;
                }
                &Step::Jump(to) => {
                    step = to;
                    continue;
                }
                Step::Look(Look::Start) => (at == start).then_some(at),
                Step::Look(Look::End) => (at == bytes.len()).then_some(at),
                Step::Look(_) => is_word_boundary(&bytes[start..], at - start)?.then_some(at),
                Step::Match => return Some(true),
            };
            (step, at) = match next {
                Some(next) => (step + 1, next),
                None => {
                    retries_left = retries_left.checked_sub(1)?;
                    let Some(retry) = self.backtrack(program, text) else { return Some(false) };
                    retry
                }
            };
        }
    }

    /// The step and the position of the latest choice that is left.
    fn backtrack(&mut self, program: &Program, text: &str) -> Option<(usize, usize)> {
        loop {
            match self.retries.pop()? {
                Retry::Step { step, at } => return Some((step, at)),
                Retry::Restore { bound, value } => self.bounds[bound] = value,
                Retry::Run { step, mut ends } => {
                    if let Step::Run(run) = &program.steps[step]
                        && let Some(end) = run.take_end(text, &mut ends)
                    {
                        self.retries.push(Retry::Run { step, ends });
                        return Some((step + 1, end));
                    }
                }
            }
        }
    }
}

/// `None` beside a character beyond ASCII.
fn is_word_boundary(line: &[u8], at: usize) -> Option<bool> {
    let is_word = |byte: Option<&u8>| match byte {
        Some(0x80..) => None,
        byte => Some(byte.is_some_and(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')),
    };
    Some(is_word(line[..at].last())? != is_word(line.get(at))?)
}
