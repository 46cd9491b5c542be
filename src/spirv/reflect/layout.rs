//! Sizes and offsets, for one set of values of the specialisation constants.

use std::{cell::Cell, collections::HashMap};

use spirv::StorageClass;

use super::{
    Budget, EntryUsage,
    constants::{self, ConstantValue},
    module::{Decorations, Id, Module},
    types::Type,
};
use crate::{
    error::{Result, ensure, error},
    scalar::ScalarType,
    spirv::interface::{Block, MatrixShape, Member, Specialization, block::MemberAxis},
};

/// Works out a module's interface for one set of values of its constants.
pub(super) struct Specializer<'a> {
    pub module: &'a Module,
    pub budget: &'a Budget,
    pub values: HashMap<Id, ConstantValue>,
    struct_sizes: HashMap<Id, SizeAlign>,
    /// Whether these are the values that a kernel is built with. Only then is an invalid size an
    /// error, because a constant's default may be a mere placeholder.
    pub is_final: bool,
    /// Whether the members that are being listed get the layouts that they point to.
    pub follows_pointers: Cell<bool>,
}

/// A type's size and alignment in bytes. They follow its decorations, or the rules of `std430` if
/// it has none. Sums saturate, so a size that overflows still fails the check of the device's
/// limit.
#[derive(Clone, Copy)]
struct SizeAlign {
    size: u64,
    align: u64,
}

impl SizeAlign {
    fn vector(of: ScalarType, len: u32) -> Self {
        let scalar = of.size_bytes() as u64;
        Self { size: scalar * u64::from(len), align: scalar * u64::from(len.next_power_of_two()) }
    }

    /// The first offset at or after `end` where it may lie.
    fn after(self, end: u64) -> u64 {
        end.checked_next_multiple_of(self.align).unwrap_or(u64::MAX)
    }

    /// Explicit strides leave no padding after the last element.
    fn repeat(self, len: u64, stride: Option<u32>) -> Self {
        let size = match (stride, len.checked_sub(1)) {
            (Some(stride), Some(gaps)) => {
                gaps.saturating_mul(stride.into()).saturating_add(self.size)
            }
            _ => len.saturating_mul(self.after(self.size)),
        };
        Self { size, ..self }
    }
}

impl<'a> Specializer<'a> {
    pub fn at_defaults(module: &'a Module, budget: &'a Budget) -> Result<Self> {
        Self::new(module, &[], budget, false)
    }

    pub fn specialized(
        module: &'a Module,
        overrides: &[(u32, ScalarType, u64)],
        budget: &'a Budget,
    ) -> Result<Self> {
        Self::new(module, overrides, budget, true)
    }

    fn new(
        module: &'a Module,
        overrides: &[(u32, ScalarType, u64)],
        budget: &'a Budget,
        is_final: bool,
    ) -> Result<Self> {
        let values = constants::evaluate(module, overrides, budget)?;
        let mut specializer = Self {
            module,
            budget,
            values,
            struct_sizes: HashMap::new(),
            is_final,
            follows_pointers: Cell::new(false),
        };
        for (id, ty) in module.types.in_order() {
            match ty {
                Type::Struct(members) => {
                    let part = specializer.struct_size_align(id, members)?;
                    specializer.struct_sizes.insert(id, part);
                }
                // Every array is checked, since a length below 1 anywhere can crash a driver.
                &Type::Array { len: Some(len), .. } if !module.driver_constants.contains(&len) => {
                    specializer.array_len(len)?;
                }
                _ => {}
            }
        }
        Ok(specializer)
    }

    pub fn interface(
        &self,
        entry: &EntryUsage,
        constants: Vec<(u32, ScalarType, u64)>,
    ) -> Result<Specialization> {
        if self.is_final {
            self.check_overlaps(entry)?;
        }
        Ok(Specialization {
            constants,
            local_size: self.local_size(entry)?,
            shared_bytes: self.shared_bytes(entry)?,
            bindings: self.bindings(entry)?,
            push_constants: self.push_constants(entry)?,
        })
    }

    /// Checks a size. Before the values are final, an invalid size gives 0 instead of an error.
    pub fn size(&self, what: &str, value: Option<i128>) -> Result<u32> {
        match value {
            Some(size @ 1..=0xffff_ffff) => Ok(size as u32),
            _ if !self.is_final => Ok(0),
            Some(size) => Err(error!(
                InvalidArgument,
                "{what} comes to {size}, and must be from 1 to {}; check the specialisation \
                 constants",
                u32::MAX
            )),
            None => Err(error!(
                InvalidArgument,
                "{what} has no value, as after a division by zero; check the specialisation \
                 constants"
            )),
        }
    }

