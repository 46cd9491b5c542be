//! On systems other than Linux the process does not restart: a crash or a timeout ends it.

use std::fs::File;

pub struct Guard;

pub fn new_journal() -> Option<File> {
    None
}

pub fn inherited_journal() -> Option<File> {
    None
}

pub fn restart_on_crash(_journal: &File) -> Option<Guard> {
    None
}

pub fn restart(_cause: u8) {}

pub fn prepare_threads() {}

pub fn cause_name(_cause: u8) -> &'static str {
    "an unknown cause"
}
