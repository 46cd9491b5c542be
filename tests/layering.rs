//! Holds the library's source to the layers in `docs/architecture.md`. It needs no device.

use std::{collections::HashMap, fs, path::Path};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// A module may use those of its own row and of the rows above.
const LAYERS: [&[&str]; 12] = [
    &["error", "scalar", "env", "message", "mode_set", "device", "disk_cache", "temp_file"],
    &["spirv"],
    &["shader"],
    &["plan"],
    &["raw"],
    &["debug"],
    &["runtime"],
    &["context"],
    &["window"],
    &["doctor", "testing"],
    &["ops", "bench"],
    &["job"],
];

/// The machinery of `context/`. Each file may use only itself and those before it, and none may use
/// the files of the public API, which come after them all.
const CONTEXT_LAYERS: [&str; 9] =
    ["stream", "notifier", "observer", "core", "written", "handle", "command", "capture", "hook"];

/// Outside `raw/`, these files name `ash` types, for interop.
const INTEROP: [&str; 2] = ["runtime/config.rs", "interop"];

/// Every path in some code, such as `crate::raw::Device`, with `use` trees spelled out. A lone
/// word is a path too. Unit tests are left out.
fn paths_in(code: TokenStream, prefix: &[String], paths: &mut Vec<Vec<String>>) {
    let (mut path, mut joined, mut in_test) = (Vec::new(), false, false);
    let mut is_quote = false;
    for token in code {
        // The name of a lifetime is no path.
        let follows_quote = is_quote;
        is_quote = matches!(&token, TokenTree::Punct(mark) if mark.as_char() == '\'');
        match token {
            TokenTree::Group(group) if in_test => in_test = group.delimiter() != Delimiter::Brace,
            TokenTree::Punct(mark) if in_test => in_test = mark.as_char() != ';',
            _ if in_test => {}
            TokenTree::Punct(mark) if mark.as_char() == ':' => {
                joined |= mark.spacing() == proc_macro2::Spacing::Joint;
            }
            TokenTree::Ident(_) if follows_quote => {}
            TokenTree::Ident(word) if joined => {
                path.push(word.to_string());
                joined = false;
            }
            TokenTree::Group(tree) if joined => {
                paths_in(tree.stream(), &std::mem::take(&mut path), paths);
                joined = false;
            }
            other => {
                paths.extend((!path.is_empty()).then(|| std::mem::take(&mut path)));
                joined = false;
                match other {
                    TokenTree::Ident(word) => path = [prefix, &[word.to_string()]].concat(),
                    TokenTree::Group(group) => {
                        in_test = group.to_string().replace(' ', "") == "[cfg(test)]";
                        paths_in(group.stream(), &[], paths);
                    }
                    _ => {}
                }
            }
        }
    }
    paths.extend((!path.is_empty()).then_some(path));
}

fn paths(code: &str) -> Vec<Vec<String>> {
    let mut paths = Vec::new();
    paths_in(code.parse().unwrap(), &[], &mut paths);
    paths
}

fn layer(module: &str) -> Option<usize> {
    LAYERS.iter().position(|row| row.contains(&module))
}

/// The module that each name at the crate's root comes from.
fn exports() -> HashMap<String, String> {
    let paths = paths(&fs::read_to_string("src/lib.rs").unwrap()).into_iter();
    let own = paths.filter(|path| path.len() > 1 && layer(&path[0]).is_some());
    own.map(|path| (path[path.len() - 1].clone(), path[0].clone())).collect()
}

/// Whether a path in a file of `context/` names a part of that module which is in a later layer.
fn is_later_in_context(file: &str, depth: usize, path: &[&str]) -> bool {
    let rank = |name: &str| CONTEXT_LAYERS.iter().position(|layer| *layer == name);
    let own = file.strip_prefix("context/").and_then(|rest| rank(rest.split(['/', '.']).next()?));
    let supers = path.iter().take_while(|&&word| word == "super").count();
    let used = match path {
        ["crate", "context", name, ..] => Some(name),
        _ if supers > 0 && supers + 1 == depth => path.get(supers),
        _ => None,
    };
    own.zip(used).is_some_and(|(own, used)| rank(used).is_none_or(|theirs| theirs > own))
}

