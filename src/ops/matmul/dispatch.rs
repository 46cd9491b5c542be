//! The dispatches of a product whose operands are as its kernel wants them.

use super::{
    epilogue::Epilogue,
    operand::Matrices,
    plan::Plan,
    tiling::{Method, Tiling, VECTOR},
};
use crate::{
    Result,
    ops::{
        Activation,
        call::{Call, Item, for_each_piece},
        copy::contiguous,
        dyn_tensor::DynTensor,
        kernel::{Source, compute_units, workgroup_size},
        op::Op,
        storage::Storage,
        walk::{FIRST, MAX_AXES, RESULT, Walk},
    },
};

const RESIDUAL: usize = 4;
/// A convolution has a shorter walk, which leaves room for the geometry of its windows.
const WINDOW_AXES: usize = 2;

const PARTS_WORKGROUP: usize = 256;
/// The parts that a lane loads at once.
const PARTS_IN_FLIGHT: usize = 8;

/// A product's `a`, `b` and result, with what else its dispatches need.
pub(super) struct Dispatches<'a> {
    op: &'a Op<'a>,
    plan: Plan,
    matrices: [&'a Matrices; 3],
    bias: Option<DynTensor>,
    epilogue: &'a Epilogue,
}

impl<'a> Dispatches<'a> {
    /// The epilogue is one that fuses.
    pub fn record(
        op: &'a Op,
        plan: Plan,
        matrices: [&'a Matrices; 3],
        epilogue: &'a Epilogue,
    ) -> Result<()> {
        let bias = epilogue.bias.as_ref().map(|bias| contiguous(op, bias)).transpose()?;
        let dispatches = Self { op, plan, matrices, bias, epilogue };
        let layouts = matrices.map(|it| Some(&it.batch.layout));
        let walk = Walk::new(matrices[RESULT].batch.shape(), layouts);
        let item = Item { noun: "matrix", spans: matrices.map(Matrices::span) };
        // A residual has the result's strides, but its elements may be larger.
        let mut limited = dispatches.tensors();
        let larger = |it: &&DynTensor| it.storage.size() > matrices[RESULT].batch.storage.size();
        limited[RESULT] = epilogue.residual.as_ref().filter(larger).or(limited[RESULT]);
        for_each_piece(op, walk, limited, item, MAX_AXES, |piece| dispatches.record_piece(piece))
    }

    fn tensors(&self) -> [Option<&'a DynTensor>; 3] {
        self.matrices.map(|matrices| Some(&matrices.batch))
    }

    /// `m`, `n` and `k`.
    fn sizes(&self) -> [usize; 3] {
        let [a, _, result] = self.matrices;
        [result.rows(), result.columns(), a.columns()]
    }

    fn record_piece(&self, walk: &Walk) -> Result<()> {
        let Self { op, plan, .. } = *self;
        let [m, n, k] = self.sizes();
        let (tiling, parts) = (plan.tiling, plan.parts(k));
        let quads = walk.count() * m * n.div_ceil(4);
        let partial =
            (parts > 1).then(|| op.temporary(Storage::F32, &[parts, quads, 4])).transpose()?;

        let (mut call, mut arguments) = self.call(self.source(), walk, self.tensors())?;
        let mut constant_sides = [tiling.m, tiling.n];
        if let Method::Sliced { cell, .. } = tiling.method {
            arguments.push(tiling.m | tiling.n << 16);
            constant_sides = cell;
        }
        call.constant("WORKGROUP", tiling.workgroup)
            .constant("TILE_M", constant_sides[0])
            .constant("TILE_N", constant_sides[1])
            .constant("TILE_K", tiling.k);
        self.specialize(&mut call, &tiling, walk);
        if let Some(partial) = &partial {
            call.bind_scratch(RESULT, partial);
        }
        call.run(parts * walk.count() * m.div_ceil(tiling.m) * n.div_ceil(tiling.n), &arguments)?;
        let Some(partial) = &partial else { return Ok(()) };

        let workgroup = workgroup_size(op.device().limits(), PARTS_WORKGROUP);
        // More lanes for a quad make for fewer rounds of loads, while the device has room for them.
        let lanes = match parts.div_ceil(PARTS_IN_FLIGHT) {
            _ if quads > workgroup * compute_units(op.device()) => 1,
            1 => 1,
            2..=8 => 4,
            _ => 16,
        };
        let (mut call, mut arguments) =
            self.call(Source::MatmulParts, walk, [None, None, self.tensors()[RESULT]])?;
        arguments.push(parts);
        call.bind_scratch(FIRST, partial);
        call.constant("WORKGROUP", workgroup)
            .constant("LANES", lanes)
            .constant("NEIGHBOURS", workgroup / lanes);
        call.run(quads.div_ceil(workgroup / lanes), &arguments)
    }

    /// A call with the bindings and constants of the epilogue, and the arguments of `matmul.glsl`.
    fn call<'c>(
        &'c self,
        source: Source,
        walk: &'c Walk,
        tensors: [Option<&'c DynTensor>; 3],
    ) -> Result<(Call<'c>, Vec<usize>)> {
        let ([a, b, result], [m, n, k]) = (self.matrices, self.sizes());
        let mut call =
            Call::new(self.op, source, walk, tensors, self.matrices.map(Matrices::span))?;
        // A few rows are stored by few invocations, so their alignment is not worth a pipeline.
        let by_quads = !matches!(
            self.plan.tiling.method,
            Method::FewRows { .. } | Method::Workgroup { .. } | Method::Double
        );
        let has_quads = by_quads && result.has_vectors(4);
        call.set_aligned(RESULT, has_quads);
        let bias_origin = call.bind_vector(self.bias.as_ref(), by_quads && n.is_multiple_of(4))?;
        let mut residual_origin = 0;
        if let Some(residual) = &self.epilogue.residual {
            let start = residual.layout.offset + walk.origin[RESULT] - result.batch.layout.offset;
            residual_origin =
                call.bind(RESIDUAL, residual, start, walk.reach(RESULT) + result.span())?;
            call.set_aligned(RESIDUAL, has_quads && residual.is_aligned(start, 4));
        }
        call.constant("HAS_BIAS", self.bias.is_some())
            .constant("ACTIVATION", Activation::constant(self.epilogue.activation))
            .constant("HAS_RESIDUAL", self.epilogue.residual.is_some())
            .constant("A_IS_WINDOWS", a.windows.is_some());

        let mut arguments = Vec::with_capacity(20);
        if let Some(windows) = a.windows {
            call.limit_axes(WINDOW_AXES);
            arguments.extend(windows.arguments());
        }
        arguments.extend(self.matrices.map(|matrices| matrices.pitch));
        arguments.extend([k, m, n, a.rows(), b.columns(), bias_origin, residual_origin]);
        arguments.push(self.plan.part_length(k));
        Ok((call, arguments))
    }

    /// Sets the constants that say how the operands are read, and those that are the method's own.
    fn specialize(&self, call: &mut Call, tiling: &Tiling, walk: &Walk) {
        let ([a, b, result], [_, n, k]) = (self.matrices, self.sizes());
        let is_few_rows = matches!(tiling.method, Method::FewRows { .. });
        call.constant("A_ALONG_K", a.row_major)
            .constant("B_ALONG_K", !b.row_major)
            .constant("WHOLE_STEPS", !is_few_rows && k.is_multiple_of(tiling.k));
        if !matches!(tiling.method, Method::Workgroup { .. } | Method::Double) {
            // The rows of attention's weights are aligned at only one length in four.
            let is_small = walk.count() * n <= 128 * compute_units(self.op.device());
            let may_grow = is_few_rows && b.row_major && is_small;
            call.set_aligned(0, a.has_vectors(4) && !may_grow).set_aligned(1, b.has_vectors(4));
        }
        if let Some(format) = b.format {
            format.specialize(call);
        }
        match tiling.method {
            Method::FewRows { lanes } => {
                let neighbours = if b.row_major { tiling.workgroup / lanes } else { 1 };
                call.constant("LANES", lanes).constant("NEIGHBOURS", neighbours);
            }
            Method::Registers { quads: [m, n], stages, unroll } => {
                call.constant("QUADS_M", m).constant("QUADS_N", n).constant("STAGES", stages);
                // The largest tile is 8% faster on NVIDIA's driver without the code for parts.
                let is_one_part = stages > 1 && self.plan.part_length(k) == k;
                call.constant("UNROLL", unroll).constant("IS_ONE_PART", is_one_part);
            }
            Method::Subgroup { grid: [m, n], units, pins_loads } => {
                call.constant("SUBGROUPS_M", m).constant("SUBGROUPS_N", n);
                units.specialize(call.constant("PINS_LOADS", pins_loads));
            }
            Method::Direct { subgroups, units, swaps, pins_loads } => {
                call.constant("SUBGROUPS", subgroups).constant("SWAPS", swaps);
                units.specialize(call.constant("PINS_LOADS", pins_loads));
            }
            Method::Sliced { units, .. } => {
                units.specialize(
                    call.constant("SUBGROUPS", tiling.workgroup / units.subgroups.size),
                );
            }
            Method::Workgroup { unroll } => {
                let whole_tiles = a.rows().is_multiple_of(tiling.m)
                    && b.columns().is_multiple_of(tiling.n)
                    && k.is_multiple_of(tiling.k * unroll);
                call.constant("UNROLL", unroll).constant("WHOLE_TILES", whole_tiles);
                let is_convertible = matches!(
                    [a.batch.storage, result.batch.storage],
                    [_, Storage::F32] | [Storage::F16, Storage::F16]
                );
                call.constant("STORE_TILE", result.has_vectors(VECTOR) && is_convertible);
            }
            Method::Double => {}
        }
    }

    fn source(&self) -> Source {
        match self.plan.tiling.method {
            Method::FewRows { .. } => Source::MatmulRows,
            Method::Registers { .. } => Source::MatmulTiled,
            Method::Subgroup { .. } => Source::MatmulSubgroup,
            Method::Direct { .. } if self.matrices[1].format.is_some() => Source::MatmulQuantized,
            Method::Direct { .. } => Source::MatmulDirect,
            Method::Sliced { .. } => Source::MatmulSliced,
            Method::Workgroup { .. } => Source::MatmulWorkgroup,
            Method::Double => Source::MatmulDouble,
        }
    }
}
