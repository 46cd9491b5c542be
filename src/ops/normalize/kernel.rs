//! The dispatches of `normalize.comp`, for floats of up to 32 bits.

use super::{Normalization, Normalize};
use crate::{
    Feature, PhysicalDevice, Result,
    ops::{
        call::{Call, Item, for_each_piece},
        copy::contiguous,
        dyn_tensor::DynTensor,
        formula::{Builder, Function},
        kernel::{Source, takes_largest_tiles, workgroup_size, workgroup_with_memory},
        op::Op,
        reduce::{Reduction, reduce_rows},
        storage::Storage,
        walk::{Axis, MAX_AXES, RESULT, SECOND, Walk},
    },
};

const WORKGROUP: usize = 256;
const MAX_LANES: usize = 1024;
/// The preferred and the largest number of quads that one lane holds.
const QUADS: usize = 4;
const MAX_QUADS: usize = 8;
/// Fewer lanes than this would read less than a cache line together.
const MIN_LANES: usize = 8;
/// The shared memory that the kernel needs for each invocation, rounded up.
const SHARED_BYTES: usize = 17;

/// Teams that lie side by side across rows which do so in memory.
const NEIGHBOURS: usize = 16;
/// So few rows cannot fill a GPU, and their softmax takes as long as one workgroup does. They all
/// get one kernel, up to its length, so that a sequence which grows compiles nothing new.
const FEW_ROWS: usize = 256;
const GENERAL_LENGTH: usize = 4096;
/// The binding of the weight, or of the measures of the rows.
const FOURTH: usize = 3;

/// How a team of lanes shares a row.
struct RowTiling {
    workgroup: usize,
    lanes: usize,
    quads: usize,
    row_fits: bool,
    interleaved: bool,
    may_align: bool,
}

impl RowTiling {
    /// With `interleaved`, that many rows lie side by side.
    fn new(length: usize, interleaved: Option<usize>, device: &PhysicalDevice) -> Self {
        let limits = device.limits();
        // The largest workgroup leaves each lane too few registers on AMD's GCN, which gives it 64.
        let most = if takes_largest_tiles(device) { MAX_LANES } else { MAX_LANES / 2 };
        let most = workgroup_with_memory(limits, most, SHARED_BYTES);
        let teams = interleaved.map_or(1, |rows| rows.min(NEIGHBOURS).next_power_of_two());

        let needed = length.div_ceil(4);
        let least = if interleaved.is_some() { 1 } else { needed.min(MIN_LANES) };
        let lanes = needed.div_ceil(QUADS).max(least).next_power_of_two().min(most / teams);
        let quads = needed.div_ceil(lanes);
        let row_fits = quads <= MAX_QUADS;
        Self {
            workgroup: workgroup_size(limits, WORKGROUP).max(lanes * teams),
            lanes,
            quads: if row_fits { quads } else { QUADS },
            row_fits,
            interleaved: interleaved.is_some(),
            may_align: true,
        }
    }

    fn for_few_rows(length: usize, device: &PhysicalDevice) -> Option<Self> {
        (length <= GENERAL_LENGTH)
            .then(|| Self { may_align: false, ..Self::new(GENERAL_LENGTH, None, device) })
    }
}

/// The numbers are those of `normalize.comp`.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    WholeRows,
    MeasureParts,
    WriteParts,
}

/// Softmax's scale, as factors that are applied before and after the row's peak is subtracted.
///
/// The kernel compares `x · self.x + mask · self.addend`. Both factors are at most 1/8, so that
/// nothing overflows, and the first is a power of two, so that a large `x` loses no digits.
struct Scale {
    x: f32,
    addend: f32,
    /// Turns a distance from the peak into a power of two.
    exponent: f32,
}

impl Scale {
    fn new(scale: f32) -> Self {
        let (size, least) = (f64::from(scale).abs(), f64::from(f32::MIN_POSITIVE));
        let x = (size.log2().floor().min(0.0).exp2() / 8.0).max(least);
        let (x, rest) = match scale {
            0.0 => (0.0, 8.0),
            _ if !scale.is_finite() => (f64::NAN, 8.0),
            _ => (x, (size / x).min(1.0 / least)),
        };
        Self {
            x: (x as f32).copysign(scale),
            addend: (1.0 / rest) as f32,
            exponent: (rest * std::f64::consts::LOG2_E) as f32,
        }
    }
}