/// The rules that a file breaks. Its name is relative to `src/`.
fn breaches(file: &str, code: &str, exports: &HashMap<String, String>) -> Vec<String> {
    let module = file.split(['/', '.']).next().unwrap();
    let Some(own) = layer(module) else { return vec![format!("{file} is in no layer")] };
    let depth = file.trim_end_matches("/mod.rs").split('/').count();
    let breach = |path: &[&str]| {
        if is_later_in_context(file, depth, path) {
            return Some("it is in a later layer of context/");
        }
        let supers = path.iter().take_while(|&&word| word == "super").count();
        let from_root = match path {
            ["crate", name, ..] => Some(*name),
            _ if supers == depth => path.get(supers).copied(),
            _ => None,
        };
        if let Some(name) = from_root {
            let used = if layer(name).is_some() { name } else { exports.get(name)?.as_str() };
            let is_private =
                used == name && ![module, "error", "temp_file"].contains(&name) && path.len() > 2;
            return match layer(used)? {
                theirs if theirs > own => Some("it is in a later layer"),
                theirs if Some(own) >= layer("ops") && theirs < own && is_private => {
                    Some("this module keeps to the public API")
                }
                _ => None,
            };
        }
        match path {
            ["ash" | "gpu_allocator", _, ..]
                if module != "raw" && !INTEROP.iter().any(|name| file.contains(name)) =>
            {
                Some("Vulkan is called in raw/")
            }
            [.., "env", "var" | "var_os" | "vars" | "vars_os"] if module != "env" => {
                Some("only env.rs reads the environment")
            }
            ["unsafe"] if module == "plan" => Some("plan/ is pure"),
            ["unsafe"] | ["std", "fs" | "process", ..] if module == "spirv" => {
                Some("spirv/ is pure")
            }
            ["clap" | "indicatif" | "ctrlc", _, ..] => Some("the command line is in bin/"),
            ["static"] if module == "job" => Some("job/ has no globals"),
            // A build script talks to Cargo through standard output.
            ["println"] if file == "shader/build/mod.rs" => None,
            ["println" | "eprintln" | "eprint" | "dbg"] => Some("the library never prints"),
            _ => None,
        }
    };
    let describe = |path: &Vec<String>| {
        let reason = breach(&path.iter().map(String::as_str).collect::<Vec<_>>())?;
        Some(format!("{file} uses `{}`, but {reason}", path.join("::")))
    };
    paths(code).iter().filter_map(describe).collect()
}

fn library_files(folder: &Path, files: &mut Vec<String>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.strip_prefix("src").unwrap().to_str().unwrap().replace('\\', "/");
        if path.is_dir() && name != "bin" {
            library_files(&path, files);
        } else if name.ends_with(".rs") && name != "lib.rs" && !name.ends_with("/tests.rs") {
            files.push(name);
        }
    }
}

#[test]
fn the_library_keeps_to_its_layers() {
    let (mut files, exports) = (Vec::new(), exports());
    library_files(Path::new("src"), &mut files);
    assert!(files.len() > 20, "{files:?}");
    let check = |file: &String| {
        breaches(file, &fs::read_to_string(Path::new("src").join(file)).unwrap(), &exports)
    };
    let breaches: Vec<_> = files.iter().flat_map(check).collect();
    assert!(breaches.is_empty(), "\n{}", breaches.join("\n"));
}

#[test]
fn each_kind_of_breach_is_found() {
    let exports = exports();
    for (file, code, count) in [
        ("raw/a.rs", "use crate::{error::Error, runtime::{Adapter, Runtime}};", 2),
        ("shader/a.rs", "fn f(runtime: &crate::Runtime) {}", 1),
        ("shader/mod.rs", "use super::raw::Device;", 1),
        ("shader/a.rs", "use super::raw::Device;", 0),
        ("ops/a.rs", "use crate::{Runtime, error::ensure, raw::Device};", 1),
        ("runtime/a.rs", "use ash::vk;", 1),
        ("debug/a.rs", "fn f() { std::env::var(\"X\"); println!(); }", 2),
        ("plan/a.rs", "fn f() { unsafe {} }", 1),
        ("plan/a.rs", "/// unsafe\n#[cfg(test)] mod tests { use crate::raw::Device; }", 0),
        ("spirv/fixup/a.rs", "use crate::shader::Shader; use spirv::Op;", 1),
        ("spirv/a.rs", "use std::{fs, process::Command};", 2),
        ("bench/a.rs", "use crate::job::JobSpec;", 1),
        ("job/a.rs", "use clap::Parser; use crate::{Runtime, raw::Device};", 2),
        ("job/a.rs", "static NAME: &'static str = \"\";", 1),
        ("context/core.rs", "use super::{Context, handle::Handle, stream::Stream};", 2),
        ("context/stream/a.rs", "use {super::Batch, crate::context::core::Core};", 1),
        ("context/buffer.rs", "use super::{Context, handle::Handle};", 0),
        ("other.rs", "", 1),
    ] {
        assert_eq!(breaches(file, code, &exports).len(), count, "{file}: {code}");
    }
}
