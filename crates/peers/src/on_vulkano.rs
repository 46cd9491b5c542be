//! vulkano at its quickest with automatic barriers and lifetimes: push descriptors, and a fence of
//! our own in place of `GpuFuture`'s tracking.

use std::{collections::VecDeque, sync::Arc};

use vulkano::VulkanLibrary;
use vulkano::buffer::{Buffer, BufferCreateInfo, BufferUsage, Subbuffer};
use vulkano::command_buffer::allocator::StandardCommandBufferAllocator;
use vulkano::command_buffer::{
    AutoCommandBufferBuilder, CommandBufferSubmitInfo, CommandBufferUsage, CopyBufferInfo,
    PrimaryAutoCommandBuffer, SubmitInfo,
};
use vulkano::descriptor_set::{WriteDescriptorSet, layout::DescriptorSetLayoutCreateFlags};
use vulkano::device::{
    Device, DeviceCreateInfo, DeviceExtensions, Queue, QueueCreateInfo, QueueFlags,
};
use vulkano::instance::Instance;
use vulkano::memory::allocator::{AllocationCreateInfo, MemoryTypeFilter, StandardMemoryAllocator};
use vulkano::pipeline::compute::ComputePipelineCreateInfo;
use vulkano::pipeline::layout::PipelineDescriptorSetLayoutCreateInfo;
use vulkano::pipeline::{
    ComputePipeline, Pipeline, PipelineBindPoint, PipelineLayout, PipelineShaderStageCreateInfo,
};
use vulkano::shader::{ShaderModule, ShaderModuleCreateInfo};
use vulkano::sync::fence::Fence;

use crate::contest::manual::{Api, Manual, Memory};
use crate::contest::{Contestant, Launch, Result, SHADER, Sizes, Trial, Workload, workloads};

type Floats = Subbuffer<[f32]>;
type Builder = AutoCommandBufferBuilder<PrimaryAutoCommandBuffer>;

pub struct Vulkano {
    builder: Option<Builder>,
    pipeline_is_bound: bool,
    in_flight: VecDeque<(u64, Arc<Fence>, Arc<PrimaryAutoCommandBuffer>)>,
    submitted: u64,
    pipeline: Arc<ComputePipeline>,
    memory: Arc<StandardMemoryAllocator>,
    commands: Arc<StandardCommandBufferAllocator>,
    queue: Arc<Queue>,
}

impl Vulkano {
    pub fn open(device_name: &str) -> Result<Manual<Self>> {
        let instance = Instance::new(VulkanLibrary::new()?, Default::default())?;
        let physical = instance
            .enumerate_physical_devices()?
            .find(|device| device.properties().device_name == device_name)
            .ok_or_else(|| format!("vulkano finds no device `{device_name}`"))?;
        let family = (physical.queue_family_properties().iter())
            .position(|family| family.queue_flags.contains(QueueFlags::COMPUTE))
            .ok_or("the device has no compute queue")?;
        let queue = QueueCreateInfo { queue_family_index: family as u32, ..Default::default() };
        let info = DeviceCreateInfo {
            queue_create_infos: vec![queue],
            enabled_extensions: DeviceExtensions {
                khr_push_descriptor: true,
                ..Default::default()
            },
            ..Default::default()
        };
        let (device, mut queues) = Device::new(physical, info)?;
        Manual::new(Self {
            builder: None,
            pipeline_is_bound: false,
            in_flight: VecDeque::new(),
            submitted: 0,
            pipeline: pipeline(&device)?,
            memory: Arc::new(StandardMemoryAllocator::new_default(device.clone())),
            commands: Arc::new(StandardCommandBufferAllocator::new(device, Default::default())),
            queue: queues.next().ok_or("the device has no queue")?,
        })
    }

    fn builder(&mut self) -> Result<&mut Builder> {
        Ok(match &mut self.builder {
            Some(builder) => builder,
            none => none.insert(Builder::primary(
                self.commands.clone(),
                self.queue.queue_family_index(),
                CommandBufferUsage::OneTimeSubmit,
            )?),
        })
    }
}

fn pipeline(device: &Arc<Device>) -> Result<Arc<ComputePipeline>> {
    let shader = vkrun::Shader::builtin(SHADER)?;
    // SAFETY: this is the compiler's output for a shader that needs no optional feature.
    let module =
        unsafe { ShaderModule::new(device.clone(), ShaderModuleCreateInfo::new(shader.spirv()))? };
    let entry_point = module.entry_point("main").ok_or("the shader has no `main`")?;
    let stage = PipelineShaderStageCreateInfo::new(entry_point);
    let mut info = PipelineDescriptorSetLayoutCreateInfo::from_stages([&stage]);
    info.set_layouts[0].flags |= DescriptorSetLayoutCreateFlags::PUSH_DESCRIPTOR;
    let info = info.into_pipeline_layout_create_info(device.clone())?;
    let layout = PipelineLayout::new(device.clone(), info)?;
    let info = ComputePipelineCreateInfo::stage_layout(stage, layout);
    Ok(ComputePipeline::new(device.clone(), None, info)?)
}

