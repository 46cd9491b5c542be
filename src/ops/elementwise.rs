//! Operations that compute each element on its own, and copies.

use std::marker::PhantomData;

use super::{
    Element, Float,
    call::{Call, Item, Tensors, for_each_piece},
    dyn_tensor::DynTensor,
    function::Function,
    kernel::workgroup_size,
    layout::{Dims, common_shape},
    op::Op,
    storage::Storage,
    transpose::Transpose,
    walk::{MAX_AXES, RESULT, Walk},
};
use crate::{Result, Tensor};

const WORKGROUP: usize = 256;

#[derive(Clone, Copy, Debug)]
enum Input<'a> {
    Tensor(&'a DynTensor),
    Constant(u32),
}

impl<'a> Input<'a> {
    fn tensor(self) -> Option<&'a DynTensor> {
        match self {
            Self::Tensor(tensor) => Some(tensor),
            Self::Constant(_) => None,
        }
    }

    fn word(self) -> u32 {
        match self {
            Self::Tensor(_) => 0,
            Self::Constant(word) => word,
        }
    }
}

/// A tensor or a number, as the operand of an elementwise function.
#[derive(Clone, Copy, Debug)]
pub struct Operand<'a, T: Element>(Input<'a>, PhantomData<T>);

impl<'a, T: Element> From<&'a Tensor<T>> for Operand<'a, T> {
    fn from(tensor: &'a Tensor<T>) -> Self {
        Self(Input::Tensor(tensor.untyped()), PhantomData)
    }
}

impl<T: Element> From<T> for Operand<'_, T> {
    fn from(value: T) -> Self {
        Self(Input::Constant(value.to_word()), PhantomData)
    }
}

/// A number as an operand of any float type, for code that is generic over that type.
///
/// It is rounded to `f32`, in which every float type is computed, and not to `T`.
///
/// ```
/// use vkrun::{Context, Result, Tensor, ops};
///
/// fn halve<T: ops::Float>(ctx: &Context, x: &Tensor<T>) -> Result<Tensor<T>> {
///     ops::mul(x, ops::number(0.5)).run(ctx)
/// }
/// ```
pub fn number<'a, T: Float>(value: impl Into<f64>) -> Operand<'a, T> {
    Operand(Input::Constant((value.into() as f32).to_bits()), PhantomData)
}

/// An elementwise operation with a result of type `T`, ready to run.
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until `run` or `run_into`"]
pub struct Elementwise<'a, T: Element> {
    name: &'static str,
    function: Function,
    operands: [Input<'a>; 2],
    /// The shape of the result where no operand has one.
    shape: &'a [usize],
    result: PhantomData<T>,
}

/// A copy of `x`, bit for bit. Of a permuted view, this is the transposition.
#[doc(alias("contiguous"))]
pub fn copy<T: Element>(x: &Tensor<T>) -> Elementwise<'_, T> {
    Elementwise::new("copy", Function::Identity, x.into(), None)
}

/// `x` converted to `T`, as Rust's `as` does it: floats round to the nearest float, or toward zero
/// to an integer, which saturates; NaN becomes the integer 0; integers wrap.
pub fn cast<T: Element>(x: &Tensor<impl Element>) -> Elementwise<'_, T> {
    let operand = Operand(Input::Tensor(x.untyped()), PhantomData);
    Elementwise::new("cast", Function::Identity, operand, None)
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
        let operands = [a.0, b.map_or(Input::Constant(0), |b| b.0)];
        Self { name, function, operands, shape: &[], result: PhantomData }
    }

    fn name(&self) -> &'static str {
        self.name
    }

    fn inputs(&self) -> [Option<&DynTensor>; 2] {
        self.operands.map(Input::tensor)
    }

    fn shape(&self) -> Result<Dims> {
        let [a, b] = self.inputs().map(|input| input.map_or(self.shape, DynTensor::shape));
        common_shape(a, b)
    }

    fn record(&self, op: &Op, out: &DynTensor) -> Result<()> {
        apply(op, self.function, self.operands, out)
    }
}

/// Copies `x` into `out`, converting it if their types differ.
pub(super) fn copy_into(op: &Op, x: &DynTensor, out: &DynTensor) -> Result<()> {
    apply(op, Function::Identity, [Input::Tensor(x), Input::Constant(0)], out)
}

