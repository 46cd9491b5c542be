//! Matrices in the forms that the product kernels read.

use crate::{
    Result,
    ops::{
        call::{Call, Item, for_each_piece},
        copy::converted,
        dyn_tensor::DynTensor,
        kernel::{Source, workgroup_size},
        layout::Layout,
        op::Op,
        walk::{MAX_AXES, RESULT, Walk},
        weights::Format,
    },
};

const PACK_WORKGROUP: usize = 256;

/// A batch of matrices, each made of contiguous lines.
#[derive(Clone)]
pub(super) struct Matrices {
    /// The first element of each matrix.
    pub batch: DynTensor,
    pub lines: usize,
    pub line_length: usize,
    /// The elements from one line to the next.
    pub pitch: usize,
    /// Whether the lines are the rows, rather than the columns.
    pub row_major: bool,
    /// Where the rows are, if they are the windows of a convolution and not lines.
    pub windows: Option<Windows>,
    /// If it is one matrix of quantised lines. `batch` is then a word, and `pitch` counts bytes.
    pub format: Option<Format>,
}

/// The windows of some images. A row of the matrix has each pixel of one window in turn, with all
/// its channels.
#[derive(Clone, Copy)]
pub(in crate::ops) struct Windows {
    /// How many images there are, and how many windows down and across each.
    pub count: [usize; 3],
    /// The elements from one to the next, in the same order.
    pub steps: [usize; 3],
    /// A window's pixels down and across, and a pixel's channels, which are whole vectors.
    pub size: [usize; 3],
    /// The elements from one of its pixels to the next, down and across.
    pub strides: [usize; 2],
}

impl Windows {
    fn span(&self) -> usize {
        let axes = self.count.iter().zip(self.steps).chain(self.size.iter().zip(self.strides));
        axes.map(|(count, stride)| (count - 1) * stride).sum::<usize>() + self.size[2]
    }

    /// `WINDOWS` and `PIXELS` of `matmul.glsl`.
    pub(super) fn arguments(&self) -> [usize; 8] {
        let Self { count, steps, size, strides } = *self;
        [count[2], count[1], steps[1], steps[0], size[2], size[1], strides[1], strides[0]]
    }
}

impl Matrices {
    /// `view` as lines along its rows or along its columns, if it is that.
    pub fn along(view: &DynTensor, row_major: bool) -> Option<Self> {
        let Layout { shape, strides, .. } = &view.layout;
        let rows = shape.len() - 2;
        let (across, along) = if row_major { (rows, rows + 1) } else { (rows + 1, rows) };
        (strides[along] == 1 || shape[along] == 1).then(|| Self {
            batch: view.with(view.layout.without(rows).without(rows)),
            lines: shape[across],
            line_length: shape[along],
            pitch: if shape[across] > 1 { strides[across] } else { shape[along] },
            row_major,
            windows: None,
            format: None,
        })
    }

    /// `batch` is the first element of each matrix.
    pub fn of_windows(batch: DynTensor, windows: Windows) -> Self {
        let (lines, line_length) = (windows.count.iter().product(), windows.size.iter().product());
        let (pitch, windows) = (windows.steps[2], Some(windows));
        Self { batch, lines, line_length, pitch, row_major: true, windows, format: None }
    }

    /// The transpose of quantised weights, of `lines` rows, that start at the word `batch`.
    pub fn of_blocks(batch: DynTensor, format: Format, [lines, line_length]: [usize; 2]) -> Self {
        let (pitch, format) = (format.pitch, Some(format));
        Self { batch, lines, line_length, pitch, row_major: false, windows: None, format }
    }

    /// The view that these are the lines of.
    pub fn view(&self) -> DynTensor {
        let rank = self.batch.rank();
        let mut layout = self.batch.layout.repeated(rank, &[self.rows(), self.columns()]);
        let strides = if self.row_major { [self.pitch, 1] } else { [1, self.pitch] };
        layout.strides[rank..].copy_from_slice(&strides);
        self.batch.with(layout)
    }

    /// `view` in the longest lines that it has, or else a row-major copy.
    pub fn new(op: &Op, view: &DynTensor, must_be_row_major: bool) -> Result<Self> {
        let by_columns = Self::along(view, false).filter(|_| !must_be_row_major);
        let ways = by_columns.into_iter().chain(Self::along(view, true));
        match ways.max_by_key(|matrices| matrices.line_length) {
            Some(matrices) => Ok(matrices),
            None => Self::new(op, &converted(op, view, view.storage)?, true),
        }
    }

    pub fn rows(&self) -> usize {
        if self.row_major { self.lines } else { self.line_length }
    }

    pub fn columns(&self) -> usize {
        if self.row_major { self.line_length } else { self.lines }
    }

    /// The elements from the first to the last of one matrix.
    pub fn span(&self) -> usize {
        if self.format.is_some() {
            return (self.lines * self.pitch).div_ceil(4);
        }
        self.windows.map_or((self.lines - 1) * self.pitch + self.line_length, |it| it.span())
    }

    /// Whether every line is made of aligned vectors of `n` elements.
    pub fn has_vectors(&self, n: usize) -> bool {
        let Layout { shape, strides, offset } = &self.batch.layout;
        let mut batch = shape.iter().zip(strides);
        self.batch.is_aligned(*offset, n)
            && batch.all(|(&size, stride)| size == 1 || stride.is_multiple_of(n))
            && self.line_length.is_multiple_of(n)
            && self.pitch.is_multiple_of(n)
            && (self.pitch >= self.line_length || self.windows.is_some())
    }

    /// A dense copy of 16-bit matrices, grown with zeros to `rows` and `columns`, which are
    /// multiples of 4.
    pub fn packed(&self, op: &Op, rows: usize, columns: usize) -> Result<Self> {
        let padded = if self.row_major { [rows, columns] } else { [columns, rows] };
        let rank = self.batch.layout.rank();
        let dense = op.temporary(self.batch.storage, &[self.batch.shape(), &padded].concat())?;
        let [lines, line_length] = padded;
        let batch = dense.with(dense.layout.without(rank).without(rank));
        let packed = Self { batch, lines, line_length, pitch: line_length, ..*self };

        let tensors = [Some(&self.batch), None, Some(&packed.batch)];
        let item = Item { noun: "matrix", spans: [self.span(), 0, packed.span()] };
        let walk = Walk::new(self.batch.shape(), tensors.map(|tensor| Some(&tensor?.layout)));
        let workgroup = workgroup_size(op.ctx.physical_device().limits(), PACK_WORKGROUP);
        for_each_piece(op, walk, tensors, item, MAX_AXES, |piece| {
            let groups = (piece.count() * packed.span() / 4).div_ceil(workgroup);
            let mut call = Call::new(op, Source::Pack, piece, tensors, item.spans)?;
            call.move_bits().set_aligned(RESULT, true).constant("WORKGROUP", workgroup);
            call.run(groups, &[self.lines, self.line_length, lines, line_length, self.pitch])
        })?;
        Ok(packed)
    }
}
