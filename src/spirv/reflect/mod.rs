//! Reflection: from SPIR-V to a shader's interface.
//!
//! [`parse`] reads the module once into the tables of a [`Module`], and skips what it does not
//! know. Any size can depend on specialisation constants, so the interface is then worked out
//! for one set of their values: [`constants`], then [`layout`], then [`resources`].
//! [`aliases`], [`overlap`] and [`workgroup`] refuse what would run with wrong results.
//!
//! The input may be damaged or hostile. So a type may refer only to earlier types, types nest to a
//! bounded depth, and all work that could grow faster than the input is charged to a [`Budget`].

mod aliases;
mod buffers;
mod constants;
mod layout;
mod module;
mod overlap;
mod parse;
mod resources;
mod types;
mod usage;
mod workgroup;

use std::{
    cell::Cell,
    collections::{HashMap, HashSet},
    sync::Arc,
};

use spirv::ExecutionModel;

use self::{constants::Constant, layout::Specializer};
pub(crate) use self::{module::Module, usage::EntryUsage};
use super::interface::{EntryPoint, SpecConstant, Specialization};
use crate::{
    error::{Result, ensure, error, list},
    scalar::ScalarType,
};

/// The steps and bytes that one reflection may still spend.
struct Budget(Cell<usize>);

impl Budget {
    /// A hundred times the cost of reflecting a 64 KiB uniform block of single floats.
    const FULL: usize = 1 << 27;

    fn new() -> Self {
        Self(Cell::new(Self::FULL))
    }

    /// Whether enough budget is left for optional details, which a shader can run without.
    fn is_ample(&self) -> bool {
        self.0.get() > Self::FULL / 2
    }

    fn spend(&self, amount: usize) -> Result<()> {
        let left = self.0.get().checked_sub(amount).ok_or_else(|| {
            error!(InvalidShader, "its interface is too large: describing it takes over 128 MiB")
        })?;
        self.0.set(left);
        Ok(())
    }
}

impl Module {
    /// The compute entry points, of which there must be one.
    pub fn entry_points(self: &Arc<Self>) -> Result<Vec<EntryPoint>> {
        let is_compute = |model| model == ExecutionModel::GLCompute as u32;
        ensure!(
            self.entries.iter().any(|entry| is_compute(entry.model)),
            InvalidShader,
            "it is not a compute shader; its entry points are {}",
            list(self.entries.iter().map(|entry| match ExecutionModel::from_u32(entry.model) {
                Some(model) => format!("`{}` ({model:?})", entry.name),
                None => format!("`{}`", entry.name),
            }))
        );
        let budget = Budget::new();
        let specializer = Specializer::at_defaults(self, &budget)?;
        let spec_constants: Arc<[_]> = self.spec_constants(&budget)?.into();
        let compute = self.entries.iter().filter(|entry| is_compute(entry.model));
        compute
            .map(|declared| {
                let mut entry = EntryUsage::new(self, declared, &budget)?;
                entry.overridden = specializer.overridden_size(&entry)?;
                let defaults = specializer.interface(&entry, Vec::new())?;
                let spec_constants = spec_constants.clone();
                Ok(EntryPoint { module: self.clone(), entry, spec_constants, defaults })
            })
            .collect()
    }

    pub fn specialize(
        &self,
        entry: &EntryUsage,
        constants: Vec<(u32, ScalarType, u64)>,
    ) -> Result<Specialization> {
        Specializer::specialized(self, &constants, &Budget::new())?.interface(entry, constants)
    }

    /// The values of the integer constants, by their ids, for these values of the specialisation
    /// constants.
    pub fn integers(&self, constants: &[(u32, ScalarType, u64)]) -> Result<HashMap<u32, i128>> {
        let values = constants::evaluate(self, constants, &Budget::new())?;
        Ok(values.into_iter().filter_map(|(id, value)| Some((id, value.integer()?))).collect())
    }

    fn spec_constants(&self, budget: &Budget) -> Result<Vec<SpecConstant>> {
        let axes = self.local_size_constants();
        let mut all = Vec::new();
        for (result, constant) in &self.constants {
            if let (&Constant::Scalar(ty, bits), Some(id)) =
                (constant, self.decorations(*result).spec_id)
            {
                let name = self.names.get(result).cloned();
                budget.spend(name.as_ref().map_or(0, String::len))?;
                let unnamed = || axes.get(result).map_or(id.to_string(), |&name| name.to_owned());
                let named = name.is_some();
                all.push((
                    named,
                    SpecConstant { id, name: name.unwrap_or_else(unnamed), ty, bits },
                ));
            }
        }
        // glslang declares a workgroup size's constant twice, once without a name.
        all.sort_by_key(|(named, constant)| (constant.id, !named));
        let mut seen = HashSet::new();
        all.retain(|(named, c)| seen.insert((c.id, c.ty, c.bits)) || *named);
        Ok(all.into_iter().map(|(_, constant)| constant).collect())
    }
}
