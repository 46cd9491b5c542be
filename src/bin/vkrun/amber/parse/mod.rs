//! The parser. It reads no file, and allocates nothing for the sizes that a script claims.

mod commands;
mod pipelines;
mod resources;

use std::{
    collections::HashMap,
    path::{Component, Path},
    time::Duration,
};

use vkrun::{Language, Result, Version};

use super::{
    contents::ByteBudget,
    lexer::{Lexer, unknown},
    script::{Need, Script, Shader, ShaderFormat, ShaderSource},
    unsupported,
};
use crate::error::{At, invalid, require, suggest};

/// The most shaders, buffers, samplers or pipelines in a script, and descriptors in a pipeline.
const MAX_ITEMS: usize = 1024;

const STATEMENTS: [&str; 16] = [
    "BUFFER",
    "COPY",
    "DERIVE_PIPELINE",
    "DEVICE_EXTENSION",
    "DEVICE_FEATURE",
    "DEVICE_PROPERTY",
    "EXPECT",
    "IMAGE",
    "INSTANCE_EXTENSION",
    "PIPELINE",
    "REPEAT",
    "RUN",
    "SAMPLER",
    "SET",
    "SHADER",
    "VIRTUAL_FILE",
];

pub fn parse(text: &str, path: &Path) -> Result<Script> {
    let mut parser = Parser {
        words: Lexer::new(text),
        script: Script { path: path.to_owned(), ..Script::default() },
        shaders: SymbolTable::new("shader"),
        buffers: SymbolTable::new("buffer"),
        samplers: SymbolTable::new("sampler"),
        pipelines: SymbolTable::new("pipeline"),
        commands: 0,
        budget: ByteBudget::FULL,
    };
    let outcome = parser.all(text);
    outcome.at(parser.script.place(parser.words.line()))?;
    Ok(parser.script)
}

struct Parser<'a> {
    words: Lexer<'a>,
    script: Script,
    shaders: SymbolTable<'a>,
    buffers: SymbolTable<'a>,
    samplers: SymbolTable<'a>,
    pipelines: SymbolTable<'a>,
    /// How many commands will run.
    commands: u64,
    /// The budget that is left after the declared sizes. Pictures and copies are counted when the
    /// script runs.
    budget: ByteBudget,
}

/// The names of one kind of thing, each with its index in the script.
struct SymbolTable<'a> {
    kind: &'static str,
    indices: HashMap<&'a str, usize>,
}

impl<'a> SymbolTable<'a> {
    fn new(kind: &'static str) -> Self {
        Self { kind, indices: HashMap::new() }
    }

    /// Reads a new name.
    fn declare(&mut self, words: &mut Lexer<'a>) -> Result<String> {
        let (name, kind, index) = (words.word("a name")?, self.kind, self.indices.len());
        require!(index < MAX_ITEMS, "a script may have at most {MAX_ITEMS} {kind}s");
        require!(self.indices.insert(name, index).is_none(), "there is a {kind} `{name}` already");
        Ok(name.to_owned())
    }

    /// Reads a known name.
    fn find(&self, words: &mut Lexer<'a>) -> Result<usize> {
        let name = words.word("a name")?;
        self.indices.get(name).copied().ok_or_else(|| {
            let mut known: Vec<_> = self.indices.keys().collect();
            known.sort();
            let hint = suggest(name, &format!("{}s", self.kind), known);
            invalid!("there is no {} `{name}`; {hint}", self.kind)
        })
    }
}

