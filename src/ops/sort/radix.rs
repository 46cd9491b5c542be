//! The dispatches of `sort.comp` and `select.comp`, for 16- and 32-bit elements along the last
//! axis.

use crate::{
    Result,
    ops::{
        call::{Call, Item, for_each_piece},
        copy::copy_into,
        dyn_tensor::DynTensor,
        kernel::{Source, compute_units, workgroup_with_memory},
        layout::replaced,
        op::Op,
        scan::offsets_into,
        storage::Storage,
        walk::{MAX_AXES, Walk},
    },
};

const WORKGROUP: usize = 256;
/// The shared memory that the kernel needs for each invocation, rounded up.
const SHARED_BYTES: usize = 73;
/// The elements that an invocation holds. A CPU driver takes seconds to compile the barriers of
/// more.
const ITEMS: usize = 16;
const CPU_ITEMS: usize = 4;
const BINS: usize = 256;
/// The binding of the counts.
const COUNTS: usize = 3;

/// How the kernel gets a key from an element's bits.
#[derive(Clone, Copy)]
pub(super) struct Order {
    digits: usize,
    sign: u32,
    infinity: u32,
    descending: bool,
}

impl Order {
    pub fn new(storage: Storage, descending: bool) -> Self {
        let digits = storage.size();
        let has_sign = storage.is_float() || storage.is_signed();
        let infinity = match storage {
            Storage::F32 => f32::INFINITY.to_bits(),
            Storage::F16 => crate::f16::INFINITY.to_bits().into(),
            Storage::Bf16 => crate::bf16::INFINITY.to_bits().into(),
            _ => 0,
        };
        Self { digits, sign: u32::from(has_sign) << (8 * digits - 1), infinity, descending }
    }
}

/// At least one is there. Their last axis says how many elements are wanted.
#[derive(Clone, Copy)]
pub(super) struct Outputs<'a> {
    pub values: Option<&'a DynTensor>,
    pub indices: Option<&'a DynTensor>,
}

/// Rows between two dispatches. Each row of values is followed by a row of indices, if it has any.
struct Rows {
    values: DynTensor,
    indices: Option<DynTensor>,
}

impl Rows {
    fn temporary(op: &Op, like: &DynTensor, length: usize, has_indices: bool) -> Result<Self> {
        let axis = like.rank() - 1;
        let shape = replaced(like.shape(), axis, &[1 + usize::from(has_indices), length]);
        let both = op.temporary(Storage::U32, &shape)?;
        let indices = has_indices.then(|| both.select(axis, 1)).transpose()?;
        Ok(Self { values: both.select(axis, 0)?, indices })
    }

    fn outputs(&self) -> Outputs<'_> {
        Outputs { values: Some(&self.values), indices: self.indices.as_ref() }
    }

    fn length(&self) -> usize {
        self.values.shape()[self.values.rank() - 1]
    }
}

pub(super) fn sort(op: &Op, order: Order, x: &DynTensor, outputs: Outputs) -> Result<()> {
    let workgroup = workgroup_with_memory(op.device().limits(), WORKGROUP, SHARED_BYTES);
    let items = if op.device().is_gpu() { ITEMS } else { CPU_ITEMS };
    let sorter = Sorter { op: &op.unchecked(), order, workgroup, items };
    let values = outputs.values.map(DynTensor::as_bits);
    let outputs = Outputs { values: values.as_ref(), ..outputs };
    let axis = x.rank() - 1;
    let kept = outputs.values.or(outputs.indices).map_or(0, |out| out.shape()[axis]);
    let has_indices = outputs.indices.is_some();

    // The first few of a row are among the first few of its tiles.
    let (tile, mut rows) = (sorter.tile(), Rows { values: x.as_bits(), indices: None });
    while rows.length() > tile && kept <= tile / 4 {
        let length = rows.length() / tile * kept + (rows.length() % tile).min(kept);
        let candidates = Rows::temporary(op, x, length, has_indices)?;
        sorter.dispatch(Pass::WholeTiles { kept }, &rows, candidates.outputs())?;
        rows = candidates;
    }
    if rows.length() <= tile {
        return sorter.dispatch(Pass::WholeTiles { kept }, &rows, outputs);
    }
    if kept < rows.length() {
        return sort_all_and_keep(op, order, x, kept, outputs);
    }
    for digit in 0..order.digits - 1 {
        let next = Rows::temporary(op, x, rows.length(), has_indices)?;
        sorter.dispatch(Pass::Digit(digit), &rows, next.outputs())?;
        rows = next;
    }
    sorter.dispatch(Pass::Digit(order.digits - 1), &rows, outputs)
}

