//! When a command needs a barrier before it.

use std::ops::Range;

use super::ranges::RangeSet;

/// Inserting into a [`RangeSet`] is linear, so past this size a barrier is the cheaper choice.
const MAX_RANGES: usize = 4096;

/// A command's use of one range of memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Access {
    /// Which memory. These are small numbers: they index tables.
    pub memory: usize,
    /// Never empty.
    pub range: Range<u64>,
    /// A write may read as well.
    pub write: bool,
}

impl Access {
    #[cfg(test)]
    pub(super) fn conflicts_with(&self, other: &Self) -> bool {
        self.memory == other.memory
            && (self.write || other.write)
            && self.range.start < other.range.end
            && other.range.start < self.range.end
    }
}

#[derive(Clone, Debug, Default)]
struct Touched {
    /// The sets are current only in this epoch, so a barrier has nothing to clear.
    epoch: u64,
    read: RangeSet,
    written: RangeSet,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Outstanding {
    #[default]
    Nothing,
    Tracked,
    Unknown,
}

/// The ranges read and written since the last barrier.
#[derive(Debug, Default)]
pub(crate) struct Hazards {
    touched: Vec<Touched>,
    epoch: u64,
    outstanding: Outstanding,
}

impl Hazards {
    /// Whether the next command needs a barrier whatever it uses.
    #[inline(always)]
    pub(crate) fn is_unknown(&self) -> bool {
        self.outstanding == Outstanding::Unknown
    }

    /// Starts a command, whose accesses are then [noted](Self::note). It must be `after_barrier` if
    /// any of them [conflicts](Self::conflicts), or if [`Self::is_unknown`].
    #[inline(always)]
    pub(crate) fn begin_command(&mut self, after_barrier: bool) {
        self.epoch += u64::from(after_barrier);
        self.outstanding = Outstanding::Tracked;
    }

    /// Forgets all earlier commands, and says whether that takes a barrier.
    pub(crate) fn reset(&mut self) -> bool {
        self.epoch += 1;
        std::mem::take(&mut self.outstanding) != Outstanding::Nothing
    }

    /// Notes work that may have touched anything: the next command gets a barrier.
    pub(crate) fn admit_unknown(&mut self) {
        self.outstanding = Outstanding::Unknown;
    }

    /// Whether an access needs a barrier after the commands so far.
    #[inline(always)]
    pub(crate) fn conflicts(&self, access: &Access) -> bool {
        self.touched.get(access.memory).filter(|t| t.epoch == self.epoch).is_some_and(|t| {
            t.written.overlaps(&access.range)
                || access.write && t.read.overlaps(&access.range)
                || t.read.parts() + t.written.parts() >= MAX_RANGES
        })
    }

    #[inline(always)]
    pub(crate) fn note(&mut self, access: Access) {
        if access.memory >= self.touched.len() {
            grow(&mut self.touched, access.memory);
        }
        let touched = &mut self.touched[access.memory];
        if touched.epoch != self.epoch {
            touched.epoch = self.epoch;
            touched.read.clear();
            touched.written.clear();
        }
        if access.write { &mut touched.written } else { &mut touched.read }.insert(access.range);
    }
}

/// Makes room for `index` in a table. It is rare, and kept out of line.
#[cold]
fn grow<T: Default>(table: &mut Vec<T>, index: usize) {
    table.resize_with(index + 1, T::default);
}

#[cfg(test)]
pub(super) mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;

    /// Programs of commands with up to three accesses each.
    pub(in crate::plan) fn programs() -> impl Strategy<Value = Vec<Vec<Access>>> {
        let access = (0..4usize, 0..24u64, 1..8u64, prop::bool::weighted(0.3)).prop_map(
            |(memory, start, len, write)| Access { memory, range: start..start + len, write },
        );
        vec(vec(access, 0..4), 0..60)
    }

    impl Hazards {
        /// Notes a command as a stream does, and says whether a barrier must come before it.
        fn admit(&mut self, accesses: impl Iterator<Item = Access> + Clone) -> bool {
            let barrier = self.is_unknown() || accesses.clone().any(|it| self.conflicts(&it));
            self.begin_command(barrier);
            accesses.for_each(|access| self.note(access));
            barrier
        }
    }

    fn write(range: Range<u64>) -> impl Iterator<Item = Access> + Clone {
        std::iter::once(Access { memory: 0, range, write: true })
    }

    proptest! {
        #[test]
        fn there_is_a_barrier_exactly_on_a_conflict(program in programs()) {
            let mut hazards = Hazards::default();
            let mut since_barrier: Vec<Access> = Vec::new();
            for command in program {
                let expected =
                    command.iter().any(|a| since_barrier.iter().any(|b| a.conflicts_with(b)));
                prop_assert_eq!(hazards.admit(command.iter().cloned()), expected);
                if expected {
                    since_barrier.clear();
                }
                since_barrier.extend(command);
            }
        }
    }

    #[test]
    fn unknown_work_conflicts_with_everything_once() {
        let mut hazards = Hazards::default();
        hazards.admit_unknown();
        assert!(hazards.admit(write(0..1)));
        assert!(!hazards.admit(write(1..2)));
        assert!(hazards.reset());
        assert!(!hazards.reset());
        assert!(!hazards.admit(write(0..2)));
    }

    #[test]
    fn scattered_ranges_are_bounded_by_a_barrier() {
        let mut hazards = Hazards::default();
        let first = (0..).position(|i| hazards.admit(write(2 * i..2 * i + 1)));
        assert_eq!(first, Some(MAX_RANGES));
    }
}
