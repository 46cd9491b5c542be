// vkrun, a Vulkan compute runtime.
//
// Generated from the crate beside it: `UPDATE_HEADER=1 cargo test -p vkrun-capi`.
//
// Errors
// - A function that can fail returns a status, and vkrun_last_error() says why. A function that
//   fails to make a handle sets it to NULL.
// - A null pointer is VKRUN_STATUS_INVALID_ARGUMENT, unless it is an array of 0 elements or the
//   comment allows it. Any other pointer must be valid, and aligned for its type; what a `void *`
//   points to needs no alignment.
//
// Ownership
// - Each handle has a destroy function, which ignores NULL and may wait for queued work. Handles
//   may be destroyed in any order, also with work in flight.
// - Text is UTF-8 and ends with a NUL. Data and text are copied during the call.
//
// Threads
// - Several threads may use a handle at once, unless one passes it without `const`.
// - A callback must return: it may neither throw nor call longjmp.
//
// Later versions
// - They add functions, enum values, and members at the end of each struct that has `struct_size`.
//   Nothing else changes.
// - Zero such a struct and set `struct_size` before a call, also one that only fills it in:
//
//       VkrunDeviceInfo info = {.struct_size = sizeof info};
//
//   A library that is older than the header leaves the members that it does not know zero, and
//   returns VKRUN_STATUS_UNSUPPORTED where it would have to read one that is not zero.

#ifndef VKRUN_H
#define VKRUN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define VKRUN_VERSION_MAJOR 0
#define VKRUN_VERSION_MINOR 1
#define VKRUN_VERSION_PATCH 0

// The outcome of a call. Every value but 0 is a failure.
enum VkrunStatus
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  VKRUN_STATUS_OK = 0,
  // A pointer is null, or a name, type, size, range or owner is wrong.
  VKRUN_STATUS_INVALID_ARGUMENT = 1,
  // The input is not SPIR-V, or not a compute shader.
  VKRUN_STATUS_INVALID_SHADER = 2,
  // The shader's source does not compile.
  VKRUN_STATUS_COMPILE = 3,
  // A file could not be read or written.
  VKRUN_STATUS_IO = 4,
  // A check found a bug in the program.
  VKRUN_STATUS_VALIDATION = 5,
  // No Vulkan loader could be opened.
  VKRUN_STATUS_NO_LOADER = 6,
  // The loader found no driver.
  VKRUN_STATUS_NO_DRIVER = 7,
  // No device matches the selector.
  VKRUN_STATUS_NO_DEVICE = 8,
  // The validation layer was asked for, and is missing.
  VKRUN_STATUS_NO_LAYER = 9,
  // Shader source was given, and `glslc` does not run.
  VKRUN_STATUS_NO_COMPILER = 10,
  // The device, or this version of the library, lacks a feature.
  VKRUN_STATUS_UNSUPPORTED = 11,
  // The request is above one of the device's limits.
  VKRUN_STATUS_LIMIT_EXCEEDED = 12,
  // Memory ran out. The context stays usable.
  VKRUN_STATUS_OUT_OF_MEMORY = 13,
  // A wait ran out of time. The work goes on.
  VKRUN_STATUS_TIMEOUT = 14,
  // The device is lost. A new context can work.
  VKRUN_STATUS_DEVICE_LOST = 15,
  // The driver failed in another way.
  VKRUN_STATUS_DRIVER = 16,
  // A bug in vkrun. Destroy the handles that the call was given.
  VKRUN_STATUS_INTERNAL = 17,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum VkrunStatus VkrunStatus;
#else
typedef uint32_t VkrunStatus;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What sort of hardware a device is.
enum VkrunDeviceKind
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  VKRUN_DEVICE_KIND_OTHER = 0,
  VKRUN_DEVICE_KIND_DISCRETE = 1,
  VKRUN_DEVICE_KIND_INTEGRATED = 2,
  VKRUN_DEVICE_KIND_VIRTUAL = 3,
  VKRUN_DEVICE_KIND_CPU = 4,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum VkrunDeviceKind VkrunDeviceKind;
