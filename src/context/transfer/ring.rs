//! Small writes, staged in a ring.

use crate::{
    context::{
        Context,
        command::Arg,
        core::{StagingRing, Streams},
    },
    error::Result,
    plan::{memory::MemoryDomain, ring::Ring},
    raw::{Action, Operand},
};

const SIZE: u64 = 1 << 20;

/// Larger writes get staging buffers of their own.
pub(super) const LARGEST_WRITE: usize = SIZE as usize / 4;

impl Context {
    pub(super) fn write_through_ring(&self, target: Arg<'_>, bytes: &[u8]) -> Result<()> {
        // Each staging range is aligned to `nonCoherentAtomSize`, so flushing one never touches
        // another.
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
            // The range is reserved for the open batch, so the copy must be recorded in that same
            // batch. Make room for it first.
            main.make_room(Action::Copy.cost(&[target]), false)?;
            match space.reserve(size, main.open_value(), main.timeline().seen()) {
                // SAFETY: the range is ours alone until the batch completes, and the copy is
                // between two buffers of this device, within both.
                Ok(offset) => unsafe {
                    buffer.buffer().write(offset, bytes)?;
                    let staged = Operand::read(buffer, offset, target.size);
                    return main.record(&Action::Copy, &[staged, target]);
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
        let buffer = self
            .core
            .allocate(|| self.adapter().buffers().buffer(SIZE, MemoryDomain::Host, None))?;
        self.core
            .lock_now()?
            .ring
            .get_or_insert_with(|| StagingRing { space: Ring::new(SIZE), buffer });
        Ok(())
    }
}
