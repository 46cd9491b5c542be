//! The dispatches of `normalize.comp`, for floats of up to 32 bits.

use super::{Normalization, Normalize};
use crate::{
    Feature, PhysicalDevice, Result,
    ops::{
        call::{Call, Item, for_each_piece},
        copy::contiguous,
        dyn_tensor::DynTensor,
        kernel::{Source, takes_largest_tiles, workgroup_with_memory},
        op::Op,
        storage::Storage,
        teams::{FULL_WIDTH, Teams},
        walk::{Axis, MAX_AXES, RESULT, SECOND, Walk},
    },
};

const WORKGROUP: usize = 256;
const MAX_LANES: usize = 1024;
/// The preferred and the largest number of quads that one lane holds.
const QUADS: usize = 4;
const MAX_QUADS: usize = 8;
const SHARING_QUADS: usize = 6;
/// Fewer lanes than this would read less than a cache line together.
const MIN_LANES: usize = 8;
/// The shared memory that the kernel needs for each invocation, rounded up.
const SHARED_BYTES: usize = 17;

/// So few rows cannot fill a GPU, and their softmax takes as long as one workgroup does. They all
/// get one kernel, up to its length, so that a sequence which grows compiles nothing new.
const FEW_ROWS: usize = 256;
const GENERAL_LENGTH: usize = 4096;
/// The bytes that the cache writes to memory as one.
const SECTOR: usize = 32;
/// The binding of the weight, or of the measures of the rows.
const FOURTH: usize = 3;

/// How a team of lanes shares a row.
#[derive(Clone, Copy)]
struct RowTiling {
    teams: Teams,
    quads: usize,
    row_fits: bool,
    may_align: bool,
}

impl RowTiling {
    /// In workgroups of at most `most`. The widths are those of [`Teams::new`].
    fn within(length: usize, widths: [usize; 2], most: usize, device: &PhysicalDevice) -> Self {
        // The largest workgroup leaves each lane too few registers on AMD's GCN, which gives it 64.
        let most = most.min(if takes_largest_tiles(device) { MAX_LANES } else { MAX_LANES / 2 });
        let most = workgroup_with_memory(device.limits(), most, SHARED_BYTES);
        let needed = length.div_ceil(4);
        let lanes = needed.div_ceil(QUADS).max(needed.min(MIN_LANES.div_ceil(widths[0])));
        let teams = Teams::new(lanes.next_power_of_two(), widths, [WORKGROUP.min(most), most]);
        let quads = needed.div_ceil(teams.lanes);
        let row_fits = quads <= MAX_QUADS;
        Self { teams, quads: if row_fits { quads } else { QUADS }, row_fits, may_align: true }
    }

    /// The smallest workgroup that holds whole rows, if any does. Workgroups that share a compute
    /// unit hide each other's waits, and half a cache line is still read at speed.
    fn holding(length: usize, width: usize, device: &PhysicalDevice) -> Option<Self> {
        let (half_size, half_line) = (MAX_LANES / 2, FULL_WIDTH / 2);
        [half_size, MAX_LANES]
            .into_iter()
            .flat_map(|most| [(FULL_WIDTH, most), (half_line, most)])
            .map(|(span, most)| (Self::within(length, [width, span], most, device), most))
            // With more quads, two workgroups of half the size no longer fit side by side.
            .find(|(it, most)| it.row_fits && (it.quads <= SHARING_QUADS || *most == MAX_LANES))
            .map(|(tiling, _)| tiling)
    }

    fn for_softmax(length: usize, rows: usize, width: usize, device: &PhysicalDevice) -> Self {
        if rows <= FEW_ROWS && length <= GENERAL_LENGTH {
            return Self {
                may_align: false,
                ..Self::within(GENERAL_LENGTH, [1; 2], MAX_LANES, device)
            };
        }
        // One workgroup on a compute unit that writes split sectors is slower than reading twice.
        let is_slow = |it: &Self| {
            let Teams { workgroup, neighbours, .. } = it.teams;
            workgroup == MAX_LANES && neighbours < width.min(FULL_WIDTH) && !width.is_multiple_of(8)
        };
        let holding = Self::holding(length, width, device).filter(|it| !is_slow(it));
        // A row in parts is read twice, so it must waste even less of each cache line.
        let workgroup = if width > FULL_WIDTH { 2 * WORKGROUP } else { WORKGROUP };
        holding.unwrap_or_else(|| Self::within(length, [width, 2 * FULL_WIDTH], workgroup, device))
    }

    /// A norm has one team for all of a long row, so that team must be as large as it can be.
    fn for_norm(length: usize, width: usize, device: &PhysicalDevice) -> Self {
        Self::holding(length, width, device)
            .unwrap_or_else(|| Self::within(length, [1; 2], MAX_LANES, device))
    }
}

/// The numbers are those of `normalize.comp`.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    WholeRows,
    MeasureParts,
    CombineParts,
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
    let width = x.layout.width(axis);
    let tiling = match is_softmax {
        true => RowTiling::for_softmax(row.size, walk.count(), width, op.device()),
        false => RowTiling::for_norm(row.size, width, op.device()),
    };
    let rows = Rows { normalize, tensors, weight, row, tiling, folded: None };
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
    /// The width and the elements of a slab that has been folded.
    folded: Option<[usize; 2]>,
}

