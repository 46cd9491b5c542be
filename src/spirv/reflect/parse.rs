//! The one pass over a module's instructions.

use std::collections::{HashMap, HashSet};

use spirv::{ExecutionMode, Op, StorageClass};

use super::{
    constants::Constant,
    module::{EntryDeclaration, Function, Id, LocalSize, Module, Variable},
    types::{Scalars, Type},
    usage::possible_pointers,
};
use crate::{
    error::{Result, ensure, error},
    scalar::ScalarType,
    spirv::binary::{self, Instruction},
};

/// Far above any real shader, and low enough to keep the tables within a few hundred megabytes.
const MAX_DECLARATIONS: usize = 1 << 20;

#[derive(Default)]
struct Parser {
    module: Module,
    declarations: usize,
    globals: HashSet<Id>,
    callees: HashSet<Id>,
    /// The values of the scalar constants; for a specialisation constant, its default.
    literals: HashMap<Id, u64>,
    /// Where each pointer points.
    pointers: HashMap<Id, StorageClass>,
    /// The variable behind each image, and behind each pointer to one.
    image_variables: HashMap<Id, Id>,
    /// The function being read.
    function: Option<(Id, Function)>,
}

impl Module {
    pub fn parse(words: &[u32]) -> Result<Self> {
        let mut parser = Parser::default();
        parser.module.version = words.get(1).copied().unwrap_or(0);
        parser.module.generator = words.get(2).map_or(0, |word| word >> 16);
        for instruction in binary::instructions(words) {
            let instruction = instruction?;
            match (instruction.op(), parser.function.is_some()) {
                (op, true) => parser.code(op, instruction)?,
                (Some(op), false) => parser.declaration(op, instruction)?,
                (None, false) => {}
            }
        }
        ensure!(
            parser.function.is_none()
                && parser.callees.iter().all(|id| parser.module.functions.contains_key(id)),
            InvalidShader,
            "the SPIR-V is cut short: a function is unfinished or missing"
        );
        Ok(parser.module)
    }
}

impl Parser {
    fn count(&mut self, declarations: usize) -> Result<()> {
        self.declarations += declarations;
        ensure!(
            self.declarations <= MAX_DECLARATIONS,
            InvalidShader,
            "it has more than {MAX_DECLARATIONS} declarations"
        );
        Ok(())
    }

    fn declaration(&mut self, op: Op, instruction: Instruction) -> Result<()> {
        // Each member, and each variable in an interface, takes a place in a table too.
        let is_list = matches!(op, Op::TypeStruct | Op::EntryPoint);
        self.count(if is_list { instruction.words().len() } else { 1 })?;
        let module = &mut self.module;
        match op {
            Op::Capability => module.capabilities.extend(instruction.take::<1>()?),
            Op::Extension => module.extensions.extend([instruction.string(0).0]),
            // An extension that only adds an instruction set may go by that set's name alone.
            Op::ExtInstImport => module.extensions.extend([instruction.string(1).0]),
            Op::EntryPoint => {
                let [model, function] = instruction.take()?;
                let (name, interface) = instruction.string(2);
                let lists_every_variable = module.version >= 0x1_04_00;
                let interface = lists_every_variable.then(|| interface.iter().copied().collect());
                module.entries.push(EntryDeclaration { name, model, function, interface });
            }
            Op::ExecutionMode | Op::ExecutionModeId => self.execution_mode(instruction)?,
            Op::Source => module.language = instruction.operand(0),
            Op::Name => {
                let [id] = instruction.take()?;
                module.names.extend(name(instruction, 1).map(|name| (id, name)));
            }
            Op::MemberName => {
                let [id, member] = instruction.take()?;
                let name = name(instruction, 2);
                module.has_hlsl_names |= name.as_deref() == Some("@data");
                module.member_names.extend(name.map(|name| ((id, member), name)));
            }
            Op::Decorate => {
                let [id, decoration] = instruction.take()?;
                let operand = instruction.operand(2);
                module.decorations.entry((id, None)).or_default().add(decoration, operand);
            }
            Op::MemberDecorate => {
                let [id, member, decoration] = instruction.take()?;
                let operand = instruction.operand(3);
                module.decorations.entry((id, Some(member))).or_default().add(decoration, operand);
            }
            Op::GroupDecorate | Op::GroupMemberDecorate => self.decorate_group(op, instruction)?,
            Op::Variable | Op::UntypedVariableKHR => self.variable(op, instruction)?,
            Op::Function => {
                self.function = Some((instruction.take::<2>()?[1], Function::default()))
            }
            Op::TypeCooperativeMatrixKHR => {
                module.matrix_scopes.extend(self.literals.get(&instruction.take::<3>()?[2]));
            }
            _ => {
                module.types.read(op, instruction)?;
                self.constant(op, instruction)?;
            }
        }
        Ok(())
    }

    fn execution_mode(&mut self, instruction: Instruction) -> Result<()> {
        let [function, mode] = instruction.take()?;
        let Some(mode) = ExecutionMode::from_u32(mode) else { return Ok(()) };
        self.module.modes.insert((mode, instruction.operand(2).unwrap_or(0)));
        let size = match mode {
            ExecutionMode::LocalSize => LocalSize::Literals,
            ExecutionMode::LocalSizeId => LocalSize::Constants,
            _ => return Ok(()),
        };
        let [_, _, x, y, z] = instruction.take()?;
        self.module.local_sizes.insert(function, size([x, y, z]));
        Ok(())
    }

