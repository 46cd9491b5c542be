//! What the kernel does as a whole: which memory it uses in which ways, and how it synchronises.

use std::collections::{BTreeSet, HashMap, HashSet};

use spirv::{Capability, Decoration, MemorySemantics, Op, Scope, StorageClass};

use super::{
    Id,
    access::{Access, Pointers, is_atomic},
    grammar,
    layout::Layout,
    module::{Module, Type},
};
use crate::spirv::{
    binary::Instruction,
    instrument::sanitizer::{
        AccessKind, Descriptor, Instrumentation, SharedVariable, Space, Usage,
    },
};

/// The memory that a pointer leads into.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Memory {
    /// With its index among the shared variables.
    Shared(usize),
    /// With its index among the request's descriptors.
    Bound(usize),
    Addressed,
}

impl Memory {
    pub(super) fn space(self) -> Space {
        if matches!(self, Self::Shared(_)) { Space::Shared } else { Space::Buffer }
    }
}

/// What a kernel needs to pass data between invocations without a barrier.
#[derive(Clone, Copy, Default)]
struct Synchronization {
    has_atomics: bool,
    /// Whether it has the atomics that locks are made of.
    has_exchanges: bool,
    has_fences: bool,
    has_ordering_atomics: bool,
}

pub(super) struct Survey<'a> {
    pub descriptors: &'a [Descriptor<'a>],
    pub pointers: Pointers,
    /// The result so far. It lacks the sites.
    pub found: Instrumentation,
    pub gaps: BTreeSet<String>,
    variables: HashMap<Id, Memory>,
    /// The plain loads that are only the first guess of a compare-and-swap, which validates them.
    guesses: HashSet<Id>,
    /// The functions that have a workgroup barrier, or call one that has.
    pub barrier_functions: HashSet<Id>,
    synchronization: [Synchronization; 2],
}

