//! wgpu as the host: it makes the device and a buffer, a vkrun kernel fills the buffer, and wgpu
//! reads it. wgpu runs the validation layer, with its synchronisation checks, and logs what it
//! says.

use std::sync::{Arc, Mutex};

use ash::vk;
use vkrun::interop::{HostDevice, HostInstance, Semaphore};
use vkrun::{Adapter, Context, Feature, RuntimeConfig, Shader};
use wgpu::{BufferUsages, hal::api::Vulkan};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const LEN: usize = 1000;

const SQUARES: &str = "#version 450
layout(local_size_x = 64) in;
layout(binding = 0) writeonly buffer Values { uint values[]; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < values.length()) values[i] = i * i;
}";

struct Complaints(Mutex<Vec<String>>);

static COMPLAINTS: Complaints = Complaints(Mutex::new(Vec::new()));

impl log::Log for Complaints {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        metadata.level() <= log::Level::Warn
    }

    fn log(&self, record: &log::Record) {
        let text = record.args().to_string();
        if record.level() == log::Level::Error || text.contains("VALIDATION") {
            self.0.lock().unwrap().push(text);
        }
    }

    fn flush(&self) {}
}

fn take_complaints() -> Vec<String> {
    std::mem::take(&mut COMPLAINTS.0.lock().unwrap())
}

fn open_wgpu() -> Result<(wgpu::Device, wgpu::Queue)> {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        backends: wgpu::Backends::VULKAN,
        flags: wgpu::InstanceFlags::DEBUG | wgpu::InstanceFlags::VALIDATION,
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    });
    let options = wgpu::RequestAdapterOptions {
        power_preference: wgpu::PowerPreference::HighPerformance,
        ..Default::default()
    };
    let adapter = pollster::block_on(instance.request_adapter(&options))?;
    Ok(pollster::block_on(adapter.request_device(&Default::default()))?)
}

/// wgpu keeps its own lock to itself, so the application holds `queue_lock` around its submits.
fn adopt(device: &wgpu::Device, queue_lock: &Arc<Mutex<()>>) -> Result<Adapter> {
    // SAFETY: nothing is destroyed through it.
    let hal = unsafe { device.as_hal::<Vulkan>() }.ok_or("wgpu is not on Vulkan")?;
    let shared = hal.shared_instance();
    let instance =
        HostInstance::new(shared.entry(), shared.raw_instance(), shared.instance_api_version());
    let (physical, family) = (hal.raw_physical_device(), hal.queue_family_index());
    let host = HostDevice::new(&instance, physical, hal.raw_device(), family, hal.raw_queue())
        .features([Feature::TimelineSemaphore])
        .extensions(hal.enabled_device_extensions().iter().map(|name| name.to_string_lossy()))
        .queue_lock(queue_lock.clone())
        .keep_alive(device.clone());
    // SAFETY: wgpu enables timeline semaphores on every Vulkan 1.2 device.
    Ok(unsafe { Adapter::adopt(host, RuntimeConfig::new())? })
}

fn fill_and_read() -> Result<()> {
    let ((device, queue), queue_lock) = (open_wgpu()?, Arc::new(Mutex::new(())));
    let ctx = Context::with_adapter(&adopt(&device, &queue_lock)?)?;
    let create = |usage| {
        let (label, size, mapped_at_creation) = (None, 4 * LEN as u64, false);
        device.create_buffer(&wgpu::BufferDescriptor { label, size, usage, mapped_at_creation })
    };
    let submit = |record: &dyn Fn(&mut wgpu::CommandEncoder)| {
        let mut encoder = device.create_command_encoder(&Default::default());
        record(&mut encoder);
        let _queue = queue_lock.lock();
        queue.submit([encoder.finish()]).ok_or("wgpu refused a submission")
    };
    let theirs = create(BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST);
    let readable = create(BufferUsages::MAP_READ | BufferUsages::COPY_DST);

    // Odd values hand the buffer to vkrun, and even ones hand it back.
    let turn = Semaphore::new(ctx.adapter())?;
    // SAFETY: nothing is destroyed through it.
    let hal_queue = unsafe { queue.as_hal::<Vulkan>() }.ok_or("wgpu is not on Vulkan")?;
    hal_queue.add_signal_semaphore(turn.raw_handle(), Some(1));
    // wgpu zeroes a buffer when it first uses it, which must not come after vkrun's writes.
    submit(&|encoder| encoder.clear_buffer(&theirs, 0, None))?;

    // SAFETY: the buffer is of this device, size and usage, and the two sides take turns. The
    // shader stays inside it.
    unsafe {
        let handle = theirs.as_hal::<Vulkan>().ok_or("wgpu is not on Vulkan")?.raw_handle();
        let ours = ctx.wrap_buffer::<u32>(handle, LEN, theirs.clone())?;
        let squares = ctx.kernel(&Shader::from_glsl(SQUARES)?)?;
        ctx.wait_for(&turn, 1)?;
        ctx.dispatch(&squares).bind("values", &ours).threads(LEN).run()?;
        ctx.signal(&turn, 2)?;
    }

    hal_queue.add_wait_semaphore(turn.raw_handle(), Some(2), vk::PipelineStageFlags::ALL_COMMANDS);
    submit(&|encoder| {
        encoder.copy_buffer_to_buffer(&theirs, 0, &readable, 0, None);
        encoder.map_buffer_on_submit(&readable, wgpu::MapMode::Read, .., drop);
    })?;
    device.poll(wgpu::PollType::wait_indefinitely())?;
    let expected: Vec<u32> = (0..LEN as u32).map(|i| i * i).collect();
    assert_eq!(bytemuck::cast_slice::<u8, u32>(&readable.get_mapped_range(..)?), expected);
    Ok(())
}

/// Shows that the layer is there and is heard, by asking about an image that has no usage.
fn provoke_a_complaint() -> Result<()> {
    let (device, _queue) = open_wgpu()?;
    // SAFETY: this query has no effect, whatever its flags.
    unsafe {
        let hal = device.as_hal::<Vulkan>().ok_or("wgpu is not on Vulkan")?;
        let _ = hal.shared_instance().raw_instance().get_physical_device_image_format_properties(
            hal.raw_physical_device(),
            vk::Format::R8_UNORM,
            vk::ImageType::TYPE_2D,
            vk::ImageTiling::OPTIMAL,
            vk::ImageUsageFlags::empty(),
            vk::ImageCreateFlags::empty(),
        );
    }
    Ok(())
}

#[test]
fn wgpu_reads_what_a_vkrun_kernel_wrote_in_its_buffer() -> Result<()> {
    log::set_logger(&COMPLAINTS).map_err(|error| error.to_string())?;
    log::set_max_level(log::LevelFilter::Warn);
    fill_and_read()?;
    assert_eq!(take_complaints(), [""; 0]);

    provoke_a_complaint()?;
    assert!(take_complaints().iter().any(|text| text.contains("usage")), "the layer is not heard");
    Ok(())
}
