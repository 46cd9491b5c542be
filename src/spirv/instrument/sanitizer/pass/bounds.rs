//! Checks each index of an access against its array, and works out which bytes it touches.

use spirv::{CooperativeMatrixLayout, Op, StorageClass};

use super::{
    Id, Pass,
    access::{Access, MatrixAccess},
    grammar,
    layout::{Layout, Length, Parts},
    marks::Use,
    module::Type,
    survey::Memory,
};
use crate::spirv::{
    binary::Instruction,
    instrument::sanitizer::{AccessKind, Check, Path, SanitizerMode, sites::Step},
};

/// What an access leads to.
pub(super) struct Target {
    /// Whether it may be carried out. `None` if it always may.
    pub is_valid: Option<Id>,
    pub path: Path,
    /// Only for shared memory and buffers.
    pub bytes: Option<Bytes>,
}

pub(super) struct Bytes {
    pub memory: Memory,
    pub is_valid: Id,
    pub region: Id,
    pub offset: Id,
    pub layout: Layout,
    /// For a cooperative matrix.
    pub block: Option<Block>,
}

/// `lines` runs of `bytes` bytes, which lie `stride` apart.
#[derive(Clone, Copy)]
pub(super) struct Block {
    pub bytes: u32,
    pub lines: u32,
    pub stride: Id,
}

/// The way down an access chain.
struct Walk {
    kind: AccessKind,
    layout: Layout,
    is_valid: Option<Id>,
    path: Path,
    /// The offset so far is a constant, plus each of these indices times its stride.
    constant: u32,
    terms: Vec<(Id, u32)>,
    /// The index into the array that ends a buffer. It is not among the terms.
    open: Option<OpenIndex>,
}

struct OpenIndex {
    index: Id,
    stride: u32,
    check: Check,
    path: Path,
}

