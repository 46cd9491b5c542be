//! Which queues an adapter has, and who uses each.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::{device::QueueFamily, raw};

/// The queue family that contexts compute on, and its index. One that also does graphics is
/// preferred, because drivers are tuned for it and it can present.
pub(crate) fn compute_family(families: &[QueueFamily]) -> Option<(u32, &QueueFamily)> {
    let computing = (0..).zip(families).filter(|(_, family)| family.count > 0 && family.compute);
    computing.min_by_key(|(_, family)| !family.graphics)
}

/// The queues to make.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct QueuePlan {
    family: u32,
    count: u32,
    /// The family and index of the queue for transfers.
    transfer: Option<(u32, u32)>,
}

impl QueuePlan {
    /// `None` if no family computes.
    pub(super) fn new(families: &[QueueFamily], wanted: u32) -> Option<Self> {
        let usable = || (0..).zip(families).filter(|(_, family)| family.count > 0);
        let (family, compute) = compute_family(families)?;
        let count = wanted.min(compute.count);
        let copy_engine = usable().find(|(_, it)| it.transfer && !it.compute && !it.graphics);
        let spare = (count < compute.count).then_some((family, count));
        Some(Self { family, count, transfer: copy_engine.map(|(family, _)| (family, 0)).or(spare) })
    }

    /// Each family, with its number of queues.
    pub(super) fn requests(&self) -> Vec<(u32, u32)> {
        match self.transfer {
            None => vec![(self.family, self.count)],
            Some((family, _)) if family == self.family => vec![(family, self.count + 1)],
            Some((family, _)) => vec![(self.family, self.count), (family, 1)],
        }
    }
}

/// An adapter's queues.
pub(super) struct Queues {
    compute: Vec<Arc<raw::Queue>>,
    pub transfer: Option<Arc<raw::Queue>>,
    /// The number of contexts on each compute queue.
    users: Arc<Mutex<Vec<usize>>>,
}

impl Queues {
    /// # Safety
    ///
    /// The device must have been made with the plan's requests, and its queues not taken yet.
    pub(super) unsafe fn new(device: &Arc<raw::Device>, plan: &QueuePlan) -> Self {
        // SAFETY: the caller's promise, and the plan names each queue once.
        let take = |(family, index)| unsafe { raw::Queue::new(device, family, index) };
        Self {
            compute: (0..plan.count).map(|index| take((plan.family, index))).collect(),
            transfer: plan.transfer.map(take),
            users: Arc::new(Mutex::new(vec![0; plan.count as usize])),
        }
    }

    pub(super) fn single(queue: Arc<raw::Queue>) -> Self {
        Self { compute: vec![queue], transfer: None, users: Arc::new(Mutex::new(vec![0])) }
    }

    /// Assigns the compute queue that has the fewest contexts.
    pub(super) fn assign(&self) -> QueueAssignment {
        let mut users = self.users.lock();
        let index = (0..users.len()).min_by_key(|&index| users[index]).unwrap_or(0);
        users[index] += 1;
        QueueAssignment { queue: self.compute[index].clone(), users: self.users.clone(), index }
    }
}

/// Counts a context as a user of a compute queue until it is dropped. Contexts may share a queue.
pub(crate) struct QueueAssignment {
    queue: Arc<raw::Queue>,
    users: Arc<Mutex<Vec<usize>>>,
    index: usize,
}

impl QueueAssignment {
    pub(crate) fn queue(&self) -> &Arc<raw::Queue> {
        &self.queue
    }
}

impl Drop for QueueAssignment {
    fn drop(&mut self) {
        self.users.lock()[self.index] -= 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `abilities` has `g`, `c` and `t` for graphics, compute and transfer.
    fn requests(families: &[(&str, u32)]) -> Option<Vec<(u32, u32)>> {
        let family = |&(abilities, count): &(&str, u32)| QueueFamily {
            count,
            graphics: abilities.contains('g'),
            compute: abilities.contains('c'),
            transfer: abilities.contains('t'),
            timestamp_bits: 64,
        };
        QueuePlan::new(&families.iter().map(family).collect::<Vec<_>>(), 2).map(|it| it.requests())
    }

    #[test]
    fn the_general_family_computes_and_a_copy_engine_transfers() {
        assert_eq!(requests(&[("ct", 8), ("gct", 16), ("t", 2)]).unwrap(), [(1, 2), (2, 1)]);
    }

    #[test]
    fn without_a_copy_engine_only_a_spare_queue_transfers() {
        assert_eq!(requests(&[("ct", 4)]).unwrap(), [(0, 3)]);
        assert_eq!(requests(&[("gct", 1)]).unwrap(), [(0, 1)]);
    }

    #[test]
    fn there_is_no_plan_without_a_compute_queue() {
        assert_eq!(requests(&[("gt", 1), ("c", 0)]), None);
    }
}
