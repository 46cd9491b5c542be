//! Shaders: loading and compiling them, and the built-in ones. Nothing here calls Vulkan.
//!
//! The crate's own `build.rs` compiles `build`, `frontend`, `language` and `source` too. So those
//! may use only each other, `error`, and the parts of `spirv` that `build.rs` lists.

mod adapt;
mod build;
mod builtin;
mod compiler;
mod frontend;
mod language;
mod origin;
#[cfg(feature = "wgsl")]
mod overrides;
mod source;

use std::{collections::HashMap, fmt, path::Path, sync::Arc};

use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_128;

#[cfg(feature = "wgsl")]
pub use self::overrides::WgslOverride;
use self::{adapt::Adaptation, origin::ShaderOrigin};
pub use self::{build::ShaderBuild, compiler::Compiler, language::Language};
pub(crate) use crate::spirv::interface::WithoutFormat;
pub use crate::spirv::interface::{
    Binding, BindingKey, BindingKind, Block, EntryPoint, ImageType, MatrixShape, Member,
    Requirements, SpecConstant, SpecKey, Specialization,
};
use crate::{
    device::Version,
    error::{Result, ensure, error, list},
    spirv::{
        binary::{self, NEWEST_MINOR},
        fixup::compatibility,
        reflect::Module,
    },
};

/// A compute shader: SPIR-V and its reflected interface. It needs no device, and is cheap to clone.
///
/// Loading is safe on any input, but it does not validate: SPIR-V that loads may still be invalid.
///
/// ```
/// let shader = vkrun::Shader::from_glsl(
///     "#version 450
///      layout(local_size_x = 64) in;
///      layout(binding = 0) buffer Data { float x[]; };
///      void main() { x[gl_GlobalInvocationID.x] *= 2.0; }",
/// )?;
/// let main = shader.entry_point(None)?;
/// assert_eq!(main.local_size(), [64, 1, 1]);
/// assert!(main.binding("x")?.is_writable());
/// # Ok::<(), vkrun::Error>(())
/// ```
#[derive(Clone)]
#[doc(alias("CUmodule", "VkShaderModule"))]
pub struct Shader {
    name: Arc<str>,
    code: Arc<Code>,
}

struct Code {
    words: Vec<u32>,
    hash: u128,
    version: Version,
    entry_points: Vec<EntryPoint>,
    requirements: Requirements,
    origin: ShaderOrigin,
    /// The forms that devices have got.
    adapted: Mutex<HashMap<Adaptation, Arc<Code>>>,
}

impl Shader {
    /// Loads SPIR-V, or compiles source with the defaults of [`Compiler::file`].
    ///
    /// # Errors
    /// As for [`Compiler::file`].
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        Compiler::new().file(path)
    }

    /// Loads SPIR-V in either byte order. The bytes need no alignment, so `include_bytes!` works.
    ///
    /// # Errors
    /// If the bytes are not SPIR-V or not a compute shader, or if the shader uses a kind of
    /// resource that this crate cannot bind.
    pub fn from_spirv(bytes: &[u8]) -> Result<Self> {
        let name = "shader";
        binary::words(bytes)
            .and_then(|words| Self::new(name, words, ShaderOrigin::Spirv))
            .map_err(|e| e.context(name))
    }

    /// Compiles GLSL with the defaults of [`Compiler`].
    ///
    /// # Errors
    /// As for [`Compiler::source`].
    pub fn from_glsl(source: &str) -> Result<Self> {
        Compiler::new().source(Language::Glsl, "shader", source)
    }

    /// One of the shaders that this crate embeds, such as `bench/saxpy`. Their names and
    /// interfaces are no part of the stable API: use them through `ops` and `bench`.
    ///
    /// # Errors
    /// If there is none of that name.
    pub fn builtin(name: &str) -> Result<Self> {
        builtin::get(name)
    }

    /// A shader that was made from the words of a built-in one.
    pub(crate) fn derived(name: &str, words: Vec<u32>) -> Result<Self> {
        Self::new(name, words, ShaderOrigin::BuiltIn)
    }

    /// This built-in shader, with each binding above `last` as another view of that one.
    pub(crate) fn with_last_binding(&self, last: u32) -> Result<Self> {
        Self::derived(&self.name, crate::spirv::fixup::bindings::cap(self.spirv(), last)?)
    }

    /// `words` holds at least a header.
    fn new(name: &str, words: Vec<u32>, origin: ShaderOrigin) -> Result<Self> {
        let version = Version::new(words[1] >> 16, words[1] >> 8 & 0xff);
        ensure!(
            version.major() == 1 && version.minor() <= NEWEST_MINOR,
            InvalidShader,
            "it is SPIR-V {version}, and vkrun reads 1.0 to 1.{NEWEST_MINOR}"
        );
        let module = Arc::new(Module::parse(&words)?);
        let entry_points = module.entry_points()?;
        let requirements = Requirements::new(&module, version);
        let words = compatibility::fix_up(&words);
        let hash = xxh3_128(bytemuck::cast_slice(&words));
        let adapted = Mutex::default();
        let code = Code { words, hash, version, entry_points, requirements, origin, adapted };
        Ok(Self { name: name.into(), code: Arc::new(code) })
    }

    /// The same shader under another name.
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Its name in errors and debugging tools: a file's stem, unless another was given.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its words, in this machine's byte order. They are the words that were loaded, except that
    /// two things which naga and Slang write, and which validators reject, are fixed up.
    pub fn spirv(&self) -> &[u32] {
        &self.code.words
    }

    /// Its version of SPIR-V.
    pub fn version(&self) -> Version {
        self.code.version
    }

    /// Its compute entry points, of which there is at least one.
    pub fn entry_points(&self) -> &[EntryPoint] {
        &self.code.entry_points
    }

    /// The entry point of that name. With no name: the only one, or else `main`.
    ///
    /// # Errors
    /// If there is no such entry point.
    pub fn entry_point(&self, name: Option<&str>) -> Result<&EntryPoint> {
        let all = self.entry_points();
        if let (None, [only]) = (name, all) {
            return Ok(only);
        }
        all.iter().find(|entry| entry.name() == name.unwrap_or("main")).ok_or_else(|| {
            let (shader, all) = (&self.name, list(all.iter().map(|e| format!("`{}`", e.name()))));
            match name {
                Some(name) => error!(
                    InvalidArgument,
                    "shader `{shader}` has no compute entry point `{name}`; it has {all}"
                ),
                None => {
                    error!(
                        InvalidArgument,
                        "shader `{shader}` has the entry points {all}; name one"
                    )
                }
            }
        })
    }

    /// What a device needs to run it.
    pub fn requirements(&self) -> &Requirements {
        &self.code.requirements
    }

    /// The hash of its SPIR-V.
    pub(crate) fn hash(&self) -> u128 {
        self.code.hash
    }
}

impl fmt::Debug for Shader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shader")
            .field("name", &self.name)
            .field("version", &format_args!("{}", self.version()))
            .field("words", &self.code.words.len())
            .finish_non_exhaustive()
    }
}
