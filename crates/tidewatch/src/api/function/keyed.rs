//! The function with keyed state and timers.

use super::KeyedContext;
use super::hooks::{declare_state, open_and_close, order_at_one_instant, timer_callbacks};
use crate::codec::Data;
use crate::error::Result;
use crate::key::Key;
use crate::state::store::Lister;
use crate::time::EventTime;
use crate::time::timer::Timer;

/// What happens to pending event timers when a finite input ends.
///
/// Either way, the watermark first rises to just before the latest timestamp of all the inputs. Every timer that then
/// stays unfired, on either clock, goes to [`KeyedProcessFunction::on_unfired_timer`] and is counted in the
/// job's [`Report`](crate::Report).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum EndOfInput {
    /// Fire them, as if time ran out. Timers that these set are not fired, so one that renews itself still ends.
    #[default]
    FireTimers,
    /// Leave them unfired. Choose this when a timer means "it didn't happen": the end of a log doesn't show that. In
    /// time order, a broadcast record stamped after the end is likewise left unhandled, and advances no watermark.
    StopClock,
}

/// The [`KeyedContext`] of a [`KeyedProcessFunction`], so that its callbacks can say `Context<Self>`.
pub type Context<'a, F> =
    KeyedContext<'a, <F as KeyedProcessFunction>::Key, <F as KeyedProcessFunction>::Out>;

/// The callback that [`KeyedProcessFunction::revision`] runs for each stored key.
type Migration<'a, F> =
    Box<dyn Fn(&mut Option<<F as KeyedProcessFunction>::State>, &mut Context<F>) -> Result<()> + 'a>;

/// Handles a keyed stream, with a state value and timers for each key.
///
/// All workers share the one function, so it holds settings only. A key's callbacks run on one thread and never
/// overlap. An error or a panic in any of them ends the job with an [`Error`](crate::Error) that names the
/// operator and the key.
///
/// The [crate's front page](crate) has an example.
#[allow(unused_variables)]
#[diagnostic::on_unimplemented(
    note = "`Context<Self>` is for a `KeyedProcessFunction`; in the other keyed traits write `KeyedContext<Self::Key, Self::Out>`"
)]
pub trait KeyedProcessFunction: Sized + Send + Sync + 'static {
    /// What the stream is keyed by.
    type Key: Key;
    /// The type of the input records.
    type In: Data;
    /// The records of the main output.
    type Out: Send + 'static;
    /// The value kept for each key.
    type State: Data;

    /// Whether keys may be forgotten, in [`forgetting_order`](Self::forgetting_order), when their index outgrows the
    /// memory budget. Otherwise the job stops at that point.
    const FORGETS_EARLY: bool = false;

    /// Gives each key a class and a time, by which [`SavedState::for_each_listed`](crate::checkpoint::SavedState::for_each_listed)
    /// finds it quickly. They are stored when the key is, so a change of this function shows only in keys that change later.
    const LISTER: Option<Lister<Self::State>> = None;

    /// Handles one record. `state` is `None` for a new key; leave `None` there to free it.
    fn process_element(
        &self,
        record: Self::In,
        state: &mut Option<Self::State>,
        cx: &mut Context<Self>,
    ) -> Result<()>;

    timer_callbacks!();

    order_at_one_instant!(order_at_one_instant, In);

    /// In time order, called with a record shortly before it is handled, so that the function can prefetch memory that
    /// the record points to. It is only a hint for speed, and is not called for every record.
    #[inline]
    fn prefetch(&self, record: &Self::In) {}

    /// Records to handle at every start of the job, before any input, each with its key. They let a function watch a key
    /// that may never send. A resumed job gets them again, so handling one twice must do no harm.
    fn first_records(&self) -> Vec<(Self::Key, Self::In)> {
        Vec::new()
    }

    /// The settings that the stored keys depend on, such as how long they are kept. Checkpoints record this text.
    fn settings(&self) -> Option<String> {
        None
    }

    /// Migrates stored state when a job resumes from a checkpoint whose [`settings`](Self::settings) were `earlier` and
    /// differ now. The returned callback runs for every stored key, before any input, which rewrites all the state.
    fn revision(&self, earlier: Option<&str>) -> Option<Migration<'_, Self>> {
        None
    }

    /// With [`FORGETS_EARLY`](Self::FORGETS_EARLY): a key's class and time, or `None` if it must be kept. The
    /// lowest class is forgotten first, and within a class the earliest time.
    fn forgetting_order(&self, state: &Self::State, watermark: EventTime) -> Option<(u8, EventTime)> {
        None
    }

    /// Called for a key that is being forgotten. Its timers are then removed; any lists and maps must be cleared here.
    fn on_forgotten(&self, state: Self::State, cx: &mut Context<Self>) -> Result<()> {
        Ok(())
    }

    declare_state!();
    open_and_close!();
}
