//! Rewrites a kernel so that it counts what each of its lines does.
//!
//! The device keeps pairs of counters: for each block, how many invocations and subgroups ran it,
//! and for each access, how its lanes' addresses lay. The functions that do so are in
//! `shaders/counter`. What a line does in one run of a block is known here, so bytes and operations
//! need no counters of their own.

mod arithmetic;
mod pass;
mod tally;

use std::collections::{BTreeMap, HashMap};

pub(crate) use self::pass::add_counters;
pub use self::tally::LineCount;
use crate::error::SourceLocation;

/// As in the GLSL.
const COPIES: usize = 32;

/// All that the pass needs to know besides the module.
pub(crate) struct Request<'a> {
    pub entry_point: &'a str,
    /// The values of the integer constants after specialisation, by their ids.
    pub integers: HashMap<u32, i128>,
    /// The set and the binding for the counters.
    pub hidden: (u32, u32),
    pub largest_subgroup_size: u32,
    /// A compiled form of `shaders/counter/library.comp`.
    pub library: &'a [u32],
}

/// What the counters of a kernel mean.
#[derive(Debug, Default)]
pub(crate) struct Counters {
    pairs: u32,
    /// By file and line. `None` is the code that has no line.
    lines: BTreeMap<Option<(String, u32)>, Line>,
    /// The name and the text of each source file.
    pub sources: Vec<(String, String)>,
}

#[derive(Debug, Default)]
struct Line {
    location: Option<SourceLocation>,
    text: String,
    /// The pairs of the blocks in which it has code.
    blocks: Vec<u32>,
    /// Those in which it has only a jump. Compilers also give a line the jumps of its neighbours,
    /// so these count only if there are no others.
    jumps: Vec<u32>,
    /// With the pair of the block that does it.
    work: Vec<(u32, Work)>,
    /// The pairs of its accesses to buffers, and to shared memory.
    sectors: Vec<u32>,
    banks: Vec<u32>,
}

/// What one instruction does.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Work {
    by: Performer,
    bytes_read: u64,
    bytes_written: u64,
    flops: u64,
}

/// Who performs an instruction once. Cooperative matrices belong to several invocations.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Performer {
    #[default]
    Invocation,
    Subgroup,
    Workgroup,
}

impl Counters {
    /// The length of the device's buffer.
    pub(crate) fn words(&self) -> usize {
        1 + 4 * COPIES * self.pairs as usize
    }

    fn new_pair(&mut self) -> u32 {
        self.pairs += 1;
        self.pairs - 1
    }
}
