//! Links a library of functions, such as `shaders/sanitizer`, into a module.

use std::collections::{HashMap, HashSet};

use spirv::{Capability, Decoration, Op, Scope, StorageClass};

use super::{Id, grammar, module::Module};
use crate::{
    error::Result,
    spirv::{
        binary::{Instruction, VERSION, encode, encode_string},
        sections::{Section, Sections},
    },
};

/// The id and the return type of each function, by its name.
pub(crate) struct Library(HashMap<String, (Id, Id)>);

impl Library {
    /// `hidden` is the set and the binding of the library's buffer.
    pub(crate) fn link(module: &mut Module, library: &[u32], hidden: (u32, u32)) -> Result<Self> {
        let library = Sections::new(library)?;
        // The library's storage class and the subgroup operations need SPIR-V 1.3.
        let version = &mut module.editor.sections.header[VERSION];
        *version = library.header[VERSION].max(*version);
        let capabilities = library.iter(Section::Capabilities).filter_map(|it| it.operand(0));
        capabilities.filter_map(Capability::from_u32).for_each(|it| module.editor.require(it));

        let mut linker = Linker { module, ids: HashMap::new() };
        linker.link_imports(&library);
        linker.link_globals(&library);
        linker.link_decorations(&library, hidden);

        let named = library.iter(Section::Names).filter(|it| it.op() == Some(Op::Name));
        let names: HashMap<Id, String> =
            named.filter_map(|it| Some((it.operand(0)?, it.string(1).0))).collect();
        let mut functions = HashMap::new();
        for it in library.iter(Section::Functions).filter(|it| !is_line(*it)) {
            let operands = linker.translate(it);
            // The compiler puts the types of the parameters after a function's name.
            let name = it.operand(1).and_then(|id| names.get(&id)?.split('(').next());
            if let (Some(Op::Function), &[ty, id, ..], Some(name)) = (it.op(), &operands[..], name)
            {
                functions.insert(name.to_owned(), (id, ty));
            }
            it.op().into_iter().for_each(|op| linker.module.add(op, &operands));
        }
        Ok(Self(functions))
    }

    /// Adds a call to a function of the library, which must have that name.
    pub(crate) fn call(&self, module: &mut Module, name: &str, arguments: &[Id]) -> Id {
        let (function, ty) = self.0[name];
        module.op(Op::FunctionCall, ty, &[&[function], arguments].concat())
    }
}

fn is_line(instruction: Instruction) -> bool {
    matches!(instruction.op(), Some(Op::Line | Op::NoLine))
}

struct Linker<'a> {
    module: &'a mut Module,
    /// The module's id for each of the library's.
    ids: HashMap<Id, Id>,
}

impl Linker<'_> {
    fn id(&mut self, id: Id) -> Id {
        *self.ids.entry(id).or_insert_with(|| self.module.editor.new_id())
    }

    /// An instruction's operands, with the module's ids.
    fn translate(&mut self, instruction: Instruction) -> Vec<u32> {
        let mut operands = instruction.operands(0).to_vec();
        for position in grammar::id_positions(instruction) {
            operands[position] = self.id(operands[position]);
        }
        // Under the Vulkan memory model the scope `Device` needs a feature of its own, and the
        // scope `QueueFamily` does as well for one dispatch.
        let is_atomic = instruction.op().is_some_and(super::access::is_atomic);
        if is_atomic && self.module.editor.has(Capability::VulkanMemoryModel) {
            operands[3] = self.module.uint(Scope::QueueFamily as u32);
        }
        operands
    }

    fn link_imports(&mut self, library: &Sections) {
        for import in library.iter(Section::Modes).filter(|it| it.op() == Some(Op::ExtInstImport)) {
            let (own, name) = (import.operand(0).unwrap_or(0), import.string(1).0);
            if let Some((&id, _)) = self.module.imports.iter().find(|(_, it)| **it == name) {
                self.ids.insert(own, id);
                continue;
            }
            let import =
                encode(Op::ExtInstImport, &[vec![self.id(own)], encode_string(&name)].concat());
            self.module.editor.sections[Section::Modes].splice(..0, import);
        }
    }

    /// Types and constants are shared with the module, unless they have decorations.
    fn link_globals(&mut self, library: &Sections) {
        let decorated: HashSet<Id> =
            library.iter(Section::Annotations).filter_map(|it| it.operand(0)).collect();
        for it in library.iter(Section::Globals) {
            let (Some(op), Some(own)) = (it.op(), grammar::result(it)) else { continue };
            let operands = self.translate(it);
            let shared = match (op, &operands[..]) {
                (Op::Variable, &[_, id, class, ..]) => {
                    let class = StorageClass::from_u32(class).unwrap_or(StorageClass::Private);
                    self.module.editor.add_to_interface(id, class);
                    None
                }
                _ if decorated.contains(&own) => None,
                (_, [_, rest @ ..]) if op.is_type() => Some(self.module.declare_type(op, rest)),
                (_, [ty, _, rest @ ..]) => Some(self.module.declare_constant(op, *ty, rest)),
                _ => None,
            };
            match shared {
                Some(id) => _ = self.ids.insert(own, id),
                None => self.module.editor.add(Section::Globals, op, &operands),
            }
        }
    }

    fn link_decorations(&mut self, library: &Sections, (set, binding): (u32, u32)) {
        for it in library.iter(Section::Annotations) {
            let mut operands = self.translate(it);
            match (it.op(), &mut operands[..]) {
                (Some(Op::Decorate), [_, kind, value])
                    if *kind == Decoration::DescriptorSet as u32 =>
                {
                    *value = set
                }
                (Some(Op::Decorate), [_, kind, value]) if *kind == Decoration::Binding as u32 => {
                    *value = binding
                }
                _ => {}
            }
            it.op()
                .into_iter()
                .for_each(|op| self.module.editor.add(Section::Annotations, op, &operands));
        }
    }
}