impl Pass<'_> {
    pub(super) fn locate(&mut self, access: Access) -> Target {
        if let Some(&(image, coordinate)) = self.survey.pointers.texels.get(&access.pointer) {
            return self.locate_texel(access, image, coordinate);
        }
        let (root, indices) = self.survey.pointers.trace(access.pointer);
        let memory = self.survey.memory(&self.module, access.pointer);
        let mut walk = self.start_walk(access.kind, root, memory);
        let mut indices = &indices[..];
        let region = match memory {
            Some(Memory::Shared(index)) => Some(self.module.uint(1 + index as u32)),
            Some(Memory::Bound(index)) => {
                Some(self.choose_descriptor(&mut walk, index, &mut indices))
            }
            Some(Memory::Addressed) | None => None,
        };
        indices.iter().for_each(|&index| self.step(&mut walk, index));

        let block = access.matrix.and_then(|matrix| self.block_of(matrix, walk.layout));
        let size = match block {
            Some(block) => self.span(block),
            None => self.module.uint(walk.layout.size(&self.module)),
        };
        let place = match (memory, region) {
            (Some(Memory::Addressed), _) => Some(self.find_address(&mut walk, access, size)),
            (_, Some(region)) if !self.is_handle(access.pointer) => {
                Some((region, self.offset_in(&mut walk, region, size, block.is_some())))
            }
            _ => None,
        };
        let is_followed = block.is_some() || access.matrix.is_none();
        let bytes = memory.zip(place).filter(|_| is_followed).map(|(memory, (region, offset))| {
            let is_valid = walk.is_valid.unwrap_or_else(|| self.module.bool(true));
            Bytes { memory, is_valid, region, offset, layout: walk.layout, block }
        });
        Target { is_valid: walk.is_valid, path: walk.path, bytes }
    }

    fn start_walk(&self, kind: AccessKind, root: Id, memory: Option<Memory>) -> Walk {
        let layout = Layout::of_pointee(&self.module, root);
        let root = self.survey.pointers.global(&self.module, root).unwrap_or(root);
        // The members of a block with no instance name stand for themselves, as do those that a
        // device address leads to.
        let is_unnamed = self.module.name(root, None).is_none_or(str::is_empty);
        let has_named_members = self.module.name(layout.ty, Some(0)).is_some_and(is_in_source);
        let is_block = self.module.pointee(root).is_some_and(|(class, _)| {
            !matches!(class, StorageClass::Function | StorageClass::Private)
        });
        let variable = match is_unnamed && has_named_members && is_block {
            true => String::new(),
            false => self.survey.name_of(&self.module, root),
        };
        let operand = match memory {
            Some(Memory::Bound(index)) => Some(self.survey.descriptors[index].first_operand),
            _ => None,
        };
        let path = Path { variable, steps: Vec::new(), operand };
        Walk { kind, layout, is_valid: None, path, constant: 0, terms: Vec::new(), open: None }
    }

    /// Takes the index into an array of descriptors, if the binding is one. Returns the region.
    fn choose_descriptor(&mut self, walk: &mut Walk, descriptor: usize, indices: &mut &[Id]) -> Id {
        let descriptor = &self.request.descriptors[descriptor];
        let mut region =
            self.module.uint(self.survey.found.first_bound_region() + descriptor.first_operand);
        if let (Parts::Elements { element, .. }, Some((&index, rest))) =
            (walk.layout.parts(&self.module), indices.split_first())
        {
            let count = self.module.uint(descriptor.count);
            let index = self.check_index(walk, index, count);
            let index = self.module.or_zero(walk.is_valid, index);
            region = self.module.binary(Op::IAdd, region, index);
            (walk.layout, *indices) = (element, rest);
            walk.path.variable += "[…]";
        }
        if walk.kind.writes() && !descriptor.is_writable {
            let never = self.module.bool(false);
            self.require(&mut walk.is_valid, never, Check::ReadOnly, walk.path.clone(), &[region]);
        }
        region
    }

    /// Returns the index as a `uint`.
    fn check_index(&mut self, walk: &mut Walk, index: Id, len: Id) -> Id {
        let check = Check::Index { kind: walk.kind, is_signed: self.module.is_signed(index) };
        let index = self.module.as_uint(index);
        if self
            .module
            .constant(index)
            .zip(self.module.constant(len))
            .is_none_or(|(index, len)| index >= len)
        {
            let is_inside = self.module.compare(Op::ULessThan, index, len);
            self.require(&mut walk.is_valid, is_inside, check, walk.path.clone(), &[index, len]);
        }
        index
    }

    fn step(&mut self, walk: &mut Walk, index: Id) {
        match walk.layout.parts(&self.module) {
            Parts::Members(members) => {
                let number = self.module.constant(index).unwrap_or(0);
                let Some(&(offset, member)) = members.get(number as usize) else { return };
                let name = match self
                    .module
                    .name(walk.layout.ty, Some(number))
                    .filter(|it| is_in_source(it))
                {
                    Some(name) => name.to_owned(),
                    None if members.len() == 1 => String::new(),
                    None => number.to_string(),
                };
                walk.path.steps.push(Step::Member { name, offset });
                (walk.layout, walk.constant) = (member, walk.constant.saturating_add(offset));
            }
            Parts::Elements { len, stride, element } => {
                self.step_into_element(walk, index, len, stride);
                match self.module.ty(walk.layout.ty) {
                    Type::Array { .. } => walk.path.steps.push(Step::Element { stride }),
                    // The columns of a row-major matrix are interleaved.
                    Type::Matrix { .. } => walk.path.steps.push(Step::Element { stride: 0 }),
                    _ => {}
                }
                walk.layout = element;
            }
            Parts::Scalar { .. } => {}
            Parts::None => {
                if let Type::CooperativeMatrix { component, .. } = self.module.ty(walk.layout.ty) {
                    let uint = self.module.uint_type();
                    let len =
                        self.module.op(Op::CooperativeMatrixLengthKHR, uint, &[walk.layout.ty]);
                    self.check_index(walk, index, len);
                    walk.layout = Layout::packed(component);
                }
            }
        }
    }

    fn step_into_element(&mut self, walk: &mut Walk, index: Id, len: Length, stride: u32) {
        let len = match len {
            Length::Known(len) => self.module.uint(len),
            Length::Constant(len) => self.module.as_uint(len),
            Length::Open => {
                let (kind, is_signed) = (walk.kind, self.module.is_signed(index));
                let check = Check::BufferIndex { kind, is_signed, start: walk.constant, stride };
                let index = self.module.as_uint(index);
                walk.open = Some(OpenIndex {
                    index,
                    stride: stride.max(1),
                    check,
                    path: walk.path.clone(),
                });
                return;
            }
        };
        let index = self.check_index(walk, index, len);
        match self.module.constant(index) {
            Some(index) => walk.constant = walk.constant.wrapping_add(index.wrapping_mul(stride)),
            None => walk.terms.push((index, stride)),
        }
    }

    /// The offset in a region of an access of `size` bytes, which is checked against the region's
    /// end. A binding is known to hold all of its block but the array at the end.
    fn offset_in(&mut self, walk: &mut Walk, region: Id, size: Id, is_matrix: bool) -> Id {
        let mut offset = self.module.uint(walk.constant);
        for &(index, stride) in &walk.terms {
            let term = self.module.with_constant(Op::IMul, index, stride);
            offset = self.module.binary(Op::IAdd, offset, term);
        }
        if walk.open.is_none() && !is_matrix {
            return offset;
        }
        let end = self.call("size_of", &[region]);
        if let Some(OpenIndex { index, stride, check, path }) = walk.open.take() {
            // The last element may lack its padding, so its bytes count and not the array's length.
            // The first comparison keeps the product in the second from overflowing.
            let most = self.module.with_constant(Op::UDiv, end, stride);
            let is_near = self.module.compare(Op::ULessThanEqual, index, most);
            let start = self.module.with_constant(Op::IMul, index, stride);
            let room = self.module.binary(Op::ISub, end, start);
            let needed =
                self.module.with_constant(Op::IAdd, offset, walk.layout.size(&self.module));
            let fits = self.module.compare(Op::ULessThanEqual, needed, room);
            let is_inside = self.module.and(Some(is_near), fits);
            self.require(&mut walk.is_valid, is_inside, check, path, &[index, region]);
            offset = self.module.binary(Op::IAdd, offset, start);
        }
        if is_matrix {
            let room = self.module.binary(Op::ISub, end, offset);
            let fits = self.module.compare(Op::ULessThanEqual, size, room);
            let check = Check::Matrix { kind: walk.kind };
            self.require(
                &mut walk.is_valid,
                fits,
                check,
                walk.path.clone(),
                &[region, offset, size],
            );
        }
        offset
    }

    /// The region and the offset of an access through a device address.
    fn find_address(&mut self, walk: &mut Walk, access: Access, size: Id) -> (Id, Id) {
        self.module.require_extension("SPV_KHR_physical_storage_buffer");
        let natural = || walk.layout.smallest_scalar(&self.module);
        let alignment = access.alignment.or_else(natural).unwrap_or(1).max(1);
        let record = match self.checks(SanitizerMode::Memory) {
            true => self.record(Check::Address { kind: access.kind, alignment }, walk.path.clone()),
            false => u32::MAX,
        };
        // A bad index has been reported already.
        let [record, none, alignment, zero] =
            [record, u32::MAX, alignment, 0].map(|it| self.module.uint(it));
        let record = walk.is_valid.map_or(record, |it| self.module.select(it, record, none));
        let (address, writes) =
            (self.module.halves(access.pointer), self.module.bool(access.kind.writes()));
        let found = self.call("find_address", &[record, address, size, alignment, writes]);
        let uint = self.module.uint_type();
        let [region, offset] =
            [0, 1].map(|at| self.module.op(Op::CompositeExtract, uint, &[found, at]));
        let is_found = self.module.compare(Op::INotEqual, region, zero);
        walk.is_valid = Some(self.module.and(walk.is_valid, is_found));
        (region, offset)
    }

    /// The bytes of a cooperative matrix in memory, whose stride counts values of the layout
    /// `unit`.
    fn block_of(&mut self, matrix: MatrixAccess, unit: Layout) -> Option<Block> {
        let Type::CooperativeMatrix { component, rows, columns, .. } = self.module.ty(matrix.ty)
        else {
            return None;
        };
        let (lines, len) = match self
            .module
            .constant(matrix.order)
            .and_then(CooperativeMatrixLayout::from_u32)
        {
            Some(CooperativeMatrixLayout::RowMajorKHR) => (rows, columns),
            Some(CooperativeMatrixLayout::ColumnMajorKHR) => (columns, rows),
            _ => {
                let gap =
                    "cooperative matrices that lie neither by rows nor by columns are not checked";
                self.survey.gaps.insert(gap.into());
                return None;
            }
        };
        let (lines, unit) = (self.module.constant(lines)?.max(1), unit.size(&self.module).max(1));
        let bytes =
            self.module.constant(len)?.saturating_mul(Layout::packed(component).size(&self.module));
        // A larger stride would overflow the span, and is out of bounds all the same.
        let largest = self.module.uint((u32::MAX - bytes) / (lines - 1).max(1) / unit);
        let stride = self.module.as_uint(matrix.stride?);
        let is_small = self.module.compare(Op::ULessThan, stride, largest);
        let stride = self.module.select(is_small, stride, largest);
        Some(Block { bytes, lines, stride: self.module.with_constant(Op::IMul, stride, unit) })
    }

    fn span(&mut self, block: Block) -> Id {
        let last = self.module.with_constant(Op::IMul, block.stride, block.lines - 1);
        self.module.with_constant(Op::IAdd, last, block.bytes)
    }

    /// Copies an access chain. A driver may fetch a descriptor as soon as a chain names it, so a
    /// bad index of one is replaced here. It is reported where the chain is used.
    pub(super) fn rewrite_access_chain(&mut self, op: Op, instruction: Instruction) {
        self.use_inputs(instruction);
        let mut operands = instruction.operands(0).to_vec();
        if let [_, _, base, ref mut index, ..] = operands[..]
            && self.checks(SanitizerMode::Memory)
            && self.survey.pointers.trace(base).1.is_empty()
            && let Some(Memory::Bound(descriptor)) = self.survey.memory(&self.module, base)
            && let Parts::Elements { .. } =
                Layout::of_pointee(&self.module, base).parts(&self.module)
            && let count = self.request.descriptors[descriptor].count
            && self.module.constant(*index).is_none_or(|index| index >= count)
        {
            let (original, count) = (*index, self.module.uint(count));
            let unsigned = self.module.as_uint(original);
            let is_inside = self.module.compare(Op::ULessThan, unsigned, count);
            *index = self.module.or_zero(Some(is_inside), unsigned);
            self.module.copy_non_uniform(original, *index);
        }
        self.module.add(op, &operands);
    }

    /// Copies an instruction that reads or replaces a vector's component by a variable index.
    pub(super) fn rewrite_component(&mut self, op: Op, instruction: Instruction) {
        let inputs = Vec::from_iter(grammar::inputs(instruction));
        let (&[vector, .., index], Some(result)) = (&inputs[..], grammar::result(instruction))
        else {
            return;
        };
        self.use_value(index, Use::Value);
        let is_insertion = op == Op::VectorInsertDynamic;
        let kind = if is_insertion { AccessKind::Write } else { AccessKind::Read };
        let mut walk = self.start_walk(kind, vector, None);
        let len = self.module.uint(self.module.components(self.module.type_of(vector)).1);
        self.check_index(&mut walk, index, len);
        self.copy_if(walk.is_valid, instruction, is_insertion.then_some(vector));
        self.mirror_component(op, result, &inputs, walk.is_valid);
    }
}

/// HLSL's compilers give the array of a structured buffer a name that starts with `@`.
fn is_in_source(name: &str) -> bool {
    !name.is_empty() && !name.starts_with('@') && !name.starts_with("__member")
}
