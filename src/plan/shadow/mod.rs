//! Lays out the sanitizer's buffer for one dispatch. `shaders/sanitizer/state.glsl` is the device's
//! side of it.
//!
//! | Part | Before the dispatch | After it |
//! | --- | --- | --- |
//! | Parameters | Uploaded | |
//! | The log, and the bitmaps of `uninit` buffers | Uploaded | Read back |
//! | Barrier counts, the bitmaps of shared variables, and keys | Zeroed | |
//!
//! Where the last part does not fit, each of its tables covers the same share of what it is for.

mod keys;

use std::ops::Range;

pub(crate) use self::keys::KeyLayout;
use crate::spirv::instrument::sanitizer::{
    AccessKind, Instrumentation, SanitizerMode, SanitizerModes, Space, Usage,
};

const HEADER_WORDS: usize = 12 + 2 * 28;
const REGION_WORDS: usize = 14;
const LOG_HEADER_WORDS: usize = 2;
const RECORD_WORDS: usize = 8;

/// A kernel with the sanitizer's checks in it.
#[derive(Debug)]
pub(crate) struct SanitizedKernel {
    pub code: Instrumentation,
    pub modes: SanitizerModes,
    /// The set and the binding of the sanitizer's buffer, which come after all others.
    pub hidden: (u32, u32),
    pub local_size: [u32; 3],
    pub least_subgroup_size: u32,
    /// 32 or 64.
    pub key_bits: u32,
    pub loop_budget: u32,
}

/// An operand of a dispatch. One that is no buffer has a size of 0.
#[derive(Clone, Copy, Default)]
pub(crate) struct BufferUse {
    /// The same for all ranges of one buffer.
    pub buffer: u64,
    pub offset: u64,
    pub size: u64,
    pub write: bool,
    pub address: u64,
    /// Whether the buffer has bytes that were never written.
    pub has_unset: bool,
}

/// What the device noted of the first finding at a site.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Record {
    pub site: usize,
    /// How often there was one, modulo 2³².
    pub count: u32,
    pub group: u32,
    pub local: u32,
    pub details: [u32; 5],
}

impl Record {
    /// For an undefined value, whether its details are known.
    pub(crate) fn has_details(&self) -> bool {
        self.details[1] != u32::MAX
    }
}

/// Some of a buffer's bitmap, as the device has it.
pub(crate) struct Bitmap {
    /// An operand of that buffer.
    pub operand: usize,
    /// The index of its first word in the buffer's own bitmap.
    pub first: usize,
    pub words: Range<usize>,
}

/// What does not fit.
#[derive(Debug, PartialEq)]
pub(crate) enum Shortage {
    /// Only this many workgroups have shadows for their shared memory and their barriers.
    Groups(u32),
    /// Only these first bytes of an operand have keys.
    Keys { operand: usize, bytes: u64 },
    /// An operand has no bitmap.
    Bitmap { operand: usize },
    /// A key cannot name all accesses to this space.
    KeyBits(Space),
}

/// A region of `state.glsl`.
#[derive(Clone, Copy, Default)]
struct Region {
    address: u64,
    size: u32,
    is_writable: bool,
    keys: u32,
    cells: u32,
    key_groups: u32,
    key_group_stride: u32,
    /// The kinds of access that have keys.
    usage: Usage,
    bitmap: u32,
    first_bit: u32,
    bitmap_groups: u32,
    bitmap_group_stride: u32,
}

impl Region {
    fn words(&self) -> [u32; REGION_WORDS] {
        let (mut offsets, mut next) = ([0xff; 4], 0);
        for kind in self.usage.kinds() {
            offsets[kind as usize] = next;
            next += keys_of(kind) as u8;
        }
        #[rustfmt::skip]
        return [
            self.address as u32, (self.address >> 32) as u32, self.size, self.is_writable.into(),
            self.keys, self.cells, self.key_groups, self.key_group_stride,
            next.into(), u32::from_le_bytes(offsets),
            self.bitmap, self.first_bit, self.bitmap_groups, self.bitmap_group_stride,
        ];
    }
}

fn keys_of(kind: AccessKind) -> u64 {
    if kind == AccessKind::Write { 1 } else { 2 }
}

fn keys_per_cell(usage: Usage) -> u64 {
    usage.kinds().map(keys_of).sum()
}

/// Ranges of one buffer that overlap, and so share their shadow.
struct Span {
    bytes: Range<u64>,
    usage: Usage,
    /// Each range's region and operand.
    members: Vec<(usize, usize)>,
}

