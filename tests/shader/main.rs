//! Compiling and reflecting shaders. Nothing here needs a device.

#[path = "../support/mod.rs"]
mod support;

mod building;
mod cache;
mod compiling;
mod constants;
#[path = "../support/damage.rs"]
mod damage;
mod hlsl;
mod hostile;
mod includes;
mod linking;
mod optimizing;
mod reflection;
mod requirements;

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use vkrun::{Compiler, EntryPoint, Language, Result, Shader, Version};

/// Compiles GLSL that lacks its `#version` line.
fn compile(compiler: &Compiler, source: &str) -> Result<Shader> {
    compiler.source(Language::Glsl, "test", &format!("#version 460\n{source}"))
}

#[track_caller]
fn glsl(source: &str) -> Shader {
    compile(&Compiler::new(), source).unwrap()
}

/// A module's assembly from its parts. `%main`, `%void`, `%fn` and `%uint` are declared.
fn module_text(modes_and_annotations: &str, globals: &str, body: &str) -> String {
    format!(
        "OpCapability Shader
         OpMemoryModel Logical GLSL450
         OpEntryPoint GLCompute %main \"main\"
         {modes_and_annotations}
         %void = OpTypeVoid
         %fn = OpTypeFunction %void
         %uint = OpTypeInt 32 0
         {globals}
         %main = OpFunction %void None %fn
         %start = OpLabel
         {body}
         OpReturn
         OpFunctionEnd"
    )
}

/// A SPIR-V 1.3 module from the parts of [`module_text`].
fn assemble(modes_and_annotations: &str, globals: &str, body: &str) -> Result<Shader> {
    let text = module_text(modes_and_annotations, globals, body);
    Compiler::new().target(Version::new(1, 3)).source(Language::Assembly, "test", &text)
}

#[track_caller]
fn main_of(shader: &Shader) -> &EntryPoint {
    shader.entry_point(None).unwrap()
}

fn bytes_of(shader: &Shader) -> &[u8] {
    bytemuck::cast_slice(shader.spirv())
}

fn holds_text(shader: &Shader, text: &str) -> bool {
    bytes_of(shader).windows(text.len()).any(|window| window == text.as_bytes())
}

fn write(dir: &Path, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
    let path = dir.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, contents).unwrap();
    path
}

/// Runs one of the SDK's programs in `dir`. `line` is its name and its arguments.
#[track_caller]
fn run_tool(dir: &Path, line: &str) {
    let mut words = line.split_whitespace();
    let output = Command::new(words.next().unwrap()).args(words).current_dir(dir).output().unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
}

/// What `spirv-val` has against the shader, for the oldest device that takes its version.
fn objection(shader: &Shader) -> Option<String> {
    let vulkan = if shader.version() < Version::new(1, 6) { "vulkan1.2" } else { "vulkan1.3" };
    let mut command = Command::new("spirv-val");
    command.args(["--target-env", vulkan, "-"]).stdin(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().expect("the tests need spirv-val");
    child.stdin.take().unwrap().write_all(bytes_of(shader)).unwrap();
    let output = child.wait_with_output().unwrap();
    (!output.status.success()).then(|| String::from_utf8_lossy(&output.stderr).into_owned())
}

#[track_caller]
fn assert_valid(shader: &Shader) {
    assert_eq!(objection(shader), None);
}

/// A shader with every kind of resource, of which the code uses only `result`.
const EVERYTHING: &str = "
    #extension GL_EXT_buffer_reference : require
    #extension GL_EXT_shader_explicit_arithmetic_types : require
    layout(local_size_x_id = 0, local_size_x = 8) in;
    layout(constant_id = 1) const uint N = 3;
    layout(constant_id = 2) const bool FAST = true;
    layout(constant_id = 3) const float16_t HALF = 1.5hf;
    layout(buffer_reference) buffer Node;
    layout(buffer_reference, std430) buffer Node { Node next; float value; };
    struct Light { vec3 at; float power; };
    layout(push_constant) uniform Push { layout(offset = 16) Node head; uvec2 size; } push;
    layout(binding = 0) writeonly buffer Result { uint result[]; };
    layout(binding = 1) readonly buffer Halves { float16_t x[N * 2 + 1]; } halves[N];
    layout(binding = 4) uniform Scene { Light lights[2]; mat2 turn; float gains[2]; } scene;
    layout(set = 2, binding = 0, r32ui) uniform readonly uimage3D volume;
    layout(set = 2, binding = 1) uniform texture1D ramp;
    layout(set = 2, binding = 2) uniform isampler2DArray layers;
    layout(set = 2, binding = 3) uniform sampler plain;
    layout(set = 2, binding = 4, rgba8) uniform imageBuffer texels;
    layout(set = 2, binding = 5) uniform samplerBuffer table;
    shared uint tile[N * 4];
    void main() {
        uint secret_local = gl_LocalInvocationIndex;
        tile[secret_local] = 7;
        barrier();
        result[secret_local] = tile[0];
    }";
