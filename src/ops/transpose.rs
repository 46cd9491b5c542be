//! Copies whose source and result are contiguous along different axes.

use super::{
    call::{Call, Tensors},
    kernel::{Source, workgroup_size},
    op::Op,
    storage::Storage,
    walk::{Axis, FIRST, RESULT, Walk},
};
use crate::{Feature, Result};

const WORKGROUP: usize = 256;
const TILE: usize = 64;
/// The tile for small matrices, and for devices with little shared memory.
const SMALL_TILE: usize = 32;
/// Below this, most of a tile would be empty.
const MIN_SIDE: usize = 8;

pub(super) struct Transpose {
    matrices: Walk,
    /// Contiguous in the result.
    down: Axis,
    /// Contiguous in the source.
    across: Axis,
}

impl Transpose {
    /// Whether a copy is a transposition that the kernel can do on this device.
    pub fn suits(op: &Op, walk: &Walk, storage: Storage) -> bool {
        let has_type = match storage.size() {
            1 => op.device().has(Feature::StorageBuffer8BitAccess),
            size => size < 8,
        };
        has_type && Self::find(walk).is_some()
    }

    pub fn find(walk: &Walk) -> Option<Self> {
        let dense_in = |tensor: usize| {
            walk.axes.iter().position(|axis| axis.strides[tensor] == 1 && axis.size >= MIN_SIDE)
        };
        // The result's finest axis is always the first.
        let (0, across @ 1..) = (dense_in(RESULT)?, dense_in(FIRST)?) else { return None };
        let mut matrices = walk.clone();
        let across = matrices.axes.remove(across);
        Some(Self { down: matrices.take_innermost(), across, matrices })
    }

    pub fn record(&self, op: &Op, tensors: Tensors) -> Result<()> {
        let Self { matrices, down, across } = self;
        let limits = op.ctx.physical_device().limits();
        let fits = TILE * (TILE + 1) * 4 <= limits.max_compute_shared_memory_size as usize;
        let tile = if fits && down.size.min(across.size) > SMALL_TILE { TILE } else { SMALL_TILE };

        let spans = std::array::from_fn(|i| down.spans()[i] + across.spans()[i] - 1);
        let mut call = Call::new(op, Source::Transpose, matrices, tensors, spans)?;
        let (x_stride, result_stride) = (down.strides[FIRST], across.strides[RESULT]);
        let reads_quads = call.has_quads(FIRST, across, x_stride);
        let writes_quads = call.has_quads(RESULT, down, result_stride);
        call.move_bits()
            .set_aligned(FIRST, reads_quads)
            .set_aligned(RESULT, writes_quads)
            .constant("WORKGROUP", workgroup_size(limits, WORKGROUP))
            .constant("TILE", tile);
        let groups = matrices.count() * down.size.div_ceil(tile) * across.size.div_ceil(tile);
        call.run(groups, &[down.size, across.size, x_stride, result_stride])
    }
}