#else
typedef uint32_t VkrunDeviceKind;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// How much a message matters.
enum VkrunSeverity
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  // Output that was asked for, such as a shader's `debugPrintfEXT`.
  VKRUN_SEVERITY_INFO = 0,
  // Something that may be a mistake.
  VKRUN_SEVERITY_WARNING = 1,
  // A bug in the program.
  VKRUN_SEVERITY_ERROR = 2,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum VkrunSeverity VkrunSeverity;
#else
typedef uint32_t VkrunSeverity;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// The C type of a constant's values. They are range-checked into the type that the shader
// declares.
enum VkrunType
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  VKRUN_TYPE_INT32 = 1,
  VKRUN_TYPE_UINT32 = 2,
  VKRUN_TYPE_INT64 = 3,
  VKRUN_TYPE_UINT64 = 4,
  VKRUN_TYPE_FLOAT = 5,
  VKRUN_TYPE_DOUBLE = 6,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum VkrunType VkrunType;
#else
typedef uint32_t VkrunType;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// The unit of a grid's dimensions.
enum VkrunGridUnit
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  // Invocations, which are rounded up to whole workgroups.
  VKRUN_GRID_UNIT_THREADS = 0,
  VKRUN_GRID_UNIT_GROUPS = 1,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum VkrunGridUnit VkrunGridUnit;
#else
typedef uint32_t VkrunGridUnit;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// How texels are combined.
enum VkrunFilter
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  VKRUN_FILTER_NEAREST = 0,
  VKRUN_FILTER_LINEAR = 1,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum VkrunFilter VkrunFilter;
#else
typedef uint32_t VkrunFilter;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What lies outside an image.
enum VkrunAddressMode
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  VKRUN_ADDRESS_MODE_CLAMP_TO_EDGE = 0,
  VKRUN_ADDRESS_MODE_REPEAT = 1,
  VKRUN_ADDRESS_MODE_MIRRORED_REPEAT = 2,
  VKRUN_ADDRESS_MODE_CLAMP_TO_BORDER = 3,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum VkrunAddressMode VkrunAddressMode;
#else
typedef uint32_t VkrunAddressMode;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// The colour of the border. Those with `INT` are for images of integers.
enum VkrunBorderColor
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  VKRUN_BORDER_COLOR_TRANSPARENT_BLACK = 0,
  VKRUN_BORDER_COLOR_OPAQUE_BLACK = 1,
  VKRUN_BORDER_COLOR_OPAQUE_WHITE = 2,
  VKRUN_BORDER_COLOR_INT_TRANSPARENT_BLACK = 3,
  VKRUN_BORDER_COLOR_INT_OPAQUE_BLACK = 4,
  VKRUN_BORDER_COLOR_INT_OPAQUE_WHITE = 5,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum VkrunBorderColor VkrunBorderColor;
#else
typedef uint32_t VkrunBorderColor;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Device memory, or a range of it. It belongs to the context that made it.
typedef struct VkrunBuffer VkrunBuffer;

// An ordered stream of work on one device.
typedef struct VkrunContext VkrunContext;

// Recorded work. It keeps alive what it uses.
typedef struct VkrunGraph VkrunGraph;

// An image that kernels can sample, read and write, as far as its format allows. It belongs to the
// context that made it. As bytes, its texels lie row by row with no gaps.
typedef struct VkrunImage VkrunImage;

// A shader, compiled for one device. Every context of its runtime on that device can use it.
typedef struct VkrunKernel VkrunKernel;

// A dispatch in a graph, whose arguments can be changed.
typedef struct VkrunNode VkrunNode;

// The times of a context's work. The texts that it gives last until it is destroyed.
typedef struct VkrunProfile VkrunProfile;

// The Vulkan loader, an instance, and the devices that it found.
typedef struct VkrunRuntime VkrunRuntime;

// How a kernel reads an image. It belongs to the context that made it.
typedef struct VkrunSampler VkrunSampler;

// SPIR-V and its interface. It needs no device.
typedef struct VkrunShader VkrunShader;

