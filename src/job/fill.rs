//! Putting the values of variables into a job.
//!
//! A variable gets its value from a sweep, from `--set`, or from `[variables]`, in that order.
//! `round` gets one only when the job is loaded, so the settings that depend on it stay unfilled.

use std::{collections::HashSet, path::Path};

use vkrun::Result;

use super::{
    JobSpec,
    error::{invalid, require, suggest},
    expression::is_name,
    key::Key,
    spec::{Setting, Settings},
    variables::{Variables, escape, used_in},
};

pub(super) const ROUND: &str = "round";
/// Variables are looked up by linear search, which this limit keeps quick.
const MAX_DEFINITIONS: usize = 128;
/// A few bytes of a file can stand for a long value, in each of many rounds.
const MAX_FILLED_MIB: usize = 128;
/// What a setting counts for besides its name and its value.
const SETTING_BYTES: usize = 16;

/// The bytes of some settings, with their variables filled in.
#[derive(Clone, Copy, Default)]
pub(super) struct FilledSize(usize);

impl FilledSize {
    pub fn of<'a>(settings: impl IntoIterator<Item = &'a Setting>) -> Self {
        Self(settings.into_iter().map(|it| SETTING_BYTES + it.name.len() + it.value.len()).sum())
    }

    pub fn add(&mut self, more: Self) -> Result<()> {
        self.0 += more.0;
        require!(
            self.0 <= MAX_FILLED_MIB << 20,
            "with its variables and rounds filled in, the job is above the limit of \
             {MAX_FILLED_MIB} MiB"
        );
        Ok(())
    }
}

impl Setting {
    fn used_variables(&self) -> Result<Vec<String>> {
        self.locate(
            used_in(&self.name).and_then(|names| Ok([names, used_in(&self.value)?].concat())),
        )
    }

    fn fill(&mut self, variables: &Variables) -> Result<()> {
        (self.name, self.value) =
            (self.locate(variables.fill(&self.name))?, self.parse(|it| variables.fill(it))?);
        self.is_unfilled = false;
        Ok(())
    }
}

impl JobSpec {
    /// The name and the text of each variable that `--set` or the file defines.
    pub(super) fn definitions(&self) -> Result<Vec<(&str, &str)>> {
        let settings = Vec::from_iter(self.settings.all(Key::Variables));
        require!(
            settings.len() <= MAX_DEFINITIONS,
            "the job is above the limit of {MAX_DEFINITIONS} variables"
        );
        for Setting { name, place, .. } in &settings {
            require!(is_name(name), "{place}: `{name}` is not a name for a variable");
            require!(name != ROUND, "{place}: `{ROUND}` counts the rounds, and cannot be set");
        }
        Ok(settings.iter().map(|it| (&*it.name, &*it.value)).collect())
    }

    /// The names that `--set` gives values to.
    pub(super) fn assigned(&self) -> impl Iterator<Item = &String> {
        self.settings.all(Key::Variables).filter(|it| it.is_flag).map(|it| &it.name)
    }

    pub(super) fn used_variables(&self) -> Result<Vec<String>> {
        let all = self.all_settings().map(Setting::used_variables);
        Ok(all.collect::<Result<Vec<_>>>()?.concat())
    }

    /// `given`, and the job's own variables for the names that it lacks.
    pub fn variables(&self, given: &Variables) -> Result<Variables> {
        given.with_defaults(&self.definitions()?)
    }

