//! Compiling a script's shaders.

use std::{fs, path::Path};

use vkrun::{Compiler, Language, Result, Shader, Version, temp_file::TempFile};

use super::{
    MAX_TEXT_MIB,
    script::{self, Need, Script, ShaderFormat, ShaderSource},
};
use crate::{
    error::{At, invalid, io_error},
    files, setup,
};

pub struct Shaders<'a> {
    script: &'a Script,
    compiler: Compiler,
    /// Holds the virtual files, where includes look first.
    _folder: Option<TempFile>,
}

impl<'a> Shaders<'a> {
    pub fn new(script: &'a Script) -> Result<Self> {
        let folder = (!script.virtual_files.is_empty()).then(|| write_virtual_files(script));
        let folder = folder.transpose().at(script.path.display())?;
        let folders = folder.iter().map(TempFile::path).chain([script.folder()]);
        let compiler = folders.fold(setup::compiler(), Compiler::include_dir);
        Ok(Self { script, compiler, _folder: folder })
    }

    /// An error names the script's own line, if the source is there.
    pub fn compile(&self, index: usize, entry_point: &str) -> Result<Shader> {
        let shader = &self.script.shaders[index];
        let compiled = self.load(shader, entry_point).and_then(|compiled| {
            let compiled = compiled.named(&shader.name);
            setup::check_spirv(&compiled).map(|()| compiled)
        });
        let inner = (compiled.as_ref().err().and_then(|error| error.location())).filter(|at| {
            at.file() == shader.name && matches!(shader.source, ShaderSource::Inline(_))
        });
        let line = shader.line + inner.map_or(0, |at| at.line() as usize);
        compiled.at(self.script.place(line))
    }

    /// Amber's own default is SPIR-V 1.0. Version 1.3 takes all that 1.0 does, and subgroup
    /// operations too. The conformance tests ask for 1.4 by its extension alone.
    fn target(&self, shader: &script::Shader) -> Version {
        let needs_1_4 = (self.script.needs.iter())
            .any(|(_, need)| matches!(need, Need::DeviceExtension(it) if it == "VK_KHR_spirv_1_4"));
        // For HLSL, older glslang writes a kind of buffer that 1.4 forbids.
        let is_hlsl = shader.format == ShaderFormat::Text(Language::Hlsl);
        shader.target.unwrap_or(Version::new(1, if needs_1_4 && !is_hlsl { 4 } else { 3 }))
    }

    fn load(&self, shader: &script::Shader, entry_point: &str) -> Result<Shader> {
        let mut compiler = self.compiler.clone().target(self.target(shader));
        let (name, text) = match &shader.source {
            ShaderSource::Inline(text) => (shader.name.clone(), text.clone()),
            ShaderSource::Virtual(name) => (name.clone(), self.script.virtual_files[name].clone()),
            ShaderSource::File(name) => {
                let path = self.script.folder().join(name);
                if shader.format == ShaderFormat::Binary {
                    return compiler.file(path);
                }
                compiler = compiler.include_dir(path.parent().unwrap_or(Path::new("")));
                (path.display().to_string(), files::read_text(&path, MAX_TEXT_MIB)?)
            }
        };
        match shader.format {
            ShaderFormat::Text(Language::Hlsl) => {
                compiler.entry_point(entry_point).source(Language::Hlsl, &name, &text)
            }
            ShaderFormat::Text(language) => compiler.source(language, &name, &text),
            ShaderFormat::Hex | ShaderFormat::Binary => Shader::from_spirv(&decode_hex(&text)?),
        }
    }
}

fn write_virtual_files(script: &Script) -> Result<TempFile> {
    let folder =
        TempFile::new_folder().map_err(|cause| invalid!("cannot make a folder: {cause}"))?;
    for (name, text) in &script.virtual_files {
        let path = folder.path().join(name);
        let made = path.parent().map_or(Ok(()), fs::create_dir_all);
        made.and_then(|()| fs::write(&path, text)).map_err(|e| io_error("write", &path, &e))?;
    }
    Ok(folder)
}

/// One byte to a word, with or without `0x`.
fn decode_hex(text: &str) -> Result<Vec<u8>> {
    let byte = |word: &str| {
        u8::from_str_radix(word.trim_start_matches("0x"), 16)
            .map_err(|_| invalid!("`{word}` is not a byte in hexadecimal"))
    };
    text.split_whitespace().map(byte).collect()
}
