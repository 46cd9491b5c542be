//! Settings as a command line gives them.

use std::path::Path;

use vkrun::Result;

use super::{
    JobSpec,
    error::invalid,
    files::has_extension,
    key::{Form, Key},
    spec::{Setting, Settings},
};

/// The arguments of a shader, or changes to a job file.
#[derive(Clone, Debug)]
pub struct Flags(Settings);

impl Flags {
    /// Each text is the argument of its key's flag, such as `x=zeros:f32:4` for [`Key::Bind`].
    pub fn new<'a>(flags: impl IntoIterator<Item = (Key, &'a str)>) -> Result<Self> {
        let settings = flags.into_iter().map(|(key, text)| setting(key, text));
        Settings(settings.collect::<Result<_>>()?).checked().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.0.is_empty()
    }

    /// The job that they describe, for this shader or job file.
    pub fn job(self, target: &Path) -> Result<JobSpec> {
        let mut job = if has_extension(target, "toml") {
            JobSpec::from_file(target)?
        } else {
            JobSpec { dispatches: vec![Settings(vec![shader(target)?])], ..JobSpec::empty(target) }
        };
        job.overlay(self.0);
        Ok(job)
    }

    /// A job of this shader alone, whose variables are filled in.
    pub fn shader_job(self, path: &Path) -> Result<JobSpec> {
        shader(path)?;
        self.job(path)?.filled_for_one_run(None, &mut []).map(|(job, _)| job)
    }
}

fn setting(key: Key, text: &str) -> Result<Setting> {
    let flag = key.flag();
    let (name, value) = match (key.form(), text.split_once('=')) {
        (Form::One | Form::List, _) => ("", text),
        (_, Some((name, value))) if !name.is_empty() => (name.trim(), value),
        (_, None) if key == Key::Define => (text, "1"),
        _ => return Err(invalid!("{flag} takes NAME=VALUE, and was given `{text}`")),
    };
    let place = format!("{flag} {name}").trim_end().to_owned();
    Ok(Setting { place, is_flag: true, ..Setting::new(key, name, value) })
}

fn shader(path: &Path) -> Result<Setting> {
    let others = [("toml", "run"), ("amber", "test"), ("json", "compare")];
    if let Some((_, command)) = others.iter().find(|other| has_extension(path, other.0)) {
        return Err(invalid!("`{}` is no shader; `vkrun {command}` takes it", path.display()));
    }
    let text = path.to_str().ok_or_else(|| invalid!("the path {path:?} is not UTF-8"))?;
    Ok(Setting { place: String::new(), ..setting(Key::Shader, text)? })
}
