//! Sizes and offsets, for one set of values of the specialisation constants.

use std::collections::HashMap;

use spirv::StorageClass;

use super::{
    Budget, Entry,
    constants::{self, Value},
    module::{Decorations, Id, LocalSize, Module},
    types::Type,
};
use crate::{
    error::{Result, ensure, error},
    scalar::ScalarType,
    shader::{Block, Member, Specialization, block::Axis},
};

pub(super) struct Layout<'a> {
    pub module: &'a Module,
    pub budget: &'a Budget,
    values: HashMap<Id, Value>,
    extents: HashMap<Id, Extent>,
    /// Defaults may be placeholders that make no sense as sizes; final values may not.
    is_final: bool,
}

/// The room that a type takes: as its decorations say, and by the rules of `std430` where it has
/// none. Sums saturate, so an absurd size stays absurd and fails the device's limit.
#[derive(Clone, Copy)]
struct Extent {
    size: u64,
    align: u64,
}

impl Extent {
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

impl<'a> Layout<'a> {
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
        let mut layout = Self { module, budget, values, extents: HashMap::new(), is_final };
        for (id, ty) in module.types.in_order() {
            match ty {
                Type::Struct(members) => {
                    let extent = layout.struct_extent(id, members)?;
                    layout.extents.insert(id, extent);
                }
                // Every array is checked, since a length below 1 anywhere can crash a driver.
                &Type::Array { len: Some(len), .. } if !module.driver_constants.contains(&len) => {
                    layout.array_len(len)?;
                }
                _ => {}
            }
        }
        Ok(layout)
    }

    pub fn interface(
        &self,
        entry: &Entry,
        constants: Vec<(u32, ScalarType, u64)>,
    ) -> Result<Specialization> {
        Ok(Specialization {
            constants,
            local_size: self.local_size(entry)?,
            shared_bytes: self.shared_bytes(entry)?,
            bindings: self.bindings(entry)?,
            push_constants: self.push_constants(entry)?,
        })
    }

    /// A size, which is 0 where a default gives no valid one.
    fn size(&self, what: &str, value: Option<i128>) -> Result<u32> {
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
        self.size("the length of an array", self.values.get(&constant).and_then(Value::integer))
    }

    fn local_size(&self, entry: &Entry) -> Result<[u32; 3]> {
        let sides = match (self.module.workgroup_size, entry.local_size) {
            (Some(id), _) => [0, 1, 2].map(|i| self.values.get(&id)?.parts().get(i)?.integer()),
            (_, Some(LocalSize::Constants(ids))) => ids.map(|id| self.values.get(&id)?.integer()),
            (_, Some(LocalSize::Literals(sides))) => sides.map(|side| Some(side.into())),
            (None, None) => {
                let name = &entry.name;
                return Err(error!(InvalidShader, "entry point `{name}` has no workgroup size"));
            }
        };
        let [x, y, z] = sides.map(|side| self.size("a side of the workgroup", side));
        Ok([x?, y?, z?])
    }

    /// Plain variables follow one another; explicitly laid out blocks all overlap.
    fn shared_bytes(&self, entry: &Entry) -> Result<u64> {
        let (mut plain, mut blocks) = (0u64, 0);
        for &(variable, used) in &entry.variables {
            if used && variable.class == StorageClass::Workgroup {
                let extent = self.extent(variable.ty, Decorations::default())?;
                if self.module.decorations(variable.ty).block {
                    blocks = extent.size.max(blocks);
                } else {
                    plain = extent.after(plain).saturating_add(extent.size);
                }
            }
        }
        Ok(plain.saturating_add(blocks))
    }

    fn push_constants(&self, entry: &Entry) -> Result<Option<Block>> {
        let declared = entry.variables.iter().filter(|v| v.0.class == StorageClass::PushConstant);
        ensure!(
            declared.clone().filter(|&&(_, used)| used).count() <= 1,
            InvalidShader,
            "entry point `{}` uses more than one block of push constants",
            entry.name
        );
        let chosen = declared.min_by_key(|&&(_, used)| !used);
        chosen.map(|(variable, _)| self.block(variable.ty, variable.id)).transpose()
    }

