//! `--watch`: runs a command again whenever one of its files changes.
//!
//! Each run is a child process with the same arguments. So a crash ends only that run, and a change
//! can end one that hangs. The files are polled, which also sees an editor that replaces a file, an
//! include that appears, and network file systems.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    process::Command,
    thread,
    time::{Duration, SystemTime},
};

use vkrun::{Result, temp_file::TempFile};

use crate::{
    error::Status,
    job::{compare::Outcome, error::io_error, report::results::Results},
    output,
};

const INTERVAL: Duration = Duration::from_millis(150);

/// The time and the size of each file that exists.
type Snapshot = BTreeMap<PathBuf, Option<(SystemTime, u64)>>;

fn snapshot(files: BTreeSet<PathBuf>) -> Snapshot {
    let stamp = |path: &Path| fs::metadata(path).and_then(|it| Ok((it.modified()?, it.len()))).ok();
    files.into_iter().map(|path| (path.clone(), stamp(&path))).collect()
}

/// Runs until Ctrl-C. `files` lists what the command reads, as that stands when it is called.
pub fn run(files: impl Fn() -> BTreeSet<PathBuf>) -> Result<Status> {
    watch(&[], files, || {})
}

/// As [`run`], and says after each benchmark how its times have moved.
pub fn bench(files: impl Fn() -> BTreeSet<PathBuf>) -> Result<Status> {
    let folder = TempFile::new_folder().map_err(|e| io_error("write in", &env::temp_dir(), &e))?;
    let path = folder.path().join("results.json");
    let mut last: Option<Results> = None;
    watch(&["--out".into(), path.clone().into()], files, || {
        let results = Results::read(&path).ok();
        _ = fs::remove_file(&path);
        let Some(results) = results.filter(|it| it.results.iter().any(|row| row.time_ns.is_some()))
        else {
            return;
        };
        let mut outcome = Outcome::new(String::new(), String::new());
        if last.as_ref().is_some_and(|last| outcome.add_files(last, &results).is_ok()) {
            outcome.results.iter().filter_map(|pair| pair.movement()).for_each(output::note);
        }
        last = Some(results);
    })
}

fn watch(
    more_arguments: &[OsString],
    files: impl Fn() -> BTreeSet<PathBuf>,
    mut after_run: impl FnMut(),
) -> Result<Status> {
    let program = env::current_exe().map_err(|e| io_error("find", Path::new("vkrun"), &e))?;
    let failed = |cause| io_error("run", &program, &cause);
    let mut arguments = Vec::from_iter(env::args_os().skip(1));
    if let Some(at) = arguments.iter().position(|word| word == "--watch") {
        arguments.splice(at..=at, more_arguments.iter().cloned());
    }
    let mut seen = snapshot(files());
    loop {
        let mut child = Some(Command::new(&program).args(&arguments).spawn().map_err(failed)?);
        let mut now = seen.clone();
        while now == seen {
            thread::sleep(INTERVAL);
            if child
                .as_mut()
                .map(|it| it.try_wait())
                .transpose()
                .map_err(failed)?
                .flatten()
                .is_some()
            {
                child = None;
                after_run();
                output::note("watching for changes; press Ctrl-C to stop");
            }
            now = snapshot(files());
        }
        if let Some(mut child) = child {
            child.kill().and_then(|()| child.wait()).map_err(failed)?;
        }
        let changed = now.keys().chain(seen.keys()).find(|path| now.get(*path) != seen.get(*path));
        output::note(format_args!("\n{} has changed", changed.unwrap_or(&program).display()));
        // An editor saves in several steps.
        while now != seen {
            thread::sleep(INTERVAL);
            seen = std::mem::replace(&mut now, snapshot(files()));
        }
    }
}
