//! Sources for the compilers that look up includes and imports themselves.
//!
//! Every file that the text may refer to is read first, whatever conditions surround the reference.
//! The compiler then runs on a temporary copy of just those files, laid out as the originals are.
//! It can therefore read nothing that the cache's key lacks.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsString,
    fs, io,
    path::{Component, Path, PathBuf},
    process::{Command, Output},
    sync::OnceLock,
};

use super::{
    Compiled,
    child::{self, LIMITS},
    includes::without_comments,
};
use crate::{
    error::{Bytes, Error, Result, SourceLocation, ensure, error},
    shader::source::{Language, Source, SourceFile, read},
    spirv::{
        binary::{self, MAX_BYTES},
        fixup::debug_info,
        sections::Sections,
    },
    temp_file::TempFile,
};

const MAX_FILES: usize = 10_000;
const MAX_LOG_LINES: usize = 60;

/// Reads the files that `main` refers to, and those that they do. `imports` gives the relative
/// paths that some code may mean by anything other than `#include`.
pub(super) fn read_all(
    language: Language,
    main: SourceFile,
    include_dirs: &[PathBuf],
    imports: fn(&str) -> Vec<String>,
) -> Result<Source> {
    let mut source = Source::of_one_file(language, main);
    source.search_dirs = include_dirs.iter().map(|dir| absolute(dir)).collect::<Result<_>>()?;
    let mut seen = HashSet::from([location(&source.files[0], language)?]);
    let main_folder = folder_of(&source.files[0]);
    let mut next = 0;
    while let Some(file) = source.files.get(next) {
        next += 1;
        let (code, own_folder) = (without_comments(&file.text), folder_of(file));
        let folders = [&own_folder, &main_folder].into_iter().flatten().chain(include_dirs);
        let targets = [includes(&code), imports(&code)].concat();
        for (rank, folder) in folders.enumerate() {
            for target in &targets {
                let path = folder.join(target);
                if !path.is_file() || !seen.insert(absolute(&path)?) {
                    continue;
                }
                let mut file = SourceFile::from_bytes(&path, &read(&path)?)?;
                file.path = Some(absolute(&path)?);
                source.text += &format!("\0{next} {rank} {target}\0{}", file.text);
                source.files.push(file);
                ensure!(
                    source.text.len() <= MAX_BYTES && source.files.len() <= MAX_FILES,
                    InvalidShader,
                    "`{}` comes to more than {} or {MAX_FILES} files",
                    source.files[0].name,
                    Bytes(MAX_BYTES as u64)
                );
            }
        }
    }
    if let Some(path) = &mut source.files[0].path {
        *path = absolute(path)?;
    }
    Ok(source)
}

/// As the user would write it.
fn folder_of(file: &SourceFile) -> Option<PathBuf> {
    file.path.as_ref().and(Path::new(&file.name).parent()).map(Path::to_owned)
}

fn includes(code: &str) -> Vec<String> {
    let target = |line: &str| {
        let rest = line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("include")?;
        Some(rest.split(['"', '<', '>']).nth(1)?.to_owned())
    };
    code.lines().filter_map(target).collect()
}

/// With `..` folded away, which is what it does in the copy, where there are no links.
fn absolute(path: &Path) -> Result<PathBuf> {
    let whole = std::path::absolute(Path::new(".").join(path));
    let mut folded = PathBuf::new();
    for part in whole.map_err(|cause| Error::io("find", path, &cause))?.components() {
        match part {
            Component::ParentDir => _ = folded.pop(),
            _ => folded.push(part),
        }
    }
    Ok(folded)
}

/// Text that came from no file is put at the root.
fn location(file: &SourceFile, language: Language) -> Result<PathBuf> {
    file.path.as_deref().map_or_else(|| Ok(format!("/main.{}", language.name()).into()), absolute)
}

/// A compiler that is a program on the `PATH`.
pub(super) struct Program {
    pub name: &'static str,
    pub version_flag: &'static str,
    /// How to get it.
    pub cure: &'static str,
    pub version: OnceLock<String>,
}

