//! The bandwidth of device memory.

use super::{Figure, RAMP_PERIOD, Setting, builtin, ramp, repeat_to, repeats, workgroup};
use crate::{Buffer, Context, Kernel, Result, bench::Workload};

const VECTOR: usize = 4;
/// The floats that one row of `stream.comp`'s grid covers. Every size here is a multiple of it.
const ROW: usize = 1 << 20;
/// The words that one invocation of `read.comp` adds up.
const WORDS_EACH: usize = VECTOR * 16;

/// The most of `wanted` 4-byte values that can be bound, with room for several such buffers.
fn fitting(context: &Context, wanted: usize) -> usize {
    let bindable = u64::from(context.physical_device().limits().max_storage_buffer_range);
    let bytes = bindable.min(context.adapter().memory().total_bytes() / 8);
    (wanted.min((bytes / 4) as usize) / ROW).max(1) * ROW
}

/// Far above the size of a GPU's cache.
fn stream_len(on: Setting<'_>) -> usize {
    fitting(on.context, on.size(16, 32, 128) * ROW)
}

/// `y = 2 * x`, plus `y` if it accumulates.
pub(super) fn stream(on: Setting<'_>, accumulates: bool) -> Result<Figure> {
    let (context, len) = (on.context, stream_len(on));
    let kernel = builtin(context, if accumulates { "saxpy" } else { "scale" })?;
    let (x, y) = (context.upload(&ramp(len, 1))?, context.zeros::<f32>(len)?);
    let grid = [ROW / VECTOR / workgroup(context), len / ROW];
    let mut workload = Workload::new(context, |context| {
        context.dispatch(&kernel).bind("x", &x).bind("y", &y).push("a", 2.0f32).groups(grid).run()
    });
    if accumulates {
        workload = workload.reset(|_| y.copy_from(&x));
    }
    // Saxpy makes three passes over memory and gives 3x; scale makes two and gives 2x.
    let passes = if accumulates { 3 } else { 2 };
    let right: Vec<f32> = ramp(RAMP_PERIOD, 1).iter().map(|x| x * passes as f32).collect();
    let measurement = on.bench.measure(&workload.check(&y, |y| repeats(y, &right)))?;
    Ok(on.figure(measurement).moving(passes * x.size_bytes() as usize))
}

pub(super) fn read(on: Setting<'_>) -> Result<Figure> {
    // Seven tiles of unrelated words, over and over.
    let word = |i: u32| i.wrapping_mul(i ^ 0x9e37_79b9);
    let tile = workgroup(on.context) * WORDS_EACH;
    let period: Vec<u32> = (0..7 * tile as u32).map(word).collect();
    let right: Vec<u32> = period.chunks(tile).flat_map(tile_sums).collect();
    let reader = Reader::new(on.context.upload(&repeat_to(&period, stream_len(on)))?)?;
    let workload = Workload::new(on.context, |context| reader.run(context))
        .check(&reader.sums, |sums| repeats(sums, &right));
    let bytes = (reader.x.len() + reader.sums.len()) * size_of::<u32>();
    Ok(on.figure(on.bench.measure(&workload)?).moving(bytes))
}

fn tile_sums(tile: &[u32]) -> impl Iterator<Item = u32> {
    let invocations = tile.len() / WORDS_EACH;
    (0..invocations).map(move |invocation| {
        let vectors = tile.chunks(VECTOR).skip(invocation).step_by(invocations);
        vectors.flatten().fold(0, |sum: u32, &word| sum.wrapping_add(word))
    })
}

/// Reads a large buffer: to time that, or to push everything else out of the cache.
pub(in crate::bench) struct Reader {
    kernel: Kernel,
    x: Buffer<u32>,
    sums: Buffer<u32>,
}

impl Reader {
    /// Over `bytes`, or as near as the device allows.
    pub fn of_size(context: &Context, bytes: usize) -> Result<Self> {
        // Some GPUs keep zeros compressed in the cache.
        let values = ramp(fitting(context, bytes / size_of::<f32>()), 1);
        Self::new(context.upload(&values)?.cast()?)
    }

    fn new(x: Buffer<u32>) -> Result<Self> {
        let context = x.context();
        let sums = context.zeros(x.len() / WORDS_EACH)?;
        Ok(Self { kernel: builtin(&context, "read")?, sums, x })
    }

    pub fn run(&self, context: &Context) -> Result<()> {
        context
            .dispatch(&self.kernel)
            .bind("x", &self.x)
            .bind("sums", &self.sums)
            .threads(self.sums.len())
            .run()
    }
}