pub(super) fn record(
    op: &Op,
    normalize: &Normalize,
    x: &DynTensor,
    addend: Option<&DynTensor>,
    out: &DynTensor,
) -> Result<()> {
    let axis = out.rank() - 1;
    let weight = normalize.weight.map(|weight| contiguous(op, weight)).transpose()?;
    let tensors = [Some(x), addend, Some(out)];
    let (walk, row) = Walk::rows(out.shape(), tensors.map(|tensor| Some(&tensor?.layout)), axis);
    let is_softmax = normalize.kind == Normalization::Softmax;
    let general = RowTiling::for_few_rows(row.size, op.device());
    let tiling = general.filter(|_| is_softmax && walk.count() <= FEW_ROWS).unwrap_or_else(|| {
        // A norm has one team for all of a long row, so that team must be as large as it can be.
        let side_by_side = x.layout.interleaves(axis).then(|| walk.count());
        let tiling = RowTiling::new(row.size, side_by_side, op.device());
        if is_softmax || tiling.row_fits {
            tiling
        } else {
            RowTiling::new(row.size, None, op.device())
        }
    });
    let rows = Rows { normalize, tensors, weight, row, tiling };
    let item = Item { noun: "row", spans: row.spans() };
    for_each_piece(op, walk, tensors, item, MAX_AXES, |piece| {
        match is_softmax && !rows.tiling.row_fits {
            true => rows.in_parts(op, piece),
            false => rows.dispatch(op, piece, Stage::WholeRows, None),
        }
    })
}

struct Rows<'a> {
    normalize: &'a Normalize<'a>,
    tensors: [Option<&'a DynTensor>; 3],
    weight: Option<DynTensor>,
    row: Axis,
    tiling: RowTiling,
}

impl Rows<'_> {
    fn parts(&self) -> usize {
        self.row.size.div_ceil(self.tiling.lanes * self.tiling.quads * 4)
    }

    fn in_parts(&self, op: &Op, walk: &Walk) -> Result<()> {
        let of_parts = op.temporary(Storage::F32, &[2, self.parts(), walk.count()])?;
        let of_rows = op.temporary(Storage::F32, &[2, walk.count()])?;
        self.dispatch(op, walk, Stage::MeasureParts, Some(&of_parts))?;

        // A part that is hidden is infinitely far from the peak.
        let (inner, terms) = (&op.unchecked(), Builder::default());
        let (peaks, sums) = (of_parts.select(0, 0)?, of_parts.select(0, 1)?);
        let (peak, sum) = (of_rows.select(0, 0)?, of_rows.select(0, 1)?);
        reduce_rows(inner, Reduction::Max, &peaks.permute(&[1, 0])?, &peak)?;
        let unit = terms.number(Storage::F32, Scale::new(self.normalize.scale).addend.into());
        let weight = ((terms.read(&peaks) - terms.read(&peak)) / unit).apply(Function::Exp);
        (terms.read(&sums) * weight).store(inner, &sums)?;
        reduce_rows(inner, Reduction::SUM, &sums.permute(&[1, 0])?, &sum)?;

        self.dispatch(op, walk, Stage::WriteParts, Some(&of_rows))
    }

    fn dispatch(
        &self,
        op: &Op,
        walk: &Walk,
        stage: Stage,
        measures: Option<&DynTensor>,
    ) -> Result<()> {
        let Self { normalize, tensors, row, tiling, .. } = self;
        let mut call = Call::new(op, Source::Normalize, walk, *tensors, row.spans())?;
        if normalize.kind == Normalization::Softmax {
            // A mask holds infinities on purpose, so the check for non-finite values must not name
            // it as the cause of a NaN.
            call.exempt(SECOND);
        }
        let whole_quads = tiling.may_align && call.align_with_result(row);
        let weight_origin = call.bind_vector(self.weight.as_ref(), whole_quads)?;
        if let Some(measures) = measures {
            call.bind_scratch(if stage == Stage::MeasureParts { RESULT } else { FOURTH }, measures);
        }
        let keeps_infinities = op.device().has(Feature::ShaderSignedZeroInfNanPreserveFloat32);
        call.constant("WORKGROUP", tiling.workgroup)
            .constant("LANES", tiling.lanes)
            .constant("INTERLEAVED", tiling.interleaved)
            .constant("QUADS", tiling.quads)
            .constant("ROW_FITS", tiling.row_fits || stage != Stage::WholeRows)
            .constant("STAGE", stage as usize)
            .constant("KIND", normalize.kind as usize)
            .constant("HAS_ADDEND", tensors[SECOND].is_some())
            .constant("HAS_WEIGHT", self.weight.is_some())
            .constant("KEEPS_INFINITIES", keeps_infinities);
        let parts = if stage == Stage::WholeRows { 1 } else { self.parts() };
        let groups = walk.count().div_ceil(tiling.workgroup / tiling.lanes) * parts;
        let scale = Scale::new(normalize.scale);
        let floats = [normalize.epsilon, scale.x, scale.addend, scale.exponent];
        let floats = floats.map(|it| it.to_bits() as usize);
        call.run(groups, &[&row.strides[..], &[row.size, weight_origin], &floats].concat())
    }
}
