// Calls every function of the library under validation: `api affine.comp affine.spv VERSION`.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vkrun.h>

#define EXPECT(condition) expect(condition, #condition, __LINE__)
#define OK(call) EXPECT((call) == VKRUN_STATUS_OK)
#define FAILS(call, status, text) EXPECT((call) == (status) && strstr(vkrun_last_error(), text))
#define INVALID(call, text) FAILS(call, VKRUN_STATUS_INVALID_ARGUMENT, text)
#define MAKE(Type, ...) ((Type){.struct_size = sizeof(Type), __VA_ARGS__})
#define HOLDS(buffer, ...) EXPECT(holds(buffer, (int32_t[8]){__VA_ARGS__}))

static void expect(bool holds, const char *condition, int line) {
    if (!holds) {
        fprintf(stderr, "line %d: %s\nlast error: %s\n", line, condition, vkrun_last_error());
        exit(EXIT_FAILURE);
    }
}

static bool holds(const VkrunBuffer *buffer, const int32_t expected[8]) {
    int32_t got[8];
    OK(vkrun_buffer_read(buffer, 0, got, sizeof got));
    return memcmp(got, expected, sizeof got) == 0;
}

static void count_message(const VkrunMessage *message, void *count) {
    fprintf(stderr, "%s: %s\n", message->id, message->text);
    ++*(int *)count;
}

static void keep_output(const VkrunMessage *message, void *line) {
    if (message->severity == VKRUN_SEVERITY_INFO) {
        snprintf(line, 256, "%s", message->summary);
    }
    EXPECT(message->struct_size == sizeof *message);
}

static void keep_finding(const VkrunMessage *message, void *line) {
    EXPECT(message->severity == VKRUN_SEVERITY_ERROR && strcmp(message->id, "vkrun-memory") == 0);
    snprintf(line, 256, "%s", message->text);
}

static size_t devices_are_listed_and_selected(const VkrunRuntime *runtime) {
    size_t count, chosen, again;
    VkrunDeviceInfo info = {.struct_size = sizeof info};
    VkrunMemoryInfo memory = {.struct_size = sizeof memory}, gpus = memory;
    char selector[300];
    OK(vkrun_device_count(runtime, &count));
    OK(vkrun_device_select(runtime, NULL, &chosen));
    OK(vkrun_device_info(runtime, chosen, &info));
    EXPECT(chosen < count && info.is_supported && info.name[0]);
    snprintf(selector, sizeof selector, "name:%s", info.name);
    OK(vkrun_device_select(runtime, selector, &again));
    EXPECT(again == chosen);
    OK(vkrun_device_memory(runtime, chosen, &memory));
    OK(vkrun_runtime_gpu_memory(runtime, &gpus));
    EXPECT(memory.total_bytes > 0 && memory.unified_bytes <= memory.total_bytes);
    EXPECT(info.kind == VKRUN_DEVICE_KIND_CPU || gpus.total_bytes >= memory.total_bytes);

    INVALID(vkrun_device_info(runtime, count, &info), "there is no device");
    VkrunContext *context;
    INVALID(vkrun_context_create(runtime, count, &context), "there is no device");
    INVALID(vkrun_device_select(runtime, "fastest", &again), "fastest");
    INVALID(vkrun_device_select(runtime, "\xff", &again), "not UTF-8");
    FAILS(vkrun_device_select(runtime, "name:no such card", &again), VKRUN_STATUS_NO_DEVICE, "no such");
    return chosen;
}

