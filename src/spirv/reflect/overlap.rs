//! Arrays that specialisation has made too long for their place.
//!
//! Offsets and strides are literals in SPIR-V. The compiler works them out from the constants'
//! defaults, so they stay where they are when an array grows. Where the length is an expression of
//! constants, glslang even leaves room for one element only.

use std::collections::HashSet;

use spirv::StorageClass;

use super::{EntryUsage, layout::Specializer, module::Id, types::Type};
use crate::error::{Result, ensure};

const CAUSE: &str = "the compiler has fixed the offsets and strides, and they do not follow \
                     specialisation constants";

impl Specializer<'_> {
    /// Checks every struct that the entry point uses, or may reach through a device address.
    pub fn check_overlaps(&self, entry: &EntryUsage) -> Result<()> {
        let types = &self.module.types;
        let used =
            entry.variables.iter().filter_map(|(variable, used)| used.then_some(variable.ty));
        let addressed = types.in_order().filter_map(|(_, ty)| match *ty {
            Type::Pointer { class: Some(StorageClass::PhysicalStorageBuffer), to } => Some(to),
            _ => None,
        });
        let mut pending: Vec<Id> = used.chain(addressed).collect();
        let mut seen = HashSet::new();
        while let Some(id) = pending.pop() {
            match types.get(id) {
                _ if !seen.insert(id) => {}
                Type::Array { of, .. } => pending.push(*of),
                Type::Struct(members) => {
                    self.check_offsets(id, members)?;
                    (0..members.len()).try_for_each(|i| self.check_strides(id, i, members[i]))?;
                    pending.extend(members);
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn check_offsets(&self, id: Id, members: &[Id]) -> Result<()> {
        let mut ranges = Vec::new();
        for (index, &ty) in members.iter().enumerate() {
            let decorations = self.module.member_decorations(id, index);
            if let Some(start) = decorations.offset.map(u64::from) {
                let end = start.saturating_add(self.size_in_member(ty, decorations)?);
                ranges.push((start, end, index));
            }
        }
        ranges.sort_unstable();
        for (&(_, end, first), &(start, _, second)) in ranges.iter().zip(ranges.iter().skip(1)) {
            ensure!(
                end <= start,
                InvalidArgument,
                "member {} ends at byte {end}, but {} starts at byte {start}: {CAUSE}. Move the \
                 array to the end of its block, or give it its length with a macro",
                self.member_label(id, first),
                self.member_label(id, second)
            );
        }
        Ok(())
    }

    /// `ty` is the type of that member of the struct.
    fn check_strides(&self, id: Id, index: usize, mut ty: Id) -> Result<()> {
        let decorations = self.module.member_decorations(id, index);
        while let Type::Array { of, len } = *self.module.types.get(ty) {
            let size = self.size_in_member(of, decorations)?;
            let is_single = len.is_some_and(|len| self.array_len(len).is_ok_and(|len| len == 1));
            if let Some(stride) = self.module.decorations(ty).array_stride.filter(|_| !is_single) {
                ensure!(
                    size <= stride.into(),
                    InvalidArgument,
                    "the elements of member {} take {size} bytes each, but lie {stride} bytes \
                     apart: {CAUSE}. Give the inner array its length with a macro",
                    self.member_label(id, index)
                );
            }
            ty = of;
        }
        Ok(())
    }

    /// As in `` `bins` of `Histogram` ``.
    fn member_label(&self, id: Id, index: usize) -> String {
        let member = self.module.member_name(id, index).cloned();
        let member = member.unwrap_or_else(|| index.to_string());
        match self.module.names.get(&id) {
            Some(owner) => format!("`{member}` of `{owner}`"),
            None => format!("`{member}` of struct %{id}"),
        }
    }
}
