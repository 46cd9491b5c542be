//! One dispatch of a built-in kernel.

use super::{
    dyn_tensor::DynTensor,
    kernel::{Access, KernelKey, MAX_BINDINGS, MAX_CONSTANTS, Source, max_bindings},
    launch::{Binding, MAX_PUSH_WORDS, launch},
    op::Op,
    storage::Storage,
    walk::{Axis, MAX_AXES, Walk},
};
use crate::error::{Bytes, Result, ensure};

/// Kernels index with 32 bits, and this leaves them room to round up.
pub(super) const MAX_ELEMENTS: usize = 1 << 31;

/// The most that a binding grows by when its start is aligned.
const ALIGNMENT_SLACK: usize = 256;

/// The tensors of a walk, in the order of the kernel's bindings: its inputs, and then its outputs.
/// A kernel that has no use for an input is given `None`.
pub(super) type Tensors<'a, const N: usize = 3> = [Option<&'a DynTensor>; N];

/// Refuses an axis that a kernel cannot count along.
pub(super) fn check_length(length: usize) -> Result<()> {
    ensure!(
        length <= MAX_ELEMENTS,
        LimitExceeded,
        "a row has {length} elements, but the kernel works along at most {MAX_ELEMENTS} (2^31); \
         slice the tensor"
    );
    Ok(())
}

/// The elements of `storage` that one binding can span, wherever it starts.
pub(super) fn room(op: &Op, storage: Storage) -> usize {
    let limit = op.device().limits().max_storage_buffer_range as usize;
    limit.saturating_sub(ALIGNMENT_SLACK) / storage.size()
}

/// What a kernel does with each step of its walk. It is never split between dispatches.
#[derive(Clone, Copy)]
pub(super) struct Item<const N: usize = 3> {
    /// What the user knows it as, such as "matrix".
    pub noun: &'static str,
    /// The elements from its first to its last, in each tensor.
    pub spans: [usize; N],
}

/// Runs `record` on pieces of `walk` that one dispatch can bind, with at most `max_axes` axes each.
#[inline]
pub(super) fn for_each_piece<const N: usize>(
    op: &Op,
    mut walk: Walk<N>,
    tensors: Tensors<N>,
    item: Item<N>,
    max_axes: usize,
    mut record: impl FnMut(&mut Walk<N>) -> Result<()>,
) -> Result<()> {
    let device = op.ctx.physical_device();
    let limit = device.limits().max_storage_buffer_range as usize;
    let is_small = |tensor: &&DynTensor| tensor.bytes.len() + ALIGNMENT_SLACK <= limit;
    if walk.axes.len() <= max_axes && tensors.iter().flatten().all(is_small) {
        return record(&mut walk);
    }

    let mut max_reach = [usize::MAX; N];
    for (slot, tensor) in tensors.iter().enumerate() {
        let Some(tensor) = tensor else { continue };
        let (size, span) = (tensor.storage.size(), item.spans[slot]);
        let aligned = tensor.is_aligned(walk.origin[slot], ALIGNMENT_SLACK / size);
        let slack = if aligned && walk.axes.is_empty() { 0 } else { ALIGNMENT_SLACK };
        let room = limit.saturating_sub(slack) / size;
        ensure!(
            span <= room,
            LimitExceeded,
            "one {} of `{op}`, whose result has shape {:?}, covers {}, but {} binds at most {} \
             (maxStorageBufferRange); work on slices",
            item.noun,
            op.output.shape(),
            Bytes((span * size + slack) as u64),
            device.name(),
            Bytes(limit as u64)
        );
        max_reach[slot] = room - span;
    }
    walk.split(max_axes, max_reach).iter_mut().try_for_each(record)
}

