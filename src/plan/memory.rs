//! Which memory a buffer gets, and how much.

use std::ops::Range;

use crate::device::MemoryType;

/// What memory is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// Kernels use it. With unified memory, the host can reach it too.
    Device,
    /// The host reads and writes it: staging and pinned buffers.
    Host,
}

/// The best memory type among those whose bit is set in `allowed`.
pub(crate) fn choose_type(
    types: &[MemoryType],
    allowed: u32,
    place: Place,
    unified: bool,
) -> Option<usize> {
    let rank = |ty: &MemoryType| match place {
        Place::Device if unified => {
            [ty.device_local, ty.host_visible, ty.host_cached, ty.host_coherent]
        }
        // The mapped part of a card's memory can be as small as 256 MiB.
        Place::Device => [ty.device_local, !ty.host_visible, true, true],
        // Uncached memory is slow to read, and a card's own memory a hundred times slower still.
        Place::Host => [unified || !ty.device_local, ty.host_cached, ty.host_coherent, true],
    };
    let usable = |&(index, ty): &(usize, &MemoryType)| {
        allowed >> index & 1 == 1 && !ty.special && (place == Place::Device || ty.host_visible)
    };
    // Drivers list the faster of two equal types first, and `max_by_key` keeps the last.
    let best = types.iter().enumerate().filter(usable).rev().max_by_key(|(_, ty)| rank(ty));
    best.map(|(index, _)| index)
}

/// The size to allocate for a request, so that similar requests can reuse each other's memory.
/// It wastes at most an eighth, and at most 2 MiB.
pub(crate) fn size_class(size: u64) -> u64 {
    let step = (1 << size.max(1).ilog2() >> 3).clamp(256, 2 << 20);
    size.max(1).checked_next_multiple_of(step).unwrap_or(size)
}

/// How many dropped buffers of one size may wait for the GPU before a context reuses one.
///
/// Reusing a buffer that is still in use costs a barrier, so small temporaries take turns and
/// share one. Large ones are reused at once: their memory is worth more than the barrier.
pub(crate) fn turns(size: u64) -> usize {
    ((32 << 20) / size.max(1)).clamp(1, 64) as usize
}

/// Widens a range to whole atoms, as flushes of non-coherent memory must be.
pub(crate) fn whole_atoms(range: Range<u64>, atom: u64) -> Range<u64> {
    range.start / atom * atom..range.end.next_multiple_of(atom)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Types from letters: Device-local, Visible, cOherent, Cached, Special.
    fn choose(types: &[&str], allowed: u32, unified: bool) -> [Option<usize>; 2] {
        let types: Vec<_> = types
            .iter()
            .map(|flags| MemoryType {
                heap: 0,
                device_local: flags.contains('D'),
                host_visible: flags.contains('V'),
                host_coherent: flags.contains('O'),
                host_cached: flags.contains('C'),
                special: flags.contains('S'),
            })
            .collect();
        [Place::Device, Place::Host].map(|place| choose_type(&types, allowed, place, unified))
    }

    #[test]
    fn a_card_stages_in_cached_memory_outside_the_bar() {
        let card = ["", "DVO", "DS", "D", "D", "VO", "VOC"];
        assert_eq!(choose(&card, !0, false), [Some(3), Some(6)]);
        assert_eq!(choose(&card, 0b010_0010, false), [Some(1), Some(5)]);
        assert_eq!(choose(&card, 0b000_1000, false), [Some(3), None]);
    }

    #[test]
    fn unified_memory_is_mapped_and_cached_even_if_not_coherent() {
        assert_eq!(choose(&["D", "DVO", "DVC"], !0, true), [Some(2), Some(2)]);
    }

    #[test]
    fn flushes_cover_whole_atoms() {
        assert_eq!(whole_atoms(65..129, 64), 64..192);
    }

    proptest! {
        #[test]
        fn size_classes_waste_little(bits in any::<u64>(), shift in 0..64) {
            let size = bits >> shift;
            let class = size_class(size);
            prop_assert!(class >= size && class - size <= (size / 8).clamp(256, 2 << 20));
            prop_assert_eq!(size_class(class), class);
        }
    }
}
