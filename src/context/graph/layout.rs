//! The order of a graph's steps, and the memory of its temporaries.

use std::{collections::HashMap, ops::Range, sync::Arc};

use super::capture::Step;
use crate::{
    context::{
        core::Core,
        handle::{Arg, Handle},
    },
    error::Result,
    plan::{
        hazards::Access,
        memory::Place,
        placement::{Placement, Temporary, place},
        schedule::Scheduler,
    },
    raw::{Action, Operand},
};

/// The most steps in one command buffer. Each starts with a barrier, and is a submission.
const SEGMENT: usize = 2048;

/// The most in one that holds an updatable step, since an update records it again.
const UPDATABLE_SEGMENT: usize = 16;

/// Identifies a handle for as long as a step holds it.
pub(super) fn key(handle: &Arc<Handle>) -> usize {
    Arc::as_ptr(handle).addr()
}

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
    /// The memory of each temporary, by its [`key`].
    blocks: HashMap<usize, Arc<Handle>>,
}

impl Layout {
    /// Schedules first, and shares memory after: sharing first would make independent chains
    /// depend on each other. Every buffer that has no memory of its own is a temporary.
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

    pub(super) fn operands<'a>(
        &'a self,
        step: &'a Step,
    ) -> impl Iterator<Item = Operand<'a>> + Clone {
        step.args.iter().filter_map(|held| {
            let own = held.handle.resource.get();
            let resource = own.or_else(|| self.blocks.get(&key(&held.handle))?.resource.get())?;
            Some(held.get().on(resource))
        })
    }
}

fn is_temporary(handle: &Handle) -> bool {
    handle.resource.get().is_none()
}

fn levels(steps: &[Step]) -> Vec<u32> {
    let (mut scheduler, mut memories) = (Scheduler::default(), HashMap::new());
    let (mut levels, mut accesses) = (Vec::with_capacity(steps.len()), Vec::new());
    // For each temporary that starts with a fill: that step, and the lowest level of the others.
    let mut fills: HashMap<usize, (usize, u32)> = HashMap::new();
    for (index, step) in steps.iter().enumerate() {
        if step.fenced {
            scheduler.fence();
            // No fill may sink below a barrier that was captured after it.
            sink(&mut levels, fills.drain().map(|(_, fill)| fill));
        }
        let known = memories.len();
        accesses.clear();
        accesses.extend(step.args.iter().map(|held| {
            let (Arg { handle, offset, size, write }, next) = (held.get(), memories.len());
            // An update may move the view, so it stands for its whole buffer.
            let range = if step.updatable { 0..u64::MAX } else { offset..offset + size };
            Access { memory: *memories.entry(key(handle)).or_insert(next), range, write }
        }));
        let level = scheduler.place(accesses.iter().cloned());
        levels.push(level);

        for (held, access) in
            step.args.iter().zip(&accesses).filter(|(held, _)| is_temporary(&held.handle))
        {
            if matches!(step.action, Action::Fill(_)) && access.memory >= known {
                fills.insert(key(&held.handle), (index, u32::MAX));
            } else if let Some((_, first_use)) = fills.get_mut(&key(&held.handle)) {
                *first_use = level.min(*first_use);
            }
        }
    }
    sink(&mut levels, fills.into_values());
    levels
}

/// Moves each fill to just before its buffer's first use. It depends on nothing, so it would
/// otherwise run at the very start, and all zeroed temporaries would be alive at once.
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
) -> Result<HashMap<usize, Arc<Handle>>> {
    let (mut index_of, mut temporaries) = (HashMap::new(), Vec::<Temporary>::new());
    for (step, &level) in steps.iter().zip(levels) {
        for handle in
            step.args.iter().map(|held| &held.handle).filter(|handle| is_temporary(handle))
        {
            let index = *index_of.entry(key(handle)).or_insert_with(|| {
                temporaries.push(Temporary { size: handle.size, first: level, last: level });
                temporaries.len() - 1
            });
            let Temporary { first, last, .. } = &mut temporaries[index];
            (*first, *last) = (level.min(*first), level.max(*last));
        }
    }
    let Placement { block_sizes, block_of } = place(&temporaries);
    let blocks = block_sizes.into_iter().map(|size| Handle::buffer(core, size, Place::Device));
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