// What vkrun holds of a device's memory, over all the runtime's contexts on it.
typedef struct VkrunMemoryStats {
  size_t struct_size;
  uint64_t live_bytes;
  // Kept from destroyed buffers, for reuse.
  uint64_t cached_bytes;
  uint64_t peak_bytes;
} VkrunMemoryStats;

// What does not change about a device.
typedef struct VkrunDeviceInfo {
  size_t struct_size;
  char name[256];
  uint8_t uuid[16];
  VkrunDeviceKind kind;
  // Whether vkrun can run on it.
  bool is_supported;
} VkrunDeviceInfo;

// A device's memory, and its use by all programs.
typedef struct VkrunMemoryInfo {
  size_t struct_size;
  uint64_t total_bytes;
  // 0 unless `is_use_known`.
  uint64_t used_bytes;
  // The part of the total that is shared with the host.
  uint64_t unified_bytes;
  bool is_use_known;
} VkrunMemoryInfo;

// A buffer for one of a shader's storage or uniform blocks.
typedef struct VkrunBinding {
  // The shader's name for it, or "BINDING" or "SET.BINDING" in digits.
  const char *name;
  const struct VkrunBuffer *buffer;
} VkrunBinding;

// A push constant or a specialisation constant. A `bool` is given as the integer 0 or 1.
typedef struct VkrunConstant {
  // The shader's name for it. A specialisation constant also answers to its id, in digits.
  const char *name;
  VkrunType value_type;
  const void *values;
  // 1 for a scalar, 3 for a `vec3`, and so on.
  size_t count;
} VkrunConstant;

// An image, a sampler or both for one of a shader's bindings. What it does not take is null.
typedef struct VkrunImageBinding {
  // As in `VkrunBinding`.
  const char *name;
  const struct VkrunImage *image;
  const struct VkrunSampler *sampler;
} VkrunImageBinding;

// What a kernel is run with.
typedef struct VkrunArguments {
  size_t struct_size;
  const struct VkrunBinding *bindings;
  size_t binding_count;
  // The push constants.
  const struct VkrunConstant *constants;
  size_t constant_count;
  VkrunGridUnit grid_unit;
  // How many dimensions of `grid` are given: 1, 2 or 3.
  uint32_t grid_dimensions;
  size_t grid[3];
  const struct VkrunImageBinding *images;
  size_t image_count;
} VkrunArguments;

// Queues work on `recording`, which is valid only until the function returns.
typedef VkrunStatus (*VkrunCaptureCallback)(const struct VkrunContext *recording, void *user);

// What an image is to be.
typedef struct VkrunImageConfig {
  size_t struct_size;
  // As GLSL or Vulkan names it: "rgba8", "r32f", "R16G16_SFLOAT".
  const char *format;
  uint32_t width;
  // 0 for an image of one dimension.
  uint32_t height;
  // 0 for an image of one or two dimensions.
  uint32_t depth;
  // 0 for an image that is no array.
  uint32_t layers;
} VkrunImageConfig;

// How to make a kernel of a shader.
typedef struct VkrunKernelConfig {
  size_t struct_size;
  // Null stands for the only one, or else "main".
  const char *entry_point;
  // The specialisation constants, of one value each.
  const struct VkrunConstant *constants;
  size_t constant_count;
  // What messages and profiles call it. Null stands for the name of the shader's file.
  const char *name;
} VkrunKernelConfig;

// A device's limits, by Vulkan's names. Sizes and alignments are in bytes.
typedef struct VkrunDeviceLimits {
  size_t struct_size;
  uint64_t max_buffer_size;
  uint64_t min_storage_buffer_offset_alignment;
  uint64_t min_uniform_buffer_offset_alignment;
  uint32_t max_storage_buffer_range;
  uint32_t max_uniform_buffer_range;
  uint32_t max_push_constants_size;
  uint32_t max_per_stage_descriptor_storage_buffers;
  uint32_t max_compute_work_group_count[3];
  uint32_t max_compute_work_group_size[3];
  uint32_t max_compute_work_group_invocations;
  uint32_t max_compute_shared_memory_size;
  uint32_t max_image_dimension_1d;
  uint32_t max_image_dimension_2d;
  uint32_t max_image_dimension_3d;
  uint32_t max_image_array_layers;
  uint32_t subgroup_size;
  uint32_t min_subgroup_size;
  uint32_t max_subgroup_size;
  // Its multiprocessors or compute units, or 0 if the driver does not tell.
  uint32_t compute_units;
} VkrunDeviceLimits;

