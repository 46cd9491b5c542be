//! Copies between buffers: on one context, between contexts, and between adapters.

use std::sync::Arc;

use bytemuck::Pod;

use super::readback::PendingRead;
use crate::{
    context::{
        Buffer, Context, capture,
        command::{Arg, Command},
        handle::{Handle, Sharing},
        stream::{CopyOutcome, PendingCopies},
    },
    error::{Result, ensure},
    plan::memory::MemoryDomain,
    raw::{Action, Point, Resource, Timeline},
};

/// From this size on, overlapping a copy with compute saves more time than the two semaphore waits
/// cost.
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
    #[track_caller]
    #[doc(alias("cudaMemcpy", "cudaMemcpyDeviceToDevice", "cudaMemcpyPeer"))]
    pub fn copy_from(&self, source: &Self) -> Result<()> {
        self.check_len("copy", source.len())?;
        let (context, from, to) = (self.context(), source.arg(false), self.arg(true));
        if self.is_empty() || from.same_range(to) {
            return to.check_owner(&context.core);
        }
        ensure!(!from.overlaps(to), InvalidArgument, "the source and the target of a copy overlap");

        let ends = [from, to];
        let copy = Command::transfer(&Action::Copy, &ends);
        let (producer, places) = (source.context(), [from, to].map(|end| end.handle.domain));
        let is_local = producer == context
            || source.handle.sharing != Sharing::Owned && producer.adapter() == context.adapter();
        if is_local {
            let crosses_the_bus = places.contains(&Some(MemoryDomain::Host))
                && !context.physical_device().is_unified();
            if context.is_capturing() || !crosses_the_bus || to.size < WORTH_OVERLAPPING {
                return context.submit(&copy);
            }
            context.route(&ends)?.copy(from, to)?;
        } else {
            [&producer, &context]
                .iter()
                .try_for_each(|c| c.forbid_capture("copy between contexts"))?;
            match producer.adapter() == context.adapter() {
                true => context.copy_from_context(&producer, from, to),
                false => context.copy_from_adapter(&producer, from, to),
            }?;
        }
        to.note_copy_of(from);
        capture::note_eager(&context.core, &copy);
        context.adapter().deliver_messages()
    }
}

impl Context {
    /// Each side's work is submitted before the other side waits for it, so the waits cannot
    /// deadlock.
    #[track_caller]
    fn copy_from_context(&self, producer: &Self, from: Arg<'_>, to: Arg<'_>) -> Result<()> {
        // The copy goes through an intermediate buffer, so that the producer never has to wait for
        // this context.
        let mut intermediate =
            Buffer::<u8>::whole(Handle::buffer(&producer.core, from.size, MemoryDomain::Device)?);
        producer.queue_now(&Command::transfer(&Action::Copy, &[from, intermediate.arg(true)]))?;
        intermediate.move_to(self)?;
        self.queue_now(&Command::transfer(&Action::Copy, &[intermediate.arg(false), to]))
    }

    /// A peer copy. The data goes through a staging buffer of each adapter. A thread copies it
    /// from one to the other, and then signals a semaphore that this context's queue waits for.
    fn copy_from_adapter(&self, producer: &Self, from: Arg<'_>, to: Arg<'_>) -> Result<()> {
        let target_staging = Handle::buffer(&self.core, to.size, MemoryDomain::Host)?;
        let staged = Point { timeline: Timeline::new(self.adapter().device())?, value: 1 };
        let PendingRead { staging: source_staging, done, .. } = producer.start_read(from)?;
        let outcome = CopyOutcome::default();
        let copy = PeerCopy {
            from: source_staging.resource()?.clone(),
            to: target_staging.resource()?.clone(),
            size: to.size,
            staged: staged.clone(),
            upstream: producer.core.lock_now()?.main.pending_copies.clone(),
            outcome: outcome.clone(),
        };
        producer.core.peer_copies.after(done, move |arrived| copy.finish(arrived))?;

        let main = &mut self.core.lock()?.main;
        let operands =
            [Arg::whole(&target_staging, false).resolve(&self.core)?, to.resolve(&self.core)?];
        // Earlier work should not wait for the semaphore.
        main.flush()?;
        main.wait_for_host(staged)?;
        main.pending_copies.add(&outcome);
        // SAFETY: both are this device's buffers, with ranges of one size.
        unsafe { main.record(&Action::Copy, &operands) }
    }
}

/// The host's part of a peer copy. It holds both staging buffers, which keeps them from being
/// reused.
struct PeerCopy {
    from: Arc<Resource>,
    to: Arc<Resource>,
    size: u64,
    staged: Point,
    /// The peer copies that the source itself depends on.
    upstream: PendingCopies,
    outcome: CopyOutcome,
}

impl PeerCopy {
    fn finish(self, arrived: Result<()>) {
        let arrived = arrived.and_then(|()| self.upstream.check());
        let copied =
            arrived.and_then(|()| self.from.buffer().acquire(0..self.size)).and_then(|bytes| {
                // SAFETY: the source's one write is done, and the GPU waits for the semaphore
                // before it reads the target.
                unsafe { self.to.buffer().write(0, bytes.as_ref()) }
            });
        let lost =
            "a copy from another adapter failed, so this context is unusable; make a new one";
        self.outcome.get_or_init(|| copied.map_err(|cause| cause.context(lost)));
        // Signal even after a failure, because the consumer's queue would otherwise wait for ever.
        // SAFETY: the semaphore is new, and only this call signals it.
        if let Err(error) = unsafe { self.staged.timeline.signal(self.staged.value) } {
            log::error!("a copy between adapters cannot be completed: {error}");
        }
    }
}