impl Program {
    pub(super) fn version(&'static self) -> Result<&'static str> {
        if let Some(known) = self.version.get() {
            return Ok(known);
        }
        let output = self.run(Command::new(self.name).arg(self.version_flag))?;
        Ok(self.version.get_or_init(|| log_of(&output)))
    }

    /// Compiles a copy of the source. `arguments` are followed by the path of the output, and then
    /// by the folders and the main file.
    pub(super) fn compile(
        &self,
        source: &Source,
        arguments: Vec<String>,
        keeps_debug_info: bool,
    ) -> Result<Compiled> {
        let copy = TreeCopy::new(source)?;
        let spirv = copy.root.join("output.spv");
        let mut command = Command::new(self.name);
        command.args(arguments).arg(&spirv).current_dir(&copy.root);
        for dir in &source.search_dirs {
            command.args([OsString::from("-I"), copy.path_of(dir).into()]);
        }
        let output = self.run(command.arg(&copy.files[0]))?;
        let log = copy.with_real_names(&log_of(&output), source);
        ensure!(
            output.status.code().is_some(),
            NoCompiler,
            "`{}` crashed ({}); try a newer one. {log}",
            self.name,
            output.status
        );
        if !output.status.success() {
            return Err(compile_error(&log, source));
        }
        let words = binary::words(&read(&spirv)?);
        let mut module = Sections::new(&words.map_err(|e| e.context(self.name))?)?;
        if keeps_debug_info {
            let names = copy.files.iter().map(|path| path.display().to_string());
            let files = source.files.iter().map(|it| (&*it.name, &*it.text));
            debug_info::name_files(&mut module, &HashMap::from_iter(names.zip(files)));
        } else {
            debug_info::strip(&mut module);
        }
        let warnings = Vec::from_iter(Some(log).filter(|log| !log.is_empty()));
        Ok(Compiled { words: module.words(), warnings })
    }

    fn run(&self, command: &mut Command) -> Result<Output> {
        let Self { name, cure, .. } = self;
        child::run(command, "", LIMITS).map_err(|cause| match cause.kind() {
            io::ErrorKind::TimedOut => {
                error!(Compile, "`{name}` did not finish in {} s", LIMITS.time.as_secs())
            }
            _ => error!(NoCompiler, "cannot run `{name}`: {cause}; {cure}"),
        })
    }
}

fn log_of(output: &Output) -> String {
    let both = [&*output.stdout, &output.stderr].concat();
    Vec::from_iter(String::from_utf8_lossy(&both).trim().lines().take(MAX_LOG_LINES)).join("\n")
}

/// The error is at the first `FILE:LINE` or `FILE(LINE)` from the first line that tells of one.
fn compile_error(log: &str, source: &Source) -> Error {
    let place_in = |line: &str| {
        let places = source.files.iter().filter_map(|file| {
            let (before, after) = line.split_once(&file.name)?;
            let digits =
                after.strip_prefix([':', '('])?.split(|c: char| !c.is_ascii_digit()).next()?;
            Some((before.len(), SourceLocation::new(&*file.name, digits.parse().ok()?)))
        });
        places.min_by_key(|(start, _)| *start).map(|(_, place)| place)
    };
    let is_error = |line: &str| {
        line.starts_with("error") || line.contains(": error") || line.contains("fatal error")
    };
    match log.lines().skip_while(|line| !is_error(line)).find_map(place_in) {
        Some(place) if log.starts_with(&place.to_string()) => error!(Compile, "{log}").at(place),
        Some(place) => error!(Compile, "{place}: {log}").at(place),
        None => error!(Compile, "`{}` does not compile: {log}", source.files[0].name),
    }
}

/// The source's files in a temporary folder, each at its own absolute path below that.
struct TreeCopy {
    root: PathBuf,
    files: Vec<PathBuf>,
    _folder: TempFile,
}

impl TreeCopy {
    fn new(source: &Source) -> Result<Self> {
        let failed = |cause| Error::io("copy the shader to", &std::env::temp_dir(), &cause);
        let folder = TempFile::new_folder().map_err(failed)?;
        // The compilers resolve links in the names that they report.
        let root = if cfg!(unix) {
            folder.path().canonicalize().map_err(failed)?
        } else {
            folder.path().into()
        };
        let mut copy = Self { root, files: Vec::new(), _folder: folder };
        for file in &source.files {
            let path = copy.path_of(&location(file, source.language)?);
            path.parent().map_or(Ok(()), fs::create_dir_all).map_err(failed)?;
            fs::write(&path, &file.text).map_err(failed)?;
            copy.files.push(path);
        }
        Ok(copy)
    }

    fn path_of(&self, original: &Path) -> PathBuf {
        let names = original.components().filter(|it| matches!(it, Component::Normal(_)));
        self.root.join("files").join(PathBuf::from_iter(names))
    }

    /// The compilers name a file by its whole path, or by that from their working folder.
    fn with_real_names(&self, log: &str, source: &Source) -> String {
        let mut log = log.to_owned();
        for (path, file) in self.files.iter().zip(&source.files) {
            for form in [path, path.strip_prefix(&self.root).unwrap_or(path)] {
                log = log.replace(&form.display().to_string(), &file.name);
            }
        }
        log
    }
}
