//! Running a script on a device.
//!
//! A script may use one buffer as storage, as texels and as an image. So each lives in a device
//! buffer; an image is a copy, made before a `RUN` and copied back if the shader may write it.

use std::collections::HashMap;

use vkrun::{
    Arguments, Binding, BindingKind, Buffer, Context, Extent, Image, Kernel, Result, Runtime,
    Sampler,
};

use super::{
    contents::{self, ByteBudget},
    expect::{self, View},
    needs,
    pipeline::{self, bound_to},
    script::{Check, Descriptor, DescriptorTarget, InitialData, Pipeline, Script, ScriptCommand},
    shaders::Shaders,
};
use crate::{
    error::{At, invalid, require},
    recovery, setup,
};

pub fn run(script: &Script, runtime: &Runtime) -> Result<()> {
    let ctx = runtime.default_adapter().and_then(|adapter| setup::context(&adapter));
    let ctx = ctx.at(script.path.display())?;
    for (line, need) in &script.needs {
        needs::check(need, runtime, ctx.physical_device()).at(script.place(*line))?;
    }
    let mut machine = Machine::new(script, ctx)?;
    for repeat in &script.repeats {
        for (line, command) in (0..repeat.times).flat_map(|_| &repeat.commands) {
            machine.command(command).at(script.place(*line))?;
        }
    }
    machine.ctx.wait().at(script.path.display())
}

/// The device's side of a script. Each list is in the order of the script's own.
struct Machine<'a> {
    script: &'a Script,
    ctx: Context,
    budget: ByteBudget,
    kernels: Vec<Kernel>,
    samplers: Vec<Sampler>,
    buffers: Vec<Stored>,
}

struct Stored {
    device: Buffer<u8>,
    extent: Option<Extent>,
    image: Option<Image>,
    /// What `device` holds, if that is known.
    host: Option<Vec<u8>>,
}

impl<'a> Machine<'a> {
    fn new(script: &'a Script, ctx: Context) -> Result<Self> {
        let kernels = kernels(script, &ctx)?;
        let samplers = script.samplers.iter().map(|&config| ctx.sampler(config));
        let samplers = samplers.collect::<Result<_>>().at(script.path.display())?;
        let (mut budget, mut buffers) = (ByteBudget::FULL, Vec::new());
        for buffer in &script.buffers {
            let place = || script.place(buffer.line);
            let (bytes, extent) =
                contents::load(buffer, script.folder(), &mut budget).at(place())?;
            let device = ctx.upload(&bytes).at(place())?.named(&buffer.name);
            buffers.push(Stored { device, extent, image: None, host: None });
        }
        Ok(Self { script, ctx, budget, kernels, samplers, buffers })
    }

    fn command(&mut self, command: &ScriptCommand) -> Result<()> {
        match *command {
            ScriptCommand::Run { pipeline, groups } => self.run(pipeline, groups),
            ScriptCommand::Copy { from, to } => self.copy(from, to),
            ScriptCommand::Expect { buffer, ref check } => self.expect(buffer, check),
        }
    }

    fn run(&mut self, index: usize, groups: [u32; 3]) -> Result<()> {
        let (kernel, pipeline) = (self.kernels[index].clone(), &self.script.pipelines[index]);
        recovery::running(&self.ctx, &format!("pipeline `{}`", pipeline.name))?;
        let (mut arguments, mut written) = (Arguments::new(), Vec::new());
        for binding in kernel.bindings().iter().filter(|binding| binding.is_used()) {
            let count = binding.count().unwrap_or(u32::MAX);
            for (index, element) in (0..count).zip(&bound_to(pipeline, binding)?.elements) {
                self.bind(&mut arguments, binding, index, element)?;
                let buffer = element.buffer().filter(|_| binding.is_writable());
                written.extend(buffer.map(|buffer| (buffer, binding.kind())));
            }
        }
        if let Some(block) = kernel.push_constants() {
            arguments.push_bytes(&self.push_constants(pipeline, block.size_bytes())?);
        }
        self.ctx.dispatch(&kernel).arguments(&arguments).groups(groups).run()?;

        for (buffer, kind) in written {
            let stored = &mut self.buffers[buffer];
            stored.host = None;
            if let (Some(image), BindingKind::StorageImage) = (&stored.image, kind) {
                image.copy_to_buffer(&stored.device)?;
            }
        }
        self.script.timeout.map_or(Ok(()), |timeout| self.ctx.wait_timeout(timeout))
    }

    fn bind(
        &mut self,
        arguments: &mut Arguments,
        binding: &Binding,
        index: u32,
        element: &Descriptor,
    ) -> Result<()> {
        use BindingKind::*;
        let key = (binding.set(), binding.binding());
        match (element.target, binding.kind()) {
            (DescriptorTarget::Sampler(sampler), _) => {
                arguments.bind_element(key, index, self.samplers[sampler].clone())
            }
            (DescriptorTarget::Both { buffer, sampler }, _) => {
                let pair = (self.image(buffer, binding)?, self.samplers[sampler].clone());
                arguments.bind_element(key, index, pair)
            }
            (DescriptorTarget::Buffer(buffer), StorageImage | SampledImage) => {
                arguments.bind_element(key, index, self.image(buffer, binding)?)
            }
            (DescriptorTarget::Buffer(buffer), kind @ (StorageBuffer | UniformBuffer)) => {
                arguments.bind_element(key, index, self.range(buffer, element, kind)?)
            }
            (DescriptorTarget::Buffer(buffer), kind) => {
                let format = self.script.buffers[buffer].ty.texel_format()?;
                arguments.bind_element(
                    key,
                    index,
                    self.range(buffer, element, kind)?.texels(format)?,
                )
            }
        };
        Ok(())
    }

