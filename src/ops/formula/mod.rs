//! Elementwise computations as plain data, each of which runs as one dispatch if it fits.
//!
//! A [`Formula`] is a list of steps over tensors that broadcast to one shape. The public
//! elementwise operations become formulas, and so do gathers, scatters, padding and much of what
//! joins the other kernels. Its kernel is linked from the functions of
//! `shaders/ops/elementwise.comp`.

mod builder;
mod dispatch;
mod function;
mod link;
mod program;
mod split;

use std::{ops::Deref, rc::Rc};

use smallvec::SmallVec;

pub(super) use self::{
    builder::{Builder, Term},
    function::Function,
};
use super::{dyn_tensor::DynTensor, layout::Layout, storage::Storage};

/// A step's place in its formula. A step uses only earlier ones.
pub(super) type StepId = u32;

/// The offsets that steps may add to the place of an element: multiples of `step`, up to `last`.
/// Whoever makes the formula keeps them so, whatever the data is.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Offsets {
    pub step: usize,
    pub last: usize,
}

/// A tensor behind a pointer, so that a formula is small to move.
#[derive(Clone, Debug)]
pub(super) enum TensorRef<'a> {
    Borrowed(&'a DynTensor),
    Owned(Rc<DynTensor>),
}

impl Deref for TensorRef<'_> {
    type Target = DynTensor;

    fn deref(&self) -> &DynTensor {
        match self {
            Self::Borrowed(tensor) => tensor,
            Self::Owned(tensor) => tensor,
        }
    }
}

#[derive(Clone, Debug)]
enum Source<'a> {
    Tensor(TensorRef<'a>, Offsets),
    /// A `u32` tensor without memory, in which each element is its own place in the layout.
    Index(Rc<Layout>),
}

impl Source<'_> {
    fn tensor(&self) -> Option<&DynTensor> {
        match self {
            Self::Tensor(tensor, _) => Some(tensor),
            Self::Index(_) => None,
        }
    }

    fn layout(&self) -> &Layout {
        match self {
            Self::Tensor(tensor, _) => &tensor.layout,
            Self::Index(layout) => layout,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Action {
    /// An element of a source, or the one that is `offset` further on.
    Read { source: u32, offset: Option<StepId> },
    /// A register's value that is an argument, and so may differ from run to run.
    Number(u64),
    /// A register's value that is part of the kernel.
    Literal(u32),
    /// Operands past the function's own are not used.
    Apply(Function, [StepId; 3]),
}

#[derive(Clone, Copy, Debug)]
struct Step {
    action: Action,
    /// Its result is rounded to this type.
    storage: Storage,
}

impl Step {
    fn operands_mut(&mut self) -> &mut [StepId] {
        match &mut self.action {
            Action::Read { offset, .. } => offset.as_mut_slice(),
            Action::Apply(function, operands) => &mut operands[..function.arity()],
            Action::Number(_) | Action::Literal(_) => &mut [],
        }
    }

    fn operands(&self) -> &[StepId] {
        match &self.action {
            Action::Read { offset, .. } => offset.as_slice(),
            Action::Apply(function, operands) => &operands[..function.arity()],
            Action::Number(_) | Action::Literal(_) => &[],
        }
    }
}

/// What a formula writes: `value`, where `condition` holds, at `offset` past each element's place.
#[derive(Clone, Copy, Debug)]
pub(super) struct Store {
    value: StepId,
    condition: Option<StepId>,
    offset: Option<StepId>,
    offsets: Offsets,
}

impl Store {
    pub fn of(value: StepId) -> Self {
        Self { value, condition: None, offset: None, offsets: Offsets::default() }
    }

    fn steps_mut(&mut self) -> impl Iterator<Item = &mut StepId> {
        [&mut self.value].into_iter().chain(&mut self.condition).chain(&mut self.offset)
    }

    fn steps(&self) -> impl Iterator<Item = StepId> + use<> {
        [self.value].into_iter().chain(self.condition).chain(self.offset)
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Formula<'a> {
    sources: SmallVec<[Source<'a>; 2]>,
    steps: SmallVec<[Step; 4]>,
}

impl<'a> Formula<'a> {
    #[inline]
    fn push(&mut self, action: Action, storage: Storage) -> StepId {
        self.steps.push(Step { action, storage });
        self.steps.len() as StepId - 1
    }

    #[inline]
    fn add_source(&mut self, source: Source<'a>) -> u32 {
        self.sources.push(source);
        self.sources.len() as u32 - 1
    }

    fn storage(&self, step: StepId) -> Storage {
        self.steps[step as usize].storage
    }

    pub fn tensors(&self) -> impl Iterator<Item = &DynTensor> {
        self.sources.iter().filter_map(Source::tensor)
    }

    /// A view that a recent step has read is not read again. An earlier one could not be in the
    /// same dispatch.
    #[inline]
    pub fn read(&mut self, tensor: TensorRef<'a>) -> StepId {
        let is_it = |step: &Step| match step.action {
            Action::Read { source, offset: None } if step.storage == tensor.storage => {
                self.sources[source as usize].tensor().is_some_and(|other| {
                    other.bytes.same_range(&tensor.bytes) && other.layout == tensor.layout
                })
            }
            _ => false,
        };
        if let Some(age) = self.steps.iter().rev().take(program::MAX_STEPS).position(is_it) {
            return (self.steps.len() - 1 - age) as StepId;
        }
        let storage = tensor.storage;
        let source = self.add_source(Source::Tensor(tensor, Offsets::default()));
        self.push(Action::Read { source, offset: None }, storage)
    }

    pub fn index(&mut self, layout: Layout) -> StepId {
        let source = self.add_source(Source::Index(layout.into()));
        self.push(Action::Read { source, offset: None }, Storage::U32)
    }

    #[inline]
    pub fn number(&mut self, storage: Storage, register: u64) -> StepId {
        self.push(Action::Number(register), storage)
    }

    /// `function`, with a result of type `storage`.
    #[inline]
    pub fn apply(&mut self, function: Function, storage: Storage, operands: [StepId; 3]) -> StepId {
        let [x, ..] = operands;
        match (function, storage) {
            (Function::Cast, _) if self.storage(x) == storage => x,
            (Function::Cast, Storage::Bool) => {
                let zero = self.push(Action::Literal(0), self.storage(x));
                self.push(Action::Apply(Function::Ne, [x, zero, 0]), storage)
            }
            _ => self.push(Action::Apply(function, operands), storage),
        }
    }

    /// The tensor that the formula merely copies, if that is all it does.
    pub fn copied(&self) -> Option<&DynTensor> {
        self.tensors().next().filter(|_| self.steps.len() == 1)
    }

    /// Whether a value that is not finite would be an accident. It is not where the formula only
    /// moves elements, or is given such a number, as a mask is.
    #[inline]
    fn should_stay_finite(&self) -> bool {
        let mut computes = false;
        for step in &self.steps {
            match (step.action, step.storage.widened()) {
                (Action::Number(it), Storage::F32) if !f32::from_bits(it as u32).is_finite() => {
                    return false;
                }
                (Action::Number(it), Storage::F64) if !f64::from_bits(it).is_finite() => {
                    return false;
                }
                (Action::Apply(function, _), Storage::F32 | Storage::F64) => {
                    computes |= function != Function::Select
                }
                _ => {}
            }
        }
        computes
    }
}