    pub fn array_len(&self, constant: Id) -> Result<u32> {
        self.size(
            "the length of an array",
            self.values.get(&constant).and_then(ConstantValue::integer),
        )
    }

    /// Plain variables follow one another; explicitly laid out blocks all overlap.
    fn shared_bytes(&self, entry: &EntryUsage) -> Result<u64> {
        let (mut plain, mut blocks) = (0u64, 0);
        for &(variable, used) in &entry.variables {
            if used && variable.class == StorageClass::Workgroup {
                let part = self.size_align(variable.ty, Decorations::default())?;
                if self.module.decorations(variable.ty).block {
                    blocks = part.size.max(blocks);
                } else {
                    plain = part.after(plain).saturating_add(part.size);
                }
            }
        }
        Ok(plain.saturating_add(blocks))
    }

    fn push_constants(&self, entry: &EntryUsage) -> Result<Option<Block>> {
        let declared = entry.variables.iter().filter(|v| v.0.class == StorageClass::PushConstant);
        ensure!(
            declared.clone().filter(|&&(_, used)| used).count() <= 1,
            InvalidShader,
            "entry point `{}` uses more than one block of push constants",
            entry.name
        );
        let chosen = declared.min_by_key(|&&(_, used)| !used);
        chosen.map(|(variable, _)| self.argument_block(variable.ty, variable.id)).transpose()
    }

    /// Where the last member of fixed size ends.
    pub fn size_of(&self, ty: Id) -> Result<u64> {
        self.size_in_member(ty, Decorations::default())
    }

    /// The size of a type in a struct member with these decorations.
    pub fn size_in_member(&self, ty: Id, member: Decorations) -> Result<u64> {
        Ok(self.size_align(ty, member)?.size)
    }

    /// `member` has the decorations of the struct member that the type is, or is an element of.
    fn size_align(&self, ty: Id, member: Decorations) -> Result<SizeAlign> {
        self.budget.spend(16)?;
        Ok(match *self.module.types.get(ty) {
            Type::Scalar(of) => SizeAlign::vector(of, 1),
            Type::Vector { of, len } => SizeAlign::vector(of, len),
            Type::Matrix { of, rows, columns } => {
                let (len, lines) = if member.row_major { (columns, rows) } else { (rows, columns) };
                SizeAlign::vector(of, len).repeat(lines.into(), member.matrix_stride)
            }
            Type::Array { of, len } => {
                let len = len.filter(|len| !self.module.driver_constants.contains(len));
                let len = len.map_or(Ok(0), |len| self.array_len(len))?;
                let stride = self.module.decorations(ty).array_stride;
                self.size_align(of, member)?.repeat(len.into(), stride)
            }
            Type::Pointer { .. } => SizeAlign::vector(ScalarType::U64, 1),
            _ => self.struct_sizes.get(&ty).copied().unwrap_or(SizeAlign { size: 0, align: 1 }),
        })
    }

    fn struct_size_align(&self, id: Id, members: &[Id]) -> Result<SizeAlign> {
        let mut whole = SizeAlign { size: 0, align: 1 };
        for (index, &ty) in members.iter().enumerate() {
            let decorations = self.module.member_decorations(id, index);
            let part = self.size_align(ty, decorations)?;
            let offset = decorations.offset.map_or(part.after(whole.size), u64::from);
            whole.size = whole.size.max(offset.saturating_add(part.size));
            whole.align = whole.align.max(part.align);
        }
        Ok(whole)
    }

    /// The block that `variable` holds, whose type is `ty`.
    pub fn block(&self, ty: Id, variable: Id) -> Result<Block> {
        let mut members = Vec::new();
        // naga wraps a variable's own type in a struct with one nameless member.
        match (self.module.types.get(ty), self.module.names.get(&variable)) {
            (Type::Struct(inner), Some(name))
                if inner.len() == 1 && self.module.member_name(ty, 0).is_none() =>
            {
                let is_struct = matches!(self.module.types.get(inner[0]), Type::Struct(_));
                let member = self.module.member_decorations(ty, 0);
                let (path, offset) =
                    (if is_struct { "" } else { name }, member.offset.unwrap_or(0));
                self.flatten(inner[0], path, offset.into(), member, &mut members)?;
            }
            _ => self.flatten(ty, "", 0, Decorations::default(), &mut members)?,
        }
        Ok(Block::new(members))
    }

