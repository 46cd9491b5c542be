//! A job from a TOML file.

use std::path::Path;

use toml::{
    Spanned,
    de::{DeTable, DeValue},
};
use vkrun::{Error, Result};

use super::{
    JobSpec,
    key::{Form, Key},
    spec::{Setting, Settings},
};
use crate::job::{
    error::{invalid, require, suggest},
    files,
};

/// The newest version of the format. A file that states none is version 1.
pub(super) const VERSION: i64 = 1;
/// Parsing takes tens of bytes of memory for each byte.
const MAX_FILE_MIB: u64 = 4;
/// Limits a name's length, because each value in a table has a copy of the table's name.
pub(super) const MAX_NAME_BYTES: usize = 1024;
const MAX_DISPATCHES: usize = 10_000;
/// Names are looked up by linear search, which this limit keeps quick.
const MAX_VALUES_IN_SECTION: usize = 10_000;

type SpannedValue<'a> = Spanned<DeValue<'a>>;

impl JobSpec {
    /// Reads a job file. Paths in it are relative to its folder.
    pub fn from_file(path: &Path) -> Result<Self> {
        Self::from_toml(&files::read_text(path, MAX_FILE_MIB)?, path)
    }

    pub fn from_toml(text: &str, path: &Path) -> Result<Self> {
        let file = File { path, line_ends: text.match_indices('\n').map(|(at, _)| at).collect() };
        let root = DeTable::parse(text).map_err(|error| {
            let start = error.span().map_or(0, |span| span.start);
            // Text that is pasted from a web page has spaces that only look like spaces.
            let line = text.lines().nth(file.line(start) - 1).unwrap_or_default();
            let odd_space = line.chars().find(|c| c.is_whitespace() && !c.is_ascii());
            let hint = odd_space.map(|c| format!("; retype the space U+{:04X}", u32::from(c)));
            file.error(start, error.message().to_owned() + &hint.unwrap_or_default())
        })?;
        let root = root.get_ref();
        // The version is checked first, so that a newer file's new keys are not reported as typing
        // errors.
        if let Some(version) = root.get("version") {
            file.check_version(version)?;
        }
        let settings = file.section(root, Key::OF_JOB, &["version", "dispatch"])?;
        let dispatches = match root.get("dispatch").and_then(|list| list.get_ref().as_array()) {
            Some(array) => array.iter().collect(),
            None => Vec::from_iter(root.get("dispatch")),
        };
        let (name, count) = (path.display(), dispatches.len());
        require!(count > 0, "`{name}` has no [[dispatch]]");
        require!(
            count <= MAX_DISPATCHES,
            "`{name}` is above the limit of {MAX_DISPATCHES} dispatches"
        );
        let dispatches = dispatches.into_iter().map(|d| file.dispatch(d)).collect::<Result<_>>()?;
        Ok(Self { settings, dispatches, ..Self::empty(path) })
    }
}

struct File<'a> {
    path: &'a Path,
    line_ends: Vec<usize>,
}

