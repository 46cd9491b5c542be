//! One dispatch of a built-in kernel.

use smallvec::SmallVec;

use super::{
    view::View,
    walk::{Axis, MAX_AXES, RESULT, Walk},
};
use crate::{
    Buffer, Context, Dispatch, Kernel, Limits, Scalar, Shader,
    error::{Bytes, Result, ensure},
};

/// Kernels index with 32 bits, and this leaves them room to round up.
const MAX_ELEMENTS: usize = 1 << 31;

/// The most that a binding grows by when its start is aligned.
const ALIGNMENT_SLACK: usize = 256;

/// The ids of the first binding's type and alignment constants, as in `tensor.glsl`.
const TYPE_ID: u32 = 100;
const ALIGNED_ID: u32 = 200;

/// The tensors of a walk. A kernel that has no use for one is given none.
pub(super) type Views<'a> = [Option<&'a View>; 3];

/// The largest workgroup, up to `wanted`, that the device runs. Both are powers of two.
pub(super) fn workgroup_size(limits: &Limits, wanted: usize) -> usize {
    let limit =
        limits.max_compute_work_group_invocations.min(limits.max_compute_work_group_size[0]);
    wanted.min(1 << limit.max(1).ilog2())
}

/// Refuses an axis that a kernel cannot count along.
pub(super) fn check_length(length: usize) -> Result<()> {
    ensure!(
        length <= MAX_ELEMENTS,
        LimitExceeded,
        "an axis has {length} elements, but the kernel works along at most {MAX_ELEMENTS} (2^31); \
         slice the tensor"
    );
    Ok(())
}

/// Splits `walk` into pieces that one dispatch can bind. One item spans `spans` elements.
pub(super) fn split(
    ctx: &Context,
    walk: Walk,
    views: Views,
    spans: [usize; 3],
    max_axes: usize,
) -> Result<SmallVec<[Walk; 1]>> {
    let device = ctx.physical_device();
    let limit = device.limits().max_storage_buffer_range as usize;
    let mut max_reach = [0; 3];
    for (tensor, view) in views.iter().enumerate() {
        let Some(view) = view else { continue };
        let size = view.storage.size();
        let aligned = view.is_aligned(walk.origin[tensor], ALIGNMENT_SLACK / size);
        let slack = if aligned && walk.axes.is_empty() { 0 } else { ALIGNMENT_SLACK };
        let room = limit.saturating_sub(slack) / size;
        ensure!(
            spans[tensor] <= room,
            LimitExceeded,
            "one row, matrix or table of shape {:?} covers {}, but {} binds at most {} \
             (maxStorageBufferRange); work on slices",
            view.shape(),
            Bytes((spans[tensor] * size + slack) as u64),
            device.name(),
            Bytes(limit as u64)
        );
        max_reach[tensor] = room - spans[tensor];
    }
    Ok(walk.split(max_axes, max_reach))
}

/// Folds a line of workgroups into two axes, with fewer surplus groups than rows.
fn grid(groups: usize, max_across: usize) -> [usize; 2] {
    let down = groups.div_ceil(max_across).max(1);
    [groups.div_ceil(down), down]
}

