//! Which bytes of a buffer have been written, for the sanitizer's `init` mode.

use std::ops::Range;

/// One bit for each byte, which is set once the byte is written.
#[derive(Debug)]
pub(crate) struct WrittenBytes(Vec<u32>);

/// The index of each word that has bits of the range, and those bits.
fn masks(bytes: Range<u64>) -> impl Iterator<Item = (usize, u32)> {
    let words = if bytes.is_empty() { 0..0 } else { bytes.start / 32..bytes.end.div_ceil(32) };
    words.map(move |word| {
        let below = |end: u64| ((1u64 << end.saturating_sub(32 * word).min(32)) - 1) as u32;
        (word as usize, below(bytes.end) & !below(bytes.start))
    })
}

impl WrittenBytes {
    /// For a buffer of `size` bytes, which are all written.
    pub(crate) fn new(size: u64) -> Self {
        Self(vec![u32::MAX; size.div_ceil(32) as usize])
    }

    pub(crate) fn set(&mut self, bytes: Range<u64>, is_written: bool) {
        for (index, mask) in masks(bytes) {
            if let Some(word) = self.0.get_mut(index) {
                *word = if is_written { *word | mask } else { *word & !mask };
            }
        }
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.0.iter().all(|&word| word == u32::MAX)
    }

    /// The runs of unwritten bytes within a range.
    pub(crate) fn unwritten(&self, bytes: Range<u64>) -> Vec<Range<u64>> {
        let mut runs: Vec<Range<u64>> = Vec::new();
        for (index, mask) in masks(bytes) {
            let mut bits = u64::from(self.0.get(index).map_or(0, |word| !word & mask));
            while bits != 0 {
                let skipped = bits.trailing_zeros();
                let len = (bits >> skipped).trailing_ones();
                bits &= u64::MAX << (skipped + len);
                let start = 32 * index as u64 + u64::from(skipped);
                match runs.last_mut().filter(|last| last.end == start) {
                    Some(last) => last.end += u64::from(len),
                    None => runs.push(start..start + u64::from(len)),
                }
            }
        }
        runs
    }

    /// Its words from the index `first` on.
    pub(crate) fn words(&mut self, first: usize) -> &mut [u32] {
        self.0.get_mut(first..).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;

    proptest! {
        #[test]
        fn it_agrees_with_a_list_of_flags(
            changes in vec((0..=100u64, 0..=100u64, any::<bool>()), 0..8),
            from in 0..100u64,
        ) {
            let (mut bytes, mut flags) = (WrittenBytes::new(100), [true; 100]);
            for (start, end, is_written) in changes {
                bytes.set(start..end, is_written);
                (start..end).for_each(|at| flags[at as usize] = is_written);
            }
            let runs = bytes.unwritten(from..100);
            let unset = (from..100).filter(|&at| !flags[at as usize]);
            prop_assert!(runs.iter().cloned().flatten().eq(unset));
            prop_assert!(runs.windows(2).all(|pair| pair[0].end < pair[1].start));
            prop_assert_eq!(bytes.is_complete(), flags == [true; 100]);
        }
    }
}
