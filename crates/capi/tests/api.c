// Calls every function of the library under validation: `api affine.comp affine.spv VERSION`.

#define _POSIX_C_SOURCE 200112L // for setenv

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vkrun.h>

#define EXPECT(condition) expect(condition, #condition, __LINE__)
#define OK(call) EXPECT((call) == VKRUN_STATUS_OK)
#define FAILS(call, status, text) EXPECT((call) == (status) && strstr(vkrun_last_error(), text))
#define INVALID(call, text) FAILS(call, VKRUN_STATUS_INVALID_ARGUMENT, text)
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
        snprintf(line, 256, "%s", message->text);
    }
}

static size_t devices_are_listed_and_selected(const VkrunRuntime *runtime) {
    size_t count, chosen, again;
    VkrunDeviceInfo info;
    VkrunMemory memory, gpus;
    char selector[300];
    OK(vkrun_device_count(runtime, &count));
    OK(vkrun_device_select(runtime, NULL, &chosen));
    OK(vkrun_device_info(runtime, chosen, &info));
    EXPECT(chosen < count && info.is_supported && info.name[0]);
    snprintf(selector, sizeof selector, "name:%s", info.name);
    OK(vkrun_device_select(runtime, selector, &again));
    EXPECT(again == chosen);
    OK(vkrun_device_memory(runtime, chosen, &memory));
    OK(vkrun_gpu_memory(runtime, &gpus));
    EXPECT(memory.total > 0 && memory.unified <= memory.total);
    EXPECT(info.kind == VKRUN_DEVICE_KIND_CPU || gpus.total >= memory.total);

    INVALID(vkrun_device_info(runtime, count, &info), "there is no device");
    INVALID(vkrun_device_select(runtime, "fastest", &again), "fastest");
    INVALID(vkrun_device_select(runtime, "\xff", &again), "not UTF-8");
    FAILS(vkrun_device_select(runtime, "name:no such card", &again), VKRUN_STATUS_NO_DEVICE, "no such");
    return chosen;
}

static void buffers_are_written_sliced_and_copied(const VkrunContext *context) {
    VkrunBuffer *whole, *front, *back, *empty;
    VkrunMemoryStats stats;
    size_t size;
    OK(vkrun_buffer_zeros(context, 32, &whole));
    OK(vkrun_buffer_write(whole, 4, (int32_t[]){5, 6}, 8));
    OK(vkrun_buffer_slice(whole, 0, 16, &front));
    OK(vkrun_buffer_slice(whole, 16, 16, &back));
    OK(vkrun_buffer_copy(back, front));
    OK(vkrun_buffer_fill(front, 0xff));
    HOLDS(whole, -1, -1, -1, -1, 0, 5, 6, 0);
    OK(vkrun_buffer_size(back, &size));
    OK(vkrun_context_memory_stats(context, &stats));
    EXPECT(size == 16 && stats.live >= 32 && stats.peak >= stats.live);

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
    INVALID(vkrun_kernel_create(context, shader, "other", NULL, 0, &kernel), "other");
    vkrun_shader_destroy(shader);

    OK(vkrun_shader_from_file(paths[0], &shader));
    VkrunConstant factor = {"FACTOR", VKRUN_TYPE_INT64, (int64_t[]){2, 2}, 2};
    INVALID(vkrun_kernel_create(context, shader, NULL, &factor, 1, &kernel), "takes 1 value");
    factor.count = 1;
    OK(vkrun_kernel_create(context, shader, "main", &factor, 1, &kernel));
    vkrun_shader_destroy(shader);
    return kernel;
}

typedef struct {
    const VkrunKernel *kernel;
    const VkrunArguments *arguments;
    VkrunNode *node;
} Job;

static bool record_twice(const VkrunContext *recording, void *user) {
    Job *job = user;
    OK(vkrun_dispatch(recording, job->kernel, job->arguments));
    OK(vkrun_dispatch_updatable(recording, job->kernel, job->arguments, &job->node));
    return true;
}

