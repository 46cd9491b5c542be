//! Small writes, staged in a ring.

use std::sync::Arc;

use crate::{
    context::{Context, core::Streams, handle::Arg},
    error::Result,
    plan::{memory::Place, ring::Ring},
    raw::{Action, Operand, Resource},
};

const SIZE: u64 = 1 << 20;

/// Larger writes get staging buffers of their own.
pub(super) const LARGEST_WRITE: usize = SIZE as usize / 4;

/// A context's staging ring, made by its first small write.
pub(in crate::context) struct StagingRing {
    space: Ring,
    buffer: Arc<Resource>,
}

impl Context {
    pub(super) fn write_through_ring(&self, target: Arg<'_>, bytes: &[u8]) -> Result<()> {
        // Loans share no atom, so flushing one never touches another.
        let atom = self.physical_device().limits().non_coherent_atom_size.max(64);
        let size = target.size.next_multiple_of(atom);
        loop {
            let mut streams = self.core.lock()?;
            let Streams { main, ring: Some(StagingRing { space, buffer }), .. } = &mut *streams
            else {
                drop(streams);
                self.make_ring()?;
                continue;
            };
            let target = target.resolve(&self.core)?;
            // The loan is for the open batch, so that batch must be the one to get the copy.
            main.make_room(Action::Copy.cost([target].into_iter()), false)?;
            match space.lend(size, main.open_value(), main.timeline().seen()) {
                // SAFETY: the loan is ours alone until the batch completes, and the copy is
                // between two buffers of this device, within both.
                Ok(offset) => unsafe {
                    buffer.buffer().write(offset, bytes)?;
                    let staged = Operand::read(buffer, offset, target.size);
                    return main.record(&Action::Copy, [staged, target].into_iter());
                },
                Err(oldest) => {
                    let done = main.flush_to(oldest)?;
                    drop(streams);
                    done.wait()?;
                }
            }
        }
    }

    fn make_ring(&self) -> Result<()> {
        let buffer =
            self.core.allocate(|| self.adapter().buffers().buffer(SIZE, Place::Host, None))?;
        self.core
            .lock_now()?
            .ring
            .get_or_insert_with(|| StagingRing { space: Ring::new(SIZE), buffer });
        Ok(())
    }
}
