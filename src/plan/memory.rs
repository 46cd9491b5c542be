//! Which memory a buffer gets, and how much.

use std::{cmp::Reverse, ops::Range};

use crate::device::{Heap, MemoryType};

/// Blocks start small, so that a small program stays small, and double up to [`largest_block`].
pub(crate) const FIRST_BLOCK: u64 = 4 << 20;

/// What memory is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MemoryDomain {
    /// Kernels use it. With unified memory, the host can reach it too.
    Device,
    /// The host reads and writes it: staging and pinned buffers.
    Host,
}

/// The memory types to try for `size` bytes, best first, among those whose bit is set in `allowed`.
///
/// Unified memory is about as fast in every heap, so any will do when the preferred one is small or
/// full. On a discrete GPU, a buffer never falls back to memory on the other side of the bus, where
/// it would silently be a hundred times slower.
pub(crate) fn candidate_types(
    (types, heaps): (&[MemoryType], &[Heap]),
    allowed: u32,
    size: u64,
    domain: MemoryDomain,
    unified: bool,
) -> Vec<usize> {
    let rank = |ty: &MemoryType| match domain {
        MemoryDomain::Device if unified => {
            [ty.device_local, ty.host_visible, ty.host_cached, ty.host_coherent]
        }
        // The host-visible part of a discrete GPU's memory can be as small as 256 MiB.
        MemoryDomain::Device => [ty.device_local, !ty.host_visible, true, true],
        // For the host, uncached memory is slow to read, and a discrete GPU's own memory is a
        // hundred times slower still.
        MemoryDomain::Host => [unified || !ty.device_local, ty.host_cached, ty.host_coherent, true],
    };
    let is_usable = |&index: &usize| {
        let ty = types[index];
        allowed >> index & 1 == 1
            && !ty.special
            && (domain == MemoryDomain::Device || ty.host_visible)
    };
    let mut candidates: Vec<usize> = (0..types.len()).filter(is_usable).collect();
    // The sort is stable, and drivers list the faster of two equal types first.
    candidates.sort_by_key(|&index| Reverse(rank(&types[index])));
    let best_side = candidates.first().map(|&index| types[index].device_local);
    candidates.retain(|&index| {
        let ty = types[index];
        (unified || Some(ty.device_local) == best_side) && size <= heaps[ty.heap].size
    });
    candidates
}

/// Whether a device buffer on a discrete GPU should use this memory type, so that the host can
/// write it in place. `in_use` is the number of bytes already allocated from the type.
///
/// That saves a small upload its copy command and a barrier, which cost far more than the bytes.
/// Kernels use this memory as fast as any, but there may be only 256 MiB of it for all programs.
pub(crate) fn suits_direct_writes(ty: &MemoryType, size: u64, in_use: u64) -> bool {
    const LARGEST_BUFFER: u64 = 16 << 10;
    const SHARE: u64 = 16 << 20;
    ty.device_local && ty.host_coherent && size <= LARGEST_BUFFER && in_use + size <= SHARE
}

/// The size of the largest heap that [`MemoryDomain::Device`] can use.
pub(crate) fn largest_heap(heaps: &[Heap], unified: bool) -> u64 {
    heaps
        .iter()
        .filter(|heap| heap.device_local || unified)
        .map(|heap| heap.size)
        .max()
        .unwrap_or(0)
}

/// The largest block that small allocations share. It is a small part of its heap, so that a
/// nearly full heap still has room for one.
pub(crate) fn largest_block(ty: &MemoryType, heap: &Heap) -> u64 {
    let usual = if ty.host_visible { 64 << 20 } else { 256 << 20 };
    1 << (heap.size / 8).clamp(FIRST_BLOCK, usual).ilog2()
}

/// The size to allocate for a request, so that similar requests can reuse each other's memory.
/// It wastes at most an eighth, and at most 2 MiB.
pub(crate) fn size_class(size: u64) -> u64 {
    let step = (1 << size.max(1).ilog2() >> 3).clamp(256, 2 << 20);
    size.max(1).checked_next_multiple_of(step).unwrap_or(size)
}

/// How many dropped buffers of one size must be waiting for the GPU before a context reuses one
/// that is still in use.
///
/// Reusing a buffer that is still in use costs a barrier. So small temporaries rotate through
/// several buffers, and one barrier serves them all. Large ones are reused at once, because their
/// memory matters more than the barrier.
pub(crate) fn reuse_threshold(size: u64) -> usize {
    ((32 << 20) / size.max(1)).clamp(1, 64) as usize
}

/// Rounds a range out to multiples of `atom`, the device's `nonCoherentAtomSize`. Flushing or
/// invalidating non-coherent memory requires that (VUID-VkMappedMemoryRange-offset-00687 and
/// VUID-VkMappedMemoryRange-size-01390).
pub(crate) fn whole_atoms(range: Range<u64>, atom: u64) -> Range<u64> {
    range.start / atom * atom..range.end.next_multiple_of(atom)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Types from letters: Device-local, Visible, cOherent, Cached, Special, and a digit for the
    /// heap.
    fn types(letters: &[&str]) -> Vec<MemoryType> {
        let ty = |flags: &&str| MemoryType {
            heap: flags.chars().find_map(|it| it.to_digit(10)).unwrap_or(0) as usize,
            device_local: flags.contains('D'),
            host_visible: flags.contains('V'),
            host_coherent: flags.contains('O'),
            host_cached: flags.contains('C'),
            special: flags.contains('S'),
        };
        letters.iter().map(ty).collect()
    }

    fn choose(letters: &[&str], allowed: u32, unified: bool) -> [Option<usize>; 2] {
        let memory = (&types(letters)[..], &[Heap { size: 1, device_local: true }][..]);
        let best = |domain| candidate_types(memory, allowed, 1, domain, unified).first().copied();
        [MemoryDomain::Device, MemoryDomain::Host].map(best)
    }

    #[test]
    fn small_heaps_are_skipped_and_only_unified_memory_falls_back_to_the_hosts() {
        let heaps = [256, 15_000, 256].map(|size| Heap { size, device_local: size == 256 });
        let memory = (&types(&["D0", "VO1", "DVO2", "VOC1"])[..], &heaps[..]);
        assert_eq!(candidate_types(memory, !0, 256, MemoryDomain::Device, true), [2, 0, 3, 1]);
        assert_eq!(candidate_types(memory, !0, 257, MemoryDomain::Device, true), [3, 1]);
        assert_eq!(candidate_types(memory, !0, 256, MemoryDomain::Device, false), [0, 2]);
        assert!(candidate_types(memory, !0, 257, MemoryDomain::Device, false).is_empty());
        assert_eq!(candidate_types(memory, !0, 256, MemoryDomain::Host, false), [3, 1]);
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