impl Rows<'_> {
    fn parts(&self) -> usize {
        self.row.size.div_ceil(self.tiling.teams.lanes * self.tiling.quads * 4)
    }

    fn in_parts(&self, op: &Op, walk: &Walk) -> Result<()> {
        let of_parts = op.temporary(Storage::F32, &[2, self.parts(), walk.count()])?;
        let of_rows = op.temporary(Storage::F32, &[2, walk.count()])?;
        self.dispatch(op, walk, Stage::MeasureParts, Some(&of_parts))?;

        let (peaks, sums) = (of_parts.select(0, 0)?, of_parts.select(0, 1)?);
        let layouts = [Some(&peaks.layout), Some(&sums.layout), None];
        let (each, row) = Walk::rows(peaks.shape(), layouts, 0);
        // The measures are few and in the cache, so a team for each row is quicker than wide loads.
        let tiling = RowTiling::within(row.size, [1; 2], MAX_LANES, op.device());
        let tiling = RowTiling { quads: QUADS, row_fits: false, may_align: false, ..tiling };
        let tensors = [Some(&peaks), Some(&sums), None];
        let combining = Rows { tensors, weight: None, row, tiling, ..*self };
        combining.dispatch(&op.unchecked(), &each, Stage::CombineParts, Some(&of_rows))?;

        match self.fold(op, walk) {
            Some((rows, walk)) => rows.dispatch(op, &walk, Stage::WriteParts, Some(&of_rows)),
            None => self.dispatch(op, walk, Stage::WriteParts, Some(&of_rows)),
        }
    }

    /// The rows of the folded slabs, if they are dense and their lines would split sectors.
    fn fold(&self, op: &Op, walk: &Walk) -> Option<(Self, Walk)> {
        let (line, sector) = (*walk.axes.first()?, SECTOR / self.tensors[RESULT]?.storage.size());
        let is_dense = line.strides == self.tensors.map(|tensor| usize::from(tensor.is_some()))
            && self.row.strides == line.strides.map(|stride| stride * line.size);
        let lines = (1..=sector).find(|lines| (lines * line.size).is_multiple_of(sector))?;
        if !is_dense || lines == 1 {
            return None;
        }
        let mut walk = walk.clone();
        walk.axes[0].size *= lines;
        let strides = self.row.strides.map(|stride| stride * lines);
        let row = Axis { size: self.row.size.div_ceil(lines) + 1, strides };
        let tiling = RowTiling::within(
            row.size,
            [walk.axes[0].size, 2 * FULL_WIDTH],
            WORKGROUP,
            op.device(),
        );
        let tiling = RowTiling { may_align: false, ..tiling };
        let folded = Some([line.size, line.size * self.row.size]);
        Some((Self { weight: None, row, tiling, folded, ..*self }, walk))
    }

    fn dispatch(
        &self,
        op: &Op,
        walk: &Walk,
        stage: Stage,
        measures: Option<&DynTensor>,
    ) -> Result<()> {
        let Self { normalize, tensors, row, tiling, folded, .. } = self;
        let spans = folded.map_or(row.spans(), |[_, size]| [size + 1 - walk.axes[0].size; 3]);
        let mut call = Call::new(op, Source::Normalize, walk, *tensors, spans)?;
        if normalize.kind == Normalization::Softmax {
            // A mask holds infinities on purpose, so the check for non-finite values must not name
            // it as the cause of a NaN.
            call.exempt(SECOND);
        }
        let whole_quads = tiling.may_align && call.align_with_result(row);
        let weight_origin = call.bind_vector(self.weight.as_ref(), whole_quads)?;
        if let Some(measures) = measures {
            call.bind_scratch(if stage == Stage::WriteParts { FOURTH } else { RESULT }, measures);
        }
        let keeps_infinities = op.device().has(Feature::ShaderSignedZeroInfNanPreserveFloat32);
        let is_in_parts = matches!(stage, Stage::MeasureParts | Stage::WriteParts);
        (tiling.teams.specialize(&mut call))
            .constant("QUADS", tiling.quads)
            .constant("ROW_FITS", tiling.row_fits || is_in_parts)
            .constant("STAGE", stage as usize)
            .constant("FOLDS", folded.is_some())
            .constant("KIND", normalize.kind as usize)
            .constant("HAS_ADDEND", tensors[SECOND].is_some())
            .constant("HAS_WEIGHT", self.weight.is_some())
            .constant("KEEPS_INFINITIES", keeps_infinities);
        let parts = if is_in_parts { self.parts() } else { 1 };
        let groups = walk.count().div_ceil(tiling.teams.count()) * parts;
        let scale = Scale::new(normalize.scale);
        let floats = [normalize.epsilon, scale.x, scale.addend, scale.exponent];
        let floats = floats.map(|it| it.to_bits() as usize);
        let slab = folded.unwrap_or_default();
        call.run(groups, &[&row.strides[..], &[row.size, weight_origin], &floats, &slab].concat())
    }
}
