//! Puts each memory access in a branch that is always taken, for the workaround
//! `guard_memory_accesses`.
//!
//! `x = buffer[i]` becomes `x = gl_NumWorkGroups.x != 0 ? buffer[i] : undefined`. No compiler knows
//! that the condition holds, so the branch stays. The validation layer adds its checks right before
//! an access, so they land in the branch too.

use std::{
    collections::{HashMap, HashSet},
    mem,
};

use spirv::{
    BuiltIn, Capability, Decoration, MemorySemantics, Op, Scope, SelectionControl, StorageClass,
};

use super::{Editor, Type, editor::blocks};
use crate::spirv::{
    binary::{Instruction, split},
    sections::Section,
};

/// Which accesses get a branch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Guarded {
    /// Those that read through a device address.
    AddressReads,
    /// All that the validation layer checks: those to buffers and images too.
    Resources,
}

/// The module must have one entry point, and its loop headers must have been emptied.
pub(crate) fn guard_accesses(module: &mut Editor, guarded: Guarded) {
    let code = module.sections[Section::Functions].clone();
    let code: Vec<Instruction> = split(&code).flatten().collect();
    let mut last_labels = HashMap::new();
    for block in blocks(&code) {
        if block.iter().any(|&it| is_access(module, it, guarded)) {
            last_labels.extend(block[0].operand(0).map(|label| (label, module.new_id())));
        }
    }
    if last_labels.is_empty() {
        return;
    }
    let group_count = GroupCount::declare(module);
    allow_narrow_values(module);
    let non_uniform = module.decorated(&[Decoration::NonUniform as u32]).collect();
    module.sections[Section::Functions].clear();
    let mut pass = GuardPass { module, guarded, group_count, last_labels, non_uniform };
    blocks(&code).for_each(|block| pass.rewrite(block));
}

fn is_access(module: &Editor, instruction: Instruction, guarded: Guarded) -> bool {
    use StorageClass::{Image, PhysicalStorageBuffer, StorageBuffer, Uniform};
    let Some(op) = instruction.op() else { return false };
    let pointers = match op {
        Op::CopyMemory => 0..2,
        _ if is_store(op) && op != Op::ImageWrite => 0..1,
        Op::Load
        | Op::CooperativeMatrixLoadKHR
        | Op::AtomicFAddEXT
        | Op::AtomicFMinEXT
        | Op::AtomicFMaxEXT => 2..3,
        _ if is_between(op, Op::AtomicLoad, Op::AtomicXor) => 2..3,
        _ => return uses_image(op) && guarded == Guarded::Resources,
    };
    let pointer_type = |index| module.ty(module.type_of(instruction.operand(index)?)?);
    pointers.filter_map(pointer_type).any(|ty| match ty {
        Type::Pointer { class: PhysicalStorageBuffer, .. } if op != Op::Store => true,
        Type::Pointer {
            class: PhysicalStorageBuffer | StorageBuffer | Uniform | Image, ..
        } => guarded == Guarded::Resources,
        _ => false,
    })
}

fn uses_image(op: Op) -> bool {
    is_between(op, Op::ImageSampleImplicitLod, Op::ImageWrite)
        || is_between(op, Op::ImageQuerySizeLod, Op::ImageQuerySamples)
}

fn is_between(op: Op, first: Op, last: Op) -> bool {
    (first as u32..=last as u32).contains(&(op as u32))
}

/// Whether an access has no result.
fn is_store(op: Op) -> bool {
    use Op::{AtomicStore, CooperativeMatrixStoreKHR, CopyMemory, ImageWrite, Store};
    matches!(op, Store | AtomicStore | CooperativeMatrixStoreKHR | CopyMemory | ImageWrite)
}

/// A module that only loads and stores 8- or 16-bit values may not pass them through an `OpPhi`.
fn allow_narrow_values(module: &mut Editor) {
    let needs = |it: Instruction| match (it.op()?, it.operands(1)) {
        (Op::TypeInt, [8, _]) => Some(Capability::Int8),
        (Op::TypeInt, [16, _]) => Some(Capability::Int16),
        (Op::TypeFloat, [16]) => Some(Capability::Float16),
        _ => None,
    };
    let needed: Vec<_> = module.sections.iter(Section::Globals).filter_map(needs).collect();
    needed.into_iter().for_each(|capability| module.require(capability));
}

/// The ids of `gl_NumWorkGroups` and of its types.
#[derive(Clone, Copy)]
struct GroupCount {
    variable: u32,
    vector: u32,
    component: u32,
}

impl GroupCount {
    fn declare(module: &mut Editor) -> Self {
        let uint = module.uint();
        let wanted = module.declare_type(Op::TypeVector, &[uint, 3]);
        let (variable, vector) = module.built_in(BuiltIn::NumWorkgroups, wanted);
        match module.ty(vector) {
            Some(Type::Vector { component, .. }) => Self { variable, vector, component },
            _ => Self { variable, vector, component: uint },
        }
    }

    fn compare_with_zero(self, module: &mut Editor, comparison: Op, axis: u32) -> u32 {
        let boolean = module.declare_type(Op::TypeBool, &[]);
        let zero = module.declare_value(Op::Constant, &[self.component, 0]);
        let groups = module.compute(Op::Load, self.vector, &[self.variable]);
        let count = module.compute(Op::CompositeExtract, self.component, &[groups, axis]);
        module.compute(comparison, boolean, &[count, zero])
    }
}

