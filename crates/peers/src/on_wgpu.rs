//! wgpu at its quickest: no validation layer, no checks in the shader, immediates, and one compute
//! pass for a whole batch.

use wgpu::{BufferUsages, MapMode};

use crate::contest::manual::{Api, Manual, Memory};
use crate::contest::{Contestant, Launch, Result, Sizes, Trial, Workload, workloads};

pub struct Wgpu {
    pass: Option<wgpu::ComputePass<'static>>,
    encoder: Option<wgpu::CommandEncoder>,
    pipeline: wgpu::ComputePipeline,
    bindings: wgpu::BindGroupLayout,
    queue: wgpu::Queue,
    device: wgpu::Device,
}

impl Wgpu {
    pub fn open(device_name: &str) -> Result<Manual<Self>> {
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
            backends: wgpu::Backends::VULKAN,
            flags: wgpu::InstanceFlags::empty(),
            ..wgpu::InstanceDescriptor::new_without_display_handle()
        });
        let adapter = pollster::block_on(instance.enumerate_adapters(wgpu::Backends::VULKAN))
            .into_iter()
            .find(|adapter| adapter.get_info().name == device_name)
            .ok_or_else(|| format!("wgpu finds no device `{device_name}`"))?;
        let (device, queue) =
            pollster::block_on(adapter.request_device(&wgpu::DeviceDescriptor {
                required_features: wgpu::Features::IMMEDIATES,
                required_limits: adapter.limits(),
                memory_hints: wgpu::MemoryHints::Performance,
                ..Default::default()
            }))?;
        let (pipeline, bindings) = pipeline(&device);
        Manual::new(Self { pass: None, encoder: None, pipeline, bindings, queue, device })
    }

    /// Ends the compute pass, if one is open.
    fn encoder(&mut self) -> &mut wgpu::CommandEncoder {
        self.pass = None;
        self.encoder.get_or_insert_with(|| self.device.create_command_encoder(&Default::default()))
    }
}

fn pipeline(device: &wgpu::Device) -> (wgpu::ComputePipeline, wgpu::BindGroupLayout) {
    let (source, checks) =
        (wgpu::include_wgsl!("scale_add.wgsl"), wgpu::ShaderRuntimeChecks::unchecked());
    // SAFETY: the shader has no loop and stays below `count`.
    let module = unsafe { device.create_shader_module_trusted(source, checks) };
    let entries = [0, 1, 2].map(|binding| wgpu::BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer {
            ty: wgpu::BufferBindingType::Storage { read_only: binding < 2 },
            has_dynamic_offset: false,
            // Given this, wgpu skips its size check at each dispatch.
            min_binding_size: wgpu::BufferSize::new(16),
        },
        count: None,
    });
    let bindings = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
        label: None,
        entries: &entries,
    });
    let layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
        label: None,
        bind_group_layouts: &[Some(&bindings)],
        immediate_size: 8,
    });
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: Some(&layout),
        module: &module,
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    });
    (pipeline, bindings)
}

fn bytes(floats: usize) -> u64 {
    4 * floats as u64
}

impl Contestant for Manual<Wgpu> {
    fn enter(&mut self, workload: Workload, sizes: Sizes) -> Result<Option<Trial<'_>>> {
        let run = workloads::of_libraries(self, workload, sizes)?;
        Ok(run.map(|run| Trial::new(self, workload, run)))
    }
}

impl Api for Wgpu {
    type Buffer = wgpu::Buffer;
    type Submission = wgpu::SubmissionIndex;

    const DIRECT_WRITE_LIMIT: usize = usize::MAX;

    fn create(&mut self, memory: Memory, len: usize) -> Result<wgpu::Buffer> {
        let usage = match memory {
            Memory::Device => {
                BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST
            }
            Memory::Upload => BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC,
            Memory::Download => BufferUsages::MAP_READ | BufferUsages::COPY_DST,
        };
        Ok(self.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: bytes(len),
            usage,
            mapped_at_creation: memory == Memory::Upload,
        }))
    }

    fn launch(&mut self, launch: &Launch<wgpu::Buffer>, _: bool) -> Result<()> {
        // wgpu zeroes what is bound of a new buffer, so bind no more than is used.
        let size = wgpu::BufferSize::new(bytes(launch.len));
        let entries = [0, 1, 2].map(|binding| wgpu::BindGroupEntry {
            binding,
            resource: wgpu::BindingResource::Buffer(wgpu::BufferBinding {
                buffer: launch.buffers[binding as usize],
                offset: 0,
                size,
            }),
        });
        let group = self.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &self.bindings,
            entries: &entries,
        });
        let pass = match &mut self.pass {
            Some(pass) => pass,
            None => {
                let mut pass =
                    self.encoder().begin_compute_pass(&Default::default()).forget_lifetime();
                pass.set_pipeline(&self.pipeline);
                self.pass.insert(pass)
            }
        };
        let [x, y] = launch.groups();
        pass.set_bind_group(0, &group, &[]);
        pass.set_immediates(0, bytemuck::bytes_of(&launch.constants()));
        pass.dispatch_workgroups(x, y, 1);
        Ok(())
    }

    fn write_directly(&mut self, buffer: &wgpu::Buffer, data: &[f32]) -> Result<()> {
        self.queue.write_buffer(buffer, 0, bytemuck::cast_slice(data));
        Ok(())
    }

    fn upload(
        &mut self,
        data: &[f32],
        staging: &wgpu::Buffer,
        to: &wgpu::Buffer,
        at: usize,
    ) -> Result<()> {
        let size = bytes(data.len());
        staging.get_mapped_range_mut(..size)?.copy_from_slice(bytemuck::cast_slice(data));
        staging.unmap();
        let encoder = self.encoder();
        encoder.copy_buffer_to_buffer(staging, 0, to, bytes(at), size);
        // A mapping that fails shows as an error at the next access.
        encoder.map_buffer_on_submit(staging, MapMode::Write, .., drop);
        Ok(())
    }

    fn download(
        &mut self,
        from: &wgpu::Buffer,
        at: usize,
        len: usize,
        staging: &wgpu::Buffer,
    ) -> Result<()> {
        let encoder = self.encoder();
        encoder.copy_buffer_to_buffer(from, bytes(at), staging, 0, bytes(len));
        encoder.map_buffer_on_submit(staging, MapMode::Read, .., drop);
        Ok(())
    }

    fn load(&mut self, staging: &wgpu::Buffer, data: &mut [f32]) -> Result<()> {
        data.copy_from_slice(bytemuck::cast_slice(&staging.get_mapped_range(..bytes(data.len()))?));
        staging.unmap();
        Ok(())
    }

    fn submit(&mut self) -> Result<wgpu::SubmissionIndex> {
        self.pass = None;
        let commands = self.encoder.take().map(wgpu::CommandEncoder::finish);
        Ok(self.queue.submit(commands).ok_or("wgpu refused a submission")?)
    }

    fn wait(&mut self, submission: &wgpu::SubmissionIndex, spin: bool) -> Result<()> {
        let timeout = spin.then_some(std::time::Duration::ZERO);
        loop {
            let submission_index = Some(submission.clone());
            match self.device.poll(wgpu::PollType::Wait { submission_index, timeout }) {
                Err(wgpu::PollError::Timeout) => {}
                outcome => return Ok(outcome.map(drop)?),
            }
        }
    }
}
