//! The ring buffer that staging ranges are taken from.

use std::collections::VecDeque;

/// Space in a buffer of fixed size, reserved for batches and freed as they complete.
#[derive(Debug)]
pub(crate) struct Ring {
    capacity: u64,
    /// Positions count up for ever; an offset is a position modulo the capacity.
    head: u64,
    tail: u64,
    /// For each batch that has ranges, its timeline value and the end of its last range.
    in_flight: VecDeque<(u64, u64)>,
}

impl Ring {
    pub(crate) fn new(capacity: u64) -> Self {
        Self { capacity, head: 0, tail: 0, in_flight: VecDeque::new() }
    }

    /// Reserves `size` contiguous bytes, at most half the capacity, for the batch `batch`, and
    /// gives their offset. If there is no room, the error is the batch to wait for.
    pub(crate) fn reserve(&mut self, size: u64, batch: u64, completed: u64) -> Result<u64, u64> {
        while let Some((_, end)) = self.in_flight.pop_front_if(|&mut (value, _)| value <= completed)
        {
            self.tail = end;
        }
        let fits_before_the_end = self.head % self.capacity + size <= self.capacity;
        let start =
            if fits_before_the_end { self.head } else { self.head.next_multiple_of(self.capacity) };
        if let Some(&(oldest, _)) = self.in_flight.front()
            && start + size - self.tail > self.capacity
        {
            return Err(oldest);
        }
        self.head = start + size;
        match self.in_flight.back_mut() {
            Some((value, end)) if *value == batch => *end = self.head,
            _ => self.in_flight.push_back((batch, self.head)),
        }
        Ok(start % self.capacity)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;

    proptest! {
        #[test]
        fn ranges_never_overlap_and_waiting_always_helps(
            requests in vec((1..=32u64, any::<bool>()), 0..200)
        ) {
            let mut ring = Ring::new(64);
            let (mut batch, mut completed) = (1, 0);
            let mut lent: Vec<(u64, std::ops::Range<u64>)> = Vec::new();
            for (size, submit) in requests {
                let offset = loop {
                    match ring.reserve(size, batch, completed) {
                        Ok(offset) => break offset,
                        Err(oldest) => {
                            prop_assert!(oldest > completed);
                            completed = oldest;
                            batch = batch.max(completed + 1);
                        }
                    }
                };
                lent.retain(|(value, _)| *value > completed);
                prop_assert!(offset + size <= 64);
                prop_assert!(lent.iter().all(|(_, r)| r.end <= offset || offset + size <= r.start));
                lent.push((batch, offset..offset + size));
                batch += u64::from(submit);
            }
        }
    }
}
