//! Formulas written with operators, for the operations that are made of them.

use std::{cell::RefCell, ops};

use super::{Action, Formula, Function, Offsets, Source, StepId, Store, TensorRef};
use crate::{
    Result,
    ops::{dyn_tensor::DynTensor, layout::Layout, op::Op, storage::Storage},
};

#[derive(Default)]
pub(in crate::ops) struct Builder(RefCell<Formula<'static>>);

/// A value for each element. The operands of an operator have one type.
#[derive(Clone, Copy)]
pub(in crate::ops) struct Term<'b> {
    builder: &'b Builder,
    step: StepId,
}

impl Builder {
    fn term(&self, add: impl FnOnce(&mut Formula<'static>) -> StepId) -> Term<'_> {
        Term { builder: self, step: add(&mut self.0.borrow_mut()) }
    }

    pub fn read(&self, tensor: &DynTensor) -> Term<'_> {
        self.term(|formula| formula.read(TensorRef::Owned(tensor.clone().into())))
    }

    /// Gives the elements of `first`'s buffer at an offset from its own, which is among `offsets`.
    pub fn table<'b>(
        &'b self,
        first: &DynTensor,
        offsets: Offsets,
    ) -> impl Fn(Term<'b>) -> Term<'b> + use<'b> {
        let storage = first.storage;
        let source = Source::Tensor(TensorRef::Owned(first.clone().into()), offsets);
        let source = self.0.borrow_mut().add_source(source);
        move |offset| {
            self.term(|it| it.push(Action::Read { source, offset: Some(offset.step) }, storage))
        }
    }

    /// Each element's index along `axis` of `shape`, as a `u32`.
    pub fn coordinate(&self, shape: &[usize], axis: usize) -> Term<'_> {
        let line = Layout { shape: [shape[axis]][..].into(), strides: [1][..].into(), offset: 0 };
        let later = vec![1; shape.len() - 1 - axis];
        self.term(|formula| formula.index(line.repeated(1, &later)))
    }

    /// The `f32` that `ops::uniform` gives for `shape` and `seed`.
    pub fn uniform(&self, shape: &[usize], seed: Term) -> Result<Term<'_>> {
        let layout = Layout::contiguous(shape)?;
        let index = self.term(|formula| formula.index(layout)).step;
        Ok(self
            .term(|formula| formula.apply(Function::Uniform, Storage::F32, [index, seed.step, 0])))
    }

    pub fn number(&self, storage: Storage, value: f64) -> Term<'_> {
        self.term(|formula| formula.number(storage, storage.register(value)))
    }

    /// A size, a stride or an index, as a `u32`.
    pub fn word(&self, value: usize) -> Term<'_> {
        self.term(|formula| formula.number(Storage::U32, value as u64))
    }

    /// A `u32` that is the same in every run.
    pub fn literal(&self, value: u32) -> Term<'_> {
        self.term(|formula| formula.push(Action::Literal(value), Storage::U32))
    }

    pub fn zero(&self, storage: Storage) -> Term<'_> {
        self.term(|formula| formula.push(Action::Literal(0), storage))
    }
}

impl Term<'_> {
    pub fn storage(self) -> Storage {
        self.builder.0.borrow().storage(self.step)
    }

    pub fn apply(self, function: Function) -> Self {
        self.with(function, self)
    }

    pub fn with(self, function: Function, other: Self) -> Self {
        let storage = if function.is_test() { Storage::Bool } else { self.storage() };
        self.builder.term(|formula| formula.apply(function, storage, [self.step, other.step, 0]))
    }

    pub fn cast(self, storage: Storage) -> Self {
        self.builder.term(|formula| formula.apply(Function::Cast, storage, [self.step; 3]))
    }

    pub fn below(self, end: Self) -> Self {
        self.with(Function::Lt, end)
    }

    pub fn min(self, other: Self) -> Self {
        self.with(Function::Minimum, other)
    }

    pub fn max(self, other: Self) -> Self {
        self.with(Function::Maximum, other)
    }

    /// `yes` where this boolean is true, and else `no`.
    pub fn select(self, yes: Self, no: Self) -> Self {
        let (storage, operands) = (yes.storage(), [self.step, yes.step, no.step]);
        self.builder.term(|formula| formula.apply(Function::Select, storage, operands))
    }

    /// Writes it to `out`, in that tensor's type. Nothing checks what `out` overlaps.
    pub fn store(self, op: &Op, out: &DynTensor) -> Result<()> {
        self.run(op, Store::of(self.cast(out.storage).step), out)
    }

    /// A new tensor of `shape` that holds it.
    pub fn evaluate(self, op: &Op, shape: &[usize]) -> Result<DynTensor> {
        let out = op.temporary(self.storage(), shape)?;
        self.store(op, &out).map(|()| out)
    }

    /// Writes it to `out` only where `condition` holds.
    pub fn store_where(self, op: &Op, condition: Self, out: &DynTensor) -> Result<()> {
        self.run(op, Store { condition: Some(condition.step), ..Store::of(self.step) }, out)
    }

    /// Writes it where `condition` holds, at `offset` from the elements of `first`.
    pub fn scatter(
        self,
        op: &Op,
        condition: Self,
        (offset, offsets): (Self, Offsets),
        first: &DynTensor,
    ) -> Result<()> {
        let (condition, offset) = (Some(condition.step), Some(offset.step));
        self.run(op, Store { value: self.step, condition, offset, offsets }, first)
    }

    fn run(self, op: &Op, store: Store, out: &DynTensor) -> Result<()> {
        let all = self.builder.0.borrow();
        let (needed, store) = all.needed_for(store);
        needed.run(op, store, out)
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $function:ident;)*) => {$(
        impl ops::$operator for Term<'_> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                self.with(Function::$function, other)
            }
        }
    )*};
}

operators! {
    Add add Add;
    Sub sub Sub;
    Mul mul Mul;
    Div div Div;
    BitOr bitor Or;
}