static void buffers_are_written_sliced_and_copied(const VkrunContext *context) {
    VkrunBuffer *whole, *front, *back, *empty;
    VkrunMemoryStats stats = {.struct_size = sizeof stats};
    size_t size;
    OK(vkrun_buffer_zeros(context, 32, &whole));
    OK(vkrun_buffer_write(whole, 4, (int32_t[]){5, 6}, 8));
    OK(vkrun_buffer_slice(whole, 0, 16, &front));
    OK(vkrun_buffer_slice(whole, 16, 16, &back));
    OK(vkrun_buffer_copy(back, front));
    OK(vkrun_buffer_fill(front, 0xff));
    HOLDS(whole, -1, -1, -1, -1, 0, 5, 6, 0);
    OK(vkrun_buffer_size_bytes(back, &size));
    OK(vkrun_context_memory_stats(context, &stats));
    EXPECT(size == 16 && stats.live_bytes >= 32 && stats.peak_bytes >= stats.live_bytes);

    OK(vkrun_buffer_upload(context, NULL, 0, &empty));
    OK(vkrun_buffer_read(empty, 0, NULL, 0));
    INVALID(vkrun_buffer_read(whole, 28, &size, 8), "");
    INVALID(vkrun_buffer_write(whole, SIZE_MAX, &size, 8), "beyond any buffer");
    INVALID(vkrun_buffer_copy(whole, front), "");
    vkrun_buffer_destroy(whole);
    vkrun_buffer_destroy(front);
    vkrun_buffer_destroy(back);
    vkrun_buffer_destroy(empty);
}

static VkrunKernel *shaders_load_from_files_and_bytes(const VkrunContext *context, char **paths) {
    static char code[1 << 16];
    FILE *file = fopen(paths[1], "rb");
    EXPECT(file != NULL);
    size_t size = fread(code, 1, sizeof code, file);
    fclose(file);

    VkrunShader *shader;
    VkrunKernel *kernel;
    FAILS(vkrun_shader_from_spirv("text", 4, &shader), VKRUN_STATUS_INVALID_SHADER, "SPIR-V");
    EXPECT(shader == NULL);
    FAILS(vkrun_shader_from_file("missing.comp", &shader), VKRUN_STATUS_IO, "missing.comp");
    FAILS(vkrun_shader_from_glsl("#version 450\nvoid main() { oops; }", &shader), VKRUN_STATUS_COMPILE, "oops");
    OK(vkrun_shader_from_spirv(code, size, &shader));
    INVALID(vkrun_kernel_create(context, shader, &MAKE(VkrunKernelConfig, .entry_point = "other"), &kernel), "other");
    vkrun_shader_destroy(shader);

    OK(vkrun_shader_from_file(paths[0], &shader));
    VkrunConstant factor = {"FACTOR", VKRUN_TYPE_INT64, (int64_t[]){2, 2}, 2};
    VkrunKernelConfig config = MAKE(VkrunKernelConfig, .entry_point = "main", .constants = &factor, .constant_count = 1);
    INVALID(vkrun_kernel_create(context, shader, &config, &kernel), "takes 1 value");
    factor.count = 1;
    OK(vkrun_kernel_create(context, shader, &config, &kernel));
    factor.name = "0";
    vkrun_kernel_destroy(kernel);
    OK(vkrun_kernel_create(context, shader, &config, &kernel));
    vkrun_shader_destroy(shader);
    return kernel;
}

typedef struct {
    const VkrunKernel *kernel;
    const VkrunArguments *arguments;
    VkrunNode *node;
} Job;

static VkrunStatus record_twice(const VkrunContext *recording, void *user) {
    Job *job = user;
    OK(vkrun_dispatch(recording, job->kernel, job->arguments));
    return vkrun_dispatch_updatable(recording, job->kernel, job->arguments, &job->node);
}

static VkrunStatus record_a_wait(const VkrunContext *recording, void *user) {
    (void)user;
    return vkrun_context_wait(recording);
}

static VkrunStatus give_up(const VkrunContext *recording, void *status) {
    (void)recording;
    return *(VkrunStatus *)status;
}

