//! Copies between buffers: on one context, between contexts, and between adapters.

use std::sync::Arc;

use bytemuck::Pod;

use super::readback::PendingRead;
use crate::{
    context::{
        Buffer, Context,
        handle::{Arg, Handle, Sharing},
        stream::{Deliveries, Delivery},
    },
    error::{Result, ensure},
    plan::memory::Place,
    raw::{Action, Point, Resource, Timeline},
};

/// From this size, overlapping a copy with compute repays the two semaphore waits that it takes.
const WORTH_OVERLAPPING: u64 = 1 << 20;

impl<T: Pod> Buffer<T> {
    /// Replaces the contents with those of `source`, and does not wait.
    ///
    /// `source` may belong to another context, even of another adapter. The copy then comes after
    /// the work queued so far on both contexts, and before their later work.
    ///
    /// # Errors
    /// If the lengths differ, the views overlap in part, or this buffer is frozen; or if a copy
    /// from another context is made during a capture.
    pub fn copy_from(&self, source: &Self) -> Result<()> {
        self.check_len("copy", source.len())?;
        let (context, from, to) = (self.context(), source.arg(false), self.arg(true));
        if self.is_empty() || from.same_range(to) {
            return to.check_owner(&context.core);
        }
        ensure!(!from.overlaps(to), InvalidArgument, "the source and the target of a copy overlap");

        let (producer, places) = (source.context(), [from, to].map(|end| end.handle.place));
        let is_local = producer == context
            || source.handle.sharing != Sharing::Owned && producer.adapter() == context.adapter();
        if is_local {
            let crosses_the_bus =
                places.contains(&Some(Place::Host)) && !context.physical_device().is_unified();
            if context.is_capturing() || !crosses_the_bus || to.size < WORTH_OVERLAPPING {
                return context.submit(Action::Copy, [from, to].into_iter());
            }
            context.route(&[from, to])?.copy(from, to)?;
        } else {
            [&producer, &context]
                .iter()
                .try_for_each(|c| c.forbid_capture("copy between contexts"))?;
            match producer.adapter() == context.adapter() {
                true => context.copy_from_sibling(&producer, from, to),
                false => context.copy_from_stranger(&producer, from, to),
            }?;
        }
        context.adapter().deliver_messages()
    }
}

impl Context {
    /// Each side is submitted before the other waits for it, so nothing can wait in a circle.
    fn copy_from_sibling(&self, producer: &Self, from: Arg<'_>, to: Arg<'_>) -> Result<()> {
        // Through a buffer of its own, so that the producer never has to wait for this context.
        let mut parcel =
            Buffer::<u8>::whole(Handle::buffer(&producer.core, from.size, Place::Device)?);
        producer.submit(Action::Copy, [from, parcel.arg(true)].into_iter())?;
        parcel.move_to(self)?;
        self.submit(Action::Copy, [parcel.arg(false), to].into_iter())
    }

    /// The data goes through both adapters' staging. A thread carries it from one to the other,
    /// and then opens a gate that this context's queue waits at.
    fn copy_from_stranger(&self, producer: &Self, from: Arg<'_>, to: Arg<'_>) -> Result<()> {
        let inbox = Handle::buffer(&self.core, to.size, Place::Host)?;
        let gate = Point { timeline: Timeline::new(self.adapter().device())?, value: 1 };
        let PendingRead { staging: outbox, done } = producer.start_read(from)?;
        let outcome = Delivery::default();
        let courier = Courier {
            from: outbox.resource()?.clone(),
            to: inbox.resource()?.clone(),
            size: to.size,
            gate: gate.clone(),
            upstream: producer.core.lock_now()?.main.deliveries.clone(),
            outcome: outcome.clone(),
        };
        producer.core.couriers.after(done, move |arrived| courier.deliver(arrived))?;

        let main = &mut self.core.lock()?.main;
        let operands = [Arg::whole(&inbox, false).resolve(&self.core)?, to.resolve(&self.core)?];
        // Earlier work should not wait at the gate.
        main.flush()?;
        main.wait_for_host(gate)?;
        main.deliveries.add(&outcome);
        // SAFETY: both are this device's buffers, with ranges of one size.
        unsafe { main.record(&Action::Copy, operands.into_iter()) }
    }
}

/// Holds both staging buffers, which keeps them from being reused.
struct Courier {
    from: Arc<Resource>,
    to: Arc<Resource>,
    size: u64,
    gate: Point,
    /// What the source depends on in its turn.
    upstream: Deliveries,
    outcome: Delivery,
}

impl Courier {
    fn deliver(self, arrived: Result<()>) {
        let arrived = arrived.and_then(|()| self.upstream.check());
        let carried =
            arrived.and_then(|()| self.from.buffer().acquire(0..self.size)).and_then(|bytes| {
                // SAFETY: the source's one write is done, and the gate keeps the GPU from the target.
                unsafe { self.to.buffer().write(0, bytes.as_ref()) }
            });
        let lost =
            "a copy from another adapter failed, so this context is unusable; make a new one";
        self.outcome.get_or_init(|| carried.map_err(|cause| cause.context(lost)));
        // The gate opens whatever happened, or the consumer's queue would never move again.
        // SAFETY: the gate is new, and only this call signals it.
        if let Err(error) = unsafe { self.gate.timeline.signal(self.gate.value) } {
            log::error!("a copy between adapters cannot be completed: {error}");
        }
    }
}
