// vkrun, a Vulkan compute runtime.
//
// Generated from the crate beside it: `UPDATE_HEADER=1 cargo test -p vkrun-capi`.
//
// - A function that can fail returns a status, and vkrun_last_error() says why. A function that
//   fails to make a handle sets it to NULL.
// - A null pointer is VKRUN_STATUS_INVALID_ARGUMENT, unless it is an array of 0 elements or the
//   comment allows it. Destroying NULL does nothing. Any other pointer must be valid.
// - Text is UTF-8 and ends with a NUL. Nothing that is passed in is kept after the call.
// - Handles may be used from any thread, and destroyed in any order, also with work in flight.

#ifndef VKRUN_H
#define VKRUN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The outcome of a call. Later versions may add values.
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
  VKRUN_STATUS_NO_LOADER = 6,
  VKRUN_STATUS_NO_DRIVER = 7,
  VKRUN_STATUS_NO_DEVICE = 8,
  VKRUN_STATUS_NO_LAYER = 9,
  VKRUN_STATUS_NO_COMPILER = 10,
  // The device lacks a feature.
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

enum VkrunSeverity
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  VKRUN_SEVERITY_INFO = 0,
  VKRUN_SEVERITY_WARNING = 1,
  VKRUN_SEVERITY_ERROR = 2,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum VkrunSeverity VkrunSeverity;
#else
typedef uint32_t VkrunSeverity;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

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

// The C type of a constant's values. They are range-checked into the type that the shader declares.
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

// Device memory, or a range of it. It belongs to the context that made it.
typedef struct VkrunBuffer VkrunBuffer;

// An ordered stream of work on one device.
typedef struct VkrunContext VkrunContext;

// Recorded work. It keeps alive what it uses.
typedef struct VkrunGraph VkrunGraph;

// A shader, compiled for one device. Every context on that device can use it.
typedef struct VkrunKernel VkrunKernel;

// A dispatch in a graph, whose arguments can be changed.
typedef struct VkrunNode VkrunNode;

// The Vulkan loader, an instance, and the devices that it found.
typedef struct VkrunRuntime VkrunRuntime;

// SPIR-V and its interface. It needs no device.
typedef struct VkrunShader VkrunShader;

// What vkrun holds of a device's memory, over all its contexts, in bytes.
typedef struct VkrunMemoryStats {
  uint64_t live;
  // Kept from destroyed buffers, for reuse.
  uint64_t cached;
  uint64_t peak;
} VkrunMemoryStats;

typedef struct VkrunBinding {
  // The shader's name for it, or "BINDING" or "SET.BINDING" in digits.
  const char *name;
  const struct VkrunBuffer *buffer;
} VkrunBinding;

// A push constant or a specialisation constant. A `bool` is given as the integer 0 or 1.
typedef struct VkrunConstant {
  const char *name;
  // A `VkrunType`.
  uint32_t value_type;
  const void *values;
  // 1 for a scalar, 3 for a `vec3`, and so on.
  size_t count;
} VkrunConstant;

// What a kernel is run with.
typedef struct VkrunArguments {
  const struct VkrunBinding *bindings;
  size_t binding_count;
  // The push constants.
  const struct VkrunConstant *constants;
  size_t constant_count;
  // How many of `size` are given: 1, 2 or 3.
  size_t dimensions;
  // The invocations along each axis, which are rounded up to whole groups.
  size_t size[3];
  // Makes `size` count groups.
  bool size_is_groups;
} VkrunArguments;

// Queues work on `recording`, which lasts until it returns. It returns false to give up.
typedef bool (*VkrunCaptureCallback)(const struct VkrunContext *recording, void *user);

// What the validation layer or a shader said. Its texts last until the callback returns.
typedef struct VkrunMessage {
  VkrunSeverity severity;
  const char *id;
  const char *text;
  // The kernel that it is about, or "".
  const char *kernel;
} VkrunMessage;

// Runs at the end of a call into vkrun, on that call's thread, with none of vkrun's locks held.
typedef void (*VkrunMessageCallback)(const struct VkrunMessage *message, void *user);

typedef struct VkrunDeviceInfo {
  char name[256];
  uint8_t uuid[16];
  VkrunDeviceKind kind;
  // Whether vkrun can run on it.
  bool is_supported;
} VkrunDeviceInfo;

// Memory, in bytes.
typedef struct VkrunMemory {
  uint64_t total;
  // 0 unless `used_is_known`.
  uint64_t used;
  // The part of `total` that is shared with the host.
  uint64_t unified;
  bool used_is_known;
} VkrunMemory;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The library's version, as in "1.2.3".
const char *vkrun_version(void);

// Makes a buffer of `size` zero bytes.
VkrunStatus vkrun_buffer_zeros(const struct VkrunContext *context,
                               size_t size,
                               struct VkrunBuffer **out);

// Makes a buffer that holds a copy of `data`.
VkrunStatus vkrun_buffer_upload(const struct VkrunContext *context,
                                const void *data,
                                size_t size,
                                struct VkrunBuffer **out);

// Makes a view of a range of `buffer`. It is a buffer itself, and keeps the memory alive.
VkrunStatus vkrun_buffer_slice(const struct VkrunBuffer *buffer,
                               size_t offset,
                               size_t size,
                               struct VkrunBuffer **out);