static void kernels_run_eagerly_and_in_graphs(const VkrunContext *context, const VkrunKernel *kernel) {
    VkrunBinding x = {"x", NULL};
    VkrunBuffer *buffer;
    OK(vkrun_buffer_upload(context, (int32_t[]){1, 2, 3, 4, 5, 6, 7, 8}, 32, &buffer));
    int32_t values[] = {3, -2};
    VkrunConstant terms = {"terms", VKRUN_TYPE_INT32, values, 2};
    VkrunArguments arguments = MAKE(VkrunArguments, .bindings = &x, .binding_count = 1, .constants = &terms,
        .constant_count = 1, .grid_unit = VKRUN_GRID_UNIT_GROUPS, .grid_dimensions = 1, .grid = {1});

    INVALID(vkrun_dispatch(context, kernel, &arguments), "`bindings[].buffer` is null");
    x = (VkrunBinding){"y", buffer};
    INVALID(vkrun_dispatch(context, kernel, &arguments), "`y`");
    x.name = "x";
    terms.value_type = 99;
    INVALID(vkrun_dispatch(context, kernel, &arguments), "no VkrunType");
    terms.value_type = VKRUN_TYPE_INT32;
    arguments.grid_unit = 2;
    INVALID(vkrun_dispatch(context, kernel, &arguments), "no VkrunGridUnit");
    arguments.grid_unit = VKRUN_GRID_UNIT_GROUPS;
    for (arguments.grid_dimensions = 0; arguments.grid_dimensions <= 4; arguments.grid_dimensions += 4) {
        INVALID(vkrun_dispatch(context, kernel, &arguments), "");
    }
    arguments.grid_dimensions = 1;
    OK(vkrun_dispatch(context, kernel, &arguments));
    OK(vkrun_context_flush(context));
    OK(vkrun_context_wait_timeout(context, UINT64_MAX));
    HOLDS(buffer, 3, 5, 7, 9, 5, 6, 7, 8);

    VkrunGraph *graph;
    arguments.grid[0] = 8;
    arguments.grid_unit = VKRUN_GRID_UNIT_THREADS;
    Job job = {kernel, &arguments, NULL};
    INVALID(vkrun_graph_capture(context, record_a_wait, NULL, &graph), "wait");
    VkrunStatus own = 1000;
    EXPECT(vkrun_graph_capture(context, give_up, &own, &graph) == own && graph == NULL);
    OK(vkrun_graph_capture(context, record_twice, &job, &graph));
    HOLDS(buffer, 3, 5, 7, 9, 5, 6, 7, 8);
    OK(vkrun_graph_replay(graph));
    HOLDS(buffer, 15, 23, 31, 39, 23, 27, 31, 35);
    values[0] = 100;
    OK(vkrun_graph_update(graph, job.node, &MAKE(VkrunArguments, .constants = &terms, .constant_count = 1)));
    OK(vkrun_buffer_fill(buffer, 0));
    OK(vkrun_graph_replay(graph));
    HOLDS(buffer, 100, 100, 100, 100, 100, 100, 100, 100);

    // With work in flight.
    OK(vkrun_graph_replay(graph));
    vkrun_buffer_destroy(buffer);
    vkrun_graph_destroy(graph);
    vkrun_node_destroy(job.node);
    OK(vkrun_context_wait(context));
}

static void limits_and_features_are_told(const VkrunRuntime *runtime, size_t device) {
    VkrunDeviceLimits limits = {.struct_size = sizeof limits};
    OK(vkrun_device_limits(runtime, device, &limits));
    // The least that Vulkan allows.
    EXPECT(limits.max_storage_buffer_range >= 1u << 27 && limits.max_buffer_size >= 1u << 30);
    EXPECT(limits.max_compute_work_group_count[2] >= 65535 && limits.max_compute_work_group_size[2] >= 64);
    EXPECT(limits.max_compute_shared_memory_size >= 16384 && limits.max_image_dimension_2d >= 4096);
    EXPECT(limits.min_subgroup_size <= limits.subgroup_size && limits.subgroup_size <= limits.max_subgroup_size);
    bool has;
    OK(vkrun_device_has_feature(runtime, device, "timelineSemaphore", &has));
    EXPECT(has);
    OK(vkrun_device_has_extension(runtime, device, "VK_KHR_nothing", &has));
    EXPECT(!has);
    INVALID(vkrun_device_has_feature(runtime, device, "shaderFloat17", &has), "shaderFloat17");
    INVALID(vkrun_device_has_extension(runtime, device, NULL, &has), "`name` is null");
    INVALID(vkrun_device_limits(NULL, device, &limits), "`runtime` is null");
}

