//! Runs the tool in a scratch folder that holds a copy of the fixtures.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Command, Output},
    sync::OnceLock,
};

use serde_json::Value;
use tempfile::TempDir;

pub struct Tool {
    folder: TempDir,
    cache: PathBuf,
}

/// How a command ended.
#[derive(Debug)]
pub struct Ended {
    /// None if a signal ended it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// The program under test.
pub fn program() -> PathBuf {
    let path = env::var_os("VKRUN_TEST_TOOL").unwrap_or(env!("CARGO_BIN_EXE_vkrun").into());
    fs::canonicalize(path).unwrap()
}

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() { copy_folder(&from, &to) } else { _ = fs::copy(from, to).unwrap() }
    }
}

impl Tool {
    /// The folder starts with `data/`, `jobs/` and `shaders/`. The cache is shared, so that each
    /// shader compiles once.
    pub fn new() -> Self {
        let cache = env::current_exe().unwrap().with_file_name(".tool-cache");
        let tool = Self { folder: tempfile::tempdir().unwrap(), cache };
        for name in ["data", "jobs", "shaders"] {
            copy_folder(&Path::new("tests/cli").join(name), &tool.path(name));
        }
        tool
    }

    /// With `examples/` too.
    pub fn with_examples() -> Self {
        let tool = Self::new();
        copy_folder(Path::new("examples"), &tool.path("examples"));
        tool
    }

    pub fn with_empty_cache() -> Self {
        let tool = Self::new();
        Self { cache: tool.path("cache"), ..tool }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    /// Any program, set to run in the folder.
    pub fn command_of(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(self.path("")).env("VKRUN_CACHE_DIR", &self.cache);
        command.env_remove("VKRUN_VALIDATE").env_remove("VKRUN_SANITIZE");
        command.env_remove("VKRUN_ROBUST_BUFFER_ACCESS");
        command
    }

    /// The tool, with the words of `line` as its arguments.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.command_of(program());
        command.args(line.split_whitespace());
        command
    }

    pub fn call(&self, line: &str) -> Ended {
        Ended::of(&mut self.command(line))
    }

    /// The `outputs` of a `vkrun run` that must succeed, under validation and with no message.
    #[track_caller]
    pub fn outputs(&self, arguments: &str) -> Value {
        let report = self.call(&format!("run {arguments} --json --validate=core,sync")).json(0);
        assert_eq!(report["messages"], Value::Array(Vec::new()));
        report["outputs"].clone()
    }

    /// Checks that `vkrun run` refuses the arguments as bad input, in these words.
    #[track_caller]
    pub fn refuses(&self, arguments: &str, words: &str) {
        self.call(&format!("run {arguments} --validate=core,sync")).says(2, words);
    }

    /// Whether the device under test has this feature. If not, the test says that it skipped.
    pub fn has(&self, feature: &str) -> bool {
        let has = self.device()["features"].as_array().unwrap().contains(&feature.into());
        if !has {
            crate::support::skip(format_args!("the device lacks {feature}"));
        }
        has
    }

    /// Whether this compiler is installed. If not, the test says that it skipped.
    pub fn has_program(&self, name: &str) -> bool {
        let has = Command::new(name).arg("-v").output().is_ok();
        if !has {
            crate::support::skip(format_args!("{name} is not on the PATH"));
        }
        has
    }

    /// What `vkrun info` says of the device under test.
    pub fn device(&self) -> Value {
        static INFO: OnceLock<Value> = OnceLock::new();
        let info = INFO.get_or_init(|| self.call("info --json").json(0));
        info["devices"][info["selected"].as_u64().unwrap() as usize].clone()
    }
}

/// The flags for a benchmark whose time does not matter.
pub const BRIEFLY: &str = "--warm-up 0s --min-time 0s --max-time 1ms --no-ceilings";

impl From<Output> for Ended {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let status = output.status.code();
        Self { status, stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Ended {
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    /// Checks the exit status, and gives standard output.
    #[track_caller]
    pub fn text(&self, status: i32) -> &str {
        assert_eq!(self.status, Some(status), "{}{}", self.stdout, self.stderr);
        &self.stdout
    }

    /// Checks the exit status, and that standard output is one JSON object.
    #[track_caller]
    pub fn json(&self, status: i32) -> Value {
        serde_json::from_str(self.text(status)).unwrap()
    }

    /// Checks the exit status, and that standard error has these words.
    #[track_caller]
    pub fn says(&self, status: i32, words: &str) {
        self.text(status);
        assert!(self.stderr.contains(words), "`{words}` is not in: {}", self.stderr);
    }
}