/// Sets every element of `out` to the value whose register form is `word`.
pub(super) fn fill_with(op: &Op, word: u32, out: &DynTensor) -> Result<()> {
    apply(op, Function::Identity, [Input::Constant(word); 2], out)
}

/// A new, contiguous copy of `x` as `storage`.
pub(super) fn converted(op: &Op, x: &DynTensor, storage: Storage) -> Result<DynTensor> {
    let copy = DynTensor::uninit(op.ctx, storage, x.shape())?;
    copy_into(op, x, &copy)?;
    Ok(copy)
}

/// `x` if it is contiguous, or else a copy that is.
pub(super) fn contiguous(op: &Op, x: &DynTensor) -> Result<DynTensor> {
    if x.layout.is_contiguous() { Ok(x.clone()) } else { converted(op, x, x.storage) }
}

fn apply(op: &Op, function: Function, operands: [Input; 2], out: &DynTensor) -> Result<()> {
    if out.is_empty() {
        return Ok(());
    }
    let [a, b] = operands.map(Input::tensor);
    [a, b].into_iter().flatten().try_for_each(|input| out.check_same_or_apart(input))?;
    let is_copy = function == Function::Identity && a.is_some_and(|a| a.storage == out.storage);
    let kernel =
        ElementwiseKernel { function, constants: operands.map(Input::word), table: Table::NONE };

    let tensors = [a, b, Some(out)];
    let walk = Walk::new(out.shape(), tensors.map(|tensor| Some(&tensor?.layout)));
    let item = Item { noun: "element", spans: [1; 3] };
    for_each_piece(op, walk, tensors, item, MAX_AXES + 1, |piece| {
        match is_copy.then(|| Transpose::find(piece)).flatten() {
            Some(transpose) => transpose.record(op, tensors),
            None => kernel.record(op, piece, tensors),
        }
    })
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

/// The arguments of `elementwise.comp`. An input without a tensor is a constant.
pub(super) struct ElementwiseKernel {
    pub function: Function,
    pub constants: [u32; 2],
    pub table: Table,
}

impl ElementwiseKernel {
    pub fn record(&self, op: &Op, walk: &mut Walk, tensors: Tensors) -> Result<()> {
        let row = walk.take_innermost();
        let spans = std::array::from_fn(|i| row.spans()[i] + self.table.spans()[i] - 1);
        let workgroup = workgroup_size(op.ctx.physical_device().limits(), WORKGROUP);
        // Two quads keep as many bytes in flight for a 16-bit type as one does for the others.
        // Sigmoid needs so many registers that fewer invocations fit, which two quads make up for.
        let is_narrow = tensors.iter().flatten().all(|tensor| tensor.storage.size() == 2);
        let quads = if is_narrow || self.function == Function::Sigmoid { 2 } else { 1 };
        let mut call = Call::new(op, self.function.source(), walk, tensors, spans)?;
        match (self.function, tensors) {
            (Function::Gather, _) => _ = call.move_bits(),
            (Function::Identity, [Some(a), _, Some(out)]) if a.storage == out.storage => {
                _ = call.move_bits()
            }
            // A fill with infinity is no accident: it is how a mask is made.
            (Function::Identity, [None, ..]) => call.exempt(RESULT),
            _ => {}
        }
        let whole_quads = call.align_with_result(&row);
        let table_quads = whole_quads && call.has_quads(0, &row, self.table.stride);
        call.set_aligned(0, table_quads)
            .constant("WORKGROUP", workgroup)
            .constant("FUNCTION", self.function as usize)
            .constant("A_IS_CONSTANT", tensors[0].is_none())
            .constant("B_IS_CONSTANT", tensors[1].is_none())
            .constant("ONE_ROW", walk.axes.is_empty())
            .constant("QUADS", quads);
        let groups = (walk.count() * row.size.div_ceil(4)).div_ceil(workgroup * quads);
        let ([x, y, z], [a, b]) = (row.strides, self.constants.map(|word| word as usize));
        call.run(groups, &[x, y, z, row.size, a, b, self.table.rows, self.table.stride])
    }
}
