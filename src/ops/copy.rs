//! The copies, conversions and fills that operations make on their way.

use super::{
    call::{Item, for_each_piece},
    dyn_tensor::DynTensor,
    formula::{Builder, Formula, Store, TensorRef},
    op::Op,
    storage::Storage,
    transpose::Transpose,
    walk::{FIRST, MAX_AXES, RESULT, Walk},
};
use crate::Result;

/// Copies `x`, which broadcasts, into `out`. It is converted if their types differ.
pub(super) fn copy_into(op: &Op, x: &DynTensor, out: &DynTensor) -> Result<()> {
    if x.storage != out.storage {
        return Builder::default().read(x).store(op, out);
    }
    if out.is_empty() {
        return Ok(());
    }
    let (x, out) = (x.as_bits(), out.as_bits());
    let tensors = [Some(&x), None, Some(&out)];
    let walk = Walk::new(out.shape(), tensors.map(|tensor| Some(&tensor?.layout)));
    if !Transpose::suits(op, &walk, out.storage) {
        return copy_elements(op, &x, &out);
    }
    let item = Item { noun: "element", spans: [1; 3] };
    for_each_piece(op, walk, tensors, item, MAX_AXES + 2, |piece| match Transpose::find(piece) {
        Some(transpose) => transpose.record(op, tensors),
        None => copy_elements(op, &x.with(piece.layout(FIRST)), &out.with(piece.layout(RESULT))),
    })
}

fn copy_elements(op: &Op, x: &DynTensor, out: &DynTensor) -> Result<()> {
    let mut formula = Formula::default();
    let value = formula.read(TensorRef::Borrowed(x));
    formula.run(op, Store::of(value), out)
}

/// Sets every element of `out` to `register`.
pub(super) fn fill_with(op: &Op, register: u64, out: &DynTensor) -> Result<()> {
    let mut formula = Formula::default();
    let value = formula.number(out.storage, register);
    formula.run(op, Store::of(value), out)
}

/// A new, contiguous copy of `x` as `storage`.
pub(super) fn converted(op: &Op, x: &DynTensor, storage: Storage) -> Result<DynTensor> {
    let copy = op.temporary(storage, x.shape())?;
    copy_into(op, x, &copy)?;
    Ok(copy)
}

/// `x` if it has the type `storage`, or else a copy that has.
pub(super) fn as_type(op: &Op, x: &DynTensor, storage: Storage) -> Result<DynTensor> {
    if x.storage == storage { Ok(x.clone()) } else { converted(op, x, storage) }
}

/// `x` if it is contiguous, or else a copy that is.
pub(super) fn contiguous(op: &Op, x: &DynTensor) -> Result<DynTensor> {
    if x.layout.is_contiguous() { Ok(x.clone()) } else { converted(op, x, x.storage) }
}

/// `x` with another shape: a view if its strides allow, or else a copy.
pub(super) fn reshaped(op: &Op, x: &DynTensor, shape: &[usize]) -> Result<DynTensor> {
    x.reshape(shape).or_else(|_| converted(op, x, x.storage)?.reshape(shape))
}

/// Has `write` make the contents of `out` in the type `storage`, through a copy if that differs.
pub(super) fn write_as(
    op: &Op,
    storage: Storage,
    out: &DynTensor,
    write: impl FnOnce(&DynTensor) -> Result<()>,
) -> Result<()> {
    if out.storage == storage {
        return write(out);
    }
    let temporary = op.temporary(storage, out.shape())?;
    write(&temporary)?;
    copy_into(op, &temporary, out)
}

/// The type that stands in for `storage` in a kernel that cannot access single bytes.
pub(super) fn without_bytes(storage: Storage) -> Storage {
    if storage.size() == 1 { storage.widened() } else { storage }
}

/// `x` itself if its last axis is contiguous, and else a contiguous copy.
pub(super) fn with_unit_stride(op: &Op, x: &DynTensor) -> Result<DynTensor> {
    let last = x.rank() - 1;
    match x.shape()[last] == 1 || x.layout.stride(last) == 1 {
        true => Ok(x.clone()),
        false => converted(op, x, x.storage),
    }
}