// The device's time in all the dispatches of the kernels that have one name.
typedef struct VkrunKernelTime {
  size_t struct_size;
  const char *name;
  uint64_t count;
  uint64_t total_ns;
  uint64_t min_ns;
  uint64_t max_ns;
} VkrunKernelTime;

// What the sanitizer, the validation layer or a shader said. It lasts until the callback returns.
typedef struct VkrunMessage {
  // The library's size of this struct. Read no member beyond it.
  size_t struct_size;
  VkrunSeverity severity;
  // The rule's VUID, or the name of the check.
  const char *id;
  // The finding in one line, or what a shader printed.
  const char *summary;
  // The whole text of the layer or the sanitizer, with the shader's line where that is known.
  const char *text;
  // The kernel that it is about, or "".
  const char *kernel;
} VkrunMessage;

// Runs at the end of a call into vkrun, on that call's thread, and so perhaps on several threads
// at once. It must not call vkrun.
typedef void (*VkrunMessageCallback)(const struct VkrunMessage *message, void *user);

// How to start a runtime. Every member but the first may be null.
typedef struct VkrunRuntimeConfig {
  size_t struct_size;
  // What the validation layer checks: some of "core,sync,gpu,printf,best". The layer is then
  // required. Null leaves it to `VKRUN_VALIDATE`.
  const char *validation_modes;
  // It and `user` must stay valid until every handle that came from the runtime is destroyed.
  VkrunMessageCallback on_message;
  void *user;
  // What the sanitizer checks: some of "memory,race,init,sync,math,loop,nan", or "on" for all
  // but the last. Null leaves it to `VKRUN_SANITIZE`.
  const char *sanitizer_modes;
} VkrunRuntimeConfig;

// What a sampler is to be.
typedef struct VkrunSamplerConfig {
  size_t struct_size;
  VkrunFilter filter;
  VkrunAddressMode address_mode;
  VkrunBorderColor border;
  // If it is not 0, coordinates count texels.
  uint32_t unnormalized;
} VkrunSamplerConfig;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The version of the library that is running, as in "1.2.3". The macros give the header's.
const char *vkrun_version(void);

// Makes a buffer of zeros.
VkrunStatus vkrun_buffer_zeros(const struct VkrunContext *context,
                               size_t size_bytes,
                               struct VkrunBuffer **out);

// Makes a buffer that holds a copy of `data`.
VkrunStatus vkrun_buffer_upload(const struct VkrunContext *context,
                                const void *data,
                                size_t size_bytes,
                                struct VkrunBuffer **out);

// Makes a view of a range of `buffer`. It is a buffer itself, and keeps the memory alive.
VkrunStatus vkrun_buffer_slice(const struct VkrunBuffer *buffer,
                               size_t offset_bytes,
                               size_t size_bytes,
                               struct VkrunBuffer **out);

void vkrun_buffer_destroy(struct VkrunBuffer *buffer);

// The size of the buffer, or of the range that it views.
VkrunStatus vkrun_buffer_size_bytes(const struct VkrunBuffer *buffer, size_t *out);

// Queues a write of `data` into a range of the buffer.
VkrunStatus vkrun_buffer_write(const struct VkrunBuffer *buffer,
                               size_t offset_bytes,
                               const void *data,
                               size_t size_bytes);

// Waits for the buffer's last writer, and reads a range of it into `data`.
VkrunStatus vkrun_buffer_read(const struct VkrunBuffer *buffer,
                              size_t offset_bytes,
                              void *data,
                              size_t size_bytes);

// Queues setting every byte to `value`.
VkrunStatus vkrun_buffer_fill(const struct VkrunBuffer *buffer, uint8_t value);

// Queues a copy between buffers of the same size, also across contexts and devices.
VkrunStatus vkrun_buffer_copy(const struct VkrunBuffer *to, const struct VkrunBuffer *from);

