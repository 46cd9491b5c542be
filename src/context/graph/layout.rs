//! The order of a graph's steps, and the memory of its temporaries.

use std::{ops::Range, sync::Arc};

use rustc_hash::FxHashMap;

use crate::{
    context::{
        capture::Step,
        command::{Arg, List, OwnedArg},
        core::Core,
        handle::Handle,
    },
    error::Result,
    plan::{
        hazards::Access,
        memory::MemoryDomain,
        placement::{Placement, Temporary, place},
        schedule::Scheduler,
    },
    raw::{Action, Operand},
};

/// The most steps in one segment. A segment is one command buffer, which starts with a barrier and
/// is submitted separately.
const SEGMENT: usize = 2048;

/// The most steps in a segment that holds an updatable step. It is small because an update records
/// the whole segment again.
const UPDATABLE_SEGMENT: usize = 16;

/// A step's place in the schedule.
#[derive(Clone, Copy)]
pub(super) struct Scheduled {
    pub step: usize,
    /// Whether it is the first of its level.
    pub after_barrier: bool,
}

pub(super) struct Layout {
    /// By level, and within a level as captured.
    pub order: Vec<Scheduled>,
    /// Consecutive parts of `order`.
    pub segments: Vec<Range<usize>>,
    /// The segment of each step.
    pub segment_of: Vec<usize>,
    /// The memory of each temporary, by its handle's id.
    blocks: FxHashMap<u64, Arc<Handle>>,
}

impl Layout {
    /// Schedules the steps first, and only then lets temporaries share memory. In the other order,
    /// shared memory would make independent chains depend on each other. Every buffer that has no
    /// memory of its own is a temporary.
    pub(super) fn new(core: &Arc<Core>, steps: &[Step]) -> Result<Self> {
        let levels = levels(steps);
        let mut by_level: Vec<usize> = (0..steps.len()).collect();
        by_level.sort_by_key(|&step| levels[step]);
        let starts_level = |i: usize| i > 0 && levels[by_level[i - 1]] != levels[by_level[i]];
        let scheduled = |(i, &step)| Scheduled { step, after_barrier: starts_level(i) };
        let order: Vec<_> = by_level.iter().enumerate().map(scheduled).collect();

        let segments = segments(order.iter().map(|scheduled| steps[scheduled.step].updatable));
        let mut segment_of = vec![0; steps.len()];
        for (index, range) in segments.iter().enumerate() {
            order[range.clone()].iter().for_each(|scheduled| segment_of[scheduled.step] = index);
        }
        Ok(Self { order, segments, segment_of, blocks: allocate(core, steps, &levels)? })
    }

    /// The handle whose memory `handle` uses: a shared block if `handle` is a temporary, and
    /// otherwise `handle` itself.
    pub(super) fn backing<'a>(&'a self, handle: &'a Arc<Handle>) -> &'a Arc<Handle> {
        is_temporary(handle).then(|| self.blocks.get(&handle.id)).flatten().unwrap_or(handle)
    }

    pub(super) fn operands<'a>(&'a self, step: &'a Step) -> List<Operand<'a>> {
        let operand =
            |held: &'a OwnedArg| Some(held.get().on(self.backing(&held.handle).resource.get()?));
        step.command.args.iter().filter_map(operand).collect()
    }
}

fn is_temporary(handle: &Handle) -> bool {
    handle.resource.get().is_none()
}

/// The accesses of all steps, in order. Memories are numbered in the order of their first use.
fn accesses(steps: &[Step]) -> Vec<Access> {
    let (mut memories, mut accesses) = (FxHashMap::default(), Vec::new());
    for step in steps {
        accesses.extend(step.command.args.iter().map(|held| {
            let (Arg { handle, offset, size, write, .. }, next) = (held.get(), memories.len());
            // An update may move the view, so the step counts as using the whole buffer.
            let range = if step.updatable { 0..u64::MAX } else { offset..offset + size };
            Access { memory: *memories.entry(handle.id).or_insert(next), range, write }
        }));
    }
    accesses
}