static bool record_a_wait(const VkrunContext *recording, void *user) {
    (void)user;
    return vkrun_context_wait(recording) == VKRUN_STATUS_OK;
}

static void kernels_run_eagerly_and_in_graphs(const VkrunContext *context, const VkrunKernel *kernel) {
    VkrunBinding x = {"x", NULL};
    VkrunBuffer *buffer;
    OK(vkrun_buffer_upload(context, (int32_t[]){1, 2, 3, 4, 5, 6, 7, 8}, 32, &buffer));
    int32_t values[] = {3, -2};
    VkrunConstant terms = {"terms", VKRUN_TYPE_INT32, values, 2};
    VkrunArguments arguments = {&x, 1, &terms, 1, .dimensions = 1, .size = {1}, .size_is_groups = true};

    INVALID(vkrun_dispatch(context, kernel, &arguments), "`bindings[].buffer` is null");
    x = (VkrunBinding){"y", buffer};
    INVALID(vkrun_dispatch(context, kernel, &arguments), "`y`");
    x.name = "x";
    terms.value_type = 99;
    INVALID(vkrun_dispatch(context, kernel, &arguments), "no VkrunType");
    terms.value_type = VKRUN_TYPE_INT32;
    for (arguments.dimensions = 0; arguments.dimensions <= 4; arguments.dimensions += 4) {
        INVALID(vkrun_dispatch(context, kernel, &arguments), "");
    }
    arguments.dimensions = 1;
    OK(vkrun_dispatch(context, kernel, &arguments));
    OK(vkrun_context_flush(context));
    OK(vkrun_context_wait_timeout(context, UINT64_MAX));
    HOLDS(buffer, 3, 5, 7, 9, 5, 6, 7, 8);

    VkrunGraph *graph;
    arguments.size[0] = 8;
    arguments.size_is_groups = false;
    Job job = {kernel, &arguments, NULL};
    INVALID(vkrun_graph_capture(context, record_a_wait, NULL, &graph), "gave up");
    OK(vkrun_graph_capture(context, record_twice, &job, &graph));
    HOLDS(buffer, 3, 5, 7, 9, 5, 6, 7, 8);
    OK(vkrun_graph_replay(graph));
    HOLDS(buffer, 15, 23, 31, 39, 23, 27, 31, 35);
    values[0] = 100;
    OK(vkrun_graph_update(graph, job.node, &(VkrunArguments){.constants = &terms, .constant_count = 1}));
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

static void null_pointers_are_errors(const VkrunContext *context, const VkrunKernel *kernel) {
    size_t number;
    VkrunDeviceInfo info;
    VkrunMemory memory;
    VkrunMemoryStats stats;
    VkrunContext *no_context;
    VkrunBuffer *buffer;
    VkrunShader *shader;
    VkrunKernel *no_kernel;
    VkrunGraph *graph;
    VkrunNode *node;
    VkrunArguments none = {0};
    INVALID(vkrun_runtime_create(false, NULL, NULL, NULL), "`out` is null");
    INVALID(vkrun_device_count(NULL, &number), "`runtime` is null");
    INVALID(vkrun_device_select(NULL, "best", &number), "`runtime` is null");
    INVALID(vkrun_device_info(NULL, 0, &info), "`runtime` is null");
    INVALID(vkrun_device_memory(NULL, 0, &memory), "`runtime` is null");
    INVALID(vkrun_gpu_memory(NULL, &memory), "`runtime` is null");
    INVALID(vkrun_context_create(NULL, 0, &no_context), "`runtime` is null");
    INVALID(vkrun_context_flush(NULL), "`context` is null");
    INVALID(vkrun_context_wait(NULL), "`context` is null");
    INVALID(vkrun_context_wait_timeout(NULL, 1), "`context` is null");
    INVALID(vkrun_context_memory_stats(NULL, &stats), "`context` is null");
    INVALID(vkrun_context_memory_stats(context, NULL), "`out` is null");
    INVALID(vkrun_buffer_zeros(NULL, 4, &buffer), "`context` is null");
    INVALID(vkrun_buffer_upload(context, NULL, 4, &buffer), "`data` is null");
    INVALID(vkrun_buffer_slice(NULL, 0, 0, &buffer), "`buffer` is null");
    INVALID(vkrun_buffer_size(NULL, &number), "`buffer` is null");
    INVALID(vkrun_buffer_fill(NULL, 0), "`buffer` is null");
    OK(vkrun_buffer_zeros(context, 4, &buffer));
    INVALID(vkrun_buffer_write(buffer, 0, NULL, 4), "`data` is null");
    INVALID(vkrun_buffer_read(buffer, 0, NULL, 4), "`data` is null");
    INVALID(vkrun_buffer_copy(buffer, NULL), "`from` is null");
    vkrun_buffer_destroy(buffer);
    INVALID(vkrun_shader_from_file(NULL, &shader), "`path` is null");
    INVALID(vkrun_shader_from_glsl(NULL, &shader), "`source` is null");
    INVALID(vkrun_shader_from_spirv(NULL, 4, &shader), "`code` is null");
    INVALID(vkrun_kernel_create(context, NULL, NULL, NULL, 0, &no_kernel), "`shader` is null");
    INVALID(vkrun_dispatch(context, NULL, &none), "`kernel` is null");
    INVALID(vkrun_dispatch(context, kernel, NULL), "`arguments` is null");
    INVALID(vkrun_dispatch(context, kernel, &(VkrunArguments){.binding_count = 1}), "`bindings` is null");
    INVALID(vkrun_dispatch_updatable(NULL, kernel, &none, &node), "`recording` is null");
    INVALID(vkrun_graph_capture(context, NULL, NULL, &graph), "`record` is null");
    INVALID(vkrun_graph_update(NULL, NULL, &none), "`graph` is null");
    INVALID(vkrun_graph_replay(NULL), "`graph` is null");
    vkrun_buffer_destroy(NULL);
}

static void what_a_shader_prints_reaches_the_callback(size_t device) {
    static const char source[] =
        "#version 450\n"
        "#extension GL_EXT_debug_printf : require\n"
        "void main() { debugPrintfEXT(\"the answer is %d\", 6 * 7); }";
    char line[256] = "";
    VkrunRuntime *runtime;
    VkrunContext *context;
    VkrunShader *shader;
    VkrunKernel *kernel;
    setenv("VKRUN_VALIDATE", "printf", true);
    OK(vkrun_runtime_create(false, keep_output, line, &runtime));
    OK(vkrun_context_create(runtime, device, &context));
    OK(vkrun_shader_from_glsl(source, &shader));
    OK(vkrun_kernel_create(context, shader, NULL, NULL, 0, &kernel));
    OK(vkrun_dispatch(context, kernel, &(VkrunArguments){.dimensions = 1, .size = {1}}));
    OK(vkrun_context_wait(context));
    vkrun_kernel_destroy(kernel);
    vkrun_shader_destroy(shader);
    vkrun_context_destroy(context);
    vkrun_runtime_destroy(runtime);
    EXPECT(strstr(line, "the answer is 42") != NULL);
}

int main(int count, char **arguments) {
    EXPECT(count == 4 && strcmp(vkrun_version(), arguments[3]) == 0);
    int messages = 0;
    VkrunRuntime *runtime;
    VkrunContext *context;
    OK(vkrun_runtime_create(true, count_message, &messages, &runtime));
    size_t device = devices_are_listed_and_selected(runtime);
    OK(vkrun_context_create(runtime, device, &context));
    vkrun_runtime_destroy(runtime);

    buffers_are_written_sliced_and_copied(context);
    VkrunKernel *kernel = shaders_load_from_files_and_bytes(context, arguments + 1);
    kernels_run_eagerly_and_in_graphs(context, kernel);
    null_pointers_are_errors(context, kernel);
    vkrun_context_destroy(context);
    vkrun_kernel_destroy(kernel);
    EXPECT(messages == 0);

    what_a_shader_prints_reaches_the_callback(device);
    return EXIT_SUCCESS;
}