// Makes a context on the device of that index.
VkrunStatus vkrun_context_create(const struct VkrunRuntime *runtime,
                                 size_t device,
                                 struct VkrunContext **out);

void vkrun_context_destroy(struct VkrunContext *context);

// Sends the queued work to the device, and does not wait.
VkrunStatus vkrun_context_flush(const struct VkrunContext *context);

// Waits for all queued work.
VkrunStatus vkrun_context_wait(const struct VkrunContext *context);

// Waits for all queued work, or returns `VKRUN_STATUS_TIMEOUT`.
VkrunStatus vkrun_context_wait_timeout(const struct VkrunContext *context, uint64_t timeout_ns);

// What vkrun holds of the memory of the context's device.
VkrunStatus vkrun_context_memory_stats(const struct VkrunContext *context,
                                       struct VkrunMemoryStats *out);

// The number of devices, supported or not. Each is known by its index, from 0.
VkrunStatus vkrun_device_count(const struct VkrunRuntime *runtime, size_t *out);

// The index of the device that a selector picks: "best", "gpu:1", "name:nvidia|amd" and so on.
// A null `selector` stands for `VKRUN_DEVICE`, or else "best".
VkrunStatus vkrun_device_select(const struct VkrunRuntime *runtime,
                                const char *selector,
                                size_t *out);

// Describes the device of that index.
VkrunStatus vkrun_device_info(const struct VkrunRuntime *runtime,
                              size_t device,
                              struct VkrunDeviceInfo *out);

// One device's memory, with the use at this moment.
VkrunStatus vkrun_device_memory(const struct VkrunRuntime *runtime,
                                size_t device,
                                struct VkrunMemoryInfo *out);

// The memory of all devices that are not software drivers, summed.
VkrunStatus vkrun_runtime_gpu_memory(const struct VkrunRuntime *runtime,
                                     struct VkrunMemoryInfo *out);

// Queues a run of `kernel`. Every binding and push constant must be given. Barriers are automatic.
VkrunStatus vkrun_dispatch(const struct VkrunContext *context,
                           const struct VkrunKernel *kernel,
                           const struct VkrunArguments *arguments);

// Calls `record` once, and makes a graph of the dispatches and the new buffers that it asks of
// `recording`, and of its fills and copies. Uploads, writes, reads and waits are errors there.
// `user` may be null.
//
// If `record` returns a failure, so does this, and the last error stays as `record` left it.
VkrunStatus vkrun_graph_capture(const struct VkrunContext *context,
                                VkrunCaptureCallback record,
                                void *user,
                                struct VkrunGraph **out);

// As `vkrun_dispatch`, in a capture, for a dispatch that `vkrun_graph_update` may change.
VkrunStatus vkrun_dispatch_updatable(const struct VkrunContext *recording,
                                     const struct VkrunKernel *kernel,
                                     const struct VkrunArguments *arguments,
                                     struct VkrunNode **out);

// Changes the arguments that are given, for later replays. With 0 `grid_dimensions` the grid
// stays. No other thread may use the graph meanwhile.
VkrunStatus vkrun_graph_update(struct VkrunGraph *graph,
                               const struct VkrunNode *node,
                               const struct VkrunArguments *arguments);

// Queues the graph's work on the context that captured it.
VkrunStatus vkrun_graph_replay(const struct VkrunGraph *graph);

void vkrun_graph_destroy(struct VkrunGraph *graph);

void vkrun_node_destroy(struct VkrunNode *node);

// Makes an image of zeros.
VkrunStatus vkrun_image_create(const struct VkrunContext *context,
                               const struct VkrunImageConfig *config,
                               struct VkrunImage **out);

void vkrun_image_destroy(struct VkrunImage *image);

// The bytes of all its texels.
VkrunStatus vkrun_image_size_bytes(const struct VkrunImage *image, uint64_t *out);

// Queues a write of all its texels.
VkrunStatus vkrun_image_write(const struct VkrunImage *image, const void *data, size_t size_bytes);