    pub fn flatten(
        &self,
        ty: Id,
        path: &str,
        offset: u64,
        member: Decorations,
        leaves: &mut Vec<Member>,
    ) -> Result<()> {
        self.budget.spend(size_of::<Member>() + path.len())?;
        let module = self.module;
        match *module.types.get(ty) {
            Type::Struct(ref members) => {
                for (index, &part) in members.iter().enumerate() {
                    let dot = if path.is_empty() { "" } else { "." };
                    let path = match module.member_name(ty, index) {
                        Some(name) => format!("{path}{dot}{name}"),
                        None => format!("{path}{dot}{index}"),
                    };
                    let member = module.member_decorations(ty, index);
                    let offset = offset.saturating_add(member.offset.unwrap_or(0).into());
                    self.flatten(part, &path, offset, member, leaves)?;
                }
            }
            Type::Array { of, len } if self.ends_in_struct(of)? => {
                let stride = u64::from(module.decorations(ty).array_stride.unwrap_or(0));
                for index in 0..len.map_or(Ok(0), |len| self.array_len(len))? {
                    let offset = offset.saturating_add(u64::from(index) * stride);
                    self.flatten(of, &format!("{path}[{index}]"), offset, member, leaves)?;
                }
            }
            _ => leaves.extend(self.leaf(ty, path, offset, member)?),
        }
        Ok(())
    }

    fn ends_in_struct(&self, ty: Id) -> Result<bool> {
        self.budget.spend(16)?;
        match *self.module.types.get(ty) {
            Type::Array { of, .. } => self.ends_in_struct(of),
            ref other => Ok(matches!(other, Type::Struct(_))),
        }
    }

    /// `None` if it has no scalars.
    fn leaf(&self, mut id: Id, name: &str, at: u64, member: Decorations) -> Result<Option<Member>> {
        let (mut axes, mut matrix) = (Vec::new(), None);
        while let Type::Array { of, len } = *self.module.types.get(id) {
            self.budget.spend(16)?;
            let stride = self.module.decorations(id).array_stride.unwrap_or(0);
            axes.push(MemberAxis { len: len.map_or(Ok(0), |len| self.array_len(len))?, stride });
            id = of;
        }
        let (ty, pointee_type) = match *self.module.types.get(id) {
            Type::Scalar(ty) => (ty, None),
            Type::Pointer { to, .. } => (ScalarType::U64, Some((id, to))),
            Type::Vector { of, len } => {
                axes.push(MemberAxis { len, stride: of.size_bytes() as u32 });
                (of, None)
            }
            Type::Matrix { of, rows, columns } => {
                let (line, scalar) = (member.matrix_stride.unwrap_or(0), of.size_bytes() as u32);
                let (across, down) = if member.row_major { (scalar, line) } else { (line, scalar) };
                axes.push(MemberAxis { len: columns, stride: across });
                axes.push(MemberAxis { len: rows, stride: down });
                // HLSL's compilers make each of its rows a column in SPIR-V.
                matrix = Some(match self.module.is_from_hlsl() {
                    true => MatrixShape { rows: columns, columns: rows, by_rows: true },
                    false => MatrixShape { rows, columns, by_rows: false },
                });
                (of, None)
            }
            _ => return Err(error!(InvalidShader, "member `{name}` is not made of numbers")),
        };
        if axes.iter().any(|axis| axis.len == 0) {
            return Ok(None);
        }
        axes.reverse();
        let span = |axis: &MemberAxis| u64::from(axis.len - 1) * u64::from(axis.stride);
        let end =
            axes.iter().map(span).chain([ty.size_bytes() as u64]).fold(at, u64::saturating_add);
        let count = axes.iter().map(|axis| u64::from(axis.len)).fold(1, u64::saturating_mul);
        ensure!(end <= u32::MAX.into(), InvalidShader, "member `{name}` ends beyond 4 GiB");
        ensure!(count <= end - at, InvalidShader, "the elements of member `{name}` overlap");
        let (pointer, pointee) = (
            pointee_type.is_some(),
            pointee_type.and_then(|(pointer, to)| self.pointee(pointer, to)),
        );
        let (name, offset, count) = (name.to_owned(), at as u32, count as u32);
        Ok(Some(Member { name, offset, ty, pointer, pointee, count, axes, matrix }))
    }
}
