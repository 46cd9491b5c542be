//! Expands `#include` before the compiler sees the text.
//!
//! That way `glslc` and shaderc find the same files under the same limits, and a source can be
//! hashed without a compiler. Conditions such as `#if` are left to the compiler. Every include is
//! put in place, and one that cannot be read becomes an `#error`, which matters only if the
//! compiler reaches it. `#line` directives keep the file and the number of each line.
//! glslang does not implement `#pragma once`, so that becomes an include guard.

use std::{
    collections::HashMap,
    fmt::Write,
    path::{Path, PathBuf},
    rc::Rc,
};

use crate::{
    error::{Bytes, Result, ensure},
    shader::source::{Language, Source, SourceFile, read},
    spirv::binary::MAX_BYTES,
};

const MAX_DEPTH: usize = 64;
const MAX_INCLUDES: usize = 10_000;

/// The name by which the compiler knows a file. A real name might contain quotes or line breaks.
pub(super) fn label(file: usize) -> String {
    if file == 0 { "<stdin>".to_owned() } else { format!("<include{file}>") }
}

/// Puts the includes in place. The source's files are in the order of their labels.
pub(super) fn expand(language: Language, main: SourceFile, dirs: &[PathBuf]) -> Result<Source> {
    let mut expander = Expander {
        dirs,
        files: vec![main],
        by_path: HashMap::new(),
        guards: Vec::new(),
        includes: 0,
        bytes: 0,
        text: String::new(),
    };
    expander.file(0, 0)?;
    Ok(Source { language, files: expander.files, text: expander.text, search_dirs: Vec::new() })
}

struct Expander<'a> {
    dirs: &'a [PathBuf],
    files: Vec<SourceFile>,
    by_path: HashMap<PathBuf, IncludedFile>,
    /// The include guards that are certain to be defined at this point. Their files are skipped, so
    /// that headers which include one another are not expanded over and over.
    guards: Vec<Rc<str>>,
    includes: usize,
    bytes: usize,
    text: String,
}

/// A file that has been read for an `#include`.
#[derive(Clone)]
struct IncludedFile {
    file: usize,
    /// A macro that is defined once the file has been included, and that then leaves all of it out.
    guard: Option<Rc<str>>,
    has_pragma_once: bool,
}

impl IncludedFile {
    fn new(file: usize, text: &str) -> Self {
        let (mut depth, mut has_pragma_once, mut is_unconditional) = (0usize, false, false);
        for line in lines(text) {
            match line.directive() {
                Some(("if" | "ifdef" | "ifndef", _)) => depth += 1,
                Some(("endif", _)) => depth = depth.saturating_sub(1),
                Some(("pragma", "once")) => {
                    has_pragma_once = true;
                    is_unconditional |= depth == 0;
                }
                _ => {}
            }
        }
        let guard = if is_unconditional { Some(once_macro(file).into()) } else { guard(text) };
        Self { file, guard, has_pragma_once }
    }
}

/// The macro that stands for a file's `#pragma once`.
fn once_macro(file: usize) -> String {
    format!("VKRUN_INCLUDED_{file}")
}

/// An open `#if`: the numbers of known guards and of includes at its start.
#[derive(Clone, Copy)]
struct Condition {
    guards: usize,
    includes: usize,
}

