//! Embedding a folder of shaders in a crate, from its build script.

mod variants;

use std::{
    collections::BTreeMap,
    fmt::Write,
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
    thread,
};

use spirv::Op;

use super::{
    frontend::CompileOptions,
    source::{Language, Source, SourceFile, read},
};
use crate::{
    error::{Error, Result, ensure, error},
    spirv::{
        binary,
        sections::{Section, Sections},
    },
};

/// Builds a folder of shaders into a crate, from its `build.rs`.
///
/// Each `.comp`, `.hlsl` and `.spvasm` file under the folder becomes one optimised shader, named
/// by its path without the extension, or one for each variant that it declares:
///
/// ```glsl
/// //! variant scale_{f32: T=float | i32: T=int} UNROLL=4
/// ```
///
/// [`refresh`](Self::refresh) writes the SPIR-V to the subfolder `spirv`, to be checked in. While
/// it matches the source, its includes and its defines, a build needs no compiler.
///
/// ```no_run
/// // build.rs
/// let shaders = vkrun::ShaderBuild::new("shaders");
/// if std::env::var_os("REFRESH_SHADERS").is_some() {
///     shaders.refresh()?;
/// }
/// shaders.embed(std::env::var_os("OUT_DIR").unwrap())?;
/// # Ok::<(), vkrun::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ShaderBuild {
    dir: PathBuf,
    include_dirs: Vec<PathBuf>,
    options: CompileOptions,
}

/// One shader to build.
struct BuildUnit {
    name: String,
    source: Arc<Source>,
    options: CompileOptions,
    checked_in: PathBuf,
}

impl ShaderBuild {
    /// A build of the shaders under `dir`, which is also the first folder for includes.
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        let dir = dir.into();
        let options = CompileOptions { optimize: true, ..CompileOptions::default() };
        Self { include_dirs: vec![dir.clone()], dir, options }
    }

    /// Defines a macro for every shader.
    #[must_use]
    pub fn define(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.options.defines.insert(name.into(), value.to_string());
        self
    }

    /// Adds a folder to search for includes.
    #[must_use]
    pub fn include_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.include_dirs.push(dir.into());
        self
    }

    /// Writes `shaders.rs` to Cargo's `OUT_DIR`, and tells Cargo, on standard output, which files
    /// to watch. Shaders whose checked-in SPIR-V is stale are compiled; that copy stays as it is.
    ///
    /// The file is an expression of type `&[(&str, &[u8])]`: names and SPIR-V, sorted by name.
    ///
    /// ```text
    /// static SHADERS: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/shaders.rs"));
    /// ```
    ///
    /// # Errors
    /// If a file cannot be read or written, or a stale shader does not compile.
    pub fn embed(&self, out_dir: impl AsRef<Path>) -> Result<()> {
        let out_dir = out_dir.as_ref();
        let units = self.units()?;
        let files = units.iter().flat_map(|unit| &unit.source.files);
        let outside = files.filter_map(|file| file.path.as_ref());
        let mut watched: Vec<_> = self.include_dirs.iter().chain(outside).collect();
        watched.sort();
        watched.dedup();
        watched.iter().for_each(|path| println!("cargo::rerun-if-changed={}", path.display()));

        let (mut table, mut stale) = (String::from("&[\n"), Vec::new());
        for unit in &units {
            // The table refers only to files in its own folder, because Cargo does not run a build
            // script again when the project is moved.
            let file = format!("spirv/{}.spv", unit.name);
            let path = out_dir.join(&file);
            if unit.is_at(&unit.checked_in) {
                write(&path, &read(&unit.checked_in)?)?;
            } else if !unit.is_at(&path) {
                stale.push((unit, path));
            }
            let _ = writeln!(table, "    ({:?}, include_bytes!({file:?})),", unit.name);
        }
        compile_all(&stale)?;
        write(&out_dir.join("shaders.rs"), (table + "]\n").as_bytes())
    }

    /// The checked-in files that [`refresh`](Self::refresh) would write or remove. A test can
    /// assert that there are none. It needs no compiler.
    ///
    /// # Errors
    /// If a source cannot be read, or declares its variants wrongly.
    pub fn stale(&self) -> Result<Vec<PathBuf>> {
        let units = self.units()?;
        let stale = units.iter().filter(|unit| !unit.is_at(&unit.checked_in));
        Ok(stale.map(|unit| unit.checked_in.clone()).chain(self.orphans(&units)?).collect())
    }

    /// Brings the checked-in SPIR-V up to date, and removes what no source gives any more.
    ///
    /// # Errors
    /// If a file cannot be read or written, or a shader does not compile.
    pub fn refresh(&self) -> Result<()> {
        let units = self.units()?;
        let stale = units.iter().filter(|unit| !unit.is_at(&unit.checked_in));
        compile_all(&stale.map(|unit| (unit, unit.checked_in.clone())).collect::<Vec<_>>())?;
        self.orphans(&units)?.iter().try_for_each(|path| {
            fs::remove_file(path).map_err(|cause| Error::io("remove", path, &cause))
        })
    }

    /// Sorted by name.
    fn units(&self) -> Result<Vec<BuildUnit>> {
        let mut units = BTreeMap::new();
        for path in files_under(&self.dir)? {
            let is_include = path.extension().is_some_and(|e| e.eq_ignore_ascii_case("glsl"));
            let Some(language @ (Language::Glsl | Language::Hlsl | Language::Assembly)) =
                Language::from_path(&path).filter(|_| !is_include)
            else {
                continue;
            };
            let file = SourceFile::from_bytes(&path, &read(&path)?)?;
            let stem = path.file_stem().unwrap_or_default().to_string_lossy();
            let variants = variants::read(&file, &stem, &self.options)?;
            let source = Arc::new(Source::new(language, file, &self.include_dirs, &self.options)?);
            let folders = path.strip_prefix(&self.dir).ok().and_then(Path::parent).into_iter();
            let folders: String =
                folders.flatten().map(|folder| format!("{}/", folder.display())).collect();
            for (name, options) in variants {
                let name = format!("{folders}{name}");
                let checked_in = self.dir.join(format!("spirv/{name}.spv"));
                let unit =
                    BuildUnit { name: name.clone(), source: source.clone(), options, checked_in };
                ensure!(
                    units.insert(name.clone(), unit).is_none(),
                    InvalidArgument,
                    "`{}` declares the shader `{name}`, whose name is taken",
                    path.display()
                );
            }
        }
        Ok(units.into_values().collect())
    }

    /// Only files with a stamp count, so SPIR-V from elsewhere is never removed.
    fn orphans(&self, units: &[BuildUnit]) -> Result<Vec<PathBuf>> {
        let dir = self.dir.join("spirv");
        let mut files = if dir.is_dir() { files_under(&dir)? } else { Vec::new() };
        files
            .retain(|path| units.iter().all(|u| u.checked_in != *path) && stamp_in(path).is_some());
        Ok(files)
    }
}

