//! The dispatches of `reduce.comp`, for types of up to 32 bits.

use crate::{
    Result,
    ops::{
        call::{Call, Item, for_each_piece},
        dyn_tensor::DynTensor,
        kernel::{Source, workgroup_size},
        op::Op,
        teams::{FULL_WIDTH, Teams},
        walk::{Axis, FIRST, MAX_AXES, RESULT, Walk},
    },
};

/// The numbers are those of `reduce.comp`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Sum,
    Min,
    Max,
    Argmin,
    Argmax,
    Moments,
}

const WORKGROUP: usize = 256;
/// The quads that a lane loads in one step, unless one is the whole row.
const QUADS: usize = 4;
/// Rows are cut into parts until there are this many workgroups, enough to fill a large GPU,
const GROUPS: usize = 2048;
/// but a lane takes at least this many steps,
const MIN_STEPS: usize = 4;
/// and at most this many, which bounds the rounding error of its sum.
const MAX_STEPS: usize = 64;

/// How rows are shared among teams.
struct Partition {
    teams: Teams,
    quads: usize,
    parts: usize,
    part_length: usize,
}

impl Partition {
    /// `width` of the rows lie side by side.
    fn new(rows: usize, length: usize, width: usize, workgroup: usize) -> Self {
        let quads = if length <= 4 { 1 } else { QUADS };
        let lanes = length.div_ceil(4 * quads).next_power_of_two();
        let teams = Teams::new(lanes, [width, FULL_WIDTH], [workgroup; 2]);
        let step = teams.lanes * 4 * quads;
        let wanted_parts = GROUPS.div_ceil(rows.div_ceil(teams.count()));
        let steps = length.div_ceil(step);
        let parts = wanted_parts.min(steps / MIN_STEPS).max(steps.div_ceil(MAX_STEPS));
        let part_length = steps.div_ceil(parts) * step;
        Self { teams, quads, parts: length.div_ceil(part_length), part_length }
    }
}

/// One pass of `reduce.comp`, and those that finish its work.
#[derive(Clone, Copy)]
pub(super) struct Pass<'a> {
    kind: Kind,
    divisor: f32,
    /// For moments, an `f32` for each row.
    centres: Option<&'a DynTensor>,
    /// A pair is an element of the tensor, and the one after it.
    pub reads_pairs: bool,
    pub writes_pairs: bool,
}

impl<'a> Pass<'a> {
    pub fn new(kind: Kind, divisor: f32, centres: Option<&'a DynTensor>) -> Self {
        Self { kind, divisor, centres, reads_pairs: false, writes_pairs: kind == Kind::Moments }
    }

    /// Reduces along the last axis.
    pub fn record(self, op: &Op, x: &DynTensor, out: &DynTensor) -> Result<()> {
        let axis = out.rank();
        let row = Axis { size: x.shape()[axis], strides: [x.layout.stride(axis), 0, 0] };
        let workgroup = workgroup_size(op.device().limits(), WORKGROUP);
        let partition = Partition::new(out.layout.len(), row.size, x.layout.width(axis), workgroup);
        let rows = x.with(x.layout.without(axis));
        if partition.parts == 1 {
            let words = 1 + usize::from(self.writes_pairs);
            return self.dispatch(op, &partition, &rows, &row, out, words);
        }

        let pairs = match self.kind {
            Kind::Min | Kind::Max => false,
            Kind::Sum => x.storage.is_float(),
            Kind::Argmin | Kind::Argmax | Kind::Moments => true,
        };
        let words = 1 + usize::from(pairs);
        let shape = [out.shape(), &[partition.parts, words]].concat();
        let partial = op.temporary(x.storage.widened(), &shape)?.select(axis + 1, 0)?;
        let first_parts = partial.select(axis, 0)?;
        Self { divisor: 1.0, ..self }.dispatch(op, &partition, &rows, &row, &first_parts, words)?;
        Self { reads_pairs: pairs, centres: None, ..self }.record(op, &partial, out)
    }

    /// `rows` and `out` are the first element of each row. Each part gives `words` elements.
    fn dispatch(
        self,
        op: &Op,
        partition: &Partition,
        rows: &DynTensor,
        row: &Axis,
        out: &DynTensor,
        words: usize,
    ) -> Result<()> {
        let tensors = [Some(rows), self.centres, Some(out)];
        let spans =
            [row.spans()[FIRST] + usize::from(self.reads_pairs), 1, partition.parts * words];
        let walk = Walk::new(out.shape(), tensors.map(|tensor| Some(&tensor?.layout)));
        for_each_piece(op, walk, tensors, Item { noun: "row", spans }, MAX_AXES, |piece| {
            let mut call = Call::new(op, Source::Reduce, piece, tensors, spans)?;
            // A pair may hold an index, or an overflowed sum beside one that has not overflowed. So
            // pairs are exempt from the check for non-finite values.
            if self.reads_pairs {
                call.exempt(FIRST);
            }
            if words == 2 {
                call.exempt(RESULT);
            }
            let reads_quads = call.has_quads(FIRST, row, 0);
            (partition.teams.specialize(&mut call))
                .set_aligned(FIRST, reads_quads)
                .constant("QUADS", partition.quads)
                .constant("KIND", self.kind as usize)
                .constant("READS_PAIRS", self.reads_pairs)
                .constant("WRITES_PAIRS", words == 2);
            let groups = piece.count().div_ceil(partition.teams.count()) * partition.parts;
            let divisor = self.divisor.to_bits() as usize;
            call.run(
                groups,
                &[row.size, row.strides[FIRST], partition.parts, partition.part_length, divisor],
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_row_just_past_a_part_is_not_cut() {
        assert_eq!(Partition::new(32_704, 513, 32_704, 256).parts, 1);
    }

    proptest! {
        #[test]
        fn parts_cover_the_row_and_shrink_it(
            rows in 1..100_000usize,
            size in (0..31u32, 1..1usize << 31).prop_map(|(shift, size)| (size >> shift).max(1)),
            width in 1..40usize,
        ) {
            let partition = Partition::new(rows, size, width, 128);
            prop_assert!(partition.parts * partition.part_length >= size);
            prop_assert!(partition.parts <= size.div_ceil(64));
            let step = partition.teams.lanes * 4 * partition.quads;
            prop_assert!(partition.part_length.is_multiple_of(step));
        }
    }
}