impl Expander<'_> {
    /// Adds to the text that is held, and checks the limits.
    fn count(&mut self, bytes: usize) -> Result<()> {
        self.bytes += bytes;
        ensure!(
            self.bytes <= MAX_BYTES && self.includes <= MAX_INCLUDES,
            InvalidShader,
            "`{}` comes to more than {} or {MAX_INCLUDES} includes; check for files that include \
             one another without guards",
            self.files[0].name,
            Bytes(MAX_BYTES as u64)
        );
        Ok(())
    }

    fn file(&mut self, file: usize, depth: usize) -> Result<()> {
        let text = self.files[file].text.clone();
        self.count(text.len())?;
        let is_guarded = guard(&text).is_some();
        let mut open: Vec<Condition> = Vec::new();
        for (index, line) in lines(&text).enumerate() {
            let mut moved = false;
            match line.directive() {
                Some(("include", target)) => {
                    self.text += if line.starts_in_comment { "*/\n" } else { "" };
                    self.include(file, index + 1, target, depth)?;
                    self.mark(file, index + 1);
                    self.text += if line.ends_in_comment { "/*\n" } else { "\n" };
                    continue;
                }
                Some(("pragma", "once")) => {
                    self.text += if line.starts_in_comment { "*/" } else { "" };
                    let _ = write!(self.text, "#define {}", once_macro(file));
                    self.text += if line.ends_in_comment { " /*\n" } else { "\n" };
                    continue;
                }
                Some(("if" | "ifdef" | "ifndef", _)) => {
                    open.push(Condition { guards: self.guards.len(), includes: self.includes });
                }
                Some((word @ ("elif" | "else" | "endif"), _)) => {
                    let condition = if word == "endif" { open.pop() } else { open.last().copied() };
                    if let Some(condition) = condition {
                        if !(is_guarded && open.is_empty()) {
                            self.guards.truncate(condition.guards);
                        }
                        // The compiler ignores `#line` in a branch that it skips.
                        moved = condition.includes != self.includes && !line.ends_in_comment;
                    }
                }
                Some(("undef", name)) => {
                    let undefined = self.guards.iter_mut().filter(|guard| &***guard == name);
                    undefined.for_each(|guard| *guard = "".into());
                }
                _ => {}
            }
            self.text += line.text;
            self.text += "\n";
            if moved {
                self.mark(file, index + 2);
            }
        }
        Ok(())
    }

    /// Says where the next line comes from.
    fn mark(&mut self, file: usize, line: usize) {
        let _ = writeln!(self.text, "#line {line} \"{}\"", label(file));
    }

    fn include(&mut self, from: usize, line: usize, target: &str, depth: usize) -> Result<()> {
        self.includes += 1;
        self.count(0)?;
        let problem = match self.find(from, target) {
            Ok(path) => {
                let known = self.files.len();
                let IncludedFile { file, guard, has_pragma_once } = self.load(&path)?;
                let is_guarded = guard.as_ref().is_some_and(|guard| self.guards.contains(guard));
                if !is_guarded && depth < MAX_DEPTH {
                    self.guards.extend(guard);
                    if has_pragma_once {
                        let _ = writeln!(self.text, "#ifndef {}", once_macro(file));
                    }
                    self.mark(file, 1);
                    self.file(file, depth + 1)?;
                    self.text += if has_pragma_once { "#endif\n" } else { "" };
                    return Ok(());
                }
                // A file that was read and is then skipped still takes memory, so it counts too.
                self.count(self.files.get(known).map_or(0, |new| new.text.len()))?;
                if is_guarded {
                    return Ok(());
                }
                format!("includes nest more than {MAX_DEPTH} deep")
            }
            Err(problem) => problem,
        };
        self.mark(from, line);
        let _ = writeln!(self.text, "#error \"{}\"", problem.replace(['"', '\\'], "/"));
        Ok(())
    }

    /// `"name"` is looked for beside the including file first, `<name>` only in the folders.
    fn find(&self, from: usize, target: &str) -> Result<PathBuf, String> {
        let between = |open, close| target.strip_prefix(open)?.strip_suffix(close);
        let (name, beside) = match (between('"', '"'), between('<', '>')) {
            (Some(name), _) => (name, self.files[from].path.as_deref().and_then(Path::parent)),
            (_, Some(name)) => (name, None),
            _ => return Err("an include needs a name in quotes or angle brackets".to_owned()),
        };
        let dirs = beside.into_iter().chain(self.dirs.iter().map(PathBuf::as_path));
        let mut paths = dirs
            .map(|dir| dir.join(name))
            .chain([name.into()].into_iter().filter(|path: &PathBuf| path.is_absolute()));
        paths
            .find(|path| path.is_file())
            .ok_or_else(|| format!("cannot find `{name}` beside the file or in an include folder"))
    }

    fn load(&mut self, path: &Path) -> Result<IncludedFile> {
        let key = path.canonicalize().unwrap_or_else(|_| path.into());
        if let Some(known) = self.by_path.get(&key) {
            return Ok(known.clone());
        }
        let file = SourceFile::from_bytes(path, &read(path)?)?;
        let header = IncludedFile::new(self.files.len(), &file.text);
        self.files.push(file);
        self.by_path.insert(key, header.clone());
        Ok(header)
    }
}

/// The number in the first `#version` line.
pub(super) fn version(text: &str) -> Option<u32> {
    lines(text).find_map(|line| match line.directive()? {
        ("version", rest) => rest.split_whitespace().next()?.parse().ok(),
        _ => None,
    })
}

pub(super) fn without_comments(text: &str) -> String {
    lines(text).map(|line| line.code + "\n").collect()
}

/// The macro of an `#ifndef X`, `#define X`, …, `#endif` that holds the whole file.
fn guard(text: &str) -> Option<Rc<str>> {
    let mut code = lines(text).filter(|line| !line.code.trim().is_empty());
    let (first, second) = (code.next()?, code.next()?);
    let (("ifndef", name), ("define", defined)) = (first.directive()?, second.directive()?) else {
        return None;
    };
    let mut depth = 1usize;
    for line in code {
        depth = match line.directive() {
            _ if depth == 0 => return None,
            Some(("if" | "ifdef" | "ifndef", _)) => depth + 1,
            Some(("elif" | "else", _)) if depth == 1 => return None,
            Some(("endif", _)) => depth - 1,
            _ => depth,
        };
    }
    (depth == 0 && defined.split_whitespace().next() == Some(name)).then(|| name.into())
}

struct Line<'a> {
    text: &'a str,
    /// The text without its comments.
    code: String,
    starts_in_comment: bool,
    ends_in_comment: bool,
}

impl Line<'_> {
    /// The word after `#`, and the rest.
    fn directive(&self) -> Option<(&str, &str)> {
        let rest = self.code.trim().strip_prefix('#')?.trim_start();
        let end = rest.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(rest.len());
        Some((&rest[..end], rest[end..].trim_start()))
    }
}

fn lines(text: &str) -> impl Iterator<Item = Line<'_>> {
    let mut in_comment = false;
    text.lines().map(move |text| {
        let starts_in_comment = in_comment;
        let (mut code, mut in_string, mut chars) = (String::new(), false, text.chars().peekable());
        while let Some(c) = chars.next() {
            match (c, chars.peek()) {
                ('*', Some('/')) if in_comment => in_comment = chars.next().is_none(),
                _ if in_comment => {}
                ('/', Some('/')) if !in_string => break,
                ('/', Some('*')) if !in_string => in_comment = chars.next().is_some(),
                _ => {
                    in_string ^= c == '"';
                    code.push(c);
                }
            }
        }
        Line { text, code, starts_in_comment, ends_in_comment: in_comment }
    })
}
