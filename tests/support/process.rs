//! For tests about a whole process: its environment, its global runtime, its memory, its exit.

use std::{
    io::{Read, Seek},
    path::Path,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

const CHILD: &str = "VKRUN_TEST_CHILD";

/// No test takes this long, however busy the machine: past it, something hangs.
pub const PATIENCE: Duration = Duration::from_secs(300);

/// The running test's full name, which the test harness gives to its thread.
pub fn test_name() -> String {
    std::thread::current().name().unwrap_or("a test").to_owned()
}

/// Whether this process was started by [`run`].
pub fn is_child() -> bool {
    std::env::var_os(CHILD).is_some()
}

/// A command that runs the current test again, alone in a process of its own.
pub fn child() -> Command {
    child_from(&std::env::current_exe().unwrap())
}

/// As [`child`], from a copy of this test binary.
pub fn child_from(executable: &Path) -> Command {
    let mut command = Command::new(executable);
    command.args([&test_name(), "--exact", "--include-ignored", "--nocapture"]).env(CHILD, "1");
    // Memory is measured and capped with the allocator's defaults.
    command.env_remove("GLIBC_TUNABLES");
    command
}

/// Runs a child, which must end with status 0, and returns what it printed.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    let mut log = tempfile::tempfile().unwrap();
    command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log.try_clone().unwrap());
    let mut child = command.spawn().unwrap();
    let deadline = Instant::now() + PATIENCE;
    let status = loop {
        match child.try_wait().unwrap() {
            Some(status) => break status,
            None if Instant::now() > deadline => child.kill().unwrap(),
            None => std::thread::sleep(Duration::from_millis(2)),
        }
    };
    let mut output = Vec::new();
    log.rewind().and_then(|()| log.read_to_end(&mut output)).unwrap();
    let output = String::from_utf8_lossy(&output).into_owned();
    assert!(status.success(), "the child ended with {status}:\n{output}");
    assert!(output.contains("running 1 test"), "the child ran no test:\n{output}");
    output
}

/// Runs `test` alone in a process of its own, whose command `prepare` may change.
#[track_caller]
pub fn isolated_with(prepare: impl FnOnce(&mut Command) -> &mut Command, test: impl FnOnce()) {
    if is_child() {
        return test();
    }
    repeat_skips(&run(prepare(&mut child())));
}

/// Shows the skips in what a child printed. The child has logged them itself.
pub fn repeat_skips(output: &str) {
    output
        .lines()
        .filter_map(|line| line.find("skipped ").map(|at| &line[at..]))
        .for_each(super::note);
}

/// Runs `test` alone in a process of its own.
#[track_caller]
pub fn isolated(test: impl FnOnce()) {
    isolated_with(|command| command, test);
}

/// What this process holds.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub resident_bytes: u64,
    pub threads: u64,
    pub descriptors: usize,
}

impl Usage {
    /// `None` where there is no `/proc`.
    pub fn now() -> Option<Self> {
        let status = std::fs::read_to_string("/proc/self/status").ok()?;
        let field = |name| -> Option<u64> {
            let line = status.lines().find_map(|line| line.strip_prefix(name))?;
            line.split_whitespace().next()?.parse().ok()
        };
        Some(Self {
            resident_bytes: field("VmRSS:")? << 10,
            threads: field("Threads:")?,
            descriptors: std::fs::read_dir("/proc/self/fd").ok()?.count(),
        })
    }
}
