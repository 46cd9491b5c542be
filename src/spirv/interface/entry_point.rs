//! Entry points, and what specialisation makes of them.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    sync::Arc,
};

use super::{Binding, BindingKey, Block};
use crate::{
    error::{Result, ensure, error, list},
    scalar::{Scalar, ScalarType},
    spirv::reflect::{EntryUsage, Module},
};

/// A compute entry point and its interface, with the specialisation constants at their defaults.
///
/// Where a module has several, each lists only the resources that it uses.
#[derive(Clone)]
pub struct EntryPoint {
    pub(in crate::spirv) module: Arc<Module>,
    pub(in crate::spirv) entry: EntryUsage,
    pub(in crate::spirv) spec_constants: Arc<[SpecConstant]>,
    pub(in crate::spirv) defaults: Specialization,
}

impl EntryPoint {
    /// Its name, such as `main`.
    pub fn name(&self) -> &str {
        &self.entry.name
    }

    /// Its bindings, in the order of set and number.
    pub fn bindings(&self) -> &[Binding] {
        self.defaults.bindings()
    }

    /// The binding with this name or these numbers.
    ///
    /// # Errors
    /// If there is none, or several have the name.
    pub fn binding<'k>(&self, key: impl Into<BindingKey<'k>>) -> Result<&Binding> {
        let key = key.into();
        let (name, slot) = (key.to_string(), key.numbers());
        let found: Vec<&Binding> = (self.bindings().iter())
            .filter(|b| slot == Some((b.set, b.binding)) || b.names.contains(&name))
            .collect();
        match found[..] {
            [only] => Ok(only),
            [] => Err(error!(
                InvalidArgument,
                "there is no binding `{name}`; the bindings are {}",
                list(self.bindings())
            )),
            _ => Err(error!(
                InvalidArgument,
                "`{name}` names the bindings {}; give SET.BINDING",
                list(found)
            )),
        }
    }

    /// Its push constants.
    pub fn push_constants(&self) -> Option<&Block> {
        self.defaults.push_constants()
    }

    /// The specialisation constants, by id. An id appears once for each name that it has.
    pub fn spec_constants(&self) -> &[SpecConstant] {
        &self.spec_constants
    }

    /// The size of a workgroup.
    pub fn local_size(&self) -> [u32; 3] {
        self.defaults.local_size
    }

    /// The bytes of shared memory that a workgroup uses.
    pub fn shared_bytes(&self) -> u64 {
        self.defaults.shared_bytes
    }

    /// The interface with these constants set, each by name or id. The last value for an id wins.
    ///
    /// # Errors
    /// If a constant is unknown or its value does not fit, if an id with conflicting defaults is
    /// left unset, or if a workgroup or an array gets a size below 1.
    pub fn specialize(&self, values: &[(&str, Scalar)]) -> Result<Specialization> {
        let mut constants = BTreeMap::new();
        for &(key, value) in values {
            let id = self.spec_id(key)?;
            let encoded = self.encode(id, value);
            constants.insert(id, encoded.map_err(|e| e.context(format!("constant `{key}`")))?);
        }
        for same in self.spec_constants.chunk_by(|a, b| a.id == b.id) {
            let id = same[0].id;
            ensure!(
                constants.contains_key(&id) || same.iter().all(|c| c.bits == same[0].bits),
                InvalidArgument,
                "specialisation constant {id} has conflicting defaults, {}; give it a value",
                list(same.iter().map(|c| format!("{} as `{}`", c.default_value(), c.name)))
            );
        }
        let constants = constants.into_iter().map(|(id, (ty, bits))| (id, ty, bits)).collect();
        self.module.specialize(&self.entry, constants)
    }

    /// The values of the module's integer constants in a specialisation, by their ids.
    pub(crate) fn integers(&self, specialization: &Specialization) -> Result<HashMap<u32, i128>> {
        self.module.integers(&specialization.constants)
    }

    fn spec_id(&self, key: &str) -> Result<u32> {
        let all = &*self.spec_constants;
        let id = key.parse().ok();
        let found = all.iter().find(|c| c.name == key || Some(c.id) == id);
        found.map(|c| c.id).ok_or_else(|| {
            let all = list(all.iter().map(|c| format!("`{}` ({})", c.name, c.id)));
            error!(
                InvalidArgument,
                "there is no specialisation constant `{key}`; the constants are {all}"
            )
        })
    }

    /// The driver gets one value for an id, so it must mean the same to every declaration.
    fn encode(&self, id: u32, value: Scalar) -> Result<(ScalarType, u64)> {
        let mut encoded: Option<(ScalarType, u64)> = None;
        for constant in self.spec_constants.iter().filter(|c| c.id == id) {
            let (ty, bits) = (constant.ty, value.to_bits(constant.ty)?);
            let (first, first_bits) = *encoded.get_or_insert((ty, bits));
            ensure!(
                first.size_bytes() == ty.size_bytes() && first_bits == bits,
                InvalidArgument,
                "id {id} is declared as both {first} and {ty}, which store {value} differently"
            );
        }
        encoded.ok_or_else(|| error!(InvalidArgument, "there is no specialisation constant {id}"))
    }
}

impl fmt::Debug for EntryPoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EntryPoint")
            .field("name", &self.name())
            .field("spec_constants", &self.spec_constants)
            .field("defaults", &self.defaults)
            .finish()
    }
}

/// A constant whose value can be chosen when a kernel is made.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SpecConstant {
    pub(in crate::spirv) id: u32,
    pub(in crate::spirv) name: String,
    pub(in crate::spirv) ty: ScalarType,
    pub(in crate::spirv) bits: u64,
}

impl SpecConstant {
    /// Its `constant_id`.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// Its name. One that has none is `local_size_x`, `local_size_y` or `local_size_z` if it sets
    /// that, and otherwise its id as text.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its type.
    pub fn scalar_type(&self) -> ScalarType {
        self.ty
    }

    /// Its value if none is given.
    pub fn default_value(&self) -> Scalar {
        Scalar::from_bits(self.bits, self.ty)
    }
}

/// An entry point's interface with every size worked out. See [`EntryPoint::specialize`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Specialization {
    pub(in crate::spirv) constants: Vec<(u32, ScalarType, u64)>,
    pub(in crate::spirv) local_size: [u32; 3],
    pub(in crate::spirv) shared_bytes: u64,
    pub(in crate::spirv) bindings: Vec<Binding>,
    pub(in crate::spirv) push_constants: Option<Block>,
}

impl Specialization {
    /// The size of a workgroup.
    pub fn local_size(&self) -> [u32; 3] {
        self.local_size
    }

    /// The bytes of shared memory that a workgroup uses.
    pub fn shared_bytes(&self) -> u64 {
        self.shared_bytes
    }

    /// The bindings, in the order of set and number.
    pub fn bindings(&self) -> &[Binding] {
        &self.bindings
    }

    /// The push constants.
    pub fn push_constants(&self) -> Option<&Block> {
        self.push_constants.as_ref()
    }

    /// The id, type and bits of each constant that was given a value, by id.
    pub(crate) fn constants(&self) -> &[(u32, ScalarType, u64)] {
        &self.constants
    }
}
