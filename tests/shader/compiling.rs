use vkrun::{Compiler, ErrorKind, Language, Shader, Version};

use crate::{support::assert_error, *};

/// Asserts that compiling failed at this line, and says so.
#[track_caller]
pub fn assert_fails_at(result: Result<Shader>, file: &str, line: u32, word: &str) {
    let error = result.unwrap_err();
    let location = error.location().unwrap_or_else(|| panic!("no location in: {error}"));
    assert!(location.file().ends_with(file) && location.line() == line, "{error}");
    assert!(error.to_string().starts_with(&format!("{location}: ")), "{error}");
    assert_error(Err::<(), _>(error), ErrorKind::Compile, &[word]);
}

#[test]
fn an_error_in_each_language_has_its_file_and_line() {
    let cases = [
        (Language::Glsl, "#version 450\n#extension GL_none : warn\nvoid main() { oops; }", "oops"),
        (Language::Hlsl, "[numthreads(1, 1, 1)]\nvoid main() {\n oops = 1; }", "oops"),
        (Language::Assembly, "OpCapability Shader\n\nOpOops", "OpOops"),
        (Language::Glsl, "#version 450\n\nvoid\0 main() {}", "NUL"),
    ];
    for (language, text, word) in cases {
        assert_fails_at(Compiler::new().source(language, "a: b", text), "a: b", 3, word);
    }
    assert_error(Shader::from_glsl("#version 450\n"), ErrorKind::Compile, &["entry point"]);
    assert_fails_at(Shader::from_glsl(""), "shader", 1, "#version 450");
}

#[test]
fn an_error_quotes_its_line_if_that_is_certain_and_fit_to_show() {
    let second_line = |body: &str| {
        let error = Shader::from_glsl(&format!("#version 450\n{body}")).unwrap_err();
        error.to_string().lines().nth(1).unwrap_or_default().to_owned()
    };
    assert_eq!(second_line("void main() {\n  oops();\n}"), "3 |   oops();");
    let long = format!("void main() {{ oops(); }} // {}", "a".repeat(300));
    for body in ["#line 1\nvoid main() { oops(); }", "void main() { oops(); } // \x1b[2J", &long] {
        assert!(!second_line(body).contains(" | "), "{body}");
    }
}

#[test]
fn defines_reach_the_source_as_text() {
    let compiler = Compiler::new().define("X", 1).define("X", "2 * 3").define("TWICE(n)", "(n+n)");
    let source = "layout(local_size_x = X, local_size_y = TWICE(2) EMPTY) in; void main() {}";
    let shader = compile(&compiler.define("EMPTY", ""), source).unwrap();
    assert_eq!(main_of(&shader).local_size(), [6, 4, 1]);
    for (name, value) in [("", "1"), ("-o", "1"), ("A=B", "1"), ("A", "1\n2"), ("A", "\0")] {
        let result = compile(&Compiler::new().define(name, value), "void main() {}");
        assert_error(result, ErrorKind::InvalidArgument, &["macro"]);
    }
}

#[test]
#[cfg(not(feature = "shaderc"))]
fn macros_too_long_for_a_command_line_are_not_taken_for_a_missing_compiler() {
    let result = compile(&Compiler::new().define("A", "1".repeat(4 << 20)), "void main() {}");
    assert_error(result, ErrorKind::InvalidArgument, &["too long"]);
}

#[test]
fn hlsl_compiles_from_a_chosen_function() {
    let source = "
        StructuredBuffer<float> source : register(t0);
        RWStructuredBuffer<uint> result : register(u1, space2);
        [numthreads(8, 4, 1)]
        void convert(uint3 id : SV_DispatchThreadID) { result[id.x] = source[id.x]; }";
    for optimize in [false, true] {
        let compiler = Compiler::new().entry_point("convert").optimize(optimize);
        let shader = compiler.source(Language::Hlsl, "test", source).unwrap();
        assert_valid(&shader);
        let main = main_of(&shader);
        assert_eq!((main.name(), main.local_size()), ("convert", [8, 4, 1]));
        let seen: Vec<_> = main
            .bindings()
            .iter()
            .map(|b| (b.name(), b.set(), b.binding(), b.is_writable()))
            .collect();
        assert_eq!(seen, [("source", 0, 0, false), ("result", 2, 1, true)]);
    }
    let missing = Compiler::new().source(Language::Hlsl, "test", source);
    assert_error(missing, ErrorKind::Compile, &["`main`"]);
}

