//! The size of an entry point's workgroup.
//!
//! A `WorkgroupSize` constant belongs to the module, and overrides the size of every entry point.
//! glslang writes one for GLSL before SPIR-V 1.6, so a module that is linked from several such
//! shaders would run all of them with the size of one.

use super::{
    EntryUsage,
    constants::ConstantValue,
    layout::Specializer,
    module::{Id, LocalSize},
};
use crate::error::{Error, Result, error};

/// Each side, where it has a value.
type Sides = [Option<i128>; 3];

impl Specializer<'_> {
    pub fn local_size(&self, entry: &EntryUsage) -> Result<[u32; 3]> {
        if let Some(error) = entry.overridden.as_ref().filter(|_| self.is_final) {
            return Err(error.clone());
        }
        let declared = entry.local_size.map(|size| self.declared_sides(size));
        let sides = self.constant_sides()?.or(declared).ok_or_else(|| {
            error!(InvalidShader, "entry point `{}` has no workgroup size", entry.name)
        })?;
        let [x, y, z] = sides.map(|side| self.size("a side of the workgroup", side));
        Ok([x?, y?, z?])
    }

    /// The error for an entry point that would get the size which another one declares. The
    /// constants must have their defaults.
    pub fn overridden_size(&self, entry: &EntryUsage) -> Result<Option<Error>> {
        // If there are several such constants, a conflict is between the constants, so this check
        // does not apply.
        let constant = self.constant_sides()?.filter(|_| self.module.workgroup_sizes.len() == 1);
        let (Some(constant), Some(own)) = (constant, entry.local_size) else { return Ok(None) };
        let own = self.declared_sides(own);
        self.budget.spend(16 * self.module.local_sizes.len())?;
        let mut all = self.module.local_sizes.values().map(|&size| self.declared_sides(size));
        Ok((own != constant && all.any(|size| size == constant)).then(|| {
            error!(
                InvalidShader,
                "entry point `{}` declares a workgroup of {}, but the module's `WorkgroupSize` \
                 constant gives it another entry point's {}; {CURE}",
                entry.name,
                shown(own),
                shown(constant)
            )
        }))
    }

    fn declared_sides(&self, size: LocalSize) -> Sides {
        match size {
            LocalSize::Constants(ids) => ids.map(|id| self.values.get(&id)?.integer()),
            LocalSize::Literals(sides) => sides.map(|side| Some(side.into())),
        }
    }

    /// The value of the module's `WorkgroupSize` constants, which must all have the same.
    fn constant_sides(&self) -> Result<Option<Sides>> {
        let module = self.module;
        self.budget.spend(16 * module.workgroup_sizes.len())?;
        let sides = |id: &Id| {
            [0, 1, 2].map(|i| self.values.get(id)?.parts().get(i).and_then(ConstantValue::integer))
        };
        let mut all = module.workgroup_sizes.iter().map(sides);
        let Some(first) = all.next() else { return Ok(None) };
        let Some(other) = all.find(|&other| other != first) else { return Ok(Some(first)) };
        // Defaults that differ may yet be specialised to one size.
        self.budget.spend(16 * module.constants.len())?;
        let is_settable = |id: &Id| module.decorations(*id).spec_id.is_some();
        if !self.is_final && module.local_size_constants().keys().any(is_settable) {
            return Ok(Some(first));
        }
        Err(error!(
            InvalidShader,
            "the module has conflicting `WorkgroupSize` constants, {} and {}, and a driver gives \
             every entry point the same one; {CURE}",
            shown(first),
            shown(other)
        ))
    }
}

const CURE: &str = "keep the shaders in separate modules, or compile them for SPIR-V 1.6 \
                    (`--target-env=vulkan1.3`) before linking them";

fn shown(sides: Sides) -> String {
    sides.map(|side| side.map_or("?".to_owned(), |side| side.to_string())).join(" × ")
}
