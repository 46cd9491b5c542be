//! The floor: the same work in plain `ash`, with no check, no tracking and no robustness.
//!
//! It is told where barriers belong, pushes its descriptors, recycles its command buffers, and
//! spins on a timeline semaphore.

mod objects;

use std::{collections::VecDeque, rc::Rc};

use ash::vk;
use gpu_allocator::MemoryLocation;

use self::objects::{BINDINGS, Buffer, Commands, Device};
use super::manual::{Api, Manual, Memory};
use super::{Contestant, Gpu, Launch, Pinned, Replay, Result, Sizes, Trial, Workload, workloads};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Compute,
    Transfer,
    Host,
}

impl Stage {
    /// The stage, its reads and its writes.
    fn flags(self) -> (vk::PipelineStageFlags, vk::AccessFlags, vk::AccessFlags) {
        use vk::{AccessFlags as A, PipelineStageFlags as S};
        match self {
            Self::Compute => (S::COMPUTE_SHADER, A::SHADER_READ, A::SHADER_WRITE),
            Self::Transfer => (S::TRANSFER, A::TRANSFER_READ, A::TRANSFER_WRITE),
            Self::Host => (S::HOST, A::HOST_READ, A::empty()),
        }
    }
}

pub struct Floor {
    device: Rc<Device>,
    open: Option<Commands>,
    pipeline_is_bound: bool,
    /// The stage of the latest command, unless the host has waited for it.
    last: Option<Stage>,
    in_flight: VecDeque<(u64, Commands)>,
    submitted: u64,
    completed: u64,
}

impl Floor {
    pub fn open(device_name: &str) -> Result<Manual<Self>> {
        Manual::new(Self {
            device: Rc::new(Device::open(device_name)?),
            open: None,
            pipeline_is_bound: false,
            last: None,
            in_flight: VecDeque::new(),
            submitted: 0,
            completed: 0,
        })
    }

    fn poll(&mut self) -> Result<u64> {
        // SAFETY: the semaphore is this device's timeline.
        self.completed =
            unsafe { self.device.ash.get_semaphore_counter_value(self.device.timeline)? };
        Ok(self.completed)
    }

    fn begin(&mut self, usage: vk::CommandBufferUsageFlags) -> Result<vk::CommandBuffer> {
        let oldest = self.in_flight.front().map_or(u64::MAX, |&(value, _)| value);
        if oldest > self.completed {
            self.poll()?;
        }
        let commands = match self.in_flight.pop_front_if(|(value, _)| *value <= self.completed) {
            Some((_, commands)) => commands,
            None => Commands::new(&self.device)?,
        };
        let info = vk::CommandBufferBeginInfo::default().flags(usage);
        // SAFETY: the command buffer is new, or has finished.
        unsafe {
            self.device.ash.reset_command_pool(commands.pool, Default::default())?;
            self.device.ash.begin_command_buffer(commands.handle, &info)?;
        }
        self.pipeline_is_bound = false;
        Ok(self.open.insert(commands).handle)
    }

    /// The open command buffer, ready for a command of the stage `next`.
    fn record(&mut self, next: Stage, dependent: bool) -> Result<vk::CommandBuffer> {
        let commands = match &self.open {
            Some(commands) => commands.handle,
            None => self.begin(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT)?,
        };
        if let Some(last) = self.last.filter(|&last| dependent || last != next) {
            let ((from, _, written), (to, reads, writes)) = (last.flags(), next.flags());
            let barrier = [vk::MemoryBarrier::default()
                .src_access_mask(written)
                .dst_access_mask(reads | writes)];
            let (ash, flags) = (&self.device.ash, vk::DependencyFlags::empty());
            // SAFETY: the command buffer is recording.
            unsafe { ash.cmd_pipeline_barrier(commands, from, to, flags, &barrier, &[], &[]) };
        }
        if next != Stage::Host {
            self.last = Some(next);
        }
        Ok(commands)
    }

