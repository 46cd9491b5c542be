// The header compiles as C++, and its functions link with C names, and no released member has moved.

#include <vkrun.h>

#if UINTPTR_MAX == UINT64_MAX
#define AT(type, member, offset) static_assert(offsetof(Vkrun##type, member) == offset, #member)
AT(Binding, name, 0);
AT(Binding, buffer, 8);
AT(Constant, name, 0);
AT(Constant, value_type, 8);
AT(Constant, values, 16);
AT(Constant, count, 24);
AT(Arguments, bindings, 8);
AT(Arguments, binding_count, 16);
AT(Arguments, constants, 24);
AT(Arguments, constant_count, 32);
AT(Arguments, grid_unit, 40);
AT(Arguments, grid_dimensions, 44);
AT(Arguments, grid, 48);
AT(Arguments, images, 72);
AT(Arguments, image_count, 80);
AT(RuntimeConfig, validation_modes, 8);
AT(RuntimeConfig, on_message, 16);
AT(RuntimeConfig, user, 24);
AT(RuntimeConfig, sanitizer_modes, 32);
AT(KernelConfig, entry_point, 8);
AT(KernelConfig, constants, 16);
AT(KernelConfig, constant_count, 24);
AT(KernelConfig, name, 32);
AT(Message, severity, 8);
AT(Message, id, 16);
AT(Message, summary, 24);
AT(Message, text, 32);
AT(Message, kernel, 40);
AT(DeviceInfo, name, 8);
AT(DeviceInfo, uuid, 264);
AT(DeviceInfo, kind, 280);
AT(DeviceInfo, is_supported, 284);
AT(MemoryInfo, total_bytes, 8);
AT(MemoryInfo, used_bytes, 16);
AT(MemoryInfo, unified_bytes, 24);
AT(MemoryInfo, is_use_known, 32);
AT(MemoryStats, live_bytes, 8);
AT(MemoryStats, cached_bytes, 16);
AT(MemoryStats, peak_bytes, 24);
AT(ImageBinding, name, 0);
AT(ImageBinding, image, 8);
AT(ImageBinding, sampler, 16);
AT(ImageConfig, format, 8);
AT(ImageConfig, width, 16);
AT(ImageConfig, height, 20);
AT(ImageConfig, depth, 24);
AT(ImageConfig, layers, 28);
AT(SamplerConfig, filter, 8);
AT(SamplerConfig, address_mode, 12);
AT(SamplerConfig, border, 16);
AT(SamplerConfig, unnormalized, 20);
AT(KernelTime, name, 8);
AT(KernelTime, count, 16);
AT(KernelTime, total_ns, 24);
AT(KernelTime, min_ns, 32);
AT(KernelTime, max_ns, 40);
AT(DeviceLimits, max_buffer_size, 8);
AT(DeviceLimits, max_storage_buffer_range, 32);
AT(DeviceLimits, max_compute_work_group_count, 48);
AT(DeviceLimits, max_compute_work_group_invocations, 72);
AT(DeviceLimits, max_image_dimension_1d, 80);
AT(DeviceLimits, subgroup_size, 96);
AT(DeviceLimits, compute_units, 108);
// These stand in arrays, so they cannot grow.
static_assert(sizeof(VkrunBinding) == 16 && sizeof(VkrunConstant) == 32, "an element has grown");
static_assert(sizeof(VkrunImageBinding) == 24, "an element has grown");
#endif

int main() {
    VkrunStatus status = vkrun_context_wait(nullptr);
    return status == VKRUN_STATUS_INVALID_ARGUMENT ? 0 : 1;
}