    /// Where the last member of fixed size ends.
    pub fn size_of(&self, ty: Id) -> Result<u64> {
        Ok(self.extent(ty, Decorations::default())?.size)
    }

    /// `member` has the decorations of the struct member that the type is, or is an element of.
    fn extent(&self, ty: Id, member: Decorations) -> Result<Extent> {
        self.budget.spend(16)?;
        Ok(match *self.module.types.get(ty) {
            Type::Scalar(of) => Extent::vector(of, 1),
            Type::Vector { of, len } => Extent::vector(of, len),
            Type::Matrix { of, rows, columns } => {
                let (len, lines) = if member.row_major { (columns, rows) } else { (rows, columns) };
                Extent::vector(of, len).repeat(lines.into(), member.matrix_stride)
            }
            Type::Array { of, len } => {
                let len = len.filter(|len| !self.module.driver_constants.contains(len));
                let len = len.map_or(Ok(0), |len| self.array_len(len))?;
                let stride = self.module.decorations(ty).array_stride;
                self.extent(of, member)?.repeat(len.into(), stride)
            }
            Type::Pointer { .. } => Extent::vector(ScalarType::U64, 1),
            _ => self.extents.get(&ty).copied().unwrap_or(Extent { size: 0, align: 1 }),
        })
    }

    fn struct_extent(&self, id: Id, members: &[Id]) -> Result<Extent> {
        let mut whole = Extent { size: 0, align: 1 };
        for (index, &ty) in members.iter().enumerate() {
            let decorations = self.module.member_decorations(id, index);
            let extent = self.extent(ty, decorations)?;
            let offset = decorations.offset.map_or(extent.after(whole.size), u64::from);
            whole.size = whole.size.max(offset.saturating_add(extent.size));
            whole.align = whole.align.max(extent.align);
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
        let end = |member: &Member| {
            member.offset_bytes_of(member.count - 1) + member.ty.size_bytes() as u32
        };
        let offset = members.iter().map(|member| member.offset).min().unwrap_or(0);
        Ok(Block { offset, size: members.iter().map(end).max().unwrap_or(0), members })
    }

    fn flatten(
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
        let mut axes = Vec::new();
        while let Type::Array { of, len } = *self.module.types.get(id) {
            self.budget.spend(16)?;
            let stride = self.module.decorations(id).array_stride.unwrap_or(0);
            axes.push(Axis { len: len.map_or(Ok(0), |len| self.array_len(len))?, stride });
            id = of;
        }
        let (ty, pointer) = match *self.module.types.get(id) {
            Type::Scalar(ty) => (ty, false),
            Type::Pointer { .. } => (ScalarType::U64, true),
            Type::Vector { of, len } => {
                axes.push(Axis { len, stride: of.size_bytes() as u32 });
                (of, false)
            }
            Type::Matrix { of, rows, columns } => {
                let (line, scalar) = (member.matrix_stride.unwrap_or(0), of.size_bytes() as u32);
                let (across, down) = if member.row_major { (scalar, line) } else { (line, scalar) };
                axes.push(Axis { len: columns, stride: across });
                axes.push(Axis { len: rows, stride: down });
                (of, false)
            }
            _ => return Err(error!(InvalidShader, "member `{name}` is not made of numbers")),
        };
        if axes.iter().any(|axis| axis.len == 0) {
            return Ok(None);
        }
        axes.reverse();
        let span = |axis: &Axis| u64::from(axis.len - 1) * u64::from(axis.stride);
        let end =
            axes.iter().map(span).chain([ty.size_bytes() as u64]).fold(at, u64::saturating_add);
        let count = axes.iter().map(|axis| u64::from(axis.len)).fold(1, u64::saturating_mul);
        ensure!(end <= u32::MAX.into(), InvalidShader, "member `{name}` ends beyond 4 GiB");
        ensure!(count <= end - at, InvalidShader, "the elements of member `{name}` overlap");
        let (name, offset, count) = (name.to_owned(), at as u32, count as u32);
        Ok(Some(Member { name, offset, ty, pointer, count, axes }))
    }
}