    fn copy(&mut self, from: (&Buffer, usize), to: (&Buffer, usize), len: usize) -> Result<()> {
        let commands = self.record(Stage::Transfer, true)?;
        let [src_offset, dst_offset, size] = [from.1, to.1, len].map(|floats| 4 * floats as u64);
        let region = [vk::BufferCopy { src_offset, dst_offset, size }];
        // SAFETY: the workloads stay inside their buffers.
        unsafe { self.device.ash.cmd_copy_buffer(commands, from.0.handle, to.0.handle, &region) };
        Ok(())
    }

    fn end(&mut self) -> Result<Commands> {
        let commands = self.open.take().ok_or("nothing is recorded")?;
        // SAFETY: the command buffer is recording.
        unsafe { self.device.ash.end_command_buffer(commands.handle)? };
        Ok(commands)
    }

    fn submit_commands(&mut self, commands: &Commands) -> Result<u64> {
        self.submitted += 1;
        let (handles, semaphores) = ([commands.handle], [self.device.timeline]);
        let values = [self.submitted];
        let mut timeline =
            vk::TimelineSemaphoreSubmitInfo::default().signal_semaphore_values(&values);
        let info = vk::SubmitInfo::default()
            .command_buffers(&handles)
            .signal_semaphores(&semaphores)
            .push_next(&mut timeline);
        // SAFETY: the command buffer is executable, and no other thread has the queue.
        unsafe { self.device.ash.queue_submit(self.device.queue, &[info], vk::Fence::null())? };
        Ok(self.submitted)
    }
}

impl Api for Floor {
    type Buffer = Buffer;
    type Submission = u64;

    const DIRECT_WRITE_LIMIT: usize = 65_536 / 4;
    const HAS_TEMPLATES: bool = true;

    fn create(&mut self, memory: Memory, len: usize) -> Result<Buffer> {
        // `CpuToGpu` would prefer mapped device memory, which the host writes slowly.
        let location = match memory {
            Memory::Device => MemoryLocation::GpuOnly,
            Memory::Upload | Memory::Download => MemoryLocation::GpuToCpu,
        };
        Buffer::new(&self.device, location, len)
    }

    fn launch(&mut self, launch: &Launch<Buffer>, template: bool) -> Result<()> {
        const COMPUTE: vk::PipelineBindPoint = vk::PipelineBindPoint::COMPUTE;
        let commands = self.record(Stage::Compute, launch.dependent)?;
        let Device { ash, push, pipeline, .. } = &*self.device;
        let range = 4 * launch.len as u64;
        let infos =
            launch.buffers.map(|b| vk::DescriptorBufferInfo { buffer: b.handle, offset: 0, range });
        let (constants, [x, y]) = (launch.constants(), launch.groups());
        // SAFETY: the descriptors and the constants match the layout, and the shader stays in range.
        unsafe {
            if !std::mem::replace(&mut self.pipeline_is_bound, true) {
                ash.cmd_bind_pipeline(commands, COMPUTE, pipeline.handle);
            }
            if template {
                let (template, data) = (pipeline.template, infos.as_ptr().cast());
                push.cmd_push_descriptor_set_with_template(
                    commands,
                    template,
                    pipeline.layout,
                    0,
                    data,
                );
            } else {
                let writes: [_; BINDINGS] = std::array::from_fn(|binding| {
                    vk::WriteDescriptorSet::default()
                        .dst_binding(binding as u32)
                        .descriptor_type(vk::DescriptorType::STORAGE_BUFFER)
                        .buffer_info(&infos[binding..=binding])
                });
                push.cmd_push_descriptor_set(commands, COMPUTE, pipeline.layout, 0, &writes);
            }
            let (stage, bytes) = (vk::ShaderStageFlags::COMPUTE, bytemuck::bytes_of(&constants));
            ash.cmd_push_constants(commands, pipeline.layout, stage, 0, bytes);
            ash.cmd_dispatch(commands, x, y, 1);
        }
        Ok(())
    }