pub(crate) struct ShadowLayout {
    groups: [u32; 3],
    regions: Vec<Region>,
    /// The operand of each region from the first bound one on.
    operands: Vec<usize>,
    first_bound: usize,
    first_addressed: usize,
    log: usize,
    barrier_counts: usize,
    covered_groups: u32,
    /// By [`Space`].
    pub keys: [KeyLayout; 2],
    pub bitmaps: Vec<Bitmap>,
    /// The words that are uploaded, of which those from the log on are read back.
    pub exchanged_words: usize,
    pub total_words: usize,
    pub shortages: Vec<Shortage>,
}

impl ShadowLayout {
    /// `operands` are the bound ones, which number `bound`, and then the addressed ones. The result
    /// exceeds `most_bytes` only if the parameters and the log do.
    pub(crate) fn new(
        kernel: &SanitizedKernel,
        groups: [u32; 3],
        operands: &[BufferUse],
        bound: usize,
        most_bytes: u64,
    ) -> Self {
        let code = &kernel.code;
        let mut uses = Vec::from_iter(
            (0..bound).map(|it| (it, code.bound.get(it).copied().unwrap_or_default())),
        );
        if code.addressed != Usage::default() {
            // An address may also point into a bound buffer, which is then synchronised as well.
            let reachable =
                (bound..operands.len()).chain(0..bound).filter(|&it| operands[it].address != 0);
            uses.extend(reachable.map(|it| (it, code.addressed)));
        }
        let first_bound = code.first_bound_region() as usize;
        let shared =
            code.shared.iter().map(|it| Region { size: it.size_bytes, ..Region::default() });
        let buffers = uses.iter().map(|&(operand, _)| {
            let BufferUse { address, size, write, .. } = operands[operand];
            Region {
                address,
                size: size.try_into().unwrap_or(u32::MAX),
                is_writable: write,
                ..Region::default()
            }
        });
        let regions = Vec::from_iter([Region::default()].into_iter().chain(shared).chain(buffers));
        let log = HEADER_WORDS + regions.len() * REGION_WORDS;
        let mut layout = Self {
            groups,
            regions,
            operands: uses.iter().map(|&(operand, _)| operand).collect(),
            first_bound,
            first_addressed: first_bound + bound,
            log,
            barrier_counts: 0,
            covered_groups: 0,
            keys: Default::default(),
            bitmaps: Vec::new(),
            exchanged_words: 0,
            total_words: log + LOG_HEADER_WORDS + code.sites.len() * RECORD_WORDS,
            shortages: Vec::new(),
        };
        let (spans, most_words) = (spans(operands, &uses, first_bound), most_bytes / 4);
        if kernel.modes.contains(SanitizerMode::Init) {
            spans.iter().for_each(|span| layout.add_bitmap(span, operands, most_words / 2));
        }
        layout.exchanged_words = layout.total_words;
        layout.add_tables(kernel, &spans, operands, most_words);
        layout
    }

    /// Takes words that are aligned for a key, and returns where they start.
    fn take(&mut self, words: u64) -> usize {
        let start = self.total_words.next_multiple_of(2);
        self.total_words = start + words as usize;
        start
    }

    fn add_bitmap(&mut self, span: &Span, operands: &[BufferUse], most_words: u64) {
        let (operand, first) = (span.members[0].1, span.bytes.start / 32);
        let words = span.bytes.end.div_ceil(32) - first;
        if !operands[operand].has_unset || span.usage.has_unseen_writes {
            return;
        }
        if self.total_words as u64 + words > most_words {
            return self.shortages.push(Shortage::Bitmap { operand });
        }
        let start = self.take(words);
        self.bitmaps.push(Bitmap {
            operand,
            first: first as usize,
            words: start..self.total_words,
        });
        for &(region, operand) in &span.members {
            let (offset, region) = (operands[operand].offset, &mut self.regions[region]);
            (region.bitmap, region.first_bit) =
                ((start as u64 + offset / 32 - first) as u32, (offset % 32) as u32);
            region.bitmap_groups = u32::MAX;
        }
    }

