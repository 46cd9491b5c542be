//! The pass itself. It adds only calls, so no block is split.

use std::{collections::HashSet, mem};

use spirv::{BuiltIn, Decoration, Op, StorageClass};

use super::{
    Counters, Line, Request, Work,
    arithmetic::{self, Numbers},
};
use crate::{
    error::Result,
    spirv::{
        binary::{Instruction, split},
        instrument::{
            Editor, isolate_entry_point,
            sanitizer::{AccessKind, Place},
            toolkit::{
                Id,
                access::{self, Access, Pointers},
                check_is_understood, check_size, grammar,
                layout::{Layout, Parts},
                library::Library,
                module::{Module, Type},
                places::Places,
                put_scalars_first,
            },
        },
        sections::Section,
    },
};

/// The module with its counters, and what they mean. It has no debug instructions, and so prints
/// nothing.
///
/// # Errors
/// `Unsupported`, if the module has something that makes its accesses impossible to follow, and
/// `LimitExceeded` if it grows too large.
pub(crate) fn add_counters(words: &[u32], request: &Request<'_>) -> Result<(Vec<u32>, Counters)> {
    let mut editor = Editor::new(words)?;
    let had_several = entry_points(&editor).count() > 1;
    isolate_entry_point(&mut editor, request.entry_point);
    check_is_understood(&editor)?;
    let main = entry_points(&editor).find_map(|it| it.operand(1));

    let mut module = Module::new(editor, request.integers.clone());
    let code = mem::take(&mut module.editor.sections[Section::Functions]);
    let code = access::expand_copies(&mut module, &Vec::from_iter(split(&code).flatten()));
    let code: Vec<Instruction> = split(&code).flatten().collect();
    let (places, pointers) = (Places::new(&module), Pointers::new(&module, &code));
    module.editor.sections.retain(Section::Globals, |it| {
        !matches!(it.op(), Some(Op::ExtInst | Op::ExtInstWithForwardRefsKHR))
    });
    if had_several {
        remove_unused_resources(&mut module, &code);
    }
    let library = Library::link(&mut module, request.library, request.hidden)?;
    let (counters, lanes) = (Counters::default(), module.uint(request.largest_subgroup_size));
    let mut pass =
        Pass { module, places, pointers, library, counters, lanes, this: None, block: None };
    let mut function = None;
    for instruction in code {
        function =
            instruction.operand(1).filter(|_| instruction.op() == Some(Op::Function)).or(function);
        pass.rewrite(instruction, function == main);
        check_size(&pass.module.editor)?;
    }

    let Pass { module: Module { mut editor, .. }, places, counters, .. } = pass;
    put_scalars_first(&mut editor);
    // This drops the functions of the library that nothing calls.
    isolate_entry_point(&mut editor, request.entry_point);
    Ok((editor.words(), Counters { sources: places.texts, ..counters }))
}

fn entry_points(editor: &Editor) -> impl Iterator<Item = Instruction<'_>> {
    editor.sections.iter(Section::Modes).filter(|it| it.op() == Some(Op::EntryPoint))
}

/// In a module with one entry point, all resources count as that one's. Those of the others could
/// clash with its own.
fn remove_unused_resources(module: &mut Module, code: &[Instruction]) {
    use StorageClass::{PushConstant, StorageBuffer, Uniform, UniformConstant};
    let listed = entry_points(&module.editor).flat_map(|it| it.string(2).1);
    let used: HashSet<Id> =
        code.iter().flat_map(|it| it.operands(0)).chain(listed).copied().collect();
    let resources = module.globals.iter().filter(|(_, it)| {
        matches!(it.class, PushConstant | StorageBuffer | Uniform | UniformConstant)
    });
    let unused: HashSet<Id> =
        resources.map(|(&id, _)| id).filter(|id| !used.contains(id)).collect();
    let is_kept = |id: Option<Id>| id.is_none_or(|id| !unused.contains(&id));
    let sections = &mut module.editor.sections;
    sections.retain(Section::Globals, |it| is_kept(grammar::result(it)));
    sections.retain(Section::Names, |it| is_kept(it.operand(0)));
    sections.retain(Section::Annotations, |it| is_kept(it.operand(0)));
}

struct Pass {
    module: Module,
    places: Places,
    pointers: Pointers,
    library: Library,
    counters: Counters,
    /// The constant for the largest subgroup size.
    lanes: Id,
    /// The library's argument `self`, once the current function has made it.
    this: Option<Id>,
    /// The pair of the current block, once it is counted.
    block: Option<u32>,
}

impl Pass {
    fn rewrite(&mut self, instruction: Instruction, is_in_main: bool) {
        use Op::*;
        if self.places.advance(&self.module, instruction)
            || self.module.is_non_semantic(instruction)
        {
            return;
        }
        match instruction.op() {
            Some(Function) => self.this = None,
            Some(Label) => self.block = None,
            None | Some(FunctionParameter | FunctionEnd | Variable | Phi | Unreachable) => {}
            Some(op) => {
                let this = self.enter_function(is_in_main);
                let block = self.enter_block(this);
                let line = self.line();
                let is_jump = matches!(op, Branch | Return | LoopMerge | SelectionMerge);
                let blocks = if is_jump { &mut line.jumps } else { &mut line.blocks };
                blocks.extend(Some(block).filter(|block| blocks.last() != Some(block)));

                let access = Access::of(&self.module, instruction);
                let traffic = access.and_then(|access| self.count_access(this, access));
                let work = traffic.into_iter().chain(arithmetic::work(&self.module, instruction));
                self.line().work.extend(work.map(|work| (block, work)));
            }
        }
        self.module.copy(instruction);
    }