/// The level of each step. A barrier separates each level from the next.
pub(super) fn levels(steps: &[Step]) -> Vec<u32> {
    let all_accesses = accesses(steps);
    let mut scheduler = Scheduler::new(&all_accesses);
    let mut levels = Vec::with_capacity(steps.len());
    let mut remaining = &all_accesses[..];
    // How many memories the steps so far have used.
    let mut known = 0;
    // For each temporary whose first use is a fill: the fill's step, and the lowest level among the
    // other steps that use the temporary.
    let mut fills: FxHashMap<u64, (usize, u32)> = FxHashMap::default();
    for (index, step) in steps.iter().enumerate() {
        if step.explicit_barrier {
            scheduler.add_barrier();
            // A fill must not be delayed past an explicit barrier that was captured after it.
            sink(&mut levels, fills.drain().map(|(_, fill)| fill));
        }
        let accesses;
        (accesses, remaining) = remaining.split_at(step.command.args.len());
        let level = scheduler.place(accesses);
        levels.push(level);

        for (held, access) in
            step.command.args.iter().zip(accesses).filter(|(held, _)| is_temporary(&held.handle))
        {
            if matches!(step.command.action, Action::Fill(_)) && access.memory >= known {
                fills.insert(held.handle.id, (index, u32::MAX));
            } else if let Some((_, first_use)) = fills.get_mut(&held.handle.id) {
                *first_use = level.min(*first_use);
            }
        }
        known = accesses.iter().map(|access| access.memory + 1).fold(known, usize::max);
    }
    sink(&mut levels, fills.into_values());
    levels
}

/// Moves each fill to just before its buffer's first use. Such a fill depends on nothing, so it
/// would otherwise run at the very start, and all zeroed temporaries would be alive at once.
fn sink(levels: &mut [u32], fills: impl Iterator<Item = (usize, u32)>) {
    for (fill, first_use) in fills.filter(|&(_, first_use)| first_use != u32::MAX) {
        levels[fill] = levels[fill].max(first_use.saturating_sub(1));
    }
}

fn segments(updatable: impl Iterator<Item = bool>) -> Vec<Range<usize>> {
    let mut segments: Vec<Range<usize>> = Vec::new();
    let mut limit = 0;
    for (i, updatable) in updatable.enumerate() {
        let wanted = if updatable { UPDATABLE_SEGMENT } else { SEGMENT };
        limit = limit.min(wanted);
        match segments.last_mut() {
            Some(last) if last.len() < limit => last.end += 1,
            _ => {
                segments.push(i..i + 1);
                limit = wanted;
            }
        }
    }
    segments
}

fn allocate(
    core: &Arc<Core>,
    steps: &[Step],
    levels: &[u32],
) -> Result<FxHashMap<u64, Arc<Handle>>> {
    let (mut index_of, mut temporaries) = (FxHashMap::default(), Vec::<Temporary>::new());
    for (step, &level) in steps.iter().zip(levels) {
        for handle in
            step.command.args.iter().map(|held| &held.handle).filter(|handle| is_temporary(handle))
        {
            let index = *index_of.entry(handle.id).or_insert_with(|| {
                temporaries.push(Temporary { size: handle.size, first: level, last: level });
                temporaries.len() - 1
            });
            let Temporary { first, last, .. } = &mut temporaries[index];
            (*first, *last) = (level.min(*first), level.max(*last));
        }
    }
    let Placement { block_sizes, block_of } = place(&temporaries);
    let blocks =
        block_sizes.into_iter().map(|size| Handle::buffer(core, size, MemoryDomain::Device));
    let blocks: Vec<_> = blocks.collect::<Result<_>>()?;
    Ok(index_of.into_iter().map(|(key, index)| (key, blocks[block_of[index]].clone())).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn segments_are_short_only_around_updatable_steps() {
        let cut = segments((0..5000).map(|i| i == 2100 || i == 2110));
        assert_eq!(cut, [0..2048, 2048..2100, 2100..2116, 2116..4164, 4164..5000]);
    }
}
