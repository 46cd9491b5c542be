//! Runs a formula that fits one kernel.

use super::{
    Action, Formula, Function, Offsets, Source, Store,
    program::{Arguments, FIXED_WORDS, MAX_STEPS, Program},
};
use crate::{
    Result,
    error::ensure,
    ops::{
        call::{Item, MAX_ELEMENTS, Tensors, for_each_piece},
        dyn_tensor::DynTensor,
        kernel::{max_bindings, workgroup_size},
        launch::{Binding, MAX_PUSH_WORDS, launch},
        layout::Layout,
        op::Op,
        walk::{Axis, Walk},
    },
};

const WORKGROUP: usize = 256;

/// The slots of a walk, with the result's. Most formulas have two sources, and cost less for it.
const FEW_SLOTS: usize = 3;
const MANY_SLOTS: usize = 12;

/// A formula of more steps has enough work for each byte, and is not repeated for a second quad.
const SHORT: usize = 8;

impl Formula<'_> {
    /// Queues it, and stores into `out`, to whose shape the sources broadcast. Every step must be
    /// one that `store` needs.
    #[inline]
    pub fn run(&self, op: &Op, store: Store, out: &DynTensor) -> Result<()> {
        if out.is_empty() {
            return Ok(());
        }
        let op = &Op { is_checked: op.is_checked && self.should_stay_finite(), ..*op };
        let is_simple = self.sources.len() < FEW_SLOTS && self.steps.len() <= FEW_SLOTS;
        if is_simple {
            self.dispatch::<FEW_SLOTS>(op, store, out)
        } else if self.fits(op, store, &out.layout) {
            self.dispatch_any(op, store, out)
        } else {
            self.clone().run_in_parts(op, store, out)
        }
    }

    /// Whether one kernel can compute it, for a result with this layout.
    pub(super) fn fits(&self, op: &Op, store: Store, result: &Layout) -> bool {
        self.steps.len() <= MAX_STEPS
            && self.sources.len() < MANY_SLOTS
            && self.tensors().count() < max_bindings(op.device())
            && Program::<MANY_SLOTS>::fits(self, &self.walk(store, result))
    }

    /// For a formula that fits, or that is one step and what that reads.
    pub(super) fn dispatch_any(&self, op: &Op, store: Store, out: &DynTensor) -> Result<()> {
        self.dispatch::<MANY_SLOTS>(op, store, out)
    }

    #[inline]
    fn walk<const N: usize>(&self, store: Store, result: &Layout) -> Walk<N> {
        let mut layouts = std::array::from_fn(|slot| self.sources.get(slot).map(Source::layout));
        layouts[N - 1] = Some(result);
        match store.offset {
            None => Walk::new(&result.shape, layouts),
            Some(_) => Walk::row_major(&result.shape, layouts),
        }
    }

    #[inline]
    fn dispatch<const N: usize>(&self, op: &Op, store: Store, out: &DynTensor) -> Result<()> {
        let mut slots = Slots { tensors: [None; N], offsets: [Offsets::default(); N] };
        for (slot, source) in self.sources.iter().enumerate() {
            if let Source::Tensor(tensor, offsets) = source {
                (slots.tensors[slot], slots.offsets[slot]) = (Some(&**tensor), *offsets);
            }
        }
        (slots.tensors[N - 1], slots.offsets[N - 1]) = (Some(out), store.offsets);

        let walk = self.walk::<N>(store, &out.layout);
        // With these few, a single step fits whatever its strides are.
        let safe_axes = (MAX_PUSH_WORDS - FIXED_WORDS - 2 * 3) / (self.sources.len() + 2);
        let has_room = walk.axes.len() <= safe_axes || Program::fits(self, &walk);
        let max_axes = if has_room { usize::MAX } else { safe_axes };
        let item = Item { noun: "table", spans: slots.offsets.map(|it| it.last + 1) };
        for_each_piece(op, walk, slots.tensors, item, max_axes, |piece| {
            self.dispatch_piece(op, store, &slots, piece)
        })
    }

    #[inline]
    fn dispatch_piece<const N: usize>(
        &self,
        op: &Op,
        store: Store,
        slots: &Slots<N>,
        walk: &Walk<N>,
    ) -> Result<()> {
        let (mut program, mut arguments) = (Program::default(), Arguments::default());
        let fits = program.lay_out(self, walk, &mut arguments);
        ensure!(fits, LimitExceeded, "`{op}` needs too many push constants");
        let row = walk.axes.first().unwrap_or(&Axis::UNIT);
        program.aligned = self.aligned(store, slots, walk, row);
        program.quads = self.quads(slots);

        // The result is binding 0, and the tensors that are read follow it.
        let mut bindings: [Option<Binding>; N] = [const { None }; N];
        let mut count = 0;
        for slot in (0..N).map(|index| (index + N - 1) % N) {
            let Some(tensor) = slots.tensors[slot] else { continue };
            let len = walk.reach(slot) + slots.offsets[slot].last + 1;
            let (binding, origin) = Binding::new(op, tensor, walk.origin[slot], len)?;
            arguments.words[1 + count / 4] |= (origin as u32) << (count % 4 * 8);
            bindings[count] = Some(binding);
            count += 1;
        }
        let quads =
            walk.axes.iter().skip(1).fold(row.size.div_ceil(4), |all, axis| all * axis.size);
        // Only a scatter can have more, since any other result is bounded by its binding.
        ensure!(
            quads <= MAX_ELEMENTS,
            LimitExceeded,
            "`{op}` writes {} elements, which is more than one dispatch can count; work on slices",
            walk.count()
        );
        arguments.words[0] = quads as u32;

        let workgroup = workgroup_size(op.device().limits(), WORKGROUP);
        let kernel = op.ctx.adapter().keyed_kernel(program.digest(self, store), || {
            program.build(op.ctx.adapter(), self, store, workgroup)
        })?;
        let bindings = (0..).zip(bindings.iter().map_while(Option::as_ref));
        launch(op, &kernel, bindings, &arguments.words, quads.div_ceil(workgroup * program.quads))
    }

    /// An invocation takes four neighbours only if the result is in aligned quads.
    #[inline]
    fn aligned<const N: usize>(
        &self,
        store: Store,
        slots: &Slots<N>,
        walk: &Walk<N>,
        row: &Axis<N>,
    ) -> [bool; N] {
        let mut aligned: [bool; N] = std::array::from_fn(|slot| {
            row.strides[slot] == 1
                && slots.offsets[slot].step.is_multiple_of(4)
                && walk.axes.iter().skip(1).all(|axis| axis.strides[slot].is_multiple_of(4))
                && slots.tensors[slot].is_some_and(|it| it.is_aligned(walk.origin[slot], 4))
        });
        if self.steps.iter().any(|step| matches!(step.action, Action::Read { offset: Some(_), .. }))
            || store.condition.is_some()
        {
            self.forbid_uneven(store, row, &mut aligned);
        }
        if aligned[N - 1] && row.size.is_multiple_of(4) { aligned } else { [false; N] }
    }

    /// A tensor is accessed in quads only if its offset and its condition are the same along a row.
    fn forbid_uneven<const N: usize>(&self, store: Store, row: &Axis<N>, aligned: &mut [bool; N]) {
        // A bit for each step whose value changes along a row.
        let mut varying = 0u64;
        for (id, step) in self.steps.iter().enumerate() {
            let mut varies = step.operands().iter().any(|operand| varying >> operand & 1 != 0);
            if let Action::Read { source, .. } = step.action {
                aligned[source as usize] &= !varies;
                varies |= row.strides[source as usize] != 0;
            }
            varying |= u64::from(varies) << id;
        }
        aligned[N - 1] &= store.steps().skip(1).all(|step| varying >> step & 1 == 0);
    }

    /// Two quads keep as many bytes in flight for a narrow type as one does for the others. Sigmoid
    /// needs so many registers that fewer invocations fit, which two quads make up for.
    #[inline]
    fn quads<const N: usize>(&self, slots: &Slots<N>) -> usize {
        let is_narrow = slots.tensors.iter().flatten().all(|tensor| tensor.storage.size() <= 2);
        let is_sigmoid = matches!(
            &self.steps[..],
            [_, step] if matches!(step.action, Action::Apply(Function::Sigmoid, _))
        );
        if is_narrow && self.steps.len() <= SHORT || is_sigmoid { 2 } else { 1 }
    }
}

struct Slots<'a, const N: usize> {
    tensors: Tensors<'a, N>,
    offsets: [Offsets; N],
}