    fn call(&mut self, function: &str, arguments: &[Id]) -> Id {
        self.library.call(&mut self.module, function, arguments)
    }

    fn enter_function(&mut self, is_main: bool) -> Id {
        if let Some(this) = self.this {
            return this;
        }
        let group = self.module.built_in(BuiltIn::WorkgroupId, 3);
        let lane = self.module.built_in(BuiltIn::SubgroupLocalInvocationId, 1);
        let this = self.call("begin", &[group, lane, self.lanes]);
        if is_main {
            let size = self.module.built_in(BuiltIn::SubgroupSize, 1);
            self.call("note_subgroup_size", &[size]);
        }
        *self.this.insert(this)
    }

    fn enter_block(&mut self, this: Id) -> u32 {
        let block = self.block.unwrap_or_else(|| self.count("count_block", this, &[]));
        *self.block.insert(block)
    }

    /// Calls a function of the library for a new pair of counters.
    fn count(&mut self, function: &str, this: Id, details: &[Id]) -> u32 {
        let pair = self.counters.new_pair();
        let first = [this, self.module.uint(pair)];
        self.call(function, &[&first, details].concat());
        pair
    }

    fn line(&mut self) -> &mut Line {
        let place = self.places.current();
        let location = place.location();
        let key = location.as_ref().map(|it| (it.file().to_owned(), it.line()));
        let text = if let Place::Line { text, .. } = place { text } else { String::new() };
        self.counters.lines.entry(key).or_insert_with(|| Line { location, text, ..Line::default() })
    }

    /// Adds the counters of an access to shared memory or a buffer, and gives the latter's traffic.
    fn count_access(&mut self, this: Id, access: Access) -> Option<Work> {
        let is_shared = self.module.pointee(access.pointer)?.0 == StorageClass::Workgroup;
        if !is_shared && !self.is_in_storage_buffer(access.pointer) {
            return None;
        }
        let (by, bytes) = match access.matrix {
            // How the lanes share such an access is up to the driver.
            Some(matrix) => {
                let numbers = Numbers::of(&self.module, matrix.ty);
                let size = Layout::packed(numbers.component).size(&self.module);
                (numbers.by, numbers.count() * u64::from(size))
            }
            None => {
                let (buffer, offset, bytes) = self.locate(access.pointer)?;
                let size = self.module.uint(bytes.max(1));
                if is_shared {
                    let pair = self.count("count_banks", this, &[offset, size]);
                    self.line().banks.push(pair);
                } else {
                    let pair = self.count("count_sectors", this, &[buffer, offset, size]);
                    self.line().sectors.push(pair);
                }
                (Default::default(), bytes.into())
            }
        };
        let reads = access.kind != AccessKind::Write && access.op != Op::AtomicStore;
        let [bytes_read, bytes_written] =
            [reads, access.kind.writes()].map(|it| bytes * u64::from(it));
        (!is_shared).then_some(Work { by, bytes_read, bytes_written, flops: 0 })
    }

    fn is_in_storage_buffer(&self, pointer: Id) -> bool {
        match self.module.pointee(self.pointers.root(pointer)) {
            Some((StorageClass::StorageBuffer | StorageClass::PhysicalStorageBuffer, _)) => true,
            Some((StorageClass::Uniform, mut block)) => {
                if let Type::Array { element, .. } = self.module.ty(block) {
                    block = element;
                }
                self.module.decoration(block, None, Decoration::BufferBlock).is_some()
            }
            _ => false,
        }
    }

    /// Adds code that gives the buffer and the offset that a pointer leads to. The last of the three
    /// is the size of what is there.
    fn locate(&mut self, pointer: Id) -> Option<(Id, Id, u32)> {
        let module = &mut self.module;
        let (root, indices) = self.pointers.trace(pointer);
        let (class, ty) = module.pointee(root)?;
        let mut layout = Layout::of_pointee(module, root);
        let [mut buffer, mut offset] = [module.uint(0); 2];
        let mut is_descriptor_array = class != StorageClass::Workgroup
            && module.globals.contains_key(&root)
            && matches!(module.ty(ty), Type::Array { .. });
        for index in indices {
            let step;
            (step, layout) = match layout.parts(module) {
                Parts::Members(members) => {
                    let &(start, member) = members.get(module.constant(index)? as usize)?;
                    (module.uint(start), member)
                }
                Parts::Elements { element, .. } if mem::take(&mut is_descriptor_array) => {
                    buffer = module.as_uint(index);
                    (module.uint(0), element)
                }
                Parts::Elements { stride, element, .. } => {
                    let index = module.as_uint(index);
                    (module.with_constant(Op::IMul, index, stride), element)
                }
                Parts::Scalar { .. } | Parts::None => return None,
            };
            offset = module.binary(Op::IAdd, offset, step);
        }
        if class == StorageClass::PhysicalStorageBuffer {
            let halves = module.halves(pointer);
            [offset, buffer] = module.scalars(halves).try_into().ok()?;
        }
        Some((buffer, offset, layout.size(module)))
    }
}
