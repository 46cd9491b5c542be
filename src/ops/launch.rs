//! Binds the ranges of tensors to a built-in kernel, and dispatches it.

use std::borrow::Cow;

use super::{dyn_tensor::DynTensor, op::Op};
use crate::{Buffer, Feature, Kernel, Result, ScalarType};

/// The words of push constants that every device allows.
pub(super) const MAX_PUSH_WORDS: usize = 32;

pub(super) struct Binding<'a> {
    pub bytes: Cow<'a, Buffer<u8>>,
    /// The type as which the check for NaN and infinity reads it, if that is to look at it.
    pub floats: Option<ScalarType>,
}

impl<'a> Binding<'a> {
    /// `len` elements of the tensor's buffer from `start`, and that element's index in the binding.
    #[inline(always)]
    pub fn new(op: &Op, tensor: &'a DynTensor, start: usize, len: usize) -> Result<(Self, usize)> {
        let DynTensor { bytes, storage, .. } = tensor;
        let by_words = storage.size() == 1 && lacks_bytes(op);
        let floats = if op.is_checked && storage.is_float() { storage.scalar_type() } else { None };
        if bytes.offset_bytes() == 0 && len * storage.size() == bytes.len() && !by_words {
            return Ok((Self { bytes: Cow::Borrowed(bytes), floats }, 0));
        }
        let range = tensor.range(start, len)?;
        let (range, within_word) = if by_words { range.whole_words()? } else { (range, 0) };
        let (range, added) = range.align_down();
        Ok((Self { bytes: Cow::Owned(range), floats }, (within_word + added) / storage.size()))
    }

    pub fn unchecked(bytes: &'a Buffer<u8>) -> Self {
        Self { bytes: Cow::Borrowed(bytes), floats: None }
    }
}

#[inline(never)]
fn lacks_bytes(op: &Op) -> bool {
    !op.device().has(Feature::StorageBuffer8BitAccess)
}

#[inline]
pub(super) fn launch<'a>(
    op: &'a Op,
    kernel: &'a Kernel,
    bindings: impl Iterator<Item = (u32, &'a Binding<'a>)>,
    arguments: &[u32],
    groups: usize,
) -> Result<()> {
    let mut dispatch = op.ctx.dispatch(kernel);
    for (slot, Binding { bytes, floats }) in bindings {
        match floats {
            Some(floats) => dispatch.bind_as(slot, bytes, *floats),
            None => dispatch.bind(slot, &**bytes),
        };
    }
    let max_across = op.device().limits().max_compute_work_group_count[0] as usize;
    dispatch.push_bytes(bytemuck::cast_slice(arguments)).groups(grid(groups, max_across));
    dispatch.label(op).called_from(op.caller).run()
}

/// Folds a line of workgroups into two axes, with fewer surplus groups than rows.
fn grid(groups: usize, max_across: usize) -> [usize; 2] {
    if groups <= max_across {
        return [groups, 1];
    }
    let down = groups.div_ceil(max_across);
    [groups.div_ceil(down), down]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grid_covers_its_groups_with_little_surplus() {
        assert_eq!(grid(65_535, 65_535), [65_535, 1]);
        assert_eq!(grid(65_537, 65_535), [32_769, 2]);
        assert_eq!(grid(1 << 31, 65_535), [65_535, 32_769]);
    }
}
