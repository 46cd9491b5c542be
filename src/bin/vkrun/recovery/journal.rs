//! The record of a command's progress, in a file in memory that outlives a restart.
//!
//! | Bytes | Contents |
//! | --- | --- |
//! | 0 and 1 | Why the process restarted, and whether Ctrl-C had been pressed |
//! | Up to [`HEADER_BYTES`] | The key of the unit in hand, a line break, its activity, and zeros |
//! | The rest | One [`Entry`] a line, as JSON |
//!
//! A signal handler writes the first two bytes, so it has nothing to format. A write that fails is
//! ignored: the worst outcome is that a unit runs again.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::system;

/// The cause of a stop that is no crash.
pub const TIMEOUT: u8 = u8::MAX;

const CAUSE_BYTES: usize = 2;
const HEADER_BYTES: usize = 1024;

#[derive(Debug, Deserialize, Serialize)]
pub enum Entry {
    Finished { key: String, result: Value, messages: Vec<Value> },
    Stopped { key: String, stop: StoppedUnit },
}

#[derive(Debug, Deserialize, Serialize)]
pub struct StoppedUnit {
    /// [`TIMEOUT`], or the kind of crash.
    pub cause: u8,
    pub activity: String,
    pub was_interrupted: bool,
}

/// Its maps hold what was written before the restart.
#[derive(Default)]
pub struct Journal {
    file: Option<File>,
    results: HashMap<String, Value>,
    stops: HashMap<String, StoppedUnit>,
    messages: Vec<Value>,
}

impl Journal {
    pub fn resume(mut file: File) -> Self {
        let mut bytes = Vec::new();
        _ = file.rewind().and_then(|()| file.read_to_end(&mut bytes));
        let mut journal = Self { file: Some(file), ..Self::default() };
        let Some((header, lines)) = bytes.split_at_checked(HEADER_BYTES) else { return journal };
        let text = String::from_utf8_lossy(&header[CAUSE_BYTES..]);
        let (key, activity) = text.trim_end_matches('\0').split_once('\n').unwrap_or_default();
        let stop = StoppedUnit {
            cause: header[0],
            activity: activity.into(),
            was_interrupted: header[1] != 0,
        };
        let last = Entry::Stopped { key: key.to_owned(), stop };
        journal.append(&last);
        let earlier = lines.split(|&byte| byte == b'\n').flat_map(serde_json::from_slice);
        for entry in earlier.chain([last]) {
            match entry {
                Entry::Finished { key, result, messages } => {
                    journal.results.insert(key, result);
                    journal.messages.extend(messages);
                }
                Entry::Stopped { key, stop } => _ = journal.stops.insert(key, stop),
            }
        }
        journal
    }

    /// Its file, which is made at the first call. None where the process cannot restart.
    pub fn open(&mut self) -> Option<&File> {
        if self.file.is_none() {
            self.file =
                system::new_journal().filter(|file| file.set_len(HEADER_BYTES as u64).is_ok());
        }
        self.file.as_ref()
    }

    fn write(&self, position: SeekFrom, bytes: &[u8]) -> io::Result<()> {
        let Some(mut file) = self.file.as_ref() else { return Ok(()) };
        file.seek(position)?;
        file.write_all(bytes)
    }

    pub fn note_activity(&self, key: &str, activity: &str) {
        let mut text = format!("{key}\n{activity}").into_bytes();
        text.resize(HEADER_BYTES - CAUSE_BYTES, 0);
        _ = self.write(SeekFrom::Start(CAUSE_BYTES as u64), &text);
    }

    pub fn append(&self, entry: &Entry) {
        // The line break comes first, so that a line which was cut short spoils no other.
        let line = serde_json::to_string(entry).map(|json| format!("\n{json}"));
        _ = self.write(SeekFrom::End(0), line.unwrap_or_default().as_bytes());
    }

    pub fn result_of(&self, key: &str) -> Option<&Value> {
        self.results.get(key)
    }

    pub fn stop_of(&self, key: &str) -> Option<&StoppedUnit> {
        self.stops.get(key)
    }

    pub fn has_stops(&self) -> bool {
        !self.stops.is_empty()
    }

    pub fn messages(&self) -> &[Value] {
        &self.messages
    }
}
