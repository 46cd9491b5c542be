//! Binding numbers for HLSL's registers.
//!
//! In HLSL, `t0`, `u0`, `b0` and `s0` are four different registers, but glslang makes each of them
//! binding 0. Where registers clash like that, the first in the order of [`RegisterClass`] keeps
//! the number, and the others get the next numbers after the highest in their set. A resource with
//! no clash keeps its register's number.

use std::collections::{BTreeMap, HashMap, HashSet};

use spirv::{Decoration, Op, StorageClass};

use crate::spirv::{
    binary::{Instruction, encode},
    sections::{Section, Sections, result_id},
};

/// Resources of one class with one number are aliases, and share their binding.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum RegisterClass {
    /// Numbered by `[[vk::binding]]`, and not by a register.
    Explicit,
    /// `u`
    Writable,
    /// `t`
    ReadOnly,
    /// `b`
    Constants,
    /// `s`
    Sampler,
}

struct Register {
    variable: u32,
    class: RegisterClass,
    is_texture: bool,
    is_sampler: bool,
}

/// Gives clashing registers bindings of their own. `explicit` holds the names of the resources
/// that have a `[[vk::binding]]`.
pub(crate) fn separate(module: &mut Sections, explicit: &HashSet<String>) {
    let slots = Declarations::new(module).resources(module, explicit);
    // The keys are in order, so each set ends up with its highest number.
    let mut highest: HashMap<u32, u32> = slots.keys().copied().collect();
    let (mut numbers, mut aliases) = (HashMap::new(), Vec::new());
    for ((set, _), mut resources) in slots {
        // A texture and a sampler with one number are HLSL's way to a combined image sampler.
        if let Some(class) = resources.iter().filter(|it| it.is_texture).map(|it| it.class).min() {
            resources.iter_mut().filter(|it| it.is_sampler).for_each(|it| it.class = class);
        }
        resources.sort_by_key(|resource| resource.class);
        for (index, group) in resources.chunk_by(|a, b| a.class == b.class).enumerate() {
            if index > 0 {
                let number = highest.entry(set).or_default();
                *number = number.saturating_add(1);
                numbers.extend(group.iter().map(|resource| (resource.variable, *number)));
            }
            let memory = group.iter().filter(|it| !it.is_sampler).map(|it| it.variable);
            aliases.extend(memory.clone().filter(|_| memory.clone().nth(1).is_some()));
        }
    }
    let renumbered = |annotation: Instruction| match decorated(annotation, Decoration::Binding) {
        Some(id) if numbers.contains_key(&id) => {
            encode(Op::Decorate, &[id, Decoration::Binding as u32, numbers[&id]])
        }
        _ => annotation.words().to_vec(),
    };
    // The decoration tells reflection, and the driver, that these share their binding on purpose.
    let aliased = |id| encode(Op::Decorate, &[id, Decoration::Aliased as u32]);
    let annotations = module.iter(Section::Annotations).flat_map(renumbered);
    module[Section::Annotations] =
        annotations.chain(aliases.into_iter().flat_map(aliased)).collect();
}

/// The object to which the annotation gives this decoration.
fn decorated(annotation: Instruction, decoration: Decoration) -> Option<u32> {
    let at = match annotation.op()? {
        Op::Decorate => 1,
        Op::MemberDecorate => 2,
        _ => return None,
    };
    annotation.operand(0).filter(|_| annotation.operand(at) == Some(decoration as u32))
}

/// What a module says of its global objects, by id.
struct Declarations<'a> {
    globals: HashMap<u32, Instruction<'a>>,
    names: HashMap<u32, String>,
    sets: HashMap<u32, u32>,
    bindings: HashMap<u32, u32>,
    read_only: HashMap<u32, u32>,
    buffer_blocks: HashMap<u32, u32>,
}

impl<'a> Declarations<'a> {
    fn new(module: &'a Sections) -> Self {
        let with = |decoration| {
            let annotations = module.iter(Section::Annotations);
            annotations
                .filter_map(|it| Some((decorated(it, decoration)?, it.operand(2).unwrap_or(0))))
                .collect()
        };
        let names = module.iter(Section::Names).filter(|it| it.op() == Some(Op::Name));
        let globals = module.iter(Section::Globals);
        Self {
            globals: globals.filter_map(|it| Some((result_id(it)?, it))).collect(),
            names: names.filter_map(|it| Some((it.operand(0)?, it.string(1).0))).collect(),
            sets: with(Decoration::DescriptorSet),
            bindings: with(Decoration::Binding),
            read_only: with(Decoration::NonWritable),
            buffer_blocks: with(Decoration::BufferBlock),
        }
    }

    /// The resources at each set and binding.
    fn resources(
        &self,
        module: &Sections,
        explicit: &HashSet<String>,
    ) -> BTreeMap<(u32, u32), Vec<Register>> {
        let mut slots: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for variable in module.iter(Section::Globals).filter(|it| it.op() == Some(Op::Variable)) {
            if let Some(resource) = self.resource(variable, explicit)
                && let Some(&binding) = self.bindings.get(&resource.variable)
            {
                let set = self.sets.get(&resource.variable).copied().unwrap_or(0);
                slots.entry((set, binding)).or_default().push(resource);
            }
        }
        slots
    }

    fn resource(&self, declaration: Instruction, explicit: &HashSet<String>) -> Option<Register> {
        let [pointer, variable, storage] = declaration.take().ok()?;
        let mut ty = *self.globals.get(&self.globals.get(&pointer)?.operand(2)?)?;
        while matches!(ty.op(), Some(Op::TypeArray | Op::TypeRuntimeArray)) {
            ty = *self.globals.get(&ty.operand(1)?)?;
        }
        let (op, type_id) = (ty.op()?, ty.operand(0)?);
        let is_uniform_block = op == Op::TypeStruct
            && storage == StorageClass::Uniform as u32
            && !self.buffer_blocks.contains_key(&type_id);
        let is_sampled = op == Op::TypeImage && ty.operand(6) == Some(1);
        // The variable of a `cbuffer` or a `tbuffer` has no name, but its type does.
        let own_name = self.names.get(&variable).filter(|name| !name.is_empty());
        let name = own_name.or(self.names.get(&type_id));
        let class = match op {
            _ if name.is_some_and(|name| explicit.contains(name)) => RegisterClass::Explicit,
            Op::TypeSampler => RegisterClass::Sampler,
            _ if is_uniform_block => RegisterClass::Constants,
            _ if is_sampled || self.read_only.contains_key(&type_id) => RegisterClass::ReadOnly,
            _ => RegisterClass::Writable,
        };
        let is_texture = is_sampled && ty.operand(2) != Some(spirv::Dim::DimBuffer as u32);
        Some(Register { variable, class, is_texture, is_sampler: op == Op::TypeSampler })
    }
}