static VkrunKernel *compile(const VkrunContext *context, const char *name, const char *source) {
    VkrunShader *shader;
    VkrunKernel *kernel;
    OK(vkrun_shader_from_glsl(source, &shader));
    OK(vkrun_kernel_create(context, shader, &MAKE(VkrunKernelConfig, .name = name), &kernel));
    vkrun_shader_destroy(shader);
    return kernel;
}

static void images_are_sampled_stored_and_copied(const VkrunContext *context) {
    VkrunKernel *kernel = compile(context, NULL,
        "#version 450\n"
        "layout(binding = 0) uniform sampler2D combined;\n"
        "layout(binding = 1) uniform texture2D source;\n"
        "layout(binding = 2) uniform sampler nearest;\n"
        "layout(binding = 3, r32i) writeonly uniform iimage1DArray target;\n"
        "void main() {\n"
        "    ivec2 at = ivec2(gl_GlobalInvocationID);\n"
        "    vec2 place = vec2(at.x / 4.0, 0.5);\n"
        "    vec4 color = at.y == 0 ? texture(combined, place) : texture(sampler2D(source, nearest), place + 0.1);\n"
        "    imageStore(target, at, ivec4(round(color * 25.5)));\n"
        "}");
    VkrunImage *source, *target;
    VkrunSampler *linear, *nearest;
    VkrunBuffer *buffer;
    uint64_t size;
    OK(vkrun_image_create(context, &MAKE(VkrunImageConfig, .format = "r8", .width = 4, .height = 1), &source));
    OK(vkrun_image_create(context, &MAKE(VkrunImageConfig, .format = "R32_SINT", .width = 4, .layers = 2), &target));
    OK(vkrun_sampler_create(context, NULL, &nearest));
    OK(vkrun_sampler_create(
        context, &MAKE(VkrunSamplerConfig, .filter = VKRUN_FILTER_LINEAR, .address_mode = VKRUN_ADDRESS_MODE_REPEAT),
        &linear));
    OK(vkrun_image_write(source, (uint8_t[]){0, 20, 40, 100}, 4));
    VkrunImageBinding images[] = {
        {"combined", source, linear}, {"source", source, NULL}, {"nearest", NULL, nearest}, {"target", target, NULL}};
    VkrunArguments arguments =
        MAKE(VkrunArguments, .images = images, .image_count = 4, .grid_dimensions = 2, .grid = {4, 2});
    OK(vkrun_dispatch(context, kernel, &arguments));
    OK(vkrun_image_size_bytes(target, &size));
    OK(vkrun_buffer_zeros(context, size, &buffer));
    OK(vkrun_image_copy_to_buffer(target, buffer));
    HOLDS(buffer, 5, 1, 3, 7, 0, 2, 4, 10);

    uint8_t bytes[32];
    OK(vkrun_buffer_fill(buffer, 9));
    OK(vkrun_image_copy_from_buffer(target, buffer));
    OK(vkrun_image_read(target, bytes, sizeof bytes));
    EXPECT(bytes[0] == 9 && bytes[31] == 9);

    // A program that was built before the struct had images does not pass them.
    arguments.struct_size = offsetof(VkrunArguments, images);
    INVALID(vkrun_dispatch(context, kernel, &arguments), "combined");
    INVALID(vkrun_image_read(target, bytes, 4), "the image has 32 bytes");
    INVALID(vkrun_image_write(target, bytes, 4), "32");
    VkrunImage *no_image;
    VkrunSampler *no_sampler;
    INVALID(vkrun_image_create(context, &MAKE(VkrunImageConfig, .format = "rgb8", .width = 1), &no_image), "rgb8");
    INVALID(vkrun_image_create(context, NULL, &no_image), "`config` is null");
    INVALID(vkrun_sampler_create(context, &MAKE(VkrunSamplerConfig, .filter = 2), &no_sampler), "no VkrunFilter");
    vkrun_buffer_destroy(buffer);
    vkrun_image_destroy(source);
    vkrun_image_destroy(target);
    vkrun_sampler_destroy(linear);
    vkrun_sampler_destroy(nearest);
    vkrun_kernel_destroy(kernel);
}