/// The `OpSampledImage`s of a block so far, by their ids.
type SampledImages<'a> = HashMap<u32, Instruction<'a>>;

struct GuardPass<'a> {
    module: &'a mut Editor,
    guarded: Guarded,
    group_count: GroupCount,
    /// For each block that is split, the label of its last part, which holds the terminator.
    last_labels: HashMap<u32, u32>,
    non_uniform: HashSet<u32>,
}

impl GuardPass<'_> {
    fn rewrite(&mut self, block: &[Instruction]) {
        let mut label = block[0].operand(0).unwrap_or_default();
        let Some(&last_label) = self.last_labels.get(&label) else {
            return self.module.copy(block, &self.last_labels);
        };
        let last_access = block.iter().rposition(|&it| is_access(self.module, it, self.guarded));
        // An `OpLine` lasts only to the end of its block, so it is repeated in each part.
        let mut line = None;
        let mut sampled_images = SampledImages::new();
        for (index, &instruction) in block.iter().enumerate() {
            match instruction.op() {
                Some(Op::Line | Op::NoLine) => line = Some(instruction),
                Some(Op::SampledImage) => {
                    sampled_images.extend(instruction.operand(1).map(|id| (id, instruction)));
                }
                _ => {}
            }
            if is_access(self.module, instruction, self.guarded) {
                let next =
                    if Some(index) == last_access { last_label } else { self.module.new_id() };
                self.guard(instruction, [label, next], line, &sampled_images);
                label = next;
            } else if let Some(op) = instruction.op().filter(|&op| may_use_sampled_image(op)) {
                self.emit_with_sampled_image(op, instruction.operands(0).to_vec(), &sampled_images);
            } else {
                self.module.copy(&[instruction], &self.last_labels);
            }
        }
    }

    /// Ends the block `before`, writes an access in a branch, and begins the block `after`.
    fn guard(
        &mut self,
        access: Instruction,
        [before, after]: [u32; 2],
        line: Option<Instruction>,
        sampled_images: &SampledImages,
    ) {
        let Some(op) = access.op() else { return };
        let mut inside = self.begin_branch(Op::INotEqual, 0, after);
        if is_access(self.module, access, Guarded::AddressReads) {
            inside = self.prevent_flattening();
        }
        self.module.copy(line.as_slice(), &self.last_labels);

        // The `OpPhi` takes over the result's id, so that its uses need no change.
        let mut operands = access.operands(0).to_vec();
        let phi = match &mut operands[..] {
            [ty, result, ..] if !is_store(op) => {
                let id = mem::replace(result, self.module.new_id());
                let undefined = self.module.declare_value(Op::Undef, &[*ty]);
                Some([*ty, id, *result, inside, undefined, before])
            }
            _ => None,
        };
        self.emit_with_sampled_image(op, operands, sampled_images);
        self.module.branch_to_new_block(after);
        if let Some(phi) = phi {
            self.emit(Op::Phi, &phi);
        }
        self.module.copy(line.as_slice(), &self.last_labels);
    }

    /// Begins an `if` that compares one axis of the group count with zero, and gives its block.
    fn begin_branch(&mut self, comparison: Op, axis: u32, merge: u32) -> u32 {
        let condition = self.group_count.compare_with_zero(self.module, comparison, axis);
        let inside = self.module.new_id();
        self.emit(Op::SelectionMerge, &[merge, SelectionControl::DONT_FLATTEN.bits()]);
        self.emit(Op::BranchConditional, &[condition, inside, merge]);
        self.emit(Op::Label, &[inside]);
        inside
    }

    /// lavapipe does not skip a branch that is one block of a few instructions, whatever its
    /// selection hint says. So this nests a second branch inside, which is never taken and cannot
    /// be optimised away. Returns the label of the next block.
    fn prevent_flattening(&mut self) -> u32 {
        let merge = self.module.new_id();
        self.begin_branch(Op::IEqual, 1, merge);
        let uint = self.module.uint();
        let semantics = MemorySemantics::ACQUIRE_RELEASE | MemorySemantics::UNIFORM_MEMORY;
        let operands = [Scope::Workgroup as u32, semantics.bits()]
            .map(|value| self.module.declare_value(Op::Constant, &[uint, value]));
        self.emit(Op::MemoryBarrier, &operands);
        self.module.branch_to_new_block(merge);
        merge
    }

    /// An `OpSampledImage` must be in the block that uses it, so it is repeated before each use.
    fn emit_with_sampled_image(&mut self, op: Op, mut operands: Vec<u32>, known: &SampledImages) {
        if let Some(used) = operands.get_mut(2).filter(|_| may_use_sampled_image(op))
            && let Some(&[ty, _, image, sampler]) = known.get(used).map(|it| it.operands(0))
        {
            let copy = self.module.compute(Op::SampledImage, ty, &[image, sampler]);
            if self.non_uniform.contains(used) {
                let decoration = [copy, Decoration::NonUniform as u32];
                self.module.add(Section::Annotations, Op::Decorate, &decoration);
            }
            *used = copy;
        }
        self.emit(op, &operands);
    }

    fn emit(&mut self, op: Op, operands: &[u32]) {
        self.module.add(Section::Functions, op, operands);
    }
}

fn may_use_sampled_image(op: Op) -> bool {
    uses_image(op) || matches!(op, Op::Image | Op::CopyObject)
}
