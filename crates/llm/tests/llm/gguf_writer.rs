//! Writes GGUF files, sound or not.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use llm::{Checkpoint, Result};
use serde_json::Value;

pub const F32: u32 = 0;
pub const F16: u32 = 1;

#[derive(Clone)]
pub struct Tensor {
    pub kind: u32,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Default)]
pub struct GgufWriter {
    pub metadata: BTreeMap<String, Value>,
    pub tensors: BTreeMap<String, Tensor>,
}

fn put_len(out: &mut Vec<u8>, len: usize) {
    out.extend((len as u64).to_le_bytes());
}

fn put_text(out: &mut Vec<u8>, text: &str) {
    put_len(out, text.len());
    out.extend(text.as_bytes());
}

fn type_of(value: &Value) -> u32 {
    match value {
        Value::Number(number) if number.is_f64() => 6,
        Value::Number(number) if number.as_u64().is_some_and(|it| it <= u32::MAX.into()) => 4,
        Value::Number(_) => 11,
        Value::Bool(_) => 7,
        Value::String(_) => 8,
        _ => 9,
    }
}

fn put_value(out: &mut Vec<u8>, value: &Value) {
    match type_of(value) {
        4 => out.extend((value.as_u64().unwrap() as u32).to_le_bytes()),
        6 => out.extend((value.as_f64().unwrap() as f32).to_le_bytes()),
        7 => out.push(value.as_bool().unwrap().into()),
        8 => put_text(out, value.as_str().unwrap()),
        11 => out.extend(value.as_i64().unwrap().to_le_bytes()),
        _ => {
            let items = value.as_array().unwrap();
            out.extend(type_of(&items[0]).to_le_bytes());
            put_len(out, items.len());
            items.iter().for_each(|item| put_value(out, item));
        }
    }
}

impl GgufWriter {
    /// Sets a key, or with null removes it.
    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        match value.into() {
            Value::Null => self.metadata.remove(key),
            value => self.metadata.insert(key.to_owned(), value),
        };
        self
    }

    pub fn with_tensor(mut self, name: &str, kind: u32, shape: &[usize], bytes: Vec<u8>) -> Self {
        self.tensors.insert(name.to_owned(), Tensor { kind, shape: shape.to_vec(), bytes });
        self
    }

    /// The file, and the length of its header.
    pub fn bytes(&self) -> (Vec<u8>, usize) {
        let alignment = self.metadata.get("general.alignment").and_then(Value::as_u64);
        let alignment = alignment.unwrap_or(32).max(1) as usize;
        let pad = |out: &mut Vec<u8>| out.resize(out.len().next_multiple_of(alignment), 0);
        let mut out = b"GGUF\x03\0\0\0".to_vec();
        put_len(&mut out, self.tensors.len());
        put_len(&mut out, self.metadata.len());
        for (key, value) in &self.metadata {
            put_text(&mut out, key);
            out.extend(type_of(value).to_le_bytes());
            put_value(&mut out, value);
        }
        let mut data = Vec::new();
        for (name, tensor) in &self.tensors {
            pad(&mut data);
            put_text(&mut out, name);
            out.extend((tensor.shape.len() as u32).to_le_bytes());
            tensor.shape.iter().rev().for_each(|&size| put_len(&mut out, size));
            out.extend(tensor.kind.to_le_bytes());
            put_len(&mut out, data.len());
            data.extend(&tensor.bytes);
        }
        let header_len = out.len();
        pad(&mut out);
        ([out, data].concat(), header_len)
    }

    pub fn save(&self, folder: &Path) -> Result<PathBuf> {
        let path = folder.join("model.gguf");
        fs::write(&path, self.bytes().0)?;
        Ok(path)
    }

    pub fn open(&self) -> Result<Checkpoint> {
        Checkpoint::open(&self.save(tempfile::tempdir()?.path())?)
    }
}
