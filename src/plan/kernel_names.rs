//! Names that tell kernels apart in a profile.
//!
//! A kernel is named after its shader, and different shaders can have one name: files in different
//! folders, one file with different macros, or two functions of one HLSL file.

use std::collections::{HashMap, HashSet};

/// Identifies the code that a kernel runs. Kernels that differ only in constants or options have
/// the same identity.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct KernelIdentity {
    pub spirv_hash: u128,
    pub entry_point: String,
}

/// The kernels of a profile, with the commands that ran each.
#[derive(Default)]
pub(crate) struct KernelNames {
    by_name: HashMap<String, HashMap<KernelIdentity, Vec<usize>>>,
}

impl KernelNames {
    /// Commands must be added in the order of their numbers.
    pub(crate) fn add(&mut self, name: &str, identity: &KernelIdentity, command: usize) {
        let kernels = self.by_name.entry(name.to_owned()).or_default();
        kernels.entry(identity.clone()).or_default().push(command);
    }

    /// A new name for the commands of each kernel that shares its name with another. It is
    /// `name:entry_point` if that is enough. Otherwise the first to run keeps the name, and the
    /// others are `name #2`, `name #3` and so on.
    pub(crate) fn into_new_names(self) -> Vec<(String, Vec<usize>)> {
        let mut renamed = Vec::new();
        for (name, kernels) in self.by_name.into_iter().filter(|(_, kernels)| kernels.len() > 1) {
            let entry_points: HashSet<_> = kernels.keys().map(|it| &it.entry_point).collect();
            let entry_points_differ = entry_points.len() == kernels.len();
            let mut kernels = Vec::from_iter(kernels);
            kernels.sort_by_key(|(_, commands)| commands.first().copied());
            for ((identity, commands), number) in kernels.into_iter().zip(1..) {
                if entry_points_differ {
                    renamed.push((format!("{name}:{}", identity.entry_point), commands));
                } else if number > 1 {
                    renamed.push((format!("{name} #{number}"), commands));
                }
            }
        }
        renamed
    }
}
