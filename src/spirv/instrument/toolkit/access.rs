//! The instructions that access memory, and the variables that their pointers lead into.

use std::collections::HashMap;

use spirv::{MemoryAccess, Op};

use super::{Id, grammar, module::Module};
use crate::spirv::{
    binary::{Instruction, encode},
    instrument::sanitizer::AccessKind,
};

pub(crate) fn is_atomic(op: Op) -> bool {
    (Op::AtomicLoad as u32..=Op::AtomicXor as u32).contains(&(op as u32))
        || matches!(op, Op::AtomicFAddEXT | Op::AtomicFMinEXT | Op::AtomicFMaxEXT)
}

/// What an instruction does with a pointer.
#[derive(Clone, Copy)]
pub(crate) struct Access {
    pub op: Op,
    pub kind: AccessKind,
    pub pointer: Id,
    /// The value of a plain store.
    pub stored: Option<Id>,
    /// The alignment that it promises.
    pub alignment: Option<u32>,
    pub matrix: Option<MatrixAccess>,
}

/// The operands of a load or a store of a cooperative matrix.
#[derive(Clone, Copy)]
pub(crate) struct MatrixAccess {
    pub ty: Id,
    pub order: Id,
    pub stride: Option<Id>,
}

impl Access {
    pub(crate) fn of(module: &Module, instruction: Instruction) -> Option<Self> {
        let op = instruction.op()?;
        let plain = |kind, pointer, memory_operands: &[u32]| {
            let alignment = match *memory_operands {
                [mask, bytes, ..] if mask & MemoryAccess::ALIGNED.bits() != 0 => Some(bytes),
                _ => None,
            };
            Self { op, kind, pointer, stored: None, alignment, matrix: None }
        };
        let of_matrix = |kind, pointer, ty, order, rest: &[u32]| Self {
            matrix: Some(MatrixAccess { ty, order, stride: rest.first().copied() }),
            ..plain(kind, pointer, rest.get(1..).unwrap_or_default())
        };
        Some(match (op, instruction.operands(0)) {
            (Op::Load, &[_, _, pointer, ref rest @ ..]) => plain(AccessKind::Read, pointer, rest),
            (Op::Store, &[pointer, value, ref rest @ ..]) => {
                Self { stored: Some(value), ..plain(AccessKind::Write, pointer, rest) }
            }
            (Op::CooperativeMatrixLoadKHR, &[ty, _, pointer, order, ref rest @ ..]) => {
                of_matrix(AccessKind::Read, pointer, ty, order, rest)
            }
            (Op::CooperativeMatrixStoreKHR, &[pointer, value, order, ref rest @ ..]) => {
                of_matrix(AccessKind::Write, pointer, module.type_of(value), order, rest)
            }
            (Op::AtomicLoad, &[_, _, pointer, ..]) => plain(AccessKind::AtomicRead, pointer, &[]),
            (Op::AtomicStore, &[pointer, ..]) => plain(AccessKind::AtomicWrite, pointer, &[]),
            (_, &[_, _, pointer, ..]) if is_atomic(op) => {
                plain(AccessKind::AtomicWrite, pointer, &[])
            }
            _ => return None,
        })
    }
}

/// The code with each `OpCopyMemory` replaced by a load and a store.
pub(crate) fn expand_copies(module: &mut Module, code: &[Instruction]) -> Vec<u32> {
    let mut words = Vec::new();
    for instruction in code {
        let (Some(Op::CopyMemory), &[target, source, ref masks @ ..]) =
            (instruction.op(), instruction.operands(0))
        else {
            words.extend(instruction.words());
            continue;
        };
        // A single mask is for both pointers. Each of these bits is followed by one word.
        let with_word = MemoryAccess::ALIGNED
            | MemoryAccess::MAKE_POINTER_AVAILABLE
            | MemoryAccess::MAKE_POINTER_VISIBLE;
        let first_len = masks.first().map_or(0, |mask| 1 + (mask & with_word.bits()).count_ones());
        let (for_target, rest) = masks.split_at(masks.len().min(first_len as usize));
        let for_source = if rest.is_empty() { for_target } else { rest };
        let ty = module.pointee(source).map_or(0, |(_, ty)| ty);
        let value = module.new_value(ty);
        words.extend(encode(Op::Load, &[&[ty, value, source], for_source].concat()));
        words.extend(encode(Op::Store, &[&[target, value], for_target].concat()));
    }
    words
}