impl<'a> Survey<'a> {
    pub(super) fn new(
        module: &Module,
        code: &[Instruction],
        descriptors: &'a [Descriptor<'a>],
    ) -> Self {
        let pointers = Pointers::new(module, code);
        let mut survey = Self {
            descriptors,
            guesses: guesses(module, code, &pointers),
            pointers,
            found: Instrumentation { cell_bytes: [4; 2], ..Instrumentation::default() },
            gaps: BTreeSet::new(),
            variables: HashMap::new(),
            barrier_functions: HashSet::new(),
            synchronization: Default::default(),
        };
        survey.list_variables(module, code);
        for &instruction in code {
            match survey.access(module, instruction) {
                Some(access) => survey.note_access(module, access, instruction),
                None => survey.note_other(module, instruction),
            }
        }
        survey.find_barriers(module, code);
        survey
    }

    fn list_variables(&mut self, module: &Module, code: &[Instruction]) {
        let used = code.iter().flat_map(|&it| grammar::inputs(it));
        let used: BTreeSet<Id> = used.filter(|id| module.globals.contains_key(id)).collect();
        // Shared blocks all overlap, so they are one region.
        let mut blocks = None;
        for id in used {
            let numbers = [Decoration::DescriptorSet, Decoration::Binding]
                .map(|it| module.decoration(id, None, it));
            let is_its = |it: &Descriptor| {
                (it.set, Some(it.binding)) == (numbers[0].unwrap_or(0), numbers[1])
            };
            if let Some(index) = self.descriptors.iter().position(is_its) {
                self.variables.insert(id, Memory::Bound(index));
            } else if module.globals[&id].class == StorageClass::Workgroup {
                let (layout, shared) = (Layout::of_pointee(module, id), &mut self.found.shared);
                let is_block = module.decoration(layout.ty, None, Decoration::Block).is_some();
                let index =
                    if is_block { *blocks.get_or_insert(shared.len()) } else { shared.len() };
                if index == shared.len() {
                    shared.push(SharedVariable { size_bytes: 0, usage: Usage::default() });
                }
                let variable = &mut self.found.shared[index];
                variable.size_bytes = variable.size_bytes.max(layout.size(module));
                variable.usage.has_unseen_writes |= module.globals[&id].has_initializer;
                self.variables.insert(id, Memory::Shared(index));
            }
        }
    }

    /// What the instruction does with memory, as the race check counts it.
    pub(super) fn access(&self, module: &Module, instruction: Instruction) -> Option<Access> {
        let access = Access::of(module, instruction)?;
        let is_guess = grammar::result(instruction).is_some_and(|id| self.guesses.contains(&id));
        Some(if is_guess { Access { kind: AccessKind::AtomicRead, ..access } } else { access })
    }

    /// `None` for an invocation's own memory, for push constants, and where it cannot be told.
    pub(super) fn memory(&self, module: &Module, pointer: Id) -> Option<Memory> {
        if module.pointee(pointer)?.0 == StorageClass::PhysicalStorageBuffer {
            return Some(Memory::Addressed);
        }
        self.variables.get(&self.pointers.global(module, self.pointers.root(pointer))?).copied()
    }

    /// The name of a variable or a parameter, for a message.
    pub(super) fn name_of(&self, module: &Module, id: Id) -> String {
        match (module.name(id, None).filter(|name| !name.is_empty()), self.variables.get(&id)) {
            (Some(name), _) => name.to_owned(),
            (None, Some(&Memory::Bound(index))) if !self.descriptors[index].name.is_empty() => {
                self.descriptors[index].name.to_owned()
            }
            (None, _) => format!("%{id}"),
        }
    }

    fn add_usage(&mut self, memory: Memory, usage: Usage) {
        let found = &mut self.found;
        let all = match memory {
            Memory::Shared(index) => std::slice::from_mut(&mut found.shared[index].usage),
            Memory::Addressed => std::slice::from_mut(&mut found.addressed),
            Memory::Bound(index) => {
                let Descriptor { first_operand, count, .. } = self.descriptors[index];
                let operands = first_operand as usize..first_operand as usize + count as usize;
                found.bound.resize(found.bound.len().max(operands.end), Usage::default());
                &mut found.bound[operands]
            }
        };
        all.iter_mut().for_each(|it| *it = it.and(usage));
    }

    /// The accesses that may reach the same bytes as one to this memory. Buffers can overlap.
    pub(super) fn rivals(&self, memory: Memory) -> Usage {
        match memory {
            Memory::Shared(index) => self.found.shared[index].usage,
            _ => self.found.bound.iter().fold(self.found.addressed, |all, &it| all.and(it)),
        }
    }

    fn note_access(&mut self, module: &Module, access: Access, instruction: Instruction) {
        if !is_in_common_memory(module, access.pointer) {
            return;
        }
        let Some(memory) = self.memory(module, access.pointer) else {
            let gap = "an access through a pointer that can lead into several variables";
            let unseen = Usage { has_unseen_writes: access.kind.writes(), ..Usage::default() };
            let all: Vec<Memory> = self.variables.values().copied().collect();
            all.into_iter().for_each(|memory| self.add_usage(memory, unseen));
            self.gaps.insert(format!("{gap} is checked only against the lengths in its type"));
            return;
        };
        self.add_usage(memory, Usage::of(access.kind));
        let accessed = match access.matrix.map(|matrix| module.ty(matrix.ty)) {
            Some(Type::CooperativeMatrix { component, .. }) => Layout::packed(component),
            _ => Layout::of_pointee(module, access.pointer),
        };
        let space = memory.space() as usize;
        let cell = &mut self.found.cell_bytes[space];
        *cell = accessed.smallest_scalar(module).unwrap_or(4).clamp(1, *cell);

        if is_atomic(access.op) {
            let semantics = instruction.operand(if access.op == Op::AtomicStore { 2 } else { 4 });
            let it = &mut self.synchronization[space];
            it.has_atomics = true;
            it.has_exchanges |= matches!(access.op, Op::AtomicExchange | Op::AtomicCompareExchange);
            it.has_ordering_atomics |= orders(module, semantics).contains(&true);
        }
    }

    /// Notes fences, and uses of pointers that no check knows.
    fn note_other(&mut self, module: &Module, instruction: Instruction) {
        use Op::*;
        let Some(op) = instruction.op() else { return };
        if let (MemoryBarrier, &[scope, semantics]) | (ControlBarrier, &[_, scope, semantics]) =
            (op, instruction.operands(0))
        {
            let [shared, buffers] = orders(module, Some(semantics));
            let is_wide = [Scope::Device, Scope::QueueFamily]
                .map(|it| Some(it as u32))
                .contains(&module.constant(scope));
            self.synchronization[Space::Shared as usize].has_fences |=
                shared && op == MemoryBarrier;
            self.synchronization[Space::Buffer as usize].has_fences |= buffers && is_wide;
        }
        // These pass a pointer on, or compare or convert it, and access nothing.
        let is_harmless = matches!(
            op,
            AccessChain
                | InBoundsAccessChain
                | PtrAccessChain
                | CopyObject
                | ArrayLength
                | FunctionCall
                | ReturnValue
                | Phi
                | Select
                | Bitcast
                | ConvertPtrToU
                | CompositeConstruct
                | CompositeInsert
                | PtrEqual
                | PtrNotEqual
                | PtrDiff
        );
        if is_harmless || module.is_non_semantic(instruction) {
            return;
        }
        for pointer in grammar::inputs(instruction).filter(|&id| is_in_common_memory(module, id)) {
            let has_unseen_writes = op != CooperativeMatrixLoadTensorNV;
            if let Some(memory) = self.memory(module, pointer) {
                self.add_usage(memory, Usage { has_unseen_writes, ..Usage::default() });
            }
            self.gaps.insert(format!("the accesses of `Op{op:?}` are not checked"));
        }
    }

    fn find_barriers(&mut self, module: &Module, code: &[Instruction]) {
        let (mut callers, mut pending, mut function) =
            (HashMap::<Id, Vec<Id>>::new(), Vec::new(), 0);
        for it in code {
            match (it.op(), it.operands(0)) {
                (Some(Op::Function), &[_, id, ..]) => function = id,
                (Some(Op::FunctionCall), &[_, _, callee, ..]) => {
                    callers.entry(callee).or_default().push(function)
                }
                (Some(Op::ControlBarrier), &[scope, ..])
                    if module.constant(scope) == Some(Scope::Subgroup as u32) =>
                {
                    self.found.has_subgroup_barriers = true;
                }
                (Some(Op::ControlBarrier), _) => pending.push(function),
                _ => {}
            }
        }
        self.found.has_workgroup_barriers = !pending.is_empty();
        while let Some(function) = pending.pop() {
            if self.barrier_functions.insert(function) {
                pending.extend(callers.remove(&function).unwrap_or_default());
            }
        }
    }

    /// Whether atomics and memory barriers may order the accesses through this pointer.
    pub(super) fn may_synchronize(&self, module: &Module, pointer: Id, space: Space) -> bool {
        let it = self.synchronization[space as usize];
        let orders_anywhere = self.synchronization.iter().any(|it| it.has_ordering_atomics);
        match space {
            // A memory barrier beside other atomics is far more often a mistake for `barrier()`.
            Space::Shared => it.has_ordering_atomics || it.has_fences && it.has_exchanges,
            Space::Buffer => {
                (orders_anywhere || it.has_fences && it.has_atomics)
                    && self.is_coherent(module, pointer)
            }
        }
    }

    /// Whether other workgroups can be made to see the memory.
    fn is_coherent(&self, module: &Module, pointer: Id) -> bool {
        let root = self.pointers.root(pointer);
        let root = self.pointers.global(module, root).unwrap_or(root);
        let mut block = module.pointee(root).map_or(0, |(_, ty)| ty);
        if let Type::Array { element, .. } = module.ty(block) {
            block = element;
        }
        let members =
            if let Type::Struct(members) = module.ty(block) { members.len() as u32 } else { 0 };
        let has = |decoration| {
            module.decoration(root, None, decoration).is_some()
                || (0..members)
                    .any(|member| module.decoration(block, Some(member), decoration).is_some())
        };
        // That model has operands on each access in place of decorations.
        module.editor.has(Capability::VulkanMemoryModel)
            || has(Decoration::Coherent)
            || has(Decoration::Volatile)
    }
}

