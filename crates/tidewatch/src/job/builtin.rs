//! The built-in function behind `map`, `filter` and their like, and the sink behind `discard`.

use std::marker::PhantomData;

use crate::api::connector::{Sink, SinkWriter};
use crate::api::function::{ProcessContext, ProcessFunction};
use crate::error::Result;
use crate::time::EventTime;
use crate::topology::Worker;

pub(super) struct FromClosure<C, In, Out>(pub(super) C, pub(super) PhantomData<fn(In) -> Out>);

impl<C, In: Send + 'static, Out: Send + 'static> ProcessFunction for FromClosure<C, In, Out>
where
    C: Fn(In, &mut ProcessContext<Out>) + Send + Sync + 'static,
{
    type In = In;
    type Out = Out;

    #[inline]
    fn process_element(&self, record: In, cx: &mut ProcessContext<Out>) -> Result<()> {
        (self.0)(record, cx);
        Ok(())
    }
}

pub(super) struct Discard;

impl<T> Sink<T> for Discard {
    type Writer = Self;

    fn open(&self, _: Worker) -> Result<Self> {
        Ok(Self)
    }
}

impl<T> SinkWriter<T> for Discard {
    fn write(&mut self, _: EventTime, _: T) -> Result<()> {
        Ok(())
    }
}
