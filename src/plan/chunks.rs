//! How to split a large transfer between the host's threads.

/// Small enough that the GPU starts copying early and the host's copy stays in its cache, and large
/// enough that the cost of one submission per chunk is negligible.
pub(crate) const CHUNK: usize = 2 << 20;

/// One thread copies at 3 to 9 GB/s, and a PCIe 5 bus carries about 50.
const MAX_THREADS: usize = 12;

/// A transfer's chunk size, and how many threads copy chunks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Split {
    pub chunk: usize,
    pub threads: usize,
}

/// Splits a transfer of `size` bytes. Each thread gets two chunks or more, to make up for the cost
/// of starting it.
pub(crate) fn split(size: usize, cores: usize) -> Split {
    let threads = (size / (2 * CHUNK)).min(cores).clamp(1, MAX_THREADS);
    Split { chunk: size.clamp(1, CHUNK), threads }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_are_bounded_by_the_work_and_the_cores() {
        assert_eq!(split(100, 16), Split { chunk: 100, threads: 1 });
        assert_eq!(split(6 * CHUNK, 16), Split { chunk: CHUNK, threads: 3 });
        assert_eq!(split(1 << 30, 2).threads, 2);
        assert_eq!(split(1 << 30, 64).threads, MAX_THREADS);
    }
}