/// A kernel's constants and bindings, for one piece of a walk.
pub(super) struct Launch<'a> {
    ctx: &'a Context,
    walk: &'a Walk,
    views: Views<'a>,
    /// The element at which the walk starts within each binding.
    origin: [usize; 3],
    buffers: [Option<Buffer<u8>>; 4],
    /// Each typed binding's `Storage`, and whether its quads are aligned.
    formats: [Option<(u32, bool)>; 4],
    narrow: bool,
    constants: SmallVec<[(&'static str, Scalar); 16]>,
    subgroup_size: Option<u32>,
}

impl<'a> Launch<'a> {
    /// Binds just the memory that `walk` covers. One item spans `spans` elements.
    pub fn new(
        ctx: &'a Context,
        walk: &'a Walk,
        views: Views<'a>,
        spans: [usize; 3],
    ) -> Result<Self> {
        let mut launch = Self {
            ctx,
            walk,
            views,
            origin: [0; 3],
            buffers: Default::default(),
            formats: Default::default(),
            narrow: false,
            constants: SmallVec::new(),
            subgroup_size: None,
        };
        for (tensor, view) in views.into_iter().enumerate() {
            let Some(view) = view else { continue };
            let len = walk.reach(tensor) + spans[tensor];
            launch.origin[tensor] = launch.bind(tensor, view, walk.origin[tensor], len)?;
        }
        launch.constant("AXES", walk.axes.len().max(1));
        Ok(launch)
    }

    /// Binds `len` elements from `start`, and returns that element's index in the binding.
    fn bind(&mut self, slot: usize, view: &View, start: usize, len: usize) -> Result<usize> {
        let (buffer, added) = view.range(start, len)?.align_down();
        self.buffers[slot] = Some(buffer);
        self.formats[slot] = Some((view.storage as u32, false));
        self.narrow |= view.storage.size() == 2;
        Ok(added / view.storage.size())
    }

    /// Binds a contiguous vector after the walk's tensors, and returns its first index. It is read
    /// in aligned quads if it can be, and the kernel asks for `whole_quads`.
    pub fn bind_vector(&mut self, vector: Option<&View>, whole_quads: bool) -> Result<usize> {
        let Some(vector) = vector else { return Ok(0) };
        let (slot, start) = (RESULT + 1, vector.layout.offset);
        let origin = self.bind(slot, vector, start, vector.layout.len())?;
        self.set_aligned(slot, whole_quads && vector.is_aligned(start, 4));
        Ok(origin)
    }

    /// Binds working memory in a slot that the walk leaves free.
    pub fn bind_scratch(&mut self, slot: usize, buffer: Buffer<u8>) {
        self.buffers[slot] = Some(buffer);
    }

    /// Whether each line of `tensor` along `line` is made of aligned quads. Lines start at the
    /// walk's items, and at multiples of `pitch` from them.
    pub fn has_quads(&self, tensor: usize, line: &Axis, pitch: usize) -> bool {
        self.views[tensor].is_some_and(|view| view.is_aligned(self.walk.origin[tensor], 4))
            && self.walk.steps_by(tensor, 4)
            && line.strides[tensor] == 1
            && line.size.is_multiple_of(4)
            && pitch.is_multiple_of(4)
    }

    pub fn set_aligned(&mut self, slot: usize, aligned: bool) -> &mut Self {
        if let Some((_, flag)) = &mut self.formats[slot] {
            *flag = aligned;
        }
        self
    }

    /// For kernels whose invocations take whole quads of a row only where the result has them.
    /// Returns whether it does.
    pub fn align_with_result(&mut self, row: &Axis) -> bool {
        let whole_quads = self.has_quads(RESULT, row, 0);
        for tensor in 0..3 {
            self.set_aligned(tensor, whole_quads && self.has_quads(tensor, row, 0));
        }
        whole_quads
    }

    pub fn constant(&mut self, name: &'static str, value: impl Into<Scalar>) -> &mut Self {
        self.constants.push((name, value.into()));
        self
    }

    pub fn require_subgroup_size(&mut self, size: Option<u32>) -> &mut Self {
        self.subgroup_size = size;
        self
    }

    /// The variant of the kernel `name` that handles the bound types and needs the least.
    pub fn variant(&self, name: &str) -> String {
        ["ops/", name, if self.narrow { "_any" } else { "_wide" }].concat()
    }

    fn kernel(&self, shader: &str) -> Result<Kernel> {
        let shader = Shader::builtin(shader)?;
        let declared = shader.entry_point(None)?.spec_constants();
        // Neighbouring views overlap once their bindings are aligned. Their elements do not.
        let mut builder =
            self.ctx.adapter().kernel(&shader).allow_overlap(true).robust_buffer_access(false);
        for &(name, value) in &self.constants {
            builder = builder.spec(name, value);
        }
        for (format, slot) in self.formats.iter().zip(0..) {
            if let Some((storage, aligned)) = *format
                && declared.iter().any(|constant| constant.id() == TYPE_ID + slot)
            {
                builder = builder.spec(TYPE_ID + slot, storage).spec(ALIGNED_ID + slot, aligned);
            }
        }
        if let Some(size) = self.subgroup_size {
            builder = builder.subgroup_size(size).full_subgroups(true);
        }
        // SAFETY: a built-in kernel touches only the items of its walk, and `new` has bound them
        // all. It checks the indices that come from data, and its loops are bounded.
        unsafe { builder.build() }
    }

    /// Dispatches `groups` workgroups of `shader`. `arguments` pushes all but the walk.
    pub fn run(
        &self,
        shader: &str,
        groups: usize,
        arguments: impl FnOnce(&mut Dispatch),
    ) -> Result<()> {
        let kernel = self.kernel(shader)?;
        let mut dispatch = self.ctx.dispatch(&kernel);
        for binding in kernel.bindings() {
            // A binding that this specialisation leaves alone must still be valid.
            let own = self.buffers.get(binding.binding() as usize).and_then(Option::as_ref);
            if let Some(buffer) = own.or(self.buffers[RESULT].as_ref()) {
                dispatch.bind(binding.binding(), buffer);
            }
        }
        let mut axes = [[0, 0, 0, 1]; MAX_AXES];
        for (words, Axis { size, strides: [a, b, c] }) in axes.iter_mut().zip(&self.walk.axes) {
            *words = [*a, *b, *c, *size];
        }
        dispatch.push("walk.origin", self.origin).push("walk.count", self.walk.count());
        dispatch.push("walk.axes", axes.as_flattened());
        arguments(&mut dispatch);
        let limits = self.ctx.physical_device().limits();
        dispatch.groups(grid(groups, limits.max_compute_work_group_count[0] as usize)).run()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grid_covers_its_groups_with_little_surplus() {
        assert_eq!(grid(65_535, 65_535), [65_535, 1]);
        assert_eq!(grid(65_537, 65_535), [32_769, 2]);
        assert_eq!(grid(MAX_ELEMENTS, 65_535), [65_535, 32_769]);
    }
}
