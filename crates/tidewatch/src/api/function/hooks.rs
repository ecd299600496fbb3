//! The optional methods that several function traits share. They are macros, not supertraits, so that a user's function
//! is one `impl`. The form `of FIELD` forwards the methods from an adapter to the function in that field.

macro_rules! open_and_close {
    () => {
        /// Runs on each worker before its first record. Make connections and caches here, and keep them in `worker`.
        fn open(&self, worker: &mut $crate::api::function::WorkerContext) -> Result<()> {
            Ok(())
        }

        /// Runs on each worker after its last callback. If the job fails, what `open` kept is dropped instead.
        fn close(&self, worker: &mut $crate::api::function::WorkerContext) -> Result<()> {
            Ok(())
        }
    };
    (of $function:tt) => {
        fn open(&self, worker: &mut $crate::api::function::WorkerContext) -> Result<()> {
            self.$function.open(worker)
        }

        fn close(&self, worker: &mut $crate::api::function::WorkerContext) -> Result<()> {
            self.$function.close(worker)
        }
    };
}

macro_rules! declare_state {
    () => {
        /// Declares the state handles that the function uses, such as a [`MapState`](crate::MapState).
        fn declare_state(&self, states: &mut $crate::api::handle::States) {}
    };
    (of $function:tt) => {
        fn declare_state(&self, states: &mut $crate::api::handle::States) {
            self.$function.declare_state(states);
        }
    };
}

macro_rules! order_at_one_instant {
    ($name:ident, $records:ident) => {
        /// Orders one key's records of this type that share a timestamp, under
        /// [`process_in_time_order`](crate::KeyedStream::process_in_time_order). Equal ones stay in order of arrival.
        fn $name(&self, a: &Self::$records, b: &Self::$records) -> std::cmp::Ordering {
            std::cmp::Ordering::Equal
        }
    };
}

macro_rules! timer_callbacks {
    () => {
        /// Handles a timer that has come due. It is no longer pending.
        fn on_timer(
            &self,
            timer: Timer,
            state: &mut Option<Self::State>,
            cx: &mut KeyedContext<Self::Key, Self::Out>,
        ) -> Result<()> {
            Ok(())
        }

        /// Handles a timer that will never fire because the input has ended; see [`EndOfInput`].
        ///
        /// Outputs are stamped just after the last watermark. Timers set here are only counted.
        fn on_unfired_timer(
            &self,
            timer: Timer,
            state: &mut Option<Self::State>,
            cx: &mut KeyedContext<Self::Key, Self::Out>,
        ) -> Result<()> {
            Ok(())
        }

        /// Whether pending event timers fire when a finite input ends.
        fn end_of_input(&self) -> EndOfInput {
            EndOfInput::default()
        }

        /// Whether a timer is meant to set itself again for ever. If not, the job warns of one that seems to.
        fn has_endless_timers(&self) -> bool {
            false
        }
    };
    (of $function:tt) => {
        fn on_timer(
            &self,
            timer: Timer,
            state: &mut Option<Self::State>,
            cx: &mut Context<Self>,
        ) -> Result<()> {
            self.$function.on_timer(timer, state, cx)
        }

        fn on_unfired_timer(
            &self,
            timer: Timer,
            state: &mut Option<Self::State>,
            cx: &mut Context<Self>,
        ) -> Result<()> {
            self.$function.on_unfired_timer(timer, state, cx)
        }

        fn end_of_input(&self) -> EndOfInput {
            self.$function.end_of_input()
        }

        fn has_endless_timers(&self) -> bool {
            self.$function.has_endless_timers()
        }
    };
}

pub(crate) use {declare_state, open_and_close, order_at_one_instant, timer_callbacks};