static void a_profile_has_each_kernels_time(const VkrunContext *context) {
    VkrunKernel *kernel = compile(context, "idle", "#version 450\nvoid main() {}");
    VkrunProfile *profile;
    INVALID(vkrun_context_finish_profile(context, &profile), "profile");
    OK(vkrun_context_start_profile(context));
    for (int round = 0; round < 3; round++) {
        OK(vkrun_dispatch(context, kernel, &MAKE(VkrunArguments, .grid_dimensions = 1, .grid = {1})));
    }
    OK(vkrun_context_finish_profile(context, &profile));
    vkrun_kernel_destroy(kernel);

    size_t count;
    const char *table, *trace;
    VkrunKernelTime time = {.struct_size = sizeof time};
    OK(vkrun_profile_kernel_count(profile, &count));
    OK(vkrun_profile_kernel(profile, 0, &time));
    OK(vkrun_profile_table(profile, &table));
    OK(vkrun_profile_trace(profile, &trace));
    EXPECT(count == 1 && strcmp(time.name, "idle") == 0 && time.count == 3);
    EXPECT(3 * time.min_ns <= time.total_ns && time.total_ns <= 3 * time.max_ns);
    EXPECT(strstr(table, "idle") && strstr(trace, "\"name\":\"idle\""));
    INVALID(vkrun_profile_kernel(profile, 1, &time), "no kernel 1 among 1");
    vkrun_profile_destroy(profile);
}