fn part(buffer: &Floats, at: usize, len: usize) -> Floats {
    buffer.clone().slice(at as u64..(at + len) as u64)
}

impl Drop for Vulkano {
    fn drop(&mut self) {
        let _ = self.queue.with(|mut queue| queue.wait_idle());
    }
}

impl Contestant for Manual<Vulkano> {
    fn enter(&mut self, workload: Workload, sizes: Sizes) -> Result<Option<Trial<'_>>> {
        let run = workloads::of_libraries(self, workload, sizes)?;
        Ok(run.map(|run| Trial::new(self, workload, run)))
    }
}

impl Api for Vulkano {
    type Buffer = Floats;
    type Submission = u64;

    const DIRECT_WRITE_LIMIT: usize = 65_536 / 4;

    fn create(&mut self, memory: Memory, len: usize) -> Result<Floats> {
        use MemoryTypeFilter as Filter;
        let memory_type_filter = match memory {
            Memory::Device => Filter::PREFER_DEVICE,
            Memory::Upload => Filter::PREFER_HOST | Filter::HOST_SEQUENTIAL_WRITE,
            Memory::Download => Filter::PREFER_HOST | Filter::HOST_RANDOM_ACCESS,
        };
        let usage =
            BufferUsage::STORAGE_BUFFER | BufferUsage::TRANSFER_SRC | BufferUsage::TRANSFER_DST;
        Ok(Buffer::new_slice(
            self.memory.clone(),
            BufferCreateInfo { usage, ..Default::default() },
            AllocationCreateInfo { memory_type_filter, ..Default::default() },
            len as u64,
        )?)
    }

    fn launch(&mut self, launch: &Launch<Floats>, _: bool) -> Result<()> {
        let layout = self.pipeline.layout().clone();
        if !std::mem::replace(&mut self.pipeline_is_bound, true) {
            let pipeline = self.pipeline.clone();
            self.builder()?.bind_pipeline_compute(pipeline)?;
        }
        let writes = (0..).zip(launch.buffers);
        let writes = writes.map(|(i, buffer)| WriteDescriptorSet::buffer(i, buffer.clone()));
        let builder = self
            .builder()?
            .push_descriptor_set(PipelineBindPoint::Compute, layout.clone(), 0, writes.collect())?
            .push_constants(layout, 0, launch.constants())?;
        let [x, y] = launch.groups();
        // SAFETY: the shader stays below `count`.
        unsafe { builder.dispatch([x, y, 1])? };
        Ok(())
    }

    fn write_directly(&mut self, buffer: &Floats, data: &[f32]) -> Result<()> {
        self.builder()?.update_buffer(buffer.clone(), Box::<[f32]>::from(data))?;
        Ok(())
    }

    fn upload(&mut self, data: &[f32], staging: &Floats, to: &Floats, at: usize) -> Result<()> {
        let staging = part(staging, 0, data.len());
        staging.write()?.copy_from_slice(data);
        self.builder()?.copy_buffer(CopyBufferInfo::buffers(staging, part(to, at, data.len())))?;
        Ok(())
    }

    fn download(&mut self, from: &Floats, at: usize, len: usize, staging: &Floats) -> Result<()> {
        let copy = CopyBufferInfo::buffers(part(from, at, len), part(staging, 0, len));
        self.builder()?.copy_buffer(copy)?;
        Ok(())
    }

    fn load(&mut self, staging: &Floats, data: &mut [f32]) -> Result<()> {
        data.copy_from_slice(&part(staging, 0, data.len()).read()?);
        Ok(())
    }

    fn submit(&mut self) -> Result<u64> {
        self.pipeline_is_bound = false;
        let commands = self.builder.take().ok_or("nothing is recorded")?.build()?;
        let fence = Arc::new(Fence::from_pool(self.queue.device().clone())?);
        let info = SubmitInfo {
            command_buffers: vec![CommandBufferSubmitInfo::new(commands.clone())],
            ..Default::default()
        };
        // SAFETY: `in_flight` keeps the command buffer and the fence until the fence is signalled.
        self.queue.with(|mut queue| unsafe { queue.submit(&[info], Some(&fence)) })?;
        while let Some((_, fence, _)) = self.in_flight.front()
            && fence.is_signaled()?
        {
            self.in_flight.pop_front();
        }
        self.submitted += 1;
        self.in_flight.push_back((self.submitted, fence, commands));
        Ok(self.submitted)
    }

    fn wait(&mut self, &submission: &u64, spin: bool) -> Result<()> {
        while let Some((number, fence, _)) = self.in_flight.front()
            && *number <= submission
        {
            if !spin {
                fence.wait(None)?;
            } else if !fence.is_signaled()? {
                continue;
            }
            self.in_flight.pop_front();
        }
        Ok(())
    }
}
