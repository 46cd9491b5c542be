//! What is remembered between runs: small, versioned, checksummed text files.
//!
//! ```text
//! vkrun KIND 1
//! NAME: VALUE       the key's fields, then the values
//! checksum: HEX     XXH3-64 of all that is above
//! ```
//!
//! The file is named for the hash of its header and key. One that is damaged, of another version
//! or about another key reads as absent, and the work is done again.

use std::{
    fmt::{Display, Write},
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use xxhash_rust::xxh3::xxh3_64;

use crate::temp_file;

const VERSION: u32 = 1;
const LARGEST_FILE: u64 = 1 << 20;

/// What a record is about.
#[derive(Clone, Debug)]
pub(super) struct Key {
    kind: &'static str,
    text: String,
}

impl Key {
    pub fn new(kind: &'static str) -> Self {
        Self { kind, text: format!("vkrun {kind} {VERSION}\n") }
    }

    pub fn with(mut self, name: &str, value: impl Display) -> Self {
        self.text += &line(name, &value.to_string());
        self
    }

    /// The values that were stored under this key in the cache folder `dir`.
    pub fn load(&self, dir: &Path) -> Option<Vec<(String, String)>> {
        let mut text = String::new();
        fs::File::open(self.path(dir)).ok()?.take(LARGEST_FILE).read_to_string(&mut text).ok()?;
        self.decode(&text)
    }

    /// Replaces the record in one step. A failure is only logged: it costs time, not results.
    pub fn store(&self, dir: &Path, values: &[(&str, String)]) {
        let path = self.path(dir);
        if let Err(cause) = temp_file::replace(&path, &[self.encode(values).as_bytes()]) {
            log::warn!("cannot write `{}`: {cause}", path.display());
        }
    }

    fn path(&self, dir: &Path) -> PathBuf {
        dir.join(self.kind).join(format!("{:016x}.txt", xxh3_64(self.text.as_bytes())))
    }

    fn encode(&self, values: &[(&str, String)]) -> String {
        let mut text = self.text.clone();
        text.extend(values.iter().map(|(name, value)| line(name, value)));
        let checksum = xxh3_64(text.as_bytes());
        let _ = writeln!(text, "checksum: {checksum:016x}");
        text
    }

    fn decode(&self, text: &str) -> Option<Vec<(String, String)>> {
        let (body, checksum) = text.rsplit_once("checksum: ")?;
        if checksum != format!("{:016x}\n", xxh3_64(body.as_bytes())) {
            return None;
        }
        let fields = body.strip_prefix(&self.text)?.lines().map(|line| line.split_once(": "));
        fields.map(|field| field.map(|(name, value)| (name.into(), value.into()))).collect()
    }
}

/// Text on one line, as a record holds it. Different texts stay different.
pub(super) fn escape(text: &str) -> String {
    text.replace('\\', r"\\").replace('\n', r"\n").replace('\r', r"\r")
}

fn line(name: &str, value: &str) -> String {
    format!("{name}: {}\n", escape(value))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(problem: &str) -> Key {
        Key::new("tuning").with("problem", problem)
    }

    #[test]
    fn a_record_is_found_under_its_own_key_only() {
        let dir = tempfile::tempdir().unwrap();
        key("a").store(dir.path(), &[("winner", "x\nchecksum: y".into())]);
        let expected = vec![("winner".into(), escape("x\nchecksum: y"))];
        assert_eq!(key("a").load(dir.path()), Some(expected));
        assert_eq!(key("b").load(dir.path()), None);
        assert_eq!(key("b").decode(&key("a").encode(&[])), None);
    }

    #[test]
    fn every_cut_and_every_flipped_bit_reads_as_absent() {
        let text = key("a").encode(&[("winner", "256".into())]);
        for at in 0..text.len() {
            assert_eq!(key("a").decode(&text[..at]), None);
            for bit in 0..8 {
                let mut bytes = text.clone().into_bytes();
                bytes[at] ^= 1 << bit;
                assert_eq!(key("a").decode(&String::from_utf8_lossy(&bytes)), None);
            }
        }
    }

    #[test]
    fn a_folder_that_cannot_be_written_is_no_error() {
        let file = tempfile::NamedTempFile::new().unwrap();
        key("a").store(file.path(), &[]);
        assert_eq!(key("a").load(file.path()), None);
    }
}