static void null_pointers_are_errors(const VkrunContext *context, const VkrunKernel *kernel) {
    size_t number;
    VkrunDeviceInfo info = {.struct_size = sizeof info};
    VkrunMemoryInfo memory = {.struct_size = sizeof memory};
    VkrunMemoryStats stats = {.struct_size = sizeof stats};
    VkrunContext *no_context;
    VkrunBuffer *buffer;
    VkrunShader *shader;
    VkrunKernel *no_kernel;
    VkrunGraph *graph;
    VkrunNode *node;
    VkrunArguments none = {.struct_size = sizeof none};
    INVALID(vkrun_runtime_create(NULL, NULL), "`out` is null");
    INVALID(vkrun_device_count(NULL, &number), "`runtime` is null");
    INVALID(vkrun_device_select(NULL, "best", &number), "`runtime` is null");
    INVALID(vkrun_device_info(NULL, 0, &info), "`runtime` is null");
    INVALID(vkrun_device_memory(NULL, 0, &memory), "`runtime` is null");
    INVALID(vkrun_runtime_gpu_memory(NULL, &memory), "`runtime` is null");
    INVALID(vkrun_context_create(NULL, 0, &no_context), "`runtime` is null");
    INVALID(vkrun_context_flush(NULL), "`context` is null");
    INVALID(vkrun_context_wait(NULL), "`context` is null");
    INVALID(vkrun_context_wait_timeout(NULL, 1), "`context` is null");
    INVALID(vkrun_context_memory_stats(NULL, &stats), "`context` is null");
    INVALID(vkrun_context_memory_stats(context, NULL), "`out` is null");
    INVALID(vkrun_buffer_zeros(NULL, 4, &buffer), "`context` is null");
    INVALID(vkrun_buffer_upload(context, NULL, 4, &buffer), "`data` is null");
    INVALID(vkrun_buffer_slice(NULL, 0, 0, &buffer), "`buffer` is null");
    INVALID(vkrun_buffer_size_bytes(NULL, &number), "`buffer` is null");
    INVALID(vkrun_buffer_fill(NULL, 0), "`buffer` is null");
    OK(vkrun_buffer_zeros(context, 4, &buffer));
    INVALID(vkrun_buffer_write(buffer, 0, NULL, 4), "`data` is null");
    INVALID(vkrun_buffer_read(buffer, 0, NULL, 4), "`data` is null");
    INVALID(vkrun_buffer_copy(buffer, NULL), "`from` is null");
    vkrun_buffer_destroy(buffer);
    INVALID(vkrun_shader_from_file(NULL, &shader), "`path` is null");
    INVALID(vkrun_shader_from_glsl(NULL, &shader), "`source` is null");
    INVALID(vkrun_shader_from_spirv(NULL, 4, &shader), "`code` is null");
    INVALID(vkrun_kernel_create(context, NULL, NULL, &no_kernel), "`shader` is null");
    INVALID(vkrun_dispatch(context, NULL, &none), "`kernel` is null");
    INVALID(vkrun_dispatch(context, kernel, NULL), "`arguments` is null");
    INVALID(vkrun_dispatch(context, kernel, &MAKE(VkrunArguments, .binding_count = 1)), "`bindings` is null");
    INVALID(vkrun_dispatch_updatable(NULL, kernel, &none, &node), "`recording` is null");
    INVALID(vkrun_graph_capture(context, NULL, NULL, &graph), "`record` is null");
    INVALID(vkrun_graph_update(NULL, NULL, &none), "`graph` is null");
    INVALID(vkrun_graph_replay(NULL), "`graph` is null");
    vkrun_buffer_destroy(NULL);
}

static void a_later_headers_structs_work_while_their_new_members_are_zero(const VkrunContext *context) {
    struct {
        VkrunMemoryStats known;
        uint64_t later, beyond;
    } stats = {{.struct_size = sizeof stats.known + sizeof stats.later}, 7, 7};
    OK(vkrun_context_memory_stats(context, &stats.known));
    EXPECT(stats.known.peak_bytes > 0 && stats.later == 0 && stats.beyond == 7);
    EXPECT(stats.known.struct_size == sizeof stats.known + sizeof stats.later);
    stats.known.struct_size = 0;
    INVALID(vkrun_context_memory_stats(context, &stats.known), "`out->struct_size` is 0");

    VkrunShader *shader;
    VkrunKernel *kernel;
    struct {
        VkrunKernelConfig known;
        uint64_t later;
    } config = {{.struct_size = sizeof config}, 1};
    OK(vkrun_shader_from_glsl("#version 450\nvoid main() {}", &shader));
    FAILS(vkrun_kernel_create(context, shader, &config.known, &kernel), VKRUN_STATUS_UNSUPPORTED, "newer");
    config.later = 0;
    OK(vkrun_kernel_create(context, shader, &config.known, &kernel));
    INVALID(vkrun_dispatch(context, kernel, &(VkrunArguments){.struct_size = SIZE_MAX}), "struct_size");
    vkrun_kernel_destroy(kernel);
    vkrun_shader_destroy(shader);
}