    fn decorate_group(&mut self, op: Op, instruction: Instruction) -> Result<()> {
        let group = self.module.decorations(instruction.take::<1>()?[0]);
        for target in instruction.operands(1).chunks(if op == Op::GroupDecorate { 1 } else { 2 }) {
            self.count(1)?;
            let target = (target[0], target.get(1).copied());
            self.module.decorations.entry(target).or_default().add_group(group);
        }
        Ok(())
    }

    fn constant(&mut self, op: Op, instruction: Instruction) -> Result<()> {
        let Some(constant) = Constant::decode(op, instruction, &self.module.types)? else {
            return Ok(());
        };
        let [_, id] = instruction.take()?;
        if let Constant::Scalar(_, bits) = constant {
            self.literals.insert(id, bits);
        }
        if let Constant::Operation { op, operands, .. } = &constant
            && (matches!(op, Op::CooperativeMatrixLengthKHR | Op::CooperativeMatrixLengthNV)
                || operands.iter().any(|operand| self.module.driver_constants.contains(operand)))
        {
            self.module.driver_constants.insert(id);
        }
        if self.module.decorations(id).workgroup_size {
            self.module.workgroup_sizes.insert(id);
        }
        self.module.constants.push((id, constant));
        Ok(())
    }

    fn variable(&mut self, op: Op, instruction: Instruction) -> Result<()> {
        let [pointer, id, class] = instruction.take()?;
        let &Type::Pointer { to, .. } = self.module.types.get(pointer) else {
            return Err(error!(InvalidShader, "variable %{id} does not have a pointer type"));
        };
        let (ty, initializer) = match (op, instruction.operands(3)) {
            (Op::UntypedVariableKHR, [ty, initializer @ ..]) => (*ty, initializer),
            (_, initializer) => (to, initializer),
        };
        let Some(class) = StorageClass::from_u32(class) else { return Ok(()) };
        ensure!(self.globals.insert(id), InvalidShader, "variable %{id} is declared twice");
        self.module.initializes_shared_memory |=
            class == StorageClass::Workgroup && !initializer.is_empty();
        self.pointers.insert(id, class);
        if class == StorageClass::UniformConstant {
            self.image_variables.insert(id, id);
        }
        self.module.variables.push(Variable { id, class, ty });
        Ok(())
    }

    fn code(&mut self, op: Option<Op>, instruction: Instruction) -> Result<()> {
        let Some((_, function)) = &mut self.function else { return Ok(()) };
        let pointers = possible_pointers(op, instruction.operands(0));
        function.variables.extend(pointers.iter().filter(|id| self.globals.contains(id)));
        match op {
            Some(Op::FunctionCall) => {
                let [_, _, callee] = instruction.take()?;
                function.calls.insert(callee);
                self.callees.insert(callee);
            }
            Some(Op::FunctionEnd) => self.module.functions.extend(self.function.take()),
            // These name functions for the driver to call.
            Some(
                Op::CooperativeMatrixPerElementOpNV
                | Op::CooperativeMatrixReduceNV
                | Op::CooperativeMatrixLoadTensorNV,
            ) => function.calls.extend(instruction.operands(3)),
            Some(Op::FmaKHR) => {
                if let Scalars::All(ty) = self.module.types.scalars(instruction.take::<1>()?[0]) {
                    self.module.fma_types.insert(ty);
                }
            }
            Some(Op::ReadClockKHR) => {
                self.module.clock_scopes.extend(self.literals.get(&instruction.take::<3>()?[2]));
            }
            Some(op) => {
                self.track_atomics(op, instruction.operands(0));
                self.track_images(op, instruction.operands(0));
            }
            None => {}
        }
        Ok(())
    }

    /// Many compilers mark no image as read-only or write-only, so only the code tells its use.
    fn track_images(&mut self, op: Op, operands: &[u32]) {
        let variable_of = |id| self.image_variables.get(id).copied();
        match (op, operands) {
            (
                Op::Load | Op::AccessChain | Op::InBoundsAccessChain | Op::CopyObject,
                [_, id, base, ..],
            ) => {
                let traced = variable_of(base).map(|variable| (*id, variable));
                self.image_variables.extend(traced);
            }
            (Op::ImageRead | Op::ImageSparseRead, [_, _, image, ..]) => {
                self.module.images_read.insert(variable_of(image));
            }
            (Op::ImageWrite, [image, ..]) => {
                self.module.images_written.insert(variable_of(image));
            }
            _ => {}
        }
    }

    /// Which feature an atomic operation needs depends on what its pointer points into.
    fn track_atomics(&mut self, op: Op, operands: &[u32]) {
        let &[ty, id, pointer, ..] = operands else { return };
        let is_atomic = (Op::AtomicLoad as u32..=Op::AtomicXor as u32).contains(&(op as u32))
            || matches!(op, Op::AtomicFAddEXT | Op::AtomicFMinEXT | Op::AtomicFMaxEXT);
        match *self.module.types.get(ty) {
            Type::Pointer { class: Some(class), .. } if op != Op::AtomicStore => {
                self.pointers.insert(id, class);
            }
            Type::Scalar(ty) if is_atomic && ty != ScalarType::Bool => {
                self.module.atomics.extend(self.pointers.get(&pointer).map(|&to| (op, ty, to)));
            }
            _ => {}
        }
    }
}

fn name(instruction: Instruction, at: usize) -> Option<String> {
    Some(instruction.string(at).0).filter(|name| !name.is_empty())
}