fn sort_all_and_keep(
    op: &Op,
    order: Order,
    x: &DynTensor,
    kept: usize,
    outputs: Outputs,
) -> Result<()> {
    let wanted = [outputs.values, outputs.indices];
    let [values, indices] =
        wanted.map(|out| out.map(|out| op.temporary(out.storage, x.shape())).transpose());
    let all = [values?, indices?];
    sort(op, order, x, Outputs { values: all[0].as_ref(), indices: all[1].as_ref() })?;
    let mut pairs = all.iter().flatten().zip(wanted.into_iter().flatten());
    pairs.try_for_each(|(all, out)| copy_into(op, &all.slice(x.rank() - 1, 0..kept)?, out))
}

#[derive(Clone, Copy)]
enum Pass {
    WholeTiles { kept: usize },
    Digit(usize),
}

/// The numbers are those of `sort.comp`, but for the last, which has a kernel of its own.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    WholeTiles,
    Count,
    Scatter,
    Select,
}

struct Sorter<'a> {
    op: &'a Op<'a>,
    order: Order,
    workgroup: usize,
    items: usize,
}

impl Sorter<'_> {
    fn tile(&self) -> usize {
        self.workgroup * self.items
    }

    fn dispatch(&self, pass: Pass, rows: &Rows, outputs: Outputs) -> Result<()> {
        let Self { op, order, .. } = *self;
        let (axis, length) = (rows.values.rank() - 1, rows.length());
        let tensors = [Some(&rows.values), outputs.indices, outputs.values];
        let layouts = tensors.map(|tensor| Some(&tensor?.layout));
        let (walk, row) = Walk::rows(rows.values.shape(), layouts, axis);
        let mut spans =
            layouts.map(|it| it.map_or(0, |it| (it.shape[axis] - 1) * it.stride(axis) + 1));
        spans[0] += if rows.indices.is_some() { length } else { 0 };
        let flags = [rows.indices.is_some(), outputs.indices.is_some(), outputs.values.is_some()];
        let flags = flags.into_iter().rev().fold(0, |all, flag| all << 1 | usize::from(flag));
        let flip = if order.descending { u32::MAX } else { 0 };
        let key = [order.sign, order.infinity, flip].map(|word| word as usize);
        let tiles = length.div_ceil(self.tile());

        for_each_piece(op, walk, tensors, Item { noun: "row", spans }, MAX_AXES, |piece| {
            let run = |stage: Stage, [kept, rows_per_tile, digit]: [usize; 3], counts| {
                let source = if stage == Stage::Select { Source::Select } else { Source::Sort };
                let mut call = Call::new(op, source, piece, tensors, spans)?;
                if let Some(counts) = counts {
                    call.bind_scratch(COUNTS, counts);
                }
                call.constant("WORKGROUP", self.workgroup).constant("ITEMS", self.items);
                if source == Source::Sort {
                    call.constant("STAGE", stage as usize);
                }
                let arguments =
                    [&row.strides[..], &[length, kept, rows_per_tile, digit, flags], &key];
                call.run(piece.count().div_ceil(rows_per_tile) * tiles, &arguments.concat())
            };
            match pass {
                Pass::WholeTiles { kept } => {
                    // Rows share a tile only once there are enough of them to fill the device.
                    let spare = piece.count() / (4 * compute_units(op.device()));
                    let rows_per_tile = spare.min(self.tile() / length).max(1);
                    // Selecting takes a workgroup for each row, which a short one wastes.
                    let is_long = length >= 2 * self.workgroup || rows_per_tile == 1;
                    if kept <= self.workgroup / 2 && kept < length && is_long {
                        return run(Stage::Select, [kept, 1, 0], None);
                    }
                    run(Stage::WholeTiles, [kept, rows_per_tile, order.digits], None)
                }
                Pass::Digit(digit) => {
                    let shape = [piece.count(), BINS * tiles];
                    let counts = op.temporary(Storage::U32, &shape)?;
                    let offsets = op.temporary(Storage::U32, &shape)?;
                    run(Stage::Count, [length, 1, digit], Some(&counts))?;
                    offsets_into(op, &counts, &offsets)?;
                    run(Stage::Scatter, [length, 1, digit], Some(&offsets))
                }
            }
        })
    }
}