static void run_once(const VkrunRuntimeConfig *config, size_t device, const char *source) {
    VkrunRuntime *runtime;
    VkrunContext *context;
    VkrunShader *shader;
    VkrunKernel *kernel;
    OK(vkrun_runtime_create(config, &runtime));
    OK(vkrun_context_create(runtime, device, &context));
    OK(vkrun_shader_from_glsl(source, &shader));
    OK(vkrun_kernel_create(context, shader, NULL, &kernel));
    OK(vkrun_dispatch(context, kernel, &MAKE(VkrunArguments, .grid_dimensions = 1, .grid = {1})));
    OK(vkrun_context_wait(context));
    vkrun_kernel_destroy(kernel);
    vkrun_shader_destroy(shader);
    vkrun_context_destroy(context);
    vkrun_runtime_destroy(runtime);
}

static void what_a_shader_prints_reaches_the_callback(size_t device) {
    static const char source[] =
        "#version 450\n"
        "#extension GL_EXT_debug_printf : require\n"
        "void main() { debugPrintfEXT(\"the answer is %d\", 6 * 7); }";
    char line[256] = "";
    VkrunRuntime *runtime;
    VkrunRuntimeConfig config =
        MAKE(VkrunRuntimeConfig, .validation_modes = "print", .on_message = keep_output, .user = line);
    INVALID(vkrun_runtime_create(&config, &runtime), "`print` is not a validation mode");
    config.validation_modes = "printf";
    run_once(&config, device, source);
    EXPECT(strcmp(line, "the answer is 42") == 0);
}

static void the_sanitizers_findings_reach_the_callback(size_t device) {
    static const char source[] =
        "#version 450\n"
        "layout(local_size_x = 5) in;\n"
        "shared uint tile[4];\n"
        "void main() { tile[gl_LocalInvocationIndex] = 1; }";
    char line[256] = "";
    VkrunRuntime *runtime;
    VkrunRuntimeConfig config =
        MAKE(VkrunRuntimeConfig, .sanitizer_modes = "mem", .on_message = keep_finding, .user = line);
    INVALID(vkrun_runtime_create(&config, &runtime), "`mem` is not a sanitizer mode");

    // A program that was built before the struct had this member does not pass it.
    config.struct_size = offsetof(VkrunRuntimeConfig, sanitizer_modes);
    OK(vkrun_runtime_create(&config, &runtime));
    vkrun_runtime_destroy(runtime);

    config.struct_size = sizeof config;
    config.sanitizer_modes = "on";
    run_once(&config, device, source);
    EXPECT(strstr(line, ":4: ") && strstr(line, "index 4 of `tile`"));
}

int main(int count, char **arguments) {
    EXPECT(count == 4 && strcmp(vkrun_version(), arguments[3]) == 0);
    char version[64];
    snprintf(version, sizeof version, "%d.%d.%d", VKRUN_VERSION_MAJOR, VKRUN_VERSION_MINOR, VKRUN_VERSION_PATCH);
    EXPECT(strncmp(vkrun_version(), version, strlen(version)) == 0);
    int messages = 0;
    VkrunRuntime *runtime;
    VkrunContext *context;
    VkrunRuntimeConfig config =
        MAKE(VkrunRuntimeConfig, .validation_modes = "core,sync", .on_message = count_message, .user = &messages);
    OK(vkrun_runtime_create(&config, &runtime));
    size_t device = devices_are_listed_and_selected(runtime);
    limits_and_features_are_told(runtime, device);
    OK(vkrun_context_create(runtime, device, &context));
    vkrun_runtime_destroy(runtime);

    buffers_are_written_sliced_and_copied(context);
    VkrunKernel *kernel = shaders_load_from_files_and_bytes(context, arguments + 1);
    kernels_run_eagerly_and_in_graphs(context, kernel);
    images_are_sampled_stored_and_copied(context);
    a_profile_has_each_kernels_time(context);
    null_pointers_are_errors(context, kernel);
    a_later_headers_structs_work_while_their_new_members_are_zero(context);
    vkrun_context_destroy(context);
    vkrun_kernel_destroy(kernel);
    EXPECT(messages == 0);

    what_a_shader_prints_reaches_the_callback(device);
    the_sanitizers_findings_reach_the_callback(device);
    return EXIT_SUCCESS;
}
