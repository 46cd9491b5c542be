//! The files that a job reads.

use std::{collections::BTreeSet, path::PathBuf};

use vkrun::Compiler;

use super::{JobSpec, data::DataFile, dispatch::compiler_for, key::Key, spec::Setting};

impl JobSpec {
    /// Its shaders with all that they include, and its data files, except those that it saves. Its
    /// variables must be filled in. What cannot be read is passed over, since it may be half
    /// written.
    pub fn input_files(&self, compiler: &Compiler) -> BTreeSet<PathBuf> {
        use Key::{Bind, Buffers, Expect, Indirect, Push, Save, Uniform};
        let mut files = BTreeSet::new();
        for dispatch in self.dispatches.iter().filter_map(|it| self.in_round(it, 0).ok()) {
            let Some(shader) = dispatch.one(Key::Shader).map(Setting::path) else { continue };
            let all = compiler_for(&dispatch, compiler).and_then(|it| it.dependencies(&shader));
            files.extend(all.unwrap_or_default().into_iter().chain([shader]));
        }
        let data_of = |keys: &[Key]| {
            let settings = self.all_settings().filter(|it| keys.contains(&it.key));
            let named = settings.filter_map(|it| DataFile::parse(&it.value, &it.folder).ok()?);
            BTreeSet::from_iter(named.filter_map(|file| super::files::destination(&file.path).ok()))
        };
        files.extend(
            &data_of(&[Bind, Buffers, Expect, Indirect, Push, Uniform]) - &data_of(&[Save]),
        );
        files
    }
}
