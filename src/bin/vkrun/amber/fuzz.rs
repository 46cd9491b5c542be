//! Seeded fuzzing of scripts.

use std::{fs, path::Path};

use super::{contents, expect, parse, script};
use crate::job::fuzz::fuzz;

/// Does all that needs no device with a script, and says whether it parses.
fn dry_run(text: &str) -> bool {
    let Ok(script) = parse::parse(text, Path::new("tests/cli/scripts/fuzz.amber")) else {
        return false;
    };
    let load = |buffer: &script::Buffer| {
        let loaded = contents::load(buffer, script.folder(), &mut contents::ByteBudget(1 << 12));
        loaded.unwrap_or_default()
    };
    let loaded: Vec<_> = script.buffers.iter().map(load).collect();
    let view = |index: usize| {
        let (script::Buffer { name, ty, .. }, (bytes, extent)) =
            (&script.buffers[index], &loaded[index]);
        expect::View { name, ty, bytes, extent: *extent }
    };
    for (_, command) in script.repeats.iter().flat_map(|repeat| &repeat.commands) {
        if let script::ScriptCommand::Expect { buffer, check } = command {
            let _ = expect::check(check, *buffer, view);
        }
    }
    true
}

#[test]
fn damaged_scripts_never_panic() {
    for name in ["bindings", "expectations", "images", "initialisers", "subgroups"] {
        let script = fs::read(format!("tests/cli/scripts/{name}.amber")).unwrap();
        fuzz(&[&script], |bytes| dry_run(&String::from_utf8_lossy(bytes)));
    }
}