impl File<'_> {
    fn line(&self, offset: usize) -> usize {
        self.line_ends.partition_point(|&end| end < offset) + 1
    }

    fn place(&self, offset: usize) -> String {
        format!("{}:{}", self.path.display(), self.line(offset))
    }

    fn error(&self, offset: usize, text: impl std::fmt::Display) -> Error {
        invalid!("{}: {text}", self.place(offset))
    }

    fn wrong_type(&self, value: &SpannedValue<'_>, name: &str, wanted: &str) -> Error {
        let found = value.get_ref().type_str();
        self.error(value.span().start, format!("`{name}` takes {wanted}, and has this {found}"))
    }

    fn check_version(&self, value: &SpannedValue<'_>) -> Result<()> {
        let version = self.text(value, "version")?;
        let place = self.place(value.span().start);
        require!(
            version == VERSION.to_string(),
            "{place}: the file has version {version}, and this vkrun reads version {VERSION}"
        );
        Ok(())
    }

    fn dispatch(&self, value: &SpannedValue<'_>) -> Result<Settings> {
        let table = value.get_ref().as_table();
        let table = table.ok_or_else(|| self.wrong_type(value, "dispatch", "tables"))?;
        let settings = self.section(table, Key::OF_DISPATCH, &[])?;
        match settings.one(Key::Shader) {
            Some(_) => Ok(settings),
            None => Err(self.error(value.span().start, "this dispatch has no `shader`")),
        }
    }

    /// The settings of `keys`. The caller reads the `others`.
    fn section(&self, table: &DeTable<'_>, keys: &[Key], others: &[&str]) -> Result<Settings> {
        let mut settings = Vec::new();
        for (name, value) in table {
            let (start, name) = (name.span().start, name.get_ref().as_ref());
            let find = |keys: &[Key]| keys.iter().copied().find(|key| key.name() == name);
            let advice = match find(keys) {
                Some(key) => {
                    self.read(key, "", value, &mut settings)?;
                    continue;
                }
                None if others.contains(&name) => continue,
                None if find(Key::OF_DISPATCH).is_some() => "it belongs under [[dispatch]]".into(),
                None if find(Key::OF_JOB).is_some() || name == "version" => {
                    "it belongs at the top of the file, above every [section]".into()
                }
                None => {
                    let names = keys.iter().map(|key| key.name()).chain(others.iter().copied());
                    suggest(name, "keys", names)
                }
            };
            return Err(self.error(start, format!("unknown key `{name}`; {advice}")));
        }
        Settings(settings).checked()
    }

    /// Adds the settings in `value`. `name` is the way to it from the key, through tables.
    fn read(
        &self,
        key: Key,
        name: &str,
        value: &SpannedValue<'_>,
        into: &mut Vec<Setting>,
    ) -> Result<()> {
        let is_name =
            |item: &SpannedValue<'_>| item.get_ref().as_str().is_some_and(|it| !it.contains(','));
        let has_names = matches!(key.form(), Form::Table | Form::MultiTable);
        require!(
            name.len() <= MAX_NAME_BYTES,
            "{}: a name is above the limit of {MAX_NAME_BYTES} bytes",
            self.place(value.span().start)
        );
        match value.get_ref() {
            // TOML reads `0.1 = …` and `light.x = …` as tables in tables.
            DeValue::Table(table) if has_names => table.iter().try_for_each(|(part, value)| {
                let dot = if name.is_empty() { "" } else { "." };
                self.read(key, &format!("{name}{dot}{}", part.get_ref()), value, into)
            }),
            _ if has_names && name.is_empty() => {
                Err(self.wrong_type(value, key.name(), "a table of names and values"))
            }
            DeValue::Array(items) if key == Key::Bind => {
                let mut items = items.iter().enumerate();
                items.try_for_each(|(i, item)| self.read(key, &format!("{name}[{i}]"), item, into))
            }
            // A list of names is one pair.
            DeValue::Array(items)
                if key == Key::Swap && items.iter().all(is_name) && !items.is_empty() =>
            {
                self.add(key, name, value, into)
            }
            DeValue::Array(items) if matches!(key.form(), Form::List | Form::MultiTable) => {
                items.iter().try_for_each(|item| self.read(key, name, item, into))
            }
            _ => self.add(key, name, value, into),
        }
    }

    fn add(
        &self,
        key: Key,
        name: &str,
        value: &SpannedValue<'_>,
        into: &mut Vec<Setting>,
    ) -> Result<()> {
        let place = self.place(value.span().start);
        require!(
            into.len() < MAX_VALUES_IN_SECTION,
            "{place}: the section is above the limit of {MAX_VALUES_IN_SECTION} values"
        );
        let folder = self.path.parent().unwrap_or(self.path).to_owned();
        into.push(Setting {
            place,
            folder,
            ..Setting::new(key, name, self.text(value, key.name())?)
        });
        Ok(())
    }

    /// The value as it would be typed after a flag.
    fn text(&self, value: &SpannedValue<'_>, name: &str) -> Result<String> {
        match value.get_ref() {
            DeValue::String(text) => Ok(text.to_string()),
            DeValue::Boolean(value) => Ok(value.to_string()),
            DeValue::Float(number) => Ok(number.as_str().to_owned()),
            DeValue::Integer(number) => i128::from_str_radix(number.as_str(), number.radix())
                .map(|number| number.to_string())
                .map_err(|cause| self.error(value.span().start, cause)),
            DeValue::Array(items) => {
                let texts: Result<Vec<_>> = items.iter().map(|i| self.text(i, name)).collect();
                Ok(texts?.join(","))
            }
            _ => Err(self.wrong_type(value, name, "text or numbers")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(text: &str) -> String {
        JobSpec::from_toml(text, Path::new("j.toml")).unwrap_err().to_string()
    }

    #[test]
    fn errors_give_the_line_and_the_cure() {
        let job =
            |line: &str| error(&format!("[[dispatch]]\r\nshader = 'a'\r\ngroups = 1\r\n{line}"));
        assert_eq!(job("bnid = {}"), "j.toml:4: unknown key `bnid`; did you mean `bind`?");
        assert!(job("seed = 1").starts_with("j.toml:4: unknown key `seed`; it belongs at the top"));
        assert!(job("threads = 1").starts_with("j.toml:4: give only one of `threads`"));
        assert!(job("push = 1").starts_with("j.toml:4: `push` takes a table of names"));
        assert!(job("push = {").starts_with("j.toml:4: "));
        assert!(job("repeat =\u{a0}2").ends_with("; retype the space U+00A0"));
        assert_eq!(job("[[dispatch]]"), "j.toml:4: this dispatch has no `shader`");
        assert_eq!(
            error("shader = 'a'"),
            "j.toml:1: unknown key `shader`; it belongs under [[dispatch]]"
        );
        assert_eq!(error(""), "`j.toml` has no [[dispatch]]");
    }

    #[test]
    fn a_newer_version_is_refused_before_its_keys() {
        assert_eq!(
            error("novelty = 1\nversion = 2"),
            "j.toml:2: the file has version 2, and this vkrun reads version 1"
        );
    }
}
