//! Operations that compute each element on its own, and copies.

use std::marker::PhantomData;

use super::{
    Element,
    element::Storage,
    function::Function,
    launch::{Launch, Views, split, workgroup_size},
    layout::{Dims, common_shape},
    transpose::Transpose,
    view::View,
    walk::{MAX_AXES, Walk},
};
use crate::{Context, Result, Tensor};

const WORKGROUP: usize = 256;

#[derive(Clone, Copy, Debug)]
enum Source<'a> {
    Tensor(&'a View),
    Constant(u32),
}

/// A tensor or a number, as the operand of an elementwise function.
#[derive(Clone, Copy, Debug)]
pub struct Operand<'a, T: Element>(Source<'a>, PhantomData<T>);

impl<'a, T: Element> From<&'a Tensor<T>> for Operand<'a, T> {
    fn from(tensor: &'a Tensor<T>) -> Self {
        Self(Source::Tensor(tensor.view()), PhantomData)
    }
}

impl<T: Element> From<T> for Operand<'_, T> {
    fn from(value: T) -> Self {
        Self(Source::Constant(value.to_word()), PhantomData)
    }
}

/// An elementwise operation with a result of type `T`, ready to run.
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until `run` or `run_into`"]
pub struct Elementwise<'a, T: Element> {
    name: &'static str,
    function: Function,
    sources: [Source<'a>; 2],
    /// The shape of the result where no operand has one.
    shape: &'a [usize],
    result: PhantomData<T>,
}

/// A copy of `x`, bit for bit. Of a permuted view, this is the transposition.
pub fn copy<T: Element>(x: &Tensor<T>) -> Elementwise<'_, T> {
    Elementwise::new("copy", Function::Identity, x.into(), None)
}

/// `x` converted to `T`, as Rust's `as` does it: floats round to the nearest float, or toward zero
/// to an integer, which saturates; NaN becomes the integer 0; integers wrap. Only the rounding to
/// `f16` is the driver's choice.
pub fn cast<T: Element>(x: &Tensor<impl Element>) -> Elementwise<'_, T> {
    let source = Operand(Source::Tensor(x.view()), PhantomData);
    Elementwise::new("cast", Function::Identity, source, None)
}

/// `value` in every element of `shape`.
pub fn fill<T: Element>(value: T, shape: &[usize]) -> Elementwise<'_, T> {
    Elementwise { shape, ..Elementwise::new("fill", Function::Identity, value.into(), None) }
}

runnable!(Elementwise<Element>);

impl<'a, T: Element> Elementwise<'a, T> {
    pub(super) fn new(
        name: &'static str,
        function: Function,
        a: Operand<'a, T>,
        b: Option<Operand<'a, T>>,
    ) -> Self {
        let sources = [a.0, b.map_or(Source::Constant(0), |b| b.0)];
        Self { name, function, sources, shape: &[], result: PhantomData }
    }

    fn name(&self) -> &'static str {
        self.name
    }

    fn shape(&self) -> Result<Dims> {
        let [a, b] = self.sources.map(|source| match source {
            Source::Tensor(view) => view.shape(),
            Source::Constant(_) => self.shape,
        });
        common_shape(a, b)
    }

    fn record(&self, ctx: &Context, out: &View) -> Result<()> {
        apply(ctx, self.function, self.sources, out)
    }
}

/// Copies `x` into `out`, converting it if their types differ.
pub(super) fn copy_into(ctx: &Context, x: &View, out: &View) -> Result<()> {
    apply(ctx, Function::Identity, [Source::Tensor(x), Source::Constant(0)], out)
}

/// Sets every element of `out` to the value whose register form is `word`.
pub(super) fn fill_with(ctx: &Context, word: u32, out: &View) -> Result<()> {
    apply(ctx, Function::Identity, [Source::Constant(word); 2], out)
}

/// A new, contiguous copy of `x` as `storage`.
pub(super) fn converted(ctx: &Context, x: &View, storage: Storage) -> Result<View> {
    let copy = View::unwritten(ctx, storage, x.shape())?;
    copy_into(ctx, x, &copy)?;
    Ok(copy)
}

/// `x` if it is contiguous, or else a copy that is.
pub(super) fn contiguous(ctx: &Context, x: &View) -> Result<View> {
    if x.layout.is_contiguous() { Ok(x.clone()) } else { converted(ctx, x, x.storage) }
}

fn apply(ctx: &Context, function: Function, sources: [Source; 2], out: &View) -> Result<()> {
    if out.is_empty() {
        return Ok(());
    }
    let (mut inputs, mut constants) = ([None, None], [0; 2]);
    for (i, source) in sources.into_iter().enumerate() {
        match source {
            Source::Constant(word) => constants[i] = word,
            Source::Tensor(view) => {
                out.check_same_or_apart(inputs[i].insert(view.broadcast(out.shape())?))?;
            }
        }
    }
    let [mut a, b] = inputs;
    let mut out = out.clone();
    let is_move =
        function == Function::Identity && a.as_ref().is_some_and(|a| a.storage == out.storage);
    if is_move {
        (a, out) = (a.map(|a| a.as_bits()), out.as_bits());
    }

    let views = [a.as_ref(), b.as_ref(), Some(&out)];
    let [a, b, _] = views.map(|view| view.map(|view| &view.layout));
    for piece in split(ctx, Walk::new(a, b, &out.layout), views, [1; 3], MAX_AXES + 1)? {
        match Transpose::find(&piece).filter(|_| is_move) {
            Some(transpose) => transpose.record(ctx, views)?,
            None => Rows { function, constants, table: Table::NONE }.record(ctx, piece, views)?,
        }
    }
    Ok(())
}

/// The rows among which [`Function::Gather`] picks.
#[derive(Clone, Copy)]
pub(super) struct Table {
    pub rows: usize,
    pub stride: usize,
}

impl Table {
    const NONE: Self = Self { rows: 1, stride: 0 };

    /// The elements that one element of the result may come from, or go to.
    pub fn spans(&self) -> [usize; 3] {
        [(self.rows - 1) * self.stride + 1, 1, 1]
    }
}

/// The arguments of `elementwise.comp`. An input without a view is a constant.
pub(super) struct Rows {
    pub function: Function,
    pub constants: [u32; 2],
    pub table: Table,
}

impl Rows {
    pub fn record(&self, ctx: &Context, mut walk: Walk, views: Views) -> Result<()> {
        let row = walk.take_innermost();
        let spans = std::array::from_fn(|i| row.spans()[i] + self.table.spans()[i] - 1);
        let workgroup = workgroup_size(ctx.physical_device().limits(), WORKGROUP);
        let mut launch = Launch::new(ctx, &walk, views, spans)?;
        let whole_quads = launch.align_with_result(&row);
        let table_quads = whole_quads && launch.has_quads(0, &row, self.table.stride);
        launch
            .set_aligned(0, table_quads)
            .constant("WORKGROUP", workgroup)
            .constant("FUNCTION", self.function as u32)
            .constant("A_IS_CONSTANT", views[0].is_none())
            .constant("B_IS_CONSTANT", views[1].is_none())
            .constant("ONE_ROW", walk.axes.is_empty());
        let groups = (walk.count() * row.size.div_ceil(4)).div_ceil(workgroup);
        launch.run(&launch.variant("elementwise"), groups, |dispatch| {
            dispatch
                .push("strides", row.strides)
                .push("row_length", row.size)
                .push("constants", self.constants)
                .push("table_rows", self.table.rows)
                .push("table_stride", self.table.stride);
        })
    }
}
