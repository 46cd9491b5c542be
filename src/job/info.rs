//! Devices and profiles, as JSON.

use serde_json::{Value, json};
use vkrun::{CooperativeMatrix, DeviceMapping, KernelTime, MatrixScope, MemoryInfo, Profile};

pub fn memory_json(memory: MemoryInfo) -> Value {
    json!({
        "total": memory.total_bytes(),
        "used": memory.used_bytes(),
        "unified": memory.unified_bytes(),
    })
}

pub fn device_json(mapping: &DeviceMapping) -> Value {
    let device = mapping.physical_device();
    let (limits, subgroups) = (device.limits(), device.subgroups());
    let matrix = |shape: &CooperativeMatrix| {
        json!({
            "m": shape.m, "n": shape.n, "k": shape.k,
            "a": shape.a.name(), "b": shape.b.name(), "c": shape.c.name(),
            "result": shape.result.name(),
            "saturating": shape.saturating,
            "scope": if shape.scope == MatrixScope::Workgroup { "workgroup" } else { "subgroup" },
        })
    };
    json!({
        "index": device.index(),
        "name": device.name(),
        "kind": device.kind().to_string(),
        "supported": device.is_supported(),
        "unsupported_reason": device.unsupported_reason(),
        "memory": memory_json(mapping.memory()),
        "uuid": device.uuid().to_string(),
        "vendor": device.vendor_name(),
        "driver": device.driver_name(),
        "driver_version": device.driver_version(),
        "api_version": device.api_version().to_string(),
        "spirv_version": device.spirv_version().to_string(),
        "subgroups": {
            "size": subgroups.size,
            "min_size": subgroups.min_size,
            "max_size": subgroups.max_size,
            "can_require_size": subgroups.can_require_size,
        },
        "limits": {
            "max_storage_buffer_range": limits.max_storage_buffer_range,
            "max_uniform_buffer_range": limits.max_uniform_buffer_range,
            "max_memory_allocation_size": limits.max_memory_allocation_size,
            "max_push_constants_size": limits.max_push_constants_size,
            "max_compute_work_group_count": limits.max_compute_work_group_count,
            "max_compute_work_group_size": limits.max_compute_work_group_size,
            "max_compute_work_group_invocations": limits.max_compute_work_group_invocations,
            "max_compute_shared_memory_size": limits.max_compute_shared_memory_size,
            "min_storage_buffer_offset_alignment": limits.min_storage_buffer_offset_alignment,
        },
        "features": Value::from_iter(device.features().map(|feature| feature.name())),
        "cooperative_matrices": Value::from_iter(device.cooperative_matrices().iter().map(matrix)),
        "extensions": device.extensions(),
    })
}

pub fn profile_json(profile: &Profile) -> Value {
    let kernel = |time: &KernelTime| {
        let [total, min, max] = [time.total, time.min, time.max].map(|it| it.as_nanos() as u64);
        json!({
            "name": time.name, "count": time.count,
            "total_ns": total, "min_ns": min, "max_ns": max,
        })
    };
    let kernels = Value::from_iter(profile.kernels().iter().map(kernel));
    json!({ "kernels": kernels, "dropped": profile.dropped() })
}