/// Each built file carries the hash of its source, so no list of them has to be kept.
const STAMP: &str = "vkrun source ";

impl BuildUnit {
    fn stamp(&self) -> String {
        format!("{STAMP}{:032x}", self.source.hash(&self.options))
    }

    fn is_at(&self, path: &Path) -> bool {
        stamp_in(path) == Some(self.stamp())
    }

    fn compile_to(&self, path: &Path) -> Result<()> {
        let compiled = self.source.compile(&self.options);
        let compiled = compiled.map_err(|e| e.context(format!("shader `{}`", self.name)))?;
        let mut module = Sections::new(&compiled.words)?;
        let stamp = binary::encode(Op::SourceExtension, &binary::encode_string(&self.stamp()));
        module[Section::Sources].extend(stamp);
        write(path, &binary::bytes(&module.words()))
    }
}

fn stamp_in(path: &Path) -> Option<String> {
    let module = Sections::new(&binary::words(&read(path).ok()?).ok()?).ok()?;
    let is_whole = module.iter(Section::Functions).last()?.op() == Some(Op::FunctionEnd);
    let notes = module.iter(Section::Sources).filter(|i| i.op() == Some(Op::SourceExtension));
    notes.map(|i| i.string(0).0).filter(|note| is_whole && note.starts_with(STAMP)).last()
}

fn compile_all(jobs: &[(&BuildUnit, PathBuf)]) -> Result<()> {
    let threads = thread::available_parallelism().map_or(1, usize::from).min(jobs.len());
    let share = |first| {
        let mut share = jobs.iter().skip(first).step_by(threads);
        share.try_for_each(|(unit, path)| unit.compile_to(path))
    };
    thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|first| scope.spawn(move || share(first))).collect();
        workers.into_iter().try_for_each(|worker| {
            worker.join().unwrap_or_else(|_| Err(error!(Compile, "the compiler panicked")))
        })
    })
}

/// Sorted. Links to folders are not followed.
fn files_under(dir: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(dir).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let mut files = Vec::new();
    for entry in entries.map_err(|cause| Error::io("list", dir, &cause))? {
        if entry.file_type().is_ok_and(|ty| ty.is_dir()) {
            files.extend(files_under(&entry.path())?);
        } else {
            files.push(entry.path());
        }
    }
    files.sort();
    Ok(files)
}

fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let made = path.parent().map_or(Ok(()), fs::create_dir_all);
    made.and_then(|()| fs::write(path, bytes)).map_err(|cause| Error::io("write", path, &cause))
}
