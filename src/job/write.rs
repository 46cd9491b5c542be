//! A job as a TOML file.

use std::path::{Component, Path, PathBuf};

use toml::{Table, Value};
use vkrun::Result;

use super::{
    JobSpec,
    key::{Form, Key},
    read::VERSION,
    spec::{Setting, Settings},
    variables::escape,
};
use crate::job::{
    data::DataFile,
    error::{invalid, io_error},
    files,
};

impl JobSpec {
    /// Writes a job file that means the same from where it lies. Its variables must be filled in.
    pub fn save(&self, path: &Path) -> Result<()> {
        files::write(path, self.to_toml(path.parent().unwrap_or(path))?)
    }

    /// The text of a job file in `folder`.
    pub fn to_toml(&self, folder: &Path) -> Result<String> {
        let folder = real_folder(folder)?;
        let mut root = Table::from_iter([("version".to_owned(), VERSION.into())]);
        root.extend(section(&self.settings, Key::OF_JOB, &folder)?);
        let dispatches = self.dispatches.iter().map(|d| section(d, Key::OF_DISPATCH, &folder));
        root.insert("dispatch".to_owned(), dispatches.collect::<Result<Vec<_>>>()?.into());
        toml::to_string(&root).map_err(|cause| invalid!("the job has no TOML form: {cause}"))
    }
}

fn section(settings: &Settings, keys: &[Key], folder: &Path) -> Result<Table> {
    let mut section = Table::new();
    for &key in keys.iter().filter(|&&key| settings.one(key).is_some()) {
        let values = |name: &str| -> Result<Value> {
            let same = settings.all(key).filter(|setting| setting.name == name);
            let mut values: Vec<Value> = same
                .map(|setting| Ok(typed(written(setting, &relocate(setting, folder)?))))
                .collect::<Result<_>>()?;
            let is_single = values.len() == 1 && key.form() != Form::List;
            Ok(if is_single { values.remove(0) } else { values.into() })
        };
        let value = match key.form() {
            Form::One | Form::List => values("")?,
            Form::Table | Form::MultiTable => {
                let entries =
                    settings.all(key).map(|s| Ok((written(s, &s.name), values(&s.name)?)));
                entries.collect::<Result<Table>>()?.into()
            }
        };
        section.insert(key.name().to_owned(), value);
    }
    Ok(section)
}

/// In a job file, single braces hold an expression.
fn written(setting: &Setting, text: &str) -> String {
    if setting.is_unfilled { text.to_owned() } else { escape(text) }
}

/// A number or a truth value, if that reads back as the same text.
fn typed(text: String) -> Value {
    let candidates = [
        text.parse().ok().map(Value::Integer),
        text.parse().ok().map(Value::Float),
        text.parse().ok().map(Value::Boolean),
    ];
    candidates.into_iter().flatten().find(|value| value.to_string() == text).unwrap_or(text.into())
}

/// The setting's value, with its path relative to `folder`.
fn relocate(setting: &Setting, folder: &Path) -> Result<String> {
    use Key::*;
    match setting.key {
        Shader | Include => Ok(relative(&setting.path(), folder)?.display().to_string()),
        Buffers | Bind | Push | Uniform | Indirect | Save | Expect => {
            let file = setting.parse(|text| DataFile::parse(text, &setting.folder))?;
            let Some(mut file) = file else { return Ok(setting.value.clone()) };
            file.path = relative(&file.path, folder)?;
            Ok(file.to_string())
        }
        _ => Ok(setting.value.clone()),
    }
}

/// With links resolved where it exists, so that `..` leads where it seems to.
fn real_folder(folder: &Path) -> Result<PathBuf> {
    let folder = Path::new(".").join(folder);
    (folder.canonicalize().or_else(|_| std::path::absolute(&folder)))
        .map_err(|cause| io_error("find", &folder, &cause))
}

/// The way from `folder` to `path`. An absolute path stays as it is.
fn relative(path: &Path, folder: &Path) -> Result<PathBuf> {
    let path = match (path.parent(), path.file_name()) {
        _ if path.is_absolute() => return Ok(path.to_owned()),
        (Some(parent), Some(name)) => real_folder(parent)?.join(name),
        _ => real_folder(path)?,
    };
    let shared = path.components().zip(folder.components()).take_while(|(a, b)| a == b).count();
    if shared == 0 {
        // They are on different drives.
        return Ok(path);
    }
    let up = folder.components().skip(shared).map(|_| Component::ParentDir);
    let way: PathBuf = up.chain(path.components().skip(shared)).collect();
    Ok(if way.as_os_str().is_empty() { ".".into() } else { way })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::{Flags, Key::*};

    #[test]
    fn a_saved_job_has_its_variables_replaced_and_its_paths_moved() {
        let flags = [
            (Define, "W={W}"),
            (Define, "F=1.50"),
            (Include, "src"),
            (Bind, "0.1=src/x.npz:k"),
            (Bind, "y=zeros:f32:{W}"),
            (Push, "v=1,2"),
            (Threads, "{W}"),
            (Convert, "true"),
            (Save, "y=raw:f32:y.bin"),
            (Save, "y=y.npy"),
            (Print, "y"),
        ];
        let job = Flags::new(flags).unwrap().job(Path::new("a.comp")).unwrap();
        let job = job.filled(&crate::job::Variables::default().with("W", "64".into())).unwrap();
        let saved = job.to_toml(Path::new("src")).unwrap();
        let expected = r#"
            version = 1
            convert = true
            print = ["y"]
            save.y = ["raw:f32:../y.bin", "../y.npy"]
            [[dispatch]]
            shader = "../a.comp"
            include = ["."]
            threads = 64
            define = { W = 64, F = "1.50" }
            bind = { "0.1" = "x.npz:k", y = "zeros:f32:64" }
            push = { v = "1,2" }
        "#;
        assert_eq!(saved.parse::<Table>().unwrap(), expected.parse::<Table>().unwrap());
        let again = JobSpec::from_toml(&saved, Path::new("src/job.toml")).unwrap();
        assert_eq!(again.to_toml(Path::new("src")).unwrap(), saved);
    }
}
