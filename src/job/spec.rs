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
#[derive(Clone, Debug, PartialEq)]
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
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Settings(pub Vec<Setting>);

impl Setting {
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

    pub fn named(&self, key: Key, name: &str) -> Option<&Setting> {
        self.all(key).find(|setting| setting.name == name)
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

    /// The same job, with every name and value passed through `map`.
    pub fn map_text(&self, map: impl FnMut(&str) -> Result<String>) -> Result<Self> {
        self.map_where(|_| true, map)
    }

    /// As [`map_text`](Self::map_text), for what came from the job file alone.
    pub fn map_file_text(&self, map: impl FnMut(&str) -> Result<String>) -> Result<Self> {
        self.map_where(|setting| !setting.is_flag, map)
    }

    fn map_where(
        &self,
        is_mapped: fn(&Setting) -> bool,
        mut map: impl FnMut(&str) -> Result<String>,
    ) -> Result<Self> {
        let mut job = self.clone();
        let sections = std::iter::once(&mut job.settings).chain(&mut job.dispatches);
        for setting in sections.flat_map(|settings| &mut settings.0).filter(|it| is_mapped(it)) {
            setting.name = setting.locate(map(&setting.name))?;
            setting.value = setting.parse(&mut map)?;
        }
        Ok(job)
    }

    /// Lets flags override the job. A flag for a dispatch goes to each one that has that setting,
    /// or else to all. `--bind` with the name of a shared buffer replaces that buffer.
    pub(super) fn overlay(&mut self, flags: Settings) {
        let mut for_job = Settings::default();
        for mut flag in flags.0 {
            if flag.key == Key::Bind && self.settings.named(Key::Buffers, &flag.name).is_some() {
                flag.key = Key::Buffers;
            }
            if Key::OF_JOB.contains(&flag.key) {
                for_job.0.push(flag);
                continue;
            }
            let is_for_all =
                flag.key == Key::Define || !self.dispatches.iter().any(|d| d.sets(&flag));
            for dispatch in self.dispatches.iter_mut().filter(|d| is_for_all || d.sets(&flag)) {
                dispatch.overlay(Settings(vec![flag.clone()]));
            }
        }
        self.settings.overlay(for_job);
    }
}
