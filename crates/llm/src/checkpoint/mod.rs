//! A model's files, as one config and one set of weights whatever their format.

mod config;
pub(crate) mod folder;
mod from_gguf;
pub(crate) mod gguf;
mod weight_type;
mod weights;

use std::{
    collections::BTreeMap,
    ops::Range,
    path::{Path, PathBuf},
};

pub use config::Config;
use gguf::Gguf;
use memmap2::Mmap;
pub use weight_type::WeightType;
pub use weights::{LayerWeights, Weight, Weights};

use crate::{Error, Result, files};

/// Where a tensor is stored. Its range lies within its file, and fits its type and shape.
#[derive(Debug)]
struct Stored {
    file: usize,
    range: Range<usize>,
    kind: WeightType,
    shape: Vec<usize>,
}

#[derive(Debug)]
pub(crate) enum Format {
    Gguf(Gguf),
    Safetensors(Vec<Mmap>),
}

/// A GGUF file, or a folder with `config.json` and safetensors files.
///
/// The files are mapped into memory, so they must not be changed while this exists.
#[derive(Debug)]
pub struct Checkpoint {
    path: PathBuf,
    format: Format,
    config: Config,
    tensors: BTreeMap<String, Stored>,
}

impl Checkpoint {
    /// Reads the config and the list of tensors, and checks them against each other. The weights
    /// themselves are not read.
    ///
    /// # Errors
    /// If a file is missing or damaged, or the architecture or a tensor's type is not supported.
    pub fn open(path: &Path) -> Result<Self> {
        let checkpoint = if path.is_dir() {
            folder::open(path)?
        } else {
            from_gguf::open(path, files::map(path)?).map_err(files::about(path))?
        };
        weights::find(&checkpoint).map_err(files::about(path))?;
        Ok(checkpoint)
    }

    /// The sizes and constants of the network.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The tensors by their roles. Each has the shape that the config implies.
    pub fn weights(&self) -> Weights<'_> {
        weights::find(self).expect("the weights were checked when the checkpoint was opened")
    }

    /// The bytes of all the weights, as they are stored.
    pub fn weight_bytes(&self) -> u64 {
        self.tensors.values().map(|tensor| tensor.range.len() as u64).sum()
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn format(&self) -> &Format {
        &self.format
    }

    fn tensor(&self, name: &str) -> Option<Weight<'_>> {
        let (name, stored) = self.tensors.get_key_value(name)?;
        let file = match &self.format {
            Format::Gguf(gguf) => gguf.bytes(),
            Format::Safetensors(files) => &files[stored.file],
        };
        let bytes = &file[stored.range.clone()];
        Some(Weight { name, bytes, kind: stored.kind, shape: &stored.shape })
    }
}

fn unknown_architecture(name: &str) -> Error {
    format!("the architecture `{name}` is not supported; use a llama, mistral or qwen2 model")
        .into()
}

fn unknown_scaling(name: &str) -> Error {
    format!("the rotary scaling `{name}` is not supported; only linear and llama3 are").into()
}
