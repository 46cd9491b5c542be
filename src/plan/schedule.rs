//! Orders a graph's commands by dependency level.
//!
//! A command's level is one above the highest earlier command that it conflicts with. Commands of
//! one level are independent, so a whole level needs a single barrier.

use std::{collections::BTreeMap, ops::Range};

use super::hazards::Access;

/// The lowest levels at which a stretch of memory can next be used.
#[derive(Clone, Copy, Debug, Default)]
struct Free {
    to_read: u32,
    to_write: u32,
}

/// Each key starts a stretch that runs to the next key. Bytes before the first key are untouched.
#[derive(Debug, Default)]
struct Stretches(BTreeMap<u64, Free>);

impl Stretches {
    fn at(&self, byte: u64) -> Free {
        self.0.range(..=byte).next_back().map_or_else(Free::default, |(_, free)| *free)
    }

    fn earliest(&self, access: &Access) -> u32 {
        let level = |free: &Free| if access.write { free.to_write } else { free.to_read };
        let inside = self.0.range(access.range.clone()).map(|(_, free)| level(free));
        inside.fold(level(&self.at(access.range.start)), u32::max)
    }

    fn note(&mut self, access: &Access, level: u32) {
        let Range { start, end } = access.range;
        for edge in [start, end] {
            self.0.insert(edge, self.at(edge));
        }
        if access.write {
            // The write hides all that came before it, so its range becomes one stretch.
            self.0.extract_if(start..end, |&key, _| key != start).for_each(drop);
            self.0.insert(start, Free { to_read: level + 1, to_write: level + 1 });
        } else {
            for (_, free) in self.0.range_mut(start..end) {
                free.to_write = free.to_write.max(level + 1);
            }
        }
    }
}

/// Gives levels to commands, in program order.
#[derive(Debug, Default)]
pub(crate) struct Scheduler {
    memories: Vec<Stretches>,
    floor: u32,
    height: u32,
}

impl Scheduler {
    /// The level of the next command.
    pub(crate) fn place(&mut self, accesses: impl Iterator<Item = Access> + Clone) -> u32 {
        let mut level = self.floor;
        for access in accesses.clone() {
            if access.memory >= self.memories.len() {
                self.memories.resize_with(access.memory + 1, Stretches::default);
            }
            level = level.max(self.memories[access.memory].earliest(&access));
        }
        accesses.for_each(|access| self.memories[access.memory].note(&access, level));
        self.height = self.height.max(level + 1);
        level
    }

    /// Puts all later commands above all earlier ones.
    pub(crate) fn fence(&mut self) {
        self.floor = self.height;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::plan::hazards::tests::programs;

    proptest! {
        #[test]
        fn each_level_is_the_lowest_that_keeps_conflicts_in_order(program in programs()) {
            let mut scheduler = Scheduler::default();
            let mut levels: Vec<u32> = Vec::new();
            for command in &program {
                let conflicts = |earlier: &[Access]| {
                    command.iter().any(|a| earlier.iter().any(|b| a.conflicts_with(b)))
                };
                let below = program.iter().zip(&levels).filter(|(earlier, _)| conflicts(earlier));
                let expected = below.map(|(_, level)| level + 1).max().unwrap_or(0);
                levels.push(scheduler.place(command.iter().cloned()));
                prop_assert_eq!(levels.last(), Some(&expected));
            }
        }
    }

    #[test]
    fn a_fence_separates_independent_commands() {
        let write = |memory| std::iter::once(Access { memory, range: 0..4, write: true });
        let mut scheduler = Scheduler::default();
        assert_eq!([0, 0, 1].map(|memory| scheduler.place(write(memory))), [0, 1, 0]);
        scheduler.fence();
        assert_eq!(scheduler.place(write(2)), 2);
    }
}
