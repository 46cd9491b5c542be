// Doubles three floats on the best device.
//
//     cc scale.c $(pkg-config --cflags --libs vkrun)

#include <stdio.h>
#include <stdlib.h>
#include <vkrun.h>

static const char source[] =
    "#version 450\n"
    "layout(local_size_x = 64) in;\n"
    "layout(binding = 0) buffer X { float x[]; };\n"
    "layout(push_constant) uniform Constants { float factor; };\n"
    "void main() {\n"
    "    uint i = gl_GlobalInvocationID.x;\n"
    "    if (i < x.length()) x[i] *= factor;\n"
    "}\n";

static void check(VkrunStatus status) {
    if (status != VKRUN_STATUS_OK) {
        fprintf(stderr, "%s\n", vkrun_last_error());
        exit(EXIT_FAILURE);
    }
}

int main(void) {
    VkrunRuntime *runtime;
    VkrunContext *context;
    size_t device;
    check(vkrun_runtime_create(NULL, &runtime));
    check(vkrun_device_select(runtime, NULL, &device));
    check(vkrun_context_create(runtime, device, &context));

    VkrunShader *shader;
    VkrunKernel *kernel;
    check(vkrun_shader_from_glsl(source, &shader));
    check(vkrun_kernel_create(context, shader, NULL, &kernel));

    float values[] = {1, 2, 3}, factor = 2;
    VkrunBuffer *x;
    check(vkrun_buffer_upload(context, values, sizeof values, &x));
    VkrunArguments arguments = {
        .struct_size = sizeof arguments,
        .bindings = &(VkrunBinding){"x", x},
        .binding_count = 1,
        .constants = &(VkrunConstant){"factor", VKRUN_TYPE_FLOAT, &factor, 1},
        .constant_count = 1,
        .grid_dimensions = 1,
        .grid = {3},
    };
    check(vkrun_dispatch(context, kernel, &arguments));
    check(vkrun_buffer_read(x, 0, values, sizeof values));
    printf("%g %g %g\n", values[0], values[1], values[2]);

    vkrun_buffer_destroy(x);
    vkrun_kernel_destroy(kernel);
    vkrun_shader_destroy(shader);
    vkrun_context_destroy(context);
    vkrun_runtime_destroy(runtime);
    return EXIT_SUCCESS;
}