/// How each pointer was made.
#[derive(Default)]
pub(crate) struct Pointers {
    /// The base and the indices of each access chain.
    chains: HashMap<Id, (Id, Vec<Id>)>,
    /// The pointer to the image, and the coordinate, of each `OpImageTexelPointer`.
    pub texels: HashMap<Id, (Id, Id)>,
    /// Each function's parameters.
    pub parameters: HashMap<Id, Vec<Id>>,
    /// The parameters that are always given the same whole variable, with that variable.
    bound: HashMap<Id, Id>,
}

impl Pointers {
    pub(crate) fn new(module: &Module, code: &[Instruction]) -> Self {
        let (mut pointers, mut function) = (Self::default(), 0);
        for it in code {
            match (it.op(), it.operands(0)) {
                (Some(Op::Function), &[_, id, ..]) => function = id,
                (Some(Op::FunctionParameter), &[_, id]) => {
                    pointers.parameters.entry(function).or_default().push(id)
                }
                (Some(Op::ImageTexelPointer), &[_, id, image, coordinate, _]) => {
                    pointers.texels.insert(id, (image, coordinate));
                }
                (
                    Some(Op::AccessChain | Op::InBoundsAccessChain | Op::CopyObject),
                    &[_, id, base, ref indices @ ..],
                ) if module.pointee(id).is_some() => {
                    let (root, mut all) = pointers.trace(base);
                    all.extend(indices);
                    pointers.chains.insert(id, (root, all));
                }
                _ => {}
            }
        }
        pointers.bind_parameters(module, code);
        pointers
    }

    /// Each round follows the calls one level deeper.
    fn bind_parameters(&mut self, module: &Module, code: &[Instruction]) {
        let mut arguments: HashMap<Id, Vec<Id>> = HashMap::new();
        for (parameter, argument) in code.iter().flat_map(|&it| self.arguments(it)) {
            if module.pointee(argument).is_some() {
                arguments.entry(parameter).or_default().push(argument);
            }
        }
        loop {
            let before = arguments.len();
            arguments.retain(|&parameter, given| {
                let whole = |&argument: &Id| match self.trace(argument) {
                    (root, indices) if indices.is_empty() => self.global(module, root),
                    _ => None,
                };
                let only = given.iter().map(whole).reduce(|a, b| a.filter(|_| a == b)).flatten();
                self.bound.extend(only.map(|variable| (parameter, variable)));
                only.is_none()
            });
            if arguments.len() == before {
                return;
            }
        }
    }

    /// The parameters and the arguments of a call. Any other instruction has none.
    pub(crate) fn arguments(&self, call: Instruction) -> Vec<(Id, Id)> {
        let callee = grammar::inputs(call).next().filter(|_| call.op() == Some(Op::FunctionCall));
        let parameters = callee.and_then(|callee| self.parameters.get(&callee));
        parameters.into_iter().flatten().copied().zip(call.operands(3).iter().copied()).collect()
    }

    /// The pointer that all of this one's access chains start from, and their indices.
    pub(crate) fn trace(&self, pointer: Id) -> (Id, Vec<Id>) {
        self.chains.get(&pointer).cloned().unwrap_or((pointer, Vec::new()))
    }

    pub(crate) fn root(&self, pointer: Id) -> Id {
        self.chains.get(&pointer).map_or(pointer, |(root, _)| *root)
    }

    /// The global variable that a root is, or always stands for.
    pub(crate) fn global(&self, module: &Module, root: Id) -> Option<Id> {
        if module.globals.contains_key(&root) { Some(root) } else { self.bound.get(&root).copied() }
    }
}