// Waits for the image's last writer, and reads all its texels into `data`.
VkrunStatus vkrun_image_read(const struct VkrunImage *image, void *data, size_t size_bytes);

// Queues a copy of all its texels from a buffer of their size.
VkrunStatus vkrun_image_copy_from_buffer(const struct VkrunImage *image,
                                         const struct VkrunBuffer *buffer);

// Queues a copy of all its texels to a buffer of their size.
VkrunStatus vkrun_image_copy_to_buffer(const struct VkrunImage *image,
                                       const struct VkrunBuffer *buffer);

// Loads SPIR-V, or compiles a source file, which needs `glslc` on the `PATH`.
VkrunStatus vkrun_shader_from_file(const char *path, struct VkrunShader **out);

// Compiles GLSL, which needs `glslc` on the `PATH`.
VkrunStatus vkrun_shader_from_glsl(const char *source, struct VkrunShader **out);

// Loads SPIR-V, in either byte order.
VkrunStatus vkrun_shader_from_spirv(const void *code, size_t size_bytes, struct VkrunShader **out);

void vkrun_shader_destroy(struct VkrunShader *shader);

// Compiles a shader for the context's device. `config` may be null.
//
// This is not a sandbox. The caller promises that the shader is valid, and that in every dispatch
// it ends, has no data race and stays inside its buffers, the surplus invocations of the last
// group included.
VkrunStatus vkrun_kernel_create(const struct VkrunContext *context,
                                const struct VkrunShader *shader,
                                const struct VkrunKernelConfig *config,
                                struct VkrunKernel **out);

void vkrun_kernel_destroy(struct VkrunKernel *kernel);

// The limits of the device of that index.
VkrunStatus vkrun_device_limits(const struct VkrunRuntime *runtime,
                                size_t device,
                                struct VkrunDeviceLimits *out);

// Whether kernels can use a feature, such as "shaderFloat16". The names are Vulkan's, as
// `vkrun info` lists them. One that vkrun does not know is an error.
VkrunStatus vkrun_device_has_feature(const struct VkrunRuntime *runtime,
                                     size_t device,
                                     const char *name,
                                     bool *out);

// Whether the device has an extension, such as "VK_KHR_cooperative_matrix".
VkrunStatus vkrun_device_has_extension(const struct VkrunRuntime *runtime,
                                       size_t device,
                                       const char *name,
                                       bool *out);

// Starts to time every dispatch and copy of the context, those of its graphs included. Each then
// runs alone. This waits for the work so far.
VkrunStatus vkrun_context_start_profile(const struct VkrunContext *context);

// Waits for the work since the start, and gives its times.
VkrunStatus vkrun_context_finish_profile(const struct VkrunContext *context,
                                         struct VkrunProfile **out);

void vkrun_profile_destroy(struct VkrunProfile *profile);

// The number of kernels that ran.
VkrunStatus vkrun_profile_kernel_count(const struct VkrunProfile *profile, size_t *out);

// One of those. The most costly has index 0.
VkrunStatus vkrun_profile_kernel(const struct VkrunProfile *profile,
                                 size_t index,
                                 struct VkrunKernelTime *out);

// The kernels as a table for people.
VkrunStatus vkrun_profile_table(const struct VkrunProfile *profile, const char **out);

// All that the host and the device did, in the JSON trace format that ui.perfetto.dev opens.
VkrunStatus vkrun_profile_trace(const struct VkrunProfile *profile, const char **out);

// Starts a runtime. `config` may be null.
VkrunStatus vkrun_runtime_create(const struct VkrunRuntimeConfig *config,
                                 struct VkrunRuntime **out);

void vkrun_runtime_destroy(struct VkrunRuntime *runtime);

// Makes a sampler. `config` may be null.
VkrunStatus vkrun_sampler_create(const struct VkrunContext *context,
                                 const struct VkrunSamplerConfig *config,
                                 struct VkrunSampler **out);

void vkrun_sampler_destroy(struct VkrunSampler *sampler);

// Why this thread's latest failed call failed, or "". The text is for people, and may change
// between versions. It lasts until another call fails on this thread, or the thread ends.
const char *vkrun_last_error(void);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* VKRUN_H */
