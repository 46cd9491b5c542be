//! Descriptions of operations that compute each element on its own, and how they nest.

use std::{fmt, marker::PhantomData, ops::Deref};

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::{
    Element, Float,
    copy::copy_into,
    dyn_tensor::DynTensor,
    formula::{Formula, Function, StepId, Store, TensorRef},
    layout::{Dims, Layout, common_shape},
    op::Op,
    storage::Storage,
};
use crate::{
    Context, Result, Tensor,
    error::{Error, ensure},
};

#[derive(Clone, Copy, Debug)]
pub(super) enum Input<'a> {
    Tensor(&'a DynTensor),
    /// A type, and a value as a register holds it.
    Number(Storage, u64),
    /// Each element's index in the node's own shape, in row-major order, as a `u32`.
    Index,
    Node(&'a Node<'a>),
}

/// What a node does with its inputs.
#[derive(Clone, Copy, Debug)]
pub(super) enum Rule {
    Apply(Function),
    /// The maximum of the first two, and the minimum of that and the third.
    Clamp,
    /// A function that gives an `f32`, and a cast of that.
    ApplyInF32(Function),
}

/// One operation of an expression, without its Rust type.
#[derive(Clone, Debug)]
pub(super) struct Node<'a> {
    name: &'static str,
    rule: Rule,
    storage: Storage,
    inputs: [Option<Input<'a>>; 3],
    /// A shape that the result has at least, whatever the inputs are.
    shape: &'a [usize],
}

/// A tensor, an elementwise operation or a number, as the operand of an elementwise function.
#[derive(Clone, Copy, Debug)]
pub struct Operand<'a, T: Element>(pub(super) Input<'a>, PhantomData<T>);

impl<'a, T: Element> From<&'a Tensor<T>> for Operand<'a, T> {
    fn from(tensor: &'a Tensor<T>) -> Self {
        Self(tensor.input(), PhantomData)
    }
}

impl<'a, T: Element> From<&'a Elementwise<'_, T>> for Operand<'a, T> {
    fn from(operation: &'a Elementwise<'_, T>) -> Self {
        Self(operation.input(), PhantomData)
    }
}

impl<T: Element> From<T> for Operand<'_, T> {
    fn from(value: T) -> Self {
        Self(Input::Number(T::STORAGE, value.to_register()), PhantomData)
    }
}

/// A number as an operand of any float type, for code that is generic over that type.
///
/// For a 16-bit type it is rounded to `f32`, in which those are computed, and not to `T`.
///
/// ```
/// use vkrun::{Context, Result, Tensor, ops};
///
/// fn halve<T: ops::Float>(ctx: &Context, x: &Tensor<T>) -> Result<Tensor<T>> {
///     ops::mul(x, ops::number(0.5)).run(ctx)
/// }
/// ```
pub fn number<'a, T: Float>(value: impl Into<f64>) -> Operand<'a, T> {
    Operand(Input::Number(T::STORAGE, T::STORAGE.register(value.into())), PhantomData)
}

pub(super) trait SealedExpression {
    fn input(&self) -> Input<'_>;
}

/// A [`Tensor`] or an [`Elementwise`] operation, or a reference or a smart pointer to one. The
/// functions of one operand take either. No other crate can implement it.
#[expect(private_bounds, reason = "this is the seal")]
pub trait Expression: SealedExpression {
    /// The type of its elements.
    type Element: Element;
}

impl<T: Element> Expression for Tensor<T> {
    type Element = T;
}

impl<T: Element> SealedExpression for Tensor<T> {
    fn input(&self) -> Input<'_> {
        Input::Tensor(self.untyped())
    }
}

impl<T: Element> Expression for Elementwise<'_, T> {
    type Element = T;
}

impl<T: Element> SealedExpression for Elementwise<'_, T> {
    fn input(&self) -> Input<'_> {
        Input::Node(&self.0)
    }
}

impl<P: Deref<Target: Expression>> Expression for P {
    type Element = <P::Target as Expression>::Element;
}

impl<P: Deref<Target: Expression>> SealedExpression for P {
    fn input(&self) -> Input<'_> {
        (**self).input()
    }
}

/// An elementwise operation with a result of type `T`, ready to run or to be the operand of
/// another.
///
/// Operations that are nested so run as one dispatch, with no temporary tensor, and give the same
/// bits as they would one by one. An expression that is too large for that is divided.
///
/// ```
/// use vkrun::{Context, Tensor, ops};
///
/// let ctx = Context::new()?;
/// let x = Tensor::upload(&ctx, &[-1.0f32, 2.0, 3.0], &[3])?;
/// let y = ops::add(&ops::mul(&ops::relu(&x), &x), 0.5).run(&ctx)?;
/// assert_eq!(y.to_vec()?, [0.5, 4.5, 9.5]);
/// # Ok::<(), vkrun::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until `run` or `run_into`"]
pub struct Elementwise<'a, T: Element>(Node<'a>, PhantomData<T>);