/// Whether the value points into shared memory or a buffer.
pub(super) fn is_in_common_memory(module: &Module, value: Id) -> bool {
    use StorageClass::{PhysicalStorageBuffer, StorageBuffer, Uniform, Workgroup};
    matches!(
        module.pointee(value),
        Some((Workgroup | StorageBuffer | Uniform | PhysicalStorageBuffer, _))
    )
}

/// For each [`Space`], whether these memory semantics order the accesses to it.
fn orders(module: &Module, semantics: Option<Id>) -> [bool; 2] {
    use MemorySemantics as S;
    let semantics =
        S::from_bits_truncate(semantics.and_then(|id| module.constant(id)).unwrap_or(0));
    let is_ordering = semantics
        .intersects(S::ACQUIRE | S::RELEASE | S::ACQUIRE_RELEASE | S::SEQUENTIALLY_CONSISTENT);
    [S::WORKGROUP_MEMORY, S::UNIFORM_MEMORY].map(|class| is_ordering && semantics.contains(class))
}

/// The loads whose value becomes the comparator of a compare-and-swap on the same binding or
/// variable, as in the usual loop that adds floats atomically.
fn guesses(module: &Module, code: &[Instruction], pointers: &Pointers) -> HashSet<Id> {
    // For each value and each local variable, the values that are moved into it.
    let mut sources: HashMap<Id, Vec<Id>> = HashMap::new();
    let (mut loads, mut pending) = (HashMap::new(), Vec::new());
    let memory = |pointer| {
        let root = pointers.root(pointer);
        let numbers = [Decoration::DescriptorSet, Decoration::Binding]
            .map(|it| module.decoration(root, None, it));
        // A device address is loaded anew for each use, so its roots differ.
        (
            numbers,
            module.globals.contains_key(&root).then_some(root).filter(|_| numbers[1].is_none()),
        )
    };
    for it in code {
        match (it.op(), it.operands(0)) {
            (Some(Op::Load), &[_, id, pointer, ..]) if is_in_common_memory(module, pointer) => {
                loads.insert(id, memory(pointer));
            }
            (Some(Op::Load | Op::Bitcast | Op::CopyObject), &[_, to, from, ..])
            | (Some(Op::Store), &[to, from, ..]) => {
                sources.entry(to).or_default().push(from);
            }
            (Some(Op::Phi), &[_, to, ref pairs @ ..]) => {
                sources.entry(to).or_default().extend(pairs.iter().step_by(2))
            }
            (Some(Op::AtomicCompareExchange), &[_, _, pointer, .., comparator]) => {
                pending.push((comparator, memory(pointer)))
            }
            _ => {}
        }
    }
    let (mut seen, mut guesses) = (HashSet::new(), HashSet::new());
    while let Some((value, target)) = pending.pop() {
        if seen.insert((value, target)) {
            guesses.extend((loads.get(&value) == Some(&target)).then_some(value));
            pending
                .extend(sources.get(&value).into_iter().flatten().map(|&source| (source, target)));
        }
    }
    guesses
}
