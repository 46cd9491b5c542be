//! `PIPELINE` and `DERIVE_PIPELINE`.

use vkrun::{BindingKind, Result};

use super::{MAX_ITEMS, Parser};
use crate::{
    amber::{
        lexer::unknown,
        script::{Bind, Descriptor, DescriptorTarget, Pipeline, SubgroupSize},
        types::{DataType, bits},
        unsupported,
    },
    error::{invalid, require},
};

/// A dynamic offset only adds to the descriptor's own, so the dynamic kinds are the plain ones.
const KINDS: [(&str, BindingKind); 9] = [
    ("storage", BindingKind::StorageBuffer),
    ("storage_dynamic", BindingKind::StorageBuffer),
    ("uniform", BindingKind::UniformBuffer),
    ("uniform_dynamic", BindingKind::UniformBuffer),
    ("storage_texel_buffer", BindingKind::StorageTexelBuffer),
    ("uniform_texel_buffer", BindingKind::UniformTexelBuffer),
    ("storage_image", BindingKind::StorageImage),
    ("sampled_image", BindingKind::SampledImage),
    ("combined_image_sampler", BindingKind::CombinedImageSampler),
];

impl Parser<'_> {
    pub(super) fn pipeline(&mut self) -> Result<()> {
        self.stage(&["compute"])?;
        let name = self.pipelines.declare(&mut self.words)?;
        self.pipeline_body(Pipeline { name, line: self.words.line(), ..Pipeline::default() })
    }

    pub(super) fn derived_pipeline(&mut self) -> Result<()> {
        let name = self.pipelines.declare(&mut self.words)?;
        self.words.keyword("FROM")?;
        let parent = self.script.pipelines.get(self.pipelines.find(&mut self.words)?);
        let parent = parent.ok_or_else(|| invalid!("`{name}` cannot derive from itself"))?;
        self.pipeline_body(Pipeline { name, line: self.words.line(), ..parent.clone() })
    }

    fn pipeline_body(&mut self, mut pipeline: Pipeline) -> Result<()> {
        self.words.end()?;
        while let Some(word) = self.words.next_in("PIPELINE")? {
            match word {
                "ATTACH" => self.attach(&mut pipeline)?,
                "BIND" => self.bind(&mut pipeline)?,
                "SUBGROUP" => self.subgroup(&mut pipeline)?,
                "FRAMEBUFFER_SIZE" => _ = (self.words.count::<u32>()?, self.words.count::<u32>()?),
                "SHADER_OPTIMIZATION" | "COMPILE_OPTIONS" => return Err(unsupported(word)),
                _ => return Err(unknown(word, ["ATTACH", "BIND", "SUBGROUP", "END"])),
            }
            self.words.end()?;
        }
        require!(
            pipeline.shader.is_some(),
            "pipeline `{}` has no shader; ATTACH one",
            pipeline.name
        );
        self.script.pipelines.push(pipeline);
        Ok(())
    }

    /// Attaching a derived pipeline's shader again only changes what is given.
    fn attach(&mut self, pipeline: &mut Pipeline) -> Result<()> {
        let shader = Some(self.shaders.find(&mut self.words)?);
        if std::mem::replace(&mut pipeline.shader, shader) != shader {
            pipeline.entry_point = None;
            pipeline.constants.clear();
        }
        while let Some(word) = self.words.next() {
            match word {
                "TYPE" => self.stage(&["compute"])?,
                "ENTRY_POINT" => pipeline.entry_point = Some(self.words.word("a name")?.to_owned()),
                "SPECIALIZE" => {
                    let id = self.words.count()?;
                    self.words.keyword("AS")?;
                    let ty = DataType::parse(self.words.word("a type")?, false)?;
                    require!(ty.numbers() == 1, "a specialisation constant is one number");
                    pipeline.constants.insert(id, bits(self.words.number()?, ty.scalar)?);
                    require!(
                        pipeline.constants.len() <= MAX_ITEMS,
                        "it has over {MAX_ITEMS} constants"
                    );
                }
                _ => return Err(unknown(word, ["TYPE", "ENTRY_POINT", "SPECIALIZE"])),
            }
        }
        Ok(())
    }

    fn subgroup(&mut self, pipeline: &mut Pipeline) -> Result<()> {
        let shader = self.shaders.find(&mut self.words)?;
        require!(pipeline.shader == Some(shader), "ATTACH the shader before its SUBGROUP");
        while let Some(word) = self.words.next_in("SUBGROUP")? {
            let words = &mut self.words;
            match word {
                "FULLY_POPULATED" => pipeline.full_subgroups = words.switch()?,
                "VARYING_SIZE" => pipeline.varying_subgroups = words.switch()?,
                "REQUIRED_SIZE" if words.at_number() => {
                    let size: u32 = words.count()?;
                    require!(size.is_power_of_two(), "a subgroup's size is a power of two");
                    pipeline.subgroup_size = Some(SubgroupSize::Exactly(size));
                }
                "REQUIRED_SIZE" => {
                    let ends = [("MIN", SubgroupSize::Min), ("MAX", SubgroupSize::Max)];
                    pipeline.subgroup_size = Some(words.choice(&ends)?);
                }
                _ => {
                    return Err(unknown(
                        word,
                        ["FULLY_POPULATED", "VARYING_SIZE", "REQUIRED_SIZE"],
                    ));
                }
            }
        }
        Ok(())
    }

    fn bind(&mut self, pipeline: &mut Pipeline) -> Result<()> {
        let line = self.words.line();
        let (is_sampler, is_array) = self.words.choice(&[
            ("BUFFER", (false, false)),
            ("BUFFER_ARRAY", (false, true)),
            ("SAMPLER", (true, false)),
            ("SAMPLER_ARRAY", (true, true)),
        ])?;
        let mut elements = self.elements(is_sampler, is_array)?;
        let mut kind = BindingKind::Sampler;
        if !is_sampler {
            self.words.keyword("AS")?;
            if !is_array && self.words.eat("push_constant") {
                pipeline.push_constants = elements[0].buffer();
                return Ok(());
            }
            kind = self.words.choice(&KINDS)?;
        }
        if kind == BindingKind::CombinedImageSampler {
            self.words.keyword("SAMPLER")?;
            let sampler = self.samplers.find(&mut self.words)?;
            for element in &mut elements {
                if let DescriptorTarget::Buffer(buffer) = element.target {
                    element.target = DescriptorTarget::Both { buffer, sampler };
                }
            }
        }
        let slot = (self.words.labelled("DESCRIPTOR_SET")?, self.words.labelled("BINDING")?);
        self.ranges(kind, &mut elements)?;
        pipeline.bindings.insert(slot, Bind { line, kind, elements });
        let descriptors: usize = pipeline.bindings.values().map(|bind| bind.elements.len()).sum();
        require!(descriptors <= MAX_ITEMS, "a pipeline may have at most {MAX_ITEMS} descriptors");
        Ok(())
    }

    /// At least one.
    fn elements(&mut self, is_sampler: bool, is_array: bool) -> Result<Vec<Descriptor>> {
        let mut elements = Vec::new();
        loop {
            let target = if is_sampler {
                DescriptorTarget::Sampler(self.samplers.find(&mut self.words)?)
            } else {
                DescriptorTarget::Buffer(self.buffers.find(&mut self.words)?)
            };
            elements.push(Descriptor { target, offset: 0, size: None });
            let is_last = matches!(self.words.peek(), Some("AS" | "DESCRIPTOR_SET"));
            if !is_array || is_last || elements.len() > MAX_ITEMS {
                return Ok(elements);
            }
        }
    }

    /// Each option has one number for each element.
    fn ranges(&mut self, kind: BindingKind, elements: &mut [Descriptor]) -> Result<()> {
        use BindingKind::*;
        let is_image = matches!(kind, StorageImage | SampledImage | CombinedImageSampler);
        let is_buffer = !is_image && kind != Sampler;
        while let Some(word) = self.words.next() {
            match word {
                "BASE_MIP_LEVEL" if is_image => {
                    require!(self.words.count::<u32>()? == 0, "the image has only level 0");
                }
                "OFFSET" | "DESCRIPTOR_OFFSET" if is_buffer => {
                    for element in &mut *elements {
                        element.offset = element.offset.saturating_add(self.words.count()?);
                    }
                }
                "DESCRIPTOR_RANGE" if is_buffer => {
                    for element in &mut *elements {
                        let is_whole = self.words.eat("-1");
                        element.size = (!is_whole).then(|| self.words.count()).transpose()?;
                    }
                }
                _ => return Err(invalid!("`{word}` does not apply to a {kind}")),
            }
        }
        Ok(())
    }
}