impl<'a, T: Element> Elementwise<'a, T> {
    #[inline]
    pub(super) fn new<const N: usize>(
        name: &'static str,
        rule: Rule,
        inputs: [Input<'a>; N],
    ) -> Self {
        let inputs = std::array::from_fn(|i| inputs.get(i).copied());
        Self(Node { name, rule, storage: T::STORAGE, inputs, shape: &[] }, PhantomData)
    }

    pub(super) fn with_shape(self, shape: &'a [usize]) -> Self {
        Self(Node { shape, ..self.0 }, PhantomData)
    }
}

impl<T: Element> Elementwise<'_, T> {
    /// Queues the operation on `ctx`, and returns its result as a new, contiguous tensor.
    ///
    /// # Errors
    /// If the shapes do not go together, or the device lacks a feature, a limit or memory.
    #[track_caller]
    pub fn run(&self, ctx: &Context) -> Result<Tensor<T>> {
        let mut flat = Flattened::default();
        let named = |error: Error| error.context(self.0.name);
        let value = flat.add(&self.0)?;
        // SAFETY: the formula writes its whole output, which is returned only then.
        let out = unsafe { Tensor::uninit(ctx, &flat.shape) }.map_err(named)?;
        flat.queue(ctx, value, out.untyped()).map_err(named)?;
        Ok(out)
    }

    /// Queues the operation on `ctx`, with its result going to `out`.
    ///
    /// # Errors
    /// As [`run`](Self::run), and if `out` has another shape, repeats an element, or shares an
    /// element with an input without being the same view.
    #[track_caller]
    pub fn run_into(&self, ctx: &Context, out: &Tensor<T>) -> Result<()> {
        let mut flat = Flattened::default();
        let named = |error: Error| error.context(self.0.name);
        let value = flat.add(&self.0)?;
        out.untyped().check_output(&flat.shape).map_err(named)?;
        flat.queue(ctx, value, out.untyped()).map_err(named)
    }
}

/// The names of an expression's operations. They print as `silu+mul+add`.
#[derive(Default)]
struct Names(SmallVec<[&'static str; 4]>);

impl fmt::Display for Names {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 8;
        let Some((last, others)) = self.0.split_last() else { return Ok(()) };
        others.iter().take(SHOWN - 1).try_for_each(|name| write!(f, "{name}+"))?;
        if others.len() >= SHOWN {
            write!(f, "({} more)+", self.0.len() - SHOWN)?;
        }
        f.write_str(last)
    }
}

/// An expression as a formula.
#[derive(Default)]
struct Flattened<'a> {
    formula: Formula<'a>,
    shape: Dims,
    names: Names,
    /// As the user gave them, for the label.
    tensors: SmallVec<[Option<&'a DynTensor>; 4]>,
    /// A node that several others use is computed once.
    steps: FxHashMap<*const Node<'a>, StepId>,
}

impl<'a> Flattened<'a> {
    /// Adds the nodes below `root` and then that, without recursion, since a program may nest them
    /// to any depth.
    fn add(&mut self, root: &'a Node<'a>) -> Result<StepId> {
        let mut node = root;
        let mut waiting: SmallVec<[&Node; 4]> = smallvec![];
        loop {
            let missing = node.inputs.iter().find_map(|input| match *input {
                Some(Input::Node(inner)) if !self.steps.contains_key(&(inner as _)) => Some(inner),
                _ => None,
            });
            if let Some(inner) = missing {
                waiting.push(std::mem::replace(&mut node, inner));
                continue;
            }
            let step = self.add_node(node).map_err(|error| error.context(node.name))?;
            let Some(outer) = waiting.pop() else { return Ok(step) };
            self.steps.insert(node, step);
            node = outer;
        }
    }

    #[inline(always)]
    fn broadcast_with(&mut self, shape: &[usize]) -> Result<()> {
        if self.shape.is_empty() {
            self.shape = Dims::from_slice(shape);
        } else if !shape.is_empty() && self.shape[..] != *shape {
            self.shape = common_shape(&self.shape, shape)?;
        }
        Ok(())
    }

    fn add_node(&mut self, node: &'a Node<'a>) -> Result<StepId> {
        self.names.0.push(node.name);
        self.broadcast_with(node.shape)?;
        let mut operands = [0; 3];
        for (operand, input) in operands.iter_mut().zip(node.inputs.iter().flatten()) {
            *operand = match *input {
                Input::Tensor(tensor) => {
                    self.broadcast_with(tensor.shape())?;
                    self.tensors.push(Some(tensor));
                    self.formula.read(TensorRef::Borrowed(tensor))
                }
                Input::Number(storage, register) => self.formula.number(storage, register),
                Input::Index => self.formula.index(indices(node.shape)?),
                Input::Node(inner) => self.steps[&(inner as _)],
            };
        }
        let Self { formula, .. } = self;
        Ok(match node.rule {
            Rule::Apply(function) => formula.apply(function, node.storage, operands),
            Rule::Clamp => {
                let raised = formula.apply(Function::Maximum, node.storage, operands);
                formula.apply(Function::Minimum, node.storage, [raised, operands[2], 0])
            }
            Rule::ApplyInF32(function) => {
                let wide = formula.apply(function, Storage::F32, operands);
                formula.apply(Function::Cast, node.storage, [wide; 3])
            }
        })
    }

    #[track_caller]
    fn queue(&self, ctx: &Context, value: StepId, out: &DynTensor) -> Result<()> {
        let op = Op::new(ctx, &self.names, &self.tensors, out);
        self.formula.tensors().try_for_each(|input| out.check_same_or_apart(input))?;
        match self.formula.copied() {
            Some(x) => copy_into(&op, x, out),
            None => self.formula.run(&op, Store::of(value), out),
        }
    }
}

fn indices(shape: &[usize]) -> Result<Layout> {
    let layout = Layout::contiguous(shape)?;
    ensure!(
        u32::try_from(layout.len()).is_ok(),
        LimitExceeded,
        "shape {shape:?} has too many elements to count in 32 bits; fill slices of it"
    );
    Ok(layout)
}
