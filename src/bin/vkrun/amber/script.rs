//! A parsed script. Names are resolved to indices.

use std::{
    cmp::Ordering,
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
    time::Duration,
};

use vkrun::{BindingKind, Extent, Language, SamplerConfig, Scalar, Version};

use super::types::DataType;

#[derive(Debug, Default)]
pub struct Script {
    pub path: PathBuf,
    /// Each with its line.
    pub needs: Vec<(usize, Need)>,
    pub timeout: Option<Duration>,
    pub virtual_files: HashMap<String, String>,
    pub shaders: Vec<Shader>,
    pub buffers: Vec<Buffer>,
    pub samplers: Vec<SamplerConfig>,
    pub pipelines: Vec<Pipeline>,
    pub repeats: Vec<Repeat>,
}

impl Script {
    /// The folder that its files are relative to.
    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    pub fn place(&self, line: usize) -> String {
        format!("{}:{line}", self.path.display())
    }
}

#[derive(Debug)]
pub enum Need {
    Feature(String),
    DeviceExtension(String),
    InstanceExtension(String),
}

#[derive(Debug)]
pub struct Shader {
    pub name: String,
    pub line: usize,
    pub format: ShaderFormat,
    /// From `TARGET_ENV`.
    pub target: Option<Version>,
    pub source: ShaderSource,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ShaderFormat {
    Text(Language),
    Hex,
    Binary,
}

#[derive(Debug)]
pub enum ShaderSource {
    /// It starts on the line after the declaration.
    Inline(String),
    Virtual(String),
    File(PathBuf),
}

#[derive(Debug)]
pub struct Buffer {
    pub name: String,
    pub line: usize,
    pub ty: DataType,
    pub elements: usize,
    /// Its size as an image, if it was given one.
    pub extent: Option<Extent>,
    pub contents: InitialData,
}

#[derive(Debug)]
pub enum InitialData {
    /// The bits of each number.
    Data(Vec<u64>),
    Fill(u64),
    Series {
        start: Scalar,
        step: Scalar,
    },
    TextFile(PathBuf),
    BinaryFile(PathBuf),
    /// The file gives the size too.
    PngFile(PathBuf),
    /// It has no size until it is copied to.
    Unsized,
}

#[derive(Clone, Debug, Default)]
pub struct Pipeline {
    pub name: String,
    pub line: usize,
    pub shader: Option<usize>,
    pub entry_point: Option<String>,
    /// The bits of each specialisation constant, by id.
    pub constants: BTreeMap<u32, u64>,
    pub full_subgroups: bool,
    pub varying_subgroups: bool,
    pub subgroup_size: Option<SubgroupSize>,
    pub push_constants: Option<usize>,
    /// By set and binding.
    pub bindings: BTreeMap<(u32, u32), Bind>,
}

#[derive(Clone, Copy, Debug)]
pub enum SubgroupSize {
    Min,
    Max,
    Exactly(u32),
}

#[derive(Clone, Debug)]
pub struct Bind {
    pub line: usize,
    pub kind: BindingKind,
    pub elements: Vec<Descriptor>,
}

/// One descriptor.
#[derive(Clone, Copy, Debug)]
pub struct Descriptor {
    pub target: DescriptorTarget,
    pub offset: usize,
    /// To the buffer's end, if none.
    pub size: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
pub enum DescriptorTarget {
    Buffer(usize),
    Sampler(usize),
    Both { buffer: usize, sampler: usize },
}

impl Descriptor {
    pub fn buffer(&self) -> Option<usize> {
        match self.target {
            DescriptorTarget::Buffer(buffer) | DescriptorTarget::Both { buffer, .. } => {
                Some(buffer)
            }
            DescriptorTarget::Sampler(_) => None,
        }
    }
}

/// One command, or those of a `REPEAT`, each with its line.
#[derive(Debug)]
pub struct Repeat {
    pub times: u32,
    pub commands: Vec<(usize, ScriptCommand)>,
}

#[derive(Debug)]
pub enum ScriptCommand {
    Run { pipeline: usize, groups: [u32; 3] },
    Copy { from: usize, to: usize },
    Expect { buffer: usize, check: Check },
}

#[derive(Debug)]
pub enum Check {
    Values { offset: usize, relation: Relation, values: Vec<Scalar>, tolerances: Vec<Tolerance> },
    Pixels { corner: [u32; 2], size: [u32; 2], color: Vec<u8>, tolerances: Vec<Tolerance> },
    Buffer { other: usize, measure: Measure },
}

/// A comparator: its word, and the orderings that satisfy it. `None` is that of a NaN.
#[derive(Clone, Copy, Debug)]
pub struct Relation(pub &'static str, pub fn(Option<Ordering>) -> bool);

#[derive(Clone, Copy, Debug)]
pub enum Tolerance {
    Absolute(f64),
    Percent(f64),
}

/// How two buffers are compared, and the most that they may differ by.
#[derive(Clone, Copy, Debug)]
pub enum Measure {
    Equal,
    RootMeanSquare(f64),
    Histogram(f64),
}
