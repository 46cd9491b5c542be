//! The tool's only reader of environment variables.

#[cfg(target_os = "linux")]
use std::env;

/// How a process that restarts itself finds its journal again. It is not for users to set.
#[cfg(target_os = "linux")]
const JOURNAL: &str = "VKRUN_JOURNAL";

#[cfg(target_os = "linux")]
pub fn journal() -> Option<String> {
    env::var(JOURNAL).ok()
}

/// Every variable as `NAME=VALUE`, for a restart with this journal.
#[cfg(target_os = "linux")]
pub fn all_with_journal(journal: &str) -> Vec<std::ffi::OsString> {
    let others = env::vars_os().filter(|(name, _)| name != JOURNAL);
    let all = others.chain([(JOURNAL.into(), journal.into())]);
    all.map(|(name, value)| [name, value].join("=".as_ref())).collect()
}