void vkrun_buffer_destroy(struct VkrunBuffer *buffer);

// Its size in bytes.
VkrunStatus vkrun_buffer_size(const struct VkrunBuffer *buffer, size_t *out);

// Queues a write of `size` bytes at `offset`.
VkrunStatus vkrun_buffer_write(const struct VkrunBuffer *buffer,
                               size_t offset,
                               const void *data,
                               size_t size);

// Waits for the buffer's last writer, and reads `size` bytes at `offset`.
VkrunStatus vkrun_buffer_read(const struct VkrunBuffer *buffer,
                              size_t offset,
                              void *data,
                              size_t size);

// Queues setting every byte to `value`.
VkrunStatus vkrun_buffer_fill(const struct VkrunBuffer *buffer, uint8_t value);

// Queues a copy between buffers of one size, also across contexts and devices.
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
VkrunStatus vkrun_context_wait_timeout(const struct VkrunContext *context, uint64_t nanoseconds);

VkrunStatus vkrun_context_memory_stats(const struct VkrunContext *context,
                                       struct VkrunMemoryStats *out);

// Queues a run of `kernel`. Every binding and push constant must be given. Barriers are automatic.
VkrunStatus vkrun_dispatch(const struct VkrunContext *context,
                           const struct VkrunKernel *kernel,
                           const struct VkrunArguments *arguments);

// Calls `record` once, and makes a graph of the dispatches, and the new buffers, that it asks of
// the context which it is handed. Uploads, reads and waits are errors there. `user` may be null.
VkrunStatus vkrun_graph_capture(const struct VkrunContext *context,
                                VkrunCaptureCallback record,
                                void *user,
                                struct VkrunGraph **out);

// As `vkrun_dispatch`, in a capture, for a dispatch that `vkrun_graph_update` may change.
VkrunStatus vkrun_dispatch_updatable(const struct VkrunContext *recording,
                                     const struct VkrunKernel *kernel,
                                     const struct VkrunArguments *arguments,
                                     struct VkrunNode **out);

// Changes the arguments that are given, for later replays. With 0 `dimensions` the size stays.
// No other thread may use the graph meanwhile.
VkrunStatus vkrun_graph_update(struct VkrunGraph *graph,
                               const struct VkrunNode *node,
                               const struct VkrunArguments *arguments);

// Queues the graph's work on the context that captured it.
VkrunStatus vkrun_graph_replay(const struct VkrunGraph *graph);

void vkrun_graph_destroy(struct VkrunGraph *graph);

void vkrun_node_destroy(struct VkrunNode *node);

// Loads SPIR-V, or compiles a source file, which needs `glslc` on the `PATH`.
VkrunStatus vkrun_shader_from_file(const char *path, struct VkrunShader **out);

// Compiles GLSL, which needs `glslc` on the `PATH`.
VkrunStatus vkrun_shader_from_glsl(const char *source, struct VkrunShader **out);

// Reads `size` bytes of SPIR-V.
VkrunStatus vkrun_shader_from_spirv(const void *code, size_t size, struct VkrunShader **out);

void vkrun_shader_destroy(struct VkrunShader *shader);

// Compiles a shader for the context's device, with these specialisation constants.
// `entry_point` may be null if there is only one.
//
// This is not a sandbox. The caller promises that the shader is valid, and that in every dispatch
// it ends, has no data race and stays inside its buffers, the surplus invocations of the last
// group included.
VkrunStatus vkrun_kernel_create(const struct VkrunContext *context,
                                const struct VkrunShader *shader,
                                const char *entry_point,
                                const struct VkrunConstant *constants,
                                size_t constant_count,
                                struct VkrunKernel **out);

void vkrun_kernel_destroy(struct VkrunKernel *kernel);

// Starts a runtime. With `validate`, the validation layer is required; without, `VKRUN_VALIDATE`
// decides.
//
// `on_message` and `user` may be null. They must stay valid until every handle that came from
// this runtime is destroyed.
VkrunStatus vkrun_runtime_create(bool validate,
                                 VkrunMessageCallback on_message,
                                 void *user,
                                 struct VkrunRuntime **out);

void vkrun_runtime_destroy(struct VkrunRuntime *runtime);

// The number of devices, supported or not.
VkrunStatus vkrun_device_count(const struct VkrunRuntime *runtime, size_t *out);

// The index of the device that a selector picks: "best", "gpu:1", "name:nvidia|amd" and so on.
// A null `selector` stands for `VKRUN_DEVICE`, or else "best".
VkrunStatus vkrun_device_select(const struct VkrunRuntime *runtime,
                                const char *selector,
                                size_t *out);

VkrunStatus vkrun_device_info(const struct VkrunRuntime *runtime,
                              size_t index,
                              struct VkrunDeviceInfo *out);

// One device's memory, with the use at this moment.
VkrunStatus vkrun_device_memory(const struct VkrunRuntime *runtime,
                                size_t index,
                                struct VkrunMemory *out);

// The memory of all devices that are not software drivers, summed.
VkrunStatus vkrun_gpu_memory(const struct VkrunRuntime *runtime, struct VkrunMemory *out);

// Why this thread's latest failed call failed, or "". It is valid until the next one fails.
const char *vkrun_last_error(void);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* VKRUN_H */
