//! Reading and writing at indices that come from a tensor.

mod gather;
mod scatter;

pub use self::{
    gather::{Gather, gather, gather_along},
    scatter::{Scatter, index_add, scatter, scatter_along},
};
use super::{
    call::{check_length, room},
    copy::fill_with,
    dyn_tensor::DynTensor,
    formula::{Builder, Offsets, Term},
    layout::{Dims, common_shape, replaced},
    op::Op,
};
use crate::{Result, error::ensure};

/// Indices into one axis of a tensor, which is called the table.
#[derive(Clone, Copy, Debug)]
pub(super) struct Selection<'a> {
    pub indices: &'a DynTensor,
    pub axis: usize,
    /// Whether the indices have the table's axes, and one for each element that is selected. If
    /// not, each selects a whole slice, and their axes take the place of `axis`.
    pub by_element: bool,
}

impl Selection<'_> {
    /// The shape of what it selects from a table of shape `table`.
    fn shape(&self, table: &DynTensor) -> Result<Dims> {
        let (Self { axis, .. }, indices) = (*self, self.indices.shape());
        table.layout.size(axis)?;
        if !self.by_element {
            return Ok(replaced(table.shape(), axis, indices));
        }
        let others = replaced(table.shape(), axis, &[1]);
        let shape = common_shape(&others, indices).ok().filter(|_| indices.len() == others.len());
        ensure!(
            shape.is_some(),
            InvalidArgument,
            "indices of shape {indices:?} do not go with shape {:?}: they need as many axes, and \
             those other than axis {axis} must broadcast",
            table.shape()
        );
        Ok(shape.unwrap_or_default())
    }

    /// Calls `access` for each slab of the table that one dispatch can bind, with what finds the
    /// selected elements in it.
    fn for_each_slab(
        &self,
        op: &Op,
        table: &DynTensor,
        mut access: impl FnMut(Slab) -> Result<()>,
    ) -> Result<()> {
        let Self { indices, axis, by_element } = *self;
        let (size, stride) = (table.shape()[axis], table.layout.stride(axis));
        check_length(size)?;
        // Half of a binding is left for the other axes, which the walk can divide further.
        let room = room(op, table.storage);
        let fits = table.layout.span() <= room || stride == 0;
        let rows = if fits { size } else { (room / 2 / stride).max(1) };

        let shape = self.shape(table)?;
        let later = vec![1; if by_element { 0 } else { table.rank() - 1 - axis }];
        let indices = indices.with(indices.layout.repeated(indices.rank(), &later));
        let own_axes = &shape[axis..shape.len() - (table.rank() - 1 - axis)];
        for start in (0..size).step_by(rows) {
            let (rows, terms) = (rows.min(size - start), Builder::default());
            let row = terms.read(&indices) - terms.word(start);
            let is_inside = row.below(terms.word(rows));
            let first = table.layout.select(axis, start)?.repeated(axis, own_axes);
            access(Slab {
                terms: &terms,
                is_first: start == 0,
                first: table.with(first).as_bits(),
                is_inside,
                offset: is_inside.select(row * terms.word(stride), terms.literal(0)),
                offsets: Offsets { step: stride, last: (rows - 1) * stride },
            })?;
        }
        Ok(())
    }

    /// Copies the selected elements to `out`, and zeros where an index is past the table.
    pub fn gather(&self, op: &Op, table: &DynTensor, out: &DynTensor) -> Result<()> {
        if table.is_empty() || out.is_empty() {
            return fill_with(op, 0, out);
        }
        let out = out.as_bits();
        self.for_each_slab(op, table, |slab| {
            let value = slab.terms.table(&slab.first, slab.offsets)(slab.offset);
            match slab.is_first {
                true => slab.is_inside.select(value, slab.terms.zero(out.storage)).store(op, &out),
                false => value.store_where(op, slab.is_inside, &out),
            }
        })
    }

    /// Copies `values`, which broadcast, to the selected elements. None may be selected twice.
    pub fn scatter(&self, op: &Op, values: &DynTensor, table: &DynTensor) -> Result<()> {
        self.for_each_slab(op, table, |slab| {
            let Slab { terms, first, is_inside, offset, offsets, .. } = slab;
            terms.read(&values.as_bits()).scatter(op, is_inside, (offset, offsets), &first)
        })
    }
}

/// Some neighbouring slices of a table.
struct Slab<'b> {
    terms: &'b Builder,
    is_first: bool,
    /// What would be selected if every index were that of its first slice.
    first: DynTensor,
    /// Whether an index is in this slab.
    is_inside: Term<'b>,
    /// How far from `first` its element is, or else zero.
    offset: Term<'b>,
    offsets: Offsets,
}