#[test]
fn files_load_whatever_their_line_ends_marks_and_names() {
    let dir = tempfile::tempdir().unwrap();
    let assembly = "; Version: 1.2\nOpCapability Shader\nOpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %m \"main\"\nOpExecutionMode %m LocalSize 7 1 1
        %v = OpTypeVoid\n%f = OpTypeFunction %v
        %m = OpFunction %v None %f\n%l = OpLabel\nOpReturn\nOpFunctionEnd";
    let sources = [
        ("COMP", "#version 450\nlayout(local_size_x = 7) in; // é\nvoid main() {}", 5),
        ("HLSL", "[numthreads(7, 1, 1)]\nvoid main() {}", 3),
        ("SpvAsm", assembly, 2),
    ];
    for (extension, text, minor) in sources {
        let text = format!("\u{feff}{text}\n\n\n").replace('\n', "\r\n");
        let path = write(dir.path(), &format!("mes données/-flou é.{extension}"), text);
        let shader = Shader::from_file(path).unwrap();
        assert_eq!((shader.name(), shader.version()), ("-flou é", Version::new(1, minor)));
        let binary = Shader::from_file(write(dir.path(), "any.bin", bytes_of(&shader))).unwrap();
        assert_eq!(main_of(&binary).local_size(), [7, 1, 1]);
    }
}

#[test]
fn what_is_not_a_compute_shader_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let load = |name, contents: &[u8]| Shader::from_file(write(dir.path(), name, contents));
    let invalid = ErrorKind::InvalidShader;
    assert_error(load("a.spv", b"#version 450"), invalid, &["a.spv", "not SPIR-V"]);
    assert_error(load("empty.spv", b""), invalid, &["not SPIR-V"]);
    assert_error(load("a.png", b"\x89PNG\r\n\x1a\n\0\0"), invalid, &["a.png", "not SPIR-V"]);
    assert_error(load("a.frag", b"void main() {}"), invalid, &["not a compute shader"]);
    let vertex = b"OpCapability Shader\nOpEntryPoint Vertex %m \"place\"";
    assert_error(load("a.spvasm", vertex), invalid, &["not a compute shader", "`place` (Vertex)"]);
    assert_error(Shader::from_file(dir.path().join("no.comp")), ErrorKind::Io, &["no.comp"]);
    let future = compile(&Compiler::new().target(Version::new(1, 7)), "void main() {}");
    assert_error(future, ErrorKind::InvalidArgument, &["1.7"]);
}

#[test]
#[cfg(not(feature = "shaderc"))]
fn without_a_compiler_the_error_says_how_to_get_one_and_spirv_still_loads() {
    support::process::isolated_with(
        |command| command.env("PATH", "/nonexistent"),
        || {
            let result = Shader::from_glsl("#version 450\nvoid main() {}");
            assert_error(result, ErrorKind::NoCompiler, &["glslc", "`shaderc` feature"]);
            Shader::from_file("tests/shader/fixtures/naga.spv").unwrap();
        },
    );
}

#[test]
fn the_assembly_that_glslc_writes_loads_for_every_target() {
    let dir = tempfile::tempdir().unwrap();
    let source = "#version 450
        layout(local_size_x = 3) in;
        layout(binding = 0) buffer X { uint x[]; };
        void main() { x[0] = 3; }";
    write(dir.path(), "a.comp", source);
    // Without its opening comments, the version follows from how the module is written.
    for (vulkan, stated, inferred) in [(0, 0, 3), (1, 3, 3), (2, 5, 5), (3, 6, 5)] {
        run_tool(dir.path(), &format!("glslc --target-env=vulkan1.{vulkan} -S a.comp -o a.spvasm"));
        let text = fs::read_to_string(dir.path().join("a.spvasm")).unwrap();
        let bare = &text[text.find("OpCapability").unwrap()..];
        for (text, minor) in [(&*format!("\n  {text}"), stated), (bare, inferred)] {
            let shader = Compiler::new().source(Language::Assembly, "a", text).unwrap();
            let main = main_of(&shader);
            assert_eq!((shader.version(), main.local_size()), (Version::new(1, minor), [3, 1, 1]));
            assert!(main.binding("x").unwrap().is_used());
        }
    }
}

#[test]
#[cfg(all(unix, not(feature = "shaderc")))]
fn assembly_needs_only_one_of_the_two_assemblers() {
    use support::process::{child, is_child, run};
    if let Some(only) = std::env::var("ASSEMBLER").ok().filter(|_| is_child()) {
        let with = |mode| assemble(mode, "%one = OpConstant %uint 1", "");
        let plain = with("OpExecutionMode %main LocalSize 2 1 1").unwrap();
        assert_eq!(main_of(&plain).local_size(), [2, 1, 1]);
        match (with("OpExecutionModeId %main LocalSizeId %one %one %one"), &*only) {
            (Ok(newer), _) => assert_eq!(main_of(&newer).local_size(), [1, 1, 1]),
            (refused, "glslc") => assert_error(refused, ErrorKind::Compile, &["`spirv-as`"]),
            (Err(error), _) => panic!("{error}"),
        }
        return;
    }
    for name in ["glslc", "spirv-as"] {
        let path = std::env::var_os("PATH").unwrap();
        let mut programs = std::env::split_paths(&path).map(|dir| dir.join(name));
        let dir = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink(
            programs.find(|it| it.is_file()).unwrap(),
            dir.path().join(name),
        )
        .unwrap();
        run(child().env("PATH", dir.path()).env("ASSEMBLER", name));
    }
}