    /// Adds all that starts as zeros.
    fn add_tables(
        &mut self,
        kernel: &SanitizedKernel,
        spans: &[Span],
        operands: &[BufferUse],
        most_words: u64,
    ) {
        let code = &kernel.code;
        let groups = self.groups.iter().fold(1u64, |all, &it| all.saturating_mul(it.into()));
        let key_words = u64::from(kernel.key_bits / 32);
        let mut key_layout = |space: Space, sharers, is_needed: bool| {
            let is_needed = is_needed && kernel.modes.contains(SanitizerMode::Race);
            let keys = KeyLayout::new(kernel, sharers).filter(|_| is_needed);
            self.shortages
                .extend((is_needed && keys.is_none()).then_some(Shortage::KeyBits(space)));
            self.keys[space as usize] = keys.unwrap_or_default();
            move |bytes: u64, usage: Usage| match keys.is_some() && usage.can_race() {
                true => bytes.div_ceil(code.cell_bytes[space as usize].into()),
                false => 0,
            }
        };
        let shared_cells =
            key_layout(Space::Shared, 1, code.shared.iter().any(|it| it.usage.can_race()));
        let buffer_cells = key_layout(
            Space::Buffer,
            groups.min(1 << 40),
            spans.iter().any(|it| it.usage.can_race()),
        );

        // For each shared variable, the cells with keys and the words of its bitmap.
        let tracks_writes =
            |usage: Usage| kernel.modes.contains(SanitizerMode::Init) && !usage.has_unseen_writes;
        let shared = Vec::from_iter(code.shared.iter().map(|it| {
            let size = u64::from(it.size_bytes);
            (
                it.usage,
                shared_cells(size, it.usage),
                if tracks_writes(it.usage) { size.div_ceil(32) } else { 0 },
            )
        }));
        let shared_words = shared
            .iter()
            .map(|&(usage, cells, bitmap)| cells * keys_per_cell(usage) * key_words + bitmap);
        let group_words = shared_words.sum::<u64>() + 2 * u64::from(code.barrier_sites);
        let span_cells = |span: &Span| buffer_cells(span.bytes.end - span.bytes.start, span.usage);
        let span_words =
            spans.iter().map(|it| u128::from(span_cells(it) * keys_per_cell(it.usage) * key_words));
        let wanted = u128::from(groups) * u128::from(group_words) + span_words.sum::<u128>();
        // Each table may lose a word to its alignment.
        let room = most_words
            .saturating_sub((self.total_words + 2 * shared.len() + spans.len() + 1) as u64);
        let share =
            |count: u64| (u128::from(count) * u128::from(room).min(wanted) / wanted.max(1)) as u64;

        // The index of a workgroup has 32 bits.
        let covered = if groups > u32::MAX.into() { 0 } else { share(groups) };
        self.covered_groups = covered as u32;
        self.shortages.extend(
            (group_words > 0 && covered < groups).then_some(Shortage::Groups(covered as u32)),
        );
        self.barrier_counts = self.take(covered * 2 * u64::from(code.barrier_sites));
        for (index, (usage, cells, bitmap_words)) in shared.into_iter().enumerate() {
            let stride = cells * keys_per_cell(usage);
            let (keys, bitmap) =
                (self.take(covered * stride * key_words), self.take(covered * bitmap_words));
            self.regions[1 + index] = Region {
                keys: (keys as u64 / key_words) as u32,
                cells: cells as u32,
                key_groups: covered as u32,
                key_group_stride: stride as u32,
                usage,
                bitmap: bitmap as u32,
                bitmap_groups: if bitmap_words > 0 { covered as u32 } else { 0 },
                bitmap_group_stride: bitmap_words as u32,
                ..self.regions[1 + index]
            };
        }
        let cell_bytes = u64::from(code.cell_bytes[Space::Buffer as usize]);
        for span in spans {
            let (cells, each) = (share(span_cells(span)), keys_per_cell(span.usage));
            let keys = self.take(cells * each * key_words) as u64 / key_words;
            if cells < span_cells(span) {
                self.shortages
                    .push(Shortage::Keys { operand: span.members[0].1, bytes: cells * cell_bytes });
            }
            for &(region, operand) in &span.members {
                let skipped =
                    ((operands[operand].offset - span.bytes.start) / cell_bytes).min(cells);
                let (keys, cells) = ((keys + skipped * each) as u32, (cells - skipped) as u32);
                self.regions[region] = Region {
                    keys,
                    cells,
                    key_groups: u32::MAX,
                    usage: span.usage,
                    ..self.regions[region]
                };
            }
        }
    }

    /// The words to upload, with the bitmaps still empty.
    pub(crate) fn initial_words(&self, kernel: &SanitizedKernel) -> Vec<u32> {
        #[rustfmt::skip]
        let mut words = vec![
            self.groups[0], self.groups[1], self.log as u32, self.barrier_counts as u32,
            self.covered_groups,
            kernel.code.barrier_sites, kernel.code.sites.len() as u32, kernel.loop_budget,
            self.first_addressed as u32, self.regions.len() as u32, 2, 0,
        ];
        words.extend(self.keys.iter().flat_map(KeyLayout::words));
        words.extend(self.regions.iter().flat_map(Region::words));
        words.resize(self.exchanged_words, 0);
        words
    }

    /// The records that have findings, from the exchanged words.
    pub(crate) fn records(&self, kernel: &SanitizedKernel, words: &[u32]) -> Vec<Record> {
        let (log, _) = words[self.log + LOG_HEADER_WORDS..].as_chunks::<RECORD_WORDS>();
        let record =
            |(site, &[count, e, group, local, a, b, c, d]): (usize, &[u32; RECORD_WORDS])| {
                Some(Record {
                    site,
                    count,
                    group: group.checked_sub(1)?,
                    local,
                    details: [a, b, c, d, e],
                })
            };
        log.iter().take(kernel.code.sites.len()).enumerate().filter_map(record).collect()
    }

