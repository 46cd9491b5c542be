//! Fills any range with any pattern. `vkCmdFillBuffer` alone can only repeat one 32-bit word, over
//! a range whose offset and size are multiples of 4 (VUID-vkCmdFillBuffer-dstOffset-00025 for the
//! offset).

use std::ops::Range;

/// The host uploads at most about this many bytes of a pattern. The GPU repeats them by copying.
const SEED: u64 = 64 << 10;

/// One step of a fill.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum FillPart {
    /// Repeat a word over a range that is aligned to four bytes.
    Words(Range<u64>, u32),
    /// Copy these bytes from the host to this offset.
    Bytes(u64, Vec<u8>),
    /// Copy the start of what is already filled over this range.
    Repeat(Range<u64>),
}

/// The steps that repeat `pattern` over `range`, which holds it a whole number of times.
pub(crate) fn steps(range: Range<u64>, pattern: &[u8]) -> Vec<FillPart> {
    let period = pattern.len() as u64;
    let byte = |at: u64| pattern[((at - range.start) % period) as usize];
    let bytes = |part: Range<u64>| FillPart::Bytes(part.start, part.map(byte).collect());
    let words = range.start.next_multiple_of(4)..range.end / 4 * 4;

    let repeats_each_word =
        (0..pattern.len()).all(|i| pattern[i] == pattern[(i + 4) % pattern.len()]);
    if repeats_each_word && !words.is_empty() {
        let word = u32::from_ne_bytes(std::array::from_fn(|i| byte(words.start + i as u64)));
        let edges = [range.start..words.start, words.end..range.end];
        let edges = edges.into_iter().filter(|edge| !edge.is_empty()).map(bytes);
        return edges.chain([FillPart::Words(words, word)]).collect();
    }

    let mut done = range.end.min(range.start + SEED.next_multiple_of(period));
    let mut steps = vec![bytes(range.start..done)];
    while done < range.end {
        let next = range.end.min(done + (done - range.start));
        steps.push(FillPart::Repeat(done..next));
        done = next;
    }
    steps
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;

    proptest! {
        #[test]
        fn the_range_gets_the_pattern_and_its_neighbours_stay(
            pattern in vec(0..2u8, 1..13),
            start in 0..9usize,
            count in prop_oneof![9 => 1..6usize, 1 => 20_000..30_000usize],
        ) {
            let end = start + count * pattern.len();
            let mut memory = vec![9; end + 4];
            for step in steps(start as u64..end as u64, &pattern) {
                let (at, bytes) = match step {
                    FillPart::Words(r, word) => {
                        prop_assert!(r.start % 4 == 0 && r.end % 4 == 0);
                        (r.start, word.to_ne_bytes().repeat(r.count() / 4))
                    }
                    FillPart::Bytes(at, bytes) => (at, bytes),
                    FillPart::Repeat(r) => (r.start, memory[start..][..r.count()].to_vec()),
                };
                memory[at as usize..][..bytes.len()].copy_from_slice(&bytes);
            }
            prop_assert!(memory == [vec![9; start], pattern.repeat(count), vec![9; 4]].concat());
        }
    }

    #[test]
    fn an_aligned_word_takes_one_command() {
        assert_eq!(steps(8..40, &[7; 8]), [FillPart::Words(8..40, 0x0707_0707)]);
    }
}