    fn write_directly(&mut self, buffer: &Buffer, data: &[f32]) -> Result<()> {
        let (commands, bytes) = (self.record(Stage::Transfer, true)?, bytemuck::cast_slice(data));
        // SAFETY: the data fits the buffer and the limit of this command.
        unsafe { self.device.ash.cmd_update_buffer(commands, buffer.handle, 0, bytes) };
        Ok(())
    }

    fn upload(&mut self, data: &[f32], staging: &Buffer, to: &Buffer, at: usize) -> Result<()> {
        // SAFETY: the staging buffer is idle.
        unsafe { staging.map(|mapped| mapped[..data.len()].copy_from_slice(data))? };
        self.copy((staging, 0), (to, at), data.len())
    }

    fn download(&mut self, from: &Buffer, at: usize, len: usize, staging: &Buffer) -> Result<()> {
        self.copy((from, at), (staging, 0), len)?;
        self.record(Stage::Host, true).map(drop)
    }

    fn load(&mut self, staging: &Buffer, data: &mut [f32]) -> Result<()> {
        // SAFETY: the download has been waited for.
        unsafe { staging.map(|mapped| data.copy_from_slice(&mapped[..data.len()])) }
    }

    fn submit(&mut self) -> Result<u64> {
        let commands = self.end()?;
        let value = self.submit_commands(&commands)?;
        self.in_flight.push_back((value, commands));
        Ok(value)
    }

    fn wait(&mut self, &value: &u64, spin: bool) -> Result<()> {
        if !spin {
            let (semaphores, values) = ([self.device.timeline], [value]);
            let info = vk::SemaphoreWaitInfo::default().semaphores(&semaphores).values(&values);
            // SAFETY: the value has been submitted.
            unsafe { self.device.ash.wait_semaphores(&info, u64::MAX)? };
            self.completed = self.completed.max(value);
        }
        while self.completed < value && self.poll()? < value {
            std::hint::spin_loop();
        }
        if self.completed == self.submitted && self.open.is_none() {
            self.last = None;
        }
        Ok(())
    }
}

impl Contestant for Manual<Floor> {
    fn enter(&mut self, workload: Workload, sizes: Sizes) -> Result<Option<Trial<'_>>> {
        let run = workloads::of_the_floor(self, workload, sizes)?;
        Ok(run.map(|run| Trial::new(self, workload, run)))
    }
}

impl Replay for Manual<Floor> {
    type Graph = Commands;

    /// Interleaves the chains, so that they share each barrier.
    fn capture(&mut self, chains: &[Vec<Launch<Buffer>>]) -> Result<Commands> {
        self.wait()?;
        self.api.begin(vk::CommandBufferUsageFlags::empty())?;
        for level in 0..chains.iter().map(Vec::len).max().unwrap_or(0) {
            for (i, launch) in chains.iter().filter_map(|chain| chain.get(level)).enumerate() {
                self.api.launch(&Launch { dependent: i == 0, ..*launch }, false)?;
            }
        }
        self.api.end()
    }

    /// The recording has no barrier at either end, so the host waits there.
    fn replay(&mut self, graph: &Commands) -> Result<()> {
        self.wait()?;
        let value = self.api.submit_commands(graph)?;
        self.api.wait(&value, true)
    }
}

impl Pinned for Manual<Floor> {
    fn pinned(&mut self, len: usize) -> Result<Buffer> {
        self.api.create(Memory::Download, len)
    }

    fn map<R>(&mut self, pinned: &Buffer, visit: impl FnOnce(&mut [f32]) -> R) -> Result<R> {
        self.wait()?;
        // SAFETY: the device is idle.
        unsafe { pinned.map(visit) }
    }

    fn transfer(&mut self, from: &Buffer, to: &Buffer) -> Result<()> {
        self.api.download(from, 0, from.len, to)?;
        self.submit()?;
        self.wait()
    }
}
