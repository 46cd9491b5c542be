//! A job as text.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use vkrun::Result;

use super::key::{Form, Key};
use crate::job::error::{At, require};

/// A job whose values are all still text, so that a sweep can substitute in any of them.
#[derive(Clone, Debug, PartialEq)]
pub struct JobSpec {
    pub(super) name: String,
    pub(super) settings: Settings,
    pub(super) dispatches: Vec<Settings>,
}

/// One thing that a flag or a job file says.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Setting {
    pub key: Key,
    /// Empty unless the key holds a table.
    pub name: String,
    pub value: String,
    /// The flag, or the file and line. Empty for the shader on the command line.
    pub place: String,
    /// Where a relative path in the value starts.
    pub folder: PathBuf,
    pub is_flag: bool,
    /// Whether its `{EXPRESSION}`s are left in a job whose others have been filled in, as those
    /// that depend on the round are.
    pub is_unfilled: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Settings(pub Vec<Setting>);

impl Setting {
    pub fn new(key: Key, name: &str, value: impl Into<String>) -> Self {
        let (place, folder) = Default::default();
        Self {
            key,
            name: name.into(),
            value: value.into(),
            place,
            folder,
            is_flag: false,
            is_unfilled: false,
        }
    }

    /// Says where the setting is, in an error that it caused.
    pub fn locate<T>(&self, result: Result<T>) -> Result<T> {
        if self.place.is_empty() { result } else { result.at(&self.place) }
    }

    pub fn parse<T>(&self, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        self.locate(parse(&self.value))
    }

    pub fn path(&self) -> PathBuf {
        self.folder.join(&self.value)
    }

    /// What the setting sets. An item of a list has no slot, because items are only appended and
    /// never replace one another.
    fn slot(&self) -> Option<(Key, &str)> {
        let key = if self.key.is_size() { Key::Threads } else { self.key };
        (key.form() != Form::List).then_some((key, &self.name))
    }
}

impl Settings {
    pub fn all(&self, key: Key) -> impl Iterator<Item = &Setting> {
        self.0.iter().filter(move |setting| setting.key == key)
    }

    pub fn one(&self, key: Key) -> Option<&Setting> {
        self.all(key).next()
    }

    /// The value of a key that holds one, if it is set.
    pub fn parse<T>(&self, key: Key, parse: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
        self.one(key).map(|setting| setting.parse(parse)).transpose()
    }

    pub fn is_on(&self, key: Key) -> Result<bool> {
        let parse = |text: &str| text.parse::<vkrun::Scalar>()?.to_bits(vkrun::ScalarType::Bool);
        Ok(self.parse(key, parse)? == Some(1))
    }

    /// Refuses settings that contradict each other.
    pub fn checked(self) -> Result<Self> {
        let mut slots = HashSet::new();
        for setting in self.0.iter().filter(|setting| setting.key.form() != Form::MultiTable) {
            let is_new = setting.slot().is_none_or(|slot| slots.insert(slot));
            let place = &setting.place;
            require!(
                is_new || !setting.key.is_size(),
                "{place}: give only one of `threads`, `groups` and `indirect`"
            );
            require!(is_new, "{place}: `{}` is given twice", setting.name);
        }
        Ok(self)
    }

    fn sets(&self, other: &Setting) -> bool {
        other.slot().is_some() && self.0.iter().any(|setting| setting.slot() == other.slot())
    }

    fn overlay(&mut self, newer: Self) {
        let slots: HashSet<_> = newer.0.iter().filter_map(Setting::slot).collect();
        self.0.retain(|setting| setting.slot().is_none_or(|slot| !slots.contains(&slot)));
        self.0.extend(newer.0);
    }
}

impl JobSpec {
    pub(super) fn empty(path: &Path) -> Self {
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        Self { name, settings: Settings::default(), dispatches: Vec::new() }
    }

    /// The name of its job file or shader, less the folder and the extension.
    pub fn name(&self) -> String {
        self.name.clone()
    }

    pub(super) fn all_settings(&self) -> impl Iterator<Item = &Setting> {
        std::iter::once(&self.settings).chain(&self.dispatches).flat_map(|settings| &settings.0)
    }

    pub(super) fn all_settings_mut(&mut self) -> impl Iterator<Item = &mut Setting> {
        std::iter::once(&mut self.settings).chain(&mut self.dispatches).flat_map(|it| &mut it.0)
    }

    /// Lets flags override the job. A flag for a dispatch goes to each one that has that setting,
    /// or else to all. `--bind` with the name of a shared buffer, or of its member, replaces that
    /// data.
    pub(super) fn overlay(&mut self, flags: Settings) {
        let mut for_job = Settings::default();
        for mut flag in flags.0 {
            let is_bound = self.dispatches.iter().any(|dispatch| dispatch.sets(&flag));
            let whole = flag.name.split_once('.').map(|(whole, _)| whole);
            let whole =
                whole.filter(|it| !is_bound && !it.starts_with(|c: char| c.is_ascii_digit()));
            let is_shared = |buffer: &Setting| {
                buffer.name == flag.name || buffer.name.split('.').next() == whole
            };
            if flag.key == Key::Bind && self.settings.all(Key::Buffers).any(is_shared) {
                flag.key = Key::Buffers;
            }
            if Key::OF_JOB.contains(&flag.key) {
                for_job.0.push(flag);
                continue;
            }
            let is_for_all = matches!(flag.key, Key::Define | Key::Dxc)
                || !self.dispatches.iter().any(|d| d.sets(&flag));
            for dispatch in self.dispatches.iter_mut().filter(|d| is_for_all || d.sets(&flag)) {
                dispatch.overlay(Settings(vec![flag.clone()]));
            }
        }
        self.settings.overlay(for_job);
    }
}