    fn range(&self, buffer: usize, element: &Descriptor, kind: BindingKind) -> Result<Buffer<u8>> {
        let (whole, offset) = (&self.buffers[buffer].device, element.offset);
        let end = element.size.map_or(whole.len(), |size| offset.saturating_add(size));
        require!(
            offset < end && end <= whole.len(),
            "`{}` has {} bytes, so the range from {offset} to {end} cannot be bound",
            self.script.buffers[buffer].name,
            whole.len()
        );
        let device = self.ctx.physical_device();
        let alignment = match kind {
            BindingKind::StorageBuffer => device.limits().min_storage_buffer_offset_alignment,
            BindingKind::UniformBuffer => device.limits().min_uniform_buffer_offset_alignment,
            _ => device.limits().min_texel_buffer_offset_alignment,
        };
        if !(offset as u64).is_multiple_of(alignment) {
            let name = device.name();
            let what = format!("the offset {offset}, and {name} takes multiples of {alignment}");
            return Err(super::needs(what));
        }
        whole.slice(offset..end)
    }

    /// The buffer's present contents as an image. A plain buffer makes one row.
    fn image(&mut self, buffer: usize, binding: &Binding) -> Result<Image> {
        let (declared, stored) = (&self.script.buffers[buffer], &mut self.buffers[buffer]);
        let image = match &stored.image {
            Some(image) => image,
            None => {
                let width = (stored.device.len() / declared.ty.stride()) as u32;
                let row = match binding.image().map(|image| image.dimensions()) {
                    Some(2) => Extent::d2(width, 1),
                    Some(3) => Extent::d3(width, 1, 1),
                    _ => Extent::d1(width),
                };
                let extent = *stored.extent.get_or_insert(row);
                stored.image.insert(self.ctx.image(declared.ty.texel_format()?, extent)?)
            }
        };
        image.copy_from_buffer(&stored.device)?;
        Ok(image.clone())
    }

    fn push_constants(&mut self, pipeline: &Pipeline, size: u32) -> Result<Vec<u8>> {
        let missing = || invalid!("pipeline `{}` does not BIND its push_constant", pipeline.name);
        let buffer = pipeline.push_constants.ok_or_else(missing)?;
        self.fetch(buffer)?;
        let View { name, bytes, .. } = self.view(buffer);
        let (size, found) = (size as usize, bytes.len());
        require!(found >= size, "the push constants take {size} bytes, and `{name}` has {found}");
        Ok(bytes[..size].to_vec())
    }

    fn copy(&mut self, from: usize, to: usize) -> Result<()> {
        let (source, extent) = (self.buffers[from].device.clone(), self.buffers[from].extent);
        let (declared, target) = (&self.script.buffers[to], &mut self.buffers[to]);
        if matches!(declared.contents, InitialData::Unsized) && target.device.is_empty() {
            target.device = self.ctx.zeros(self.budget.take(source.len())?)?;
            target.extent = extent;
        }
        target.host = None;
        target.device.copy_from(&source)
    }

    fn expect(&mut self, buffer: usize, check: &Check) -> Result<()> {
        self.fetch(buffer)?;
        if let Check::Buffer { other, .. } = *check {
            self.fetch(other)?;
        }
        expect::check(check, buffer, |index| self.view(index))
    }

    fn fetch(&mut self, buffer: usize) -> Result<()> {
        let stored = &mut self.buffers[buffer];
        if stored.host.is_none() {
            stored.host = Some(stored.device.to_vec()?);
        }
        Ok(())
    }

    /// Call [`fetch`](Self::fetch) first.
    fn view(&self, buffer: usize) -> View<'_> {
        let (declared, stored) = (&self.script.buffers[buffer], &self.buffers[buffer]);
        let bytes = stored.host.as_deref().unwrap_or_default();
        View { name: &declared.name, ty: &declared.ty, bytes, extent: stored.extent }
    }
}

/// All are made before anything runs, so that a script is skipped whole or not at all.
fn kernels(script: &Script, ctx: &Context) -> Result<Vec<Kernel>> {
    let (shaders, mut compiled) = (Shaders::new(script)?, HashMap::new());
    let mut kernels = Vec::new();
    for pipeline in &script.pipelines {
        let key = (pipeline.shader.unwrap_or_default(), pipeline::entry_point(pipeline));
        let shader =
            compiled.entry(key).or_insert_with(|| shaders.compile(key.0, key.1)).clone()?;
        recovery::doing(format!("compiling pipeline `{}`", pipeline.name));
        kernels.push(pipeline::build(ctx, pipeline, &shader).at(script.place(pipeline.line))?);
    }
    for index in 0..script.shaders.len() {
        if compiled.keys().all(|key| key.0 != index) {
            shaders.compile(index, "main")?;
        }
    }
    Ok(kernels)
}