    /// The job with its variables filled in.
    pub fn filled(&self, given: &Variables) -> Result<Self> {
        let variables = self.variables(given)?;
        let in_a_round = self.variables(&variables.with(ROUND, "0".into()))?;
        let mut job = self.clone();
        job.settings.0.retain(|it| it.key != Key::Variables || !variables.has(&it.name));
        let mut size = FilledSize::default();
        for setting in job.all_settings_mut() {
            let mut missing = setting.used_variables()?;
            missing.retain(|name| !variables.has(name));
            if let Some(name) = missing.iter().find(|name| !in_a_round.has(name)) {
                return setting.locate(Err(self.no_value(setting, name, &in_a_round)));
            }
            if missing.is_empty() {
                setting.fill(&variables)?;
                size.add(FilledSize::of([&*setting]))?;
                continue;
            }
            let is_of_round =
                setting.key == Key::Variables || Key::OF_DISPATCH.contains(&setting.key);
            require!(
                is_of_round && setting.key != Key::Once,
                "{}: `{}` cannot change from round to round",
                setting.place,
                setting.key.name()
            );
            setting.is_unfilled = true;
        }
        let needed = job.all_settings().filter(|it| it.is_unfilled).map(Setting::used_variables);
        let needed = needed.collect::<Result<Vec<_>>>()?.concat();
        let values = variables.pairs().iter().filter(|(name, _)| needed.contains(name));
        job.settings
            .0
            .splice(..0, values.map(|(name, value)| Setting::new(Key::Variables, name, value)));
        Ok(job)
    }

    fn no_value(&self, setting: &Setting, name: &str, known: &Variables) -> vkrun::Error {
        if self.settings.all(Key::Variables).any(|it| it.name == name) {
            return invalid!("`{name}` depends on itself, or on a variable that has no value");
        }
        let advice = suggest(name, "variables", known.pairs().iter().map(|(name, _)| name));
        invalid!(
            "`{}` has a variable; set it with --sweep in `vkrun bench`, or with `--set {name}=VALUE`; {advice}",
            setting.value
        )
    }

    /// The job and its reference, for a command that has no sweep. `other_texts` are the arguments
    /// outside the job that may use variables. Braces in flags are plain text, unless the job has
    /// variables or rounds.
    pub fn filled_for_one_run(
        mut self,
        reference: Option<&Path>,
        other_texts: &mut [String],
    ) -> Result<(Self, Option<Self>)> {
        if self.settings.one(Key::Variables).or(self.settings.one(Key::Rounds)).is_none() {
            for flag in self.all_settings_mut().filter(|it| it.is_flag) {
                (flag.name, flag.value) = (escape(&flag.name), escape(&flag.value));
            }
        }
        let reference = reference.map(Self::from_file).transpose()?;
        let variables = self.variables(&Variables::default())?;
        let mut used = self.used_variables()?;
        used.extend(reference.as_ref().map(Self::used_variables).transpose()?.unwrap_or_default());
        for text in other_texts {
            used.extend(used_in(text)?);
            *text = variables.fill(text)?;
        }
        let filled =
            (self.filled(&variables)?, reference.map(|it| it.filled(&variables)).transpose()?);
        self.check_assignments_are_used(&used).map(|()| filled)
    }

    /// A `--set` that changes nothing is most likely a typing error.
    pub(super) fn check_assignments_are_used(&self, used: &[String]) -> Result<()> {
        let used: HashSet<&String> = used.iter().collect();
        let Some(idle) = self.assigned().find(|name| !used.contains(name)) else { return Ok(()) };
        let mut used = Vec::from_iter(used);
        used.sort();
        Err(invalid!(
            "nothing uses the variable `{idle}` of --set; write {{{idle}}} in an argument; {}",
            suggest(idle, "variables in use", used)
        ))
    }

    /// The settings of a dispatch of a filled job, in one round.
    pub(super) fn in_round(&self, dispatch: &Settings, round: u32) -> Result<Settings> {
        let all = || self.settings.all(Key::Variables);
        let values =
            all().filter(|it| !it.is_unfilled).map(|it| (it.name.clone(), it.value.clone()));
        let waiting =
            Vec::from_iter(all().filter(|it| it.is_unfilled).map(|it| (&*it.name, &*it.value)));
        let variables =
            Variables::from_iter(values).with(ROUND, round.to_string()).with_defaults(&waiting)?;
        let mut settings = dispatch.clone();
        let mut size = FilledSize::default();
        for setting in settings.0.iter_mut().filter(|it| it.is_unfilled) {
            setting.fill(&variables)?;
            size.add(FilledSize::of([&*setting]))?;
        }
        Ok(settings)
    }
}
