//! `vkrun info`: the devices, and which one is chosen.

use serde_json::{Value, json};
use vkrun::{DeviceMapping, MemoryInfo, PhysicalDevice, Result};

use crate::{
    error::Status,
    global::Global,
    job::info::{device_json, memory_json},
    output, setup,
};

/// The width that long lists are wrapped to.
const WIDTH: usize = 78;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  vkrun info\n  vkrun info --device 'name:nvidia|amd' --json")]
pub struct Args {}

impl Args {
    pub fn run(self, global: &Global) -> Result<Status> {
        let runtime = setup::runtime(global)?;
        // The list matters most when nothing matches, so that error comes after it.
        let chosen = runtime.default_device().map(|device| device.physical_device().index());
        let selected = chosen.as_ref().ok().copied();
        if global.json {
            output::print_json(&json!({
                "selected": selected,
                "devices": Value::from_iter(runtime.devices().iter().map(device_json)),
                "has_gpu": runtime.has_gpu(),
                "gpu_names": runtime.gpu_names(),
                "gpu_memory": memory_json(runtime.gpu_memory()),
            }))?;
        } else {
            let describe = |device| device_text(device, selected, global.verbose > 0);
            let mut parts: Vec<String> = runtime.devices().iter().map(describe).collect();
            if runtime.gpu_names().len() > 1 {
                parts.push(format!("All GPUs: {}", memory_text(runtime.gpu_memory())));
            }
            output::print(parts.join("\n\n"))?;
        }
        chosen.map(|_| Status::Success)
    }
}

fn device_text(mapping: &DeviceMapping, selected: Option<usize>, with_extensions: bool) -> String {
    let device = mapping.physical_device();
    let mut rows = vec![
        ("kind", format!("{}, from {}", device.kind(), device.vendor_name())),
        ("driver", format!("{} {}", device.driver_name(), device.driver_version())),
        ("API", format!("Vulkan {}, SPIR-V {}", device.api_version(), device.spirv_version())),
        ("UUID", device.uuid().to_string()),
        ("memory", memory_text(mapping.memory())),
    ];
    match device.unsupported_reason() {
        Some(reason) => rows.push(("unsupported", reason)),
        None => rows.extend(abilities(device)),
    }
    if with_extensions {
        rows.push(("extensions", wrapped(device.extensions())));
    }
    let mark = if selected == Some(device.index()) { " (selected)" } else { "" };
    let mut text = format!("{}: {}{mark}", device.index(), device.name());
    for (title, value) in rows {
        for (number, line) in value.lines().enumerate() {
            text += &format!("\n  {:12}{line}", if number == 0 { title } else { "" });
        }
    }
    text
}

fn abilities(device: &PhysicalDevice) -> [(&'static str, String); 6] {
    let (limits, subgroups) = (device.limits(), device.subgroups());
    let axes = |[x, y, z]: [u32; 3]| format!("{x} × {y} × {z}");
    let buffers = format!(
        "up to {}, with {} in one binding; {} bytes of push constants",
        size_text(limits.max_memory_allocation_size),
        size_text(limits.max_storage_buffer_range.into()),
        limits.max_push_constants_size
    );
    let workgroups = format!(
        "up to {} invocations ({}), {} of shared memory",
        limits.max_compute_work_group_invocations,
        axes(limits.max_compute_work_group_size),
        size_text(limits.max_compute_shared_memory_size.into())
    );
    let mut subgroup = format!("{} invocations", subgroups.size);
    if subgroups.min_size != subgroups.max_size {
        subgroup += &format!(" ({} to {})", subgroups.min_size, subgroups.max_size);
    }
    let mut matrices: Vec<String> = (device.cooperative_matrices().iter())
        .map(|s| format!("{}×{}×{} {}·{}→{}", s.m, s.n, s.k, s.a, s.b, s.result))
        .collect();
    matrices.dedup();
    [
        ("buffers", buffers),
        ("workgroups", workgroups),
        ("dispatches", format!("up to {} workgroups", axes(limits.max_compute_work_group_count))),
        ("subgroups", subgroup),
        ("matrices", wrapped(matrices)),
        ("features", wrapped(device.features().map(|feature| feature.name()))),
    ]
}

fn memory_text(memory: MemoryInfo) -> String {
    let used = memory.used_bytes().map_or("usage unknown".into(), |used| size_text(used) + " used");
    let unified = match memory.unified_bytes() {
        0 => String::new(),
        all if all == memory.total_bytes() => ", shared with the host".to_owned(),
        some => format!(", {} shared with the host", size_text(some)),
    };
    format!("{}, {used}{unified}", size_text(memory.total_bytes()))
}

fn size_text(bytes: u64) -> String {
    let units = ["bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    let power = bytes.max(1).ilog(1024);
    let amount = format!("{:.1}", bytes as f64 / 1024f64.powi(power as i32));
    format!("{} {}", amount.trim_end_matches(".0"), units[power as usize])
}

/// Items with commas between them, on as many lines as they need.
fn wrapped(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut text = String::new();
    for item in items {
        let item = item.as_ref();
        if let Some(line) = text.lines().next_back() {
            let fits = line.chars().count() + 2 + item.chars().count() < WIDTH;
            text += if fits { ", " } else { ",\n" };
        }
        text += item;
    }
    if text.is_empty() { "none".to_owned() } else { text }
}