    /// The operand that a region is, unless it is a shared variable or empty.
    pub(crate) fn operand(&self, region: u32) -> Option<usize> {
        self.operands.get((region as usize).checked_sub(self.first_bound)?).copied()
    }

    /// Whether the dispatch can write to an operand without that showing in a bitmap.
    pub(crate) fn may_miss_writes(&self, operand: usize) -> bool {
        let regions = self.regions[self.first_bound..].iter().zip(&self.operands);
        !regions.filter(|(_, it)| **it == operand).any(|(region, _)| region.bitmap_groups > 0)
    }

    pub(crate) fn size_of(&self, region: u32) -> u32 {
        self.regions.get(region as usize).map_or(0, |region| region.size)
    }

    pub(crate) fn groups(&self) -> [u32; 3] {
        self.groups
    }
}

/// `uses` has the operand and the usage of each region from `first_region` on.
fn spans(operands: &[BufferUse], uses: &[(usize, Usage)], first_region: usize) -> Vec<Span> {
    let used = (first_region..)
        .zip(uses)
        .filter(|(_, (it, usage))| operands[*it].size > 0 && *usage != Usage::default());
    let mut sorted = Vec::from_iter(used);
    sorted.sort_by_key(|(_, (it, _))| (operands[*it].buffer, operands[*it].offset));
    let mut spans: Vec<Span> = Vec::new();
    for (region, &(operand, usage)) in sorted {
        let BufferUse { buffer, offset, size, write, .. } = operands[operand];
        // A write to what is read-only is not noted.
        let usage = if write { usage } else { usage.without_writes() };
        match spans
            .last_mut()
            .filter(|it| operands[it.members[0].1].buffer == buffer && offset < it.bytes.end)
        {
            Some(span) => {
                (span.bytes.end, span.usage) =
                    (span.bytes.end.max(offset + size), span.usage.and(usage));
                span.members.push((region, operand));
            }
            None => spans.push(Span {
                bytes: offset..offset + size,
                usage,
                members: vec![(region, operand)],
            }),
        }
    }
    spans
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spirv::instrument::sanitizer::SharedVariable;

    pub(super) fn kernel() -> SanitizedKernel {
        let [read, write] = [AccessKind::Read, AccessKind::Write].map(Usage::of);
        let shared = vec![SharedVariable { size_bytes: 256, usage: read.and(write) }];
        let code = Instrumentation {
            tags: vec![0],
            shared,
            bound: vec![read, write],
            cell_bytes: [4; 2],
            ..Default::default()
        };
        let (modes, local_size) = (SanitizerModes::DEFAULT, [64, 1, 1]);
        SanitizedKernel {
            code,
            modes,
            hidden: (0, 2),
            local_size,
            least_subgroup_size: 4,
            key_bits: 64,
            loop_budget: 9,
        }
    }

    fn range(buffer: u64, offset: u64, write: bool) -> BufferUse {
        BufferUse { buffer, offset, size: 4096, write, ..BufferUse::default() }
    }

    #[test]
    fn an_input_needs_keys_only_where_it_overlaps_an_output() {
        let layout =
            |input| ShadowLayout::new(&kernel(), [1; 3], &[input, range(1, 64, true)], 2, 1 << 20);
        let apart = layout(range(2, 0, false));
        assert_eq!([apart.regions[2].cells, apart.regions[3].cells], [0, 1024]);
        let [input, output] = layout(range(1, 0, false)).regions[2..] else { panic!() };
        assert_eq!((input.cells, output.cells, output.keys - input.keys), (1040, 1024, 16 * 3));
    }

    #[test]
    fn what_does_not_fit_is_covered_in_part_and_named() {
        let operands =
            [range(1, 0, false), BufferUse { size: 1 << 20, has_unset: true, ..range(2, 0, true) }];
        let whole = ShadowLayout::new(&kernel(), [1000, 1, 1], &operands, 2, 1 << 30);
        assert_eq!((whole.shortages.len(), whole.bitmaps.len()), (0, 1));
        for most_bytes in [4096, 100_000, 1 << 20] {
            let part = ShadowLayout::new(&kernel(), [1000, 1, 1], &operands, 2, most_bytes);
            assert!((most_bytes / 2..=most_bytes).contains(&(4 * part.total_words as u64)));
            assert!(matches!(
                part.shortages[..],
                [.., Shortage::Groups(..1000), Shortage::Keys { operand: 1, .. }]
            ));
            assert_eq!(
                part.shortages.contains(&Shortage::Bitmap { operand: 1 }),
                most_bytes < 1 << 20
            );
        }
    }
}