/// A kernel, with its constants and bindings for one piece of a walk through `N` tensors.
pub(super) struct Call<'a, const N: usize = 3> {
    op: &'a Op<'a>,
    walk: Option<&'a Walk<N>>,
    tensors: Tensors<'a, N>,
    /// The element at which the walk starts within each binding.
    origin: [usize; N],
    max_axes: usize,
    bindings: [Option<Binding<'a>>; MAX_BINDINGS],
    key: KernelKey,
    /// The names of the key's constants, and how many there are.
    names: [&'static str; MAX_CONSTANTS],
    constants: usize,
}

impl<'a, const N: usize> Call<'a, N> {
    /// For a kernel that finds its own way through its tensors, which the caller binds.
    #[inline(always)]
    pub fn without_walk(op: &'a Op<'a>, source: Source) -> Self {
        Self {
            op,
            walk: None,
            tensors: [None; N],
            origin: [0; N],
            max_axes: MAX_AXES,
            bindings: Default::default(),
            key: KernelKey::new(source),
            names: Default::default(),
            constants: 0,
        }
    }

    /// Binds just the memory that `walk` covers. One item spans `spans` elements.
    #[inline(always)]
    pub fn new(
        op: &'a Op<'a>,
        source: Source,
        walk: &'a Walk<N>,
        tensors: Tensors<'a, N>,
        spans: [usize; N],
    ) -> Result<Self> {
        let mut call = Self { walk: Some(walk), tensors, ..Self::without_walk(op, source) };
        for (slot, tensor) in tensors.into_iter().enumerate() {
            let Some(tensor) = tensor else { continue };
            let len = walk.reach(slot) + spans[slot];
            call.origin[slot] = call.bind(slot, tensor, walk.origin[slot], len)?;
        }
        call.constant("AXES", walk.axes.len().max(1));
        Ok(call)
    }

    /// Binds `len` elements from `start`, and returns that element's index in the binding.
    #[inline(always)]
    pub fn bind(
        &mut self,
        slot: usize,
        tensor: &'a DynTensor,
        start: usize,
        len: usize,
    ) -> Result<usize> {
        let (binding, origin) = Binding::new(self.op, tensor, start, len)?;
        self.bindings[slot] = Some(binding);
        self.key.accesses[slot] = Some(Access { storage: tensor.storage, aligned: false });
        Ok(origin)
    }

    /// Binds all of a tensor, and returns its first element's index in the binding.
    pub fn bind_whole(&mut self, slot: usize, tensor: &'a DynTensor) -> Result<usize> {
        self.bind(slot, tensor, tensor.layout.offset, tensor.layout.span())
    }

    /// The same, for a kernel that accesses it through `octets.glsl`.
    pub fn bind_octets(&mut self, slot: usize, tensor: &'a DynTensor) -> Result<usize> {
        let origin = self.bind_whole(slot, tensor)?;
        self.set_aligned(slot, tensor.has_octets());
        Ok(origin)
    }

    /// Has the dispatch wait for `tensor`, through a binding that the kernel does not read.
    pub fn wait_for(&mut self, slot: usize, tensor: &'a DynTensor) -> Result<()> {
        let (binding, _) = Binding::new(&self.op.unchecked(), tensor, tensor.layout.offset, 1)?;
        self.bindings[slot] = Some(binding);
        Ok(())
    }

    /// Binds a contiguous vector after the walk's tensors, and returns its first index. It is read
    /// in aligned quads if it can be, and the kernel asks for `whole_quads`.
    pub fn bind_vector(
        &mut self,
        vector: Option<&'a DynTensor>,
        whole_quads: bool,
    ) -> Result<usize> {
        let Some(vector) = vector else { return Ok(0) };
        let start = vector.layout.offset;
        let origin = self.bind(N, vector, start, vector.layout.len())?;
        self.set_aligned(N, whole_quads && vector.is_aligned(start, 4));
        Ok(origin)
    }

    /// Binds the whole of some working memory. It leaves the kernel's constants as they are.
    pub fn bind_scratch(&mut self, slot: usize, scratch: &'a DynTensor) {
        self.bindings[slot] = Some(Binding::unchecked(&scratch.bytes));
    }

    /// For a kernel whose `Walk` has room for only so many axes.
    pub fn limit_axes(&mut self, axes: usize) -> &mut Self {
        self.max_axes = axes;
        self
    }

    /// Keeps the check for NaN and infinity away from a binding that holds no computed results.
    pub fn exempt(&mut self, slot: usize) {
        if let Some(binding) = &mut self.bindings[slot] {
            binding.floats = None;
        }
    }

    /// Has the kernel move elements bit for bit, and not compute with them.
    pub fn move_bits(&mut self) -> &mut Self {
        for slot in 0..N {
            self.exempt(slot);
            if let Some(access) = &mut self.key.accesses[slot] {
                access.storage = access.storage.bits();
            }
        }
        self
    }

    /// Whether each line of a tensor along `line` is made of aligned quads. Lines start at the
    /// walk's items, and at multiples of `pitch` from them.
    #[inline]
    pub fn has_quads(&self, slot: usize, line: &Axis<N>, pitch: usize) -> bool {
        line.strides[slot] == 1
            && line.size.is_multiple_of(4)
            && pitch.is_multiple_of(4)
            && (self.walk.zip(self.tensors[slot])).is_some_and(|(walk, tensor)| {
                tensor.is_aligned(walk.origin[slot], 4) && walk.steps_by(slot, 4)
            })
    }

    #[inline]
    pub fn set_aligned(&mut self, slot: usize, aligned: bool) -> &mut Self {
        if let Some(access) = &mut self.key.accesses[slot] {
            access.aligned = aligned;
        }
        self
    }

    /// For kernels whose invocations take whole quads of a row only where the last output has
    /// them. Returns whether it does.
    #[inline]
    pub fn align_with_result(&mut self, row: &Axis<N>) -> bool {
        let whole_quads = self.has_quads(N - 1, row, 0);
        for slot in 0..N {
            self.set_aligned(slot, whole_quads && self.has_quads(slot, row, 0));
        }
        whole_quads
    }

    /// Sets a specialisation constant. Every call of one source sets the same ones in the same
    /// order.
    #[inline]
    pub fn constant(&mut self, name: &'static str, value: impl Into<usize>) -> &mut Self {
        self.names[self.constants] = name;
        self.key.constants[self.constants] = value.into() as u32;
        self.constants += 1;
        self
    }

    pub fn require_subgroup_size(&mut self, size: Option<u32>) -> &mut Self {
        self.key.subgroup_size = size;
        self
    }

    /// Writes any `Walk` of the shader's and then `arguments`, and returns how many words that is.
    #[inline]
    fn pack(&self, arguments: &[usize], words: &mut [u32; MAX_PUSH_WORDS]) -> usize {
        // Every number is a size, or a distance within a binding, so it has at most 32 bits.
        let mut write = |at: usize, values: &[usize]| {
            words[at..].iter_mut().zip(values).for_each(|(word, &value)| *word = value as u32);
        };
        let Some(walk) = self.walk else {
            write(0, arguments);
            return arguments.len();
        };
        write(0, &self.origin);
        write(N, &[walk.count()]);
        for (axis, at) in walk.axes.iter().zip((N + 1..).step_by(N + 1)) {
            write(at, &axis.strides);
            write(at + N, &[axis.size]);
        }
        let walk_words = (N + 1) * (self.max_axes + 1);
        write(walk_words, arguments);
        walk_words + arguments.len()
    }

    /// Dispatches `groups` workgroups. `arguments` are the words of the shader's push constants
    /// that follow the walk.
    #[inline]
    pub fn run(&self, groups: usize, arguments: &[usize]) -> Result<()> {
        let kernel = self.key.kernel(self.op.ctx.adapter(), &self.names[..self.constants])?;
        // A binding that this specialisation leaves alone must still be valid.
        let placeholder = self.bindings[..N].iter().flatten().last();
        let placeholder = placeholder.map(|binding| Binding::unchecked(&binding.bytes));
        // The device's last binding also serves those that it has no room for.
        let last = max_bindings(self.op.device()) - 1;
        let bindings = kernel.bindings().iter().filter_map(|binding| {
            let slot = binding.binding() as usize;
            let end = if slot == last { MAX_BINDINGS } else { slot + 1 };
            let own = self.bindings[slot..end].iter().flatten().next();
            Some((binding.binding(), own.or(placeholder.as_ref())?))
        });
        let mut words = [0; MAX_PUSH_WORDS];
        let count = self.pack(arguments, &mut words);
        launch(self.op, &kernel, bindings, &words[..count], groups)
    }
}