impl Parser<'_> {
    fn all(&mut self, text: &str) -> Result<()> {
        require!(text.starts_with("#!amber"), "an AmberScript file begins with `#!amber`");
        while let Some(word) = self.words.next_anywhere() {
            self.statement(word)?;
            self.words.end()?;
        }
        Ok(())
    }

    fn statement(&mut self, word: &str) -> Result<()> {
        match word {
            "SHADER" => self.shader(),
            "VIRTUAL_FILE" => self.virtual_file(),
            "BUFFER" | "IMAGE" => self.buffer(word == "IMAGE"),
            "SAMPLER" => self.sampler(),
            "PIPELINE" => self.pipeline(),
            "DERIVE_PIPELINE" => self.derived_pipeline(),
            "RUN" | "COPY" | "EXPECT" => self.single(word),
            "REPEAT" => self.repeat(),
            "DEVICE_FEATURE" | "DEVICE_PROPERTY" => self.need(Need::Feature),
            "DEVICE_EXTENSION" => self.need(Need::DeviceExtension),
            "INSTANCE_EXTENSION" => self.need(Need::InstanceExtension),
            "SET" => {
                self.words.keyword("ENGINE_DATA")?;
                let milliseconds: u32 = self.words.labelled("fence_timeout_ms")?;
                self.script.timeout = Some(Duration::from_millis(milliseconds.into()));
                Ok(())
            }
            "CLEAR" | "CLEAR_COLOR" | "CLEAR_DEPTH" | "CLEAR_STENCIL" => {
                Err(unsupported("graphics"))
            }
            "ACCELERATION_STRUCTURE" | "DEBUG" | "STRUCT" => Err(unsupported(word)),
            _ => Err(unknown(word, STATEMENTS)),
        }
    }

    fn need(&mut self, need: fn(String) -> Need) -> Result<()> {
        let name = self.words.word("a name")?.to_owned();
        require!(
            self.script.needs.len() < MAX_ITEMS,
            "a script may need at most {MAX_ITEMS} things"
        );
        self.script.needs.push((self.words.line(), need(name)));
        Ok(())
    }

    /// The files are written to a folder for includes to find, so a path must stay inside it.
    fn virtual_file(&mut self) -> Result<()> {
        let name = self.file_name()?;
        let is_plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        require!(
            Path::new(&name).components().all(is_plain),
            "`{name}` is not a plain relative path"
        );
        let files = &mut self.script.virtual_files;
        require!(!files.contains_key(&name), "there is a virtual file `{name}` already");
        require!(files.len() < MAX_ITEMS, "a script may have at most {MAX_ITEMS} virtual files");
        files.insert(name, self.words.raw_block("VIRTUAL_FILE")?.to_owned());
        Ok(())
    }

    /// The rest of the line, so that a name may have spaces.
    fn file_name(&mut self) -> Result<String> {
        let mut name = self.words.word("a file's name")?.to_owned();
        while let Some(word) = self.words.next() {
            name.extend([" ", word]);
        }
        Ok(name.trim_matches('"').to_owned())
    }

    fn shader(&mut self) -> Result<()> {
        self.stage(&["compute", "multi"])?;
        let name = self.shaders.declare(&mut self.words)?;
        let format = self.words.choice(&[
            ("GLSL", Some(ShaderFormat::Text(Language::Glsl))),
            ("HLSL", Some(ShaderFormat::Text(Language::Hlsl))),
            ("SPIRV-ASM", Some(ShaderFormat::Text(Language::Assembly))),
            ("SPIRV-HEX", Some(ShaderFormat::Hex)),
            ("SPIRV-BIN", Some(ShaderFormat::Binary)),
            ("OPENCL-C", None),
        ])?;
        let format = format.ok_or_else(|| unsupported("OpenCL C"))?;
        let target = self.words.eat("TARGET_ENV").then(|| self.target()).transpose()?;
        let line = self.words.line();
        let source = if self.words.eat("FILE") {
            ShaderSource::File(self.file_name()?.into())
        } else if format == ShaderFormat::Binary {
            return Err(invalid!("SPIRV-BIN needs a FILE"));
        } else if self.words.eat("VIRTUAL_FILE") {
            let name = self.file_name()?;
            require!(
                self.script.virtual_files.contains_key(&name),
                "there is no virtual file `{name}`"
            );
            ShaderSource::Virtual(name)
        } else {
            ShaderSource::Inline(self.words.raw_block("SHADER")?.to_owned())
        };
        self.script.shaders.push(Shader { name, line, format, target, source });
        Ok(())
    }

    /// Reads the type of a shader or a pipeline, which must be one of the `wanted`.
    fn stage(&mut self, wanted: &[&str]) -> Result<()> {
        match self.words.word("a type")? {
            word if wanted.contains(&word) => Ok(()),
            "graphics"
            | "vertex"
            | "fragment"
            | "geometry"
            | "tessellation_control"
            | "tessellation_evaluation"
            | "task"
            | "mesh" => Err(unsupported("graphics")),
            "raytracing" | "ray_generation" | "any_hit" | "closest_hit" | "miss"
            | "intersection" | "callable" => Err(unsupported("ray tracing")),
            word => Err(unknown(word, wanted.iter().copied())),
        }
    }

    fn target(&mut self) -> Result<Version> {
        let minor = self.words.choice(&[
            ("spv1.0", 0),
            ("spv1.1", 1),
            ("spv1.2", 2),
            ("spv1.3", 3),
            ("spv1.4", 4),
            ("spv1.5", 5),
            ("spv1.6", 6),
            ("vulkan1.0", 0),
            ("vulkan1.1", 3),
            ("vulkan1.1spv1.4", 4),
            ("vulkan1.2", 5),
            ("vulkan1.3", 6),
            ("vulkan1.4", 6),
        ])?;
        Ok(Version::new(1, minor))
    }
}
