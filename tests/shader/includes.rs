use vkrun::{Compiler, ErrorKind, Shader};

use crate::{compiling::assert_fails_at, support::assert_error, *};

/// Compiles `main.comp`, which is the `#version` line and `main`, beside the other files.
fn build(main: &str, files: &[(&str, &str)]) -> Result<Shader> {
    let dir = tempfile::tempdir().unwrap();
    for (name, text) in files {
        write(dir.path(), name, text);
    }
    let main = write(dir.path(), "main.comp", format!("#version 450\n{main}"));
    Compiler::new().include_dir(dir.path().join("lib")).debug_info(true).file(main)
}

#[test]
fn quotes_look_beside_the_file_first_and_brackets_only_in_the_folders() {
    let shader = build(
        "#include \"a.glsl\" // the near one
         # include <a.glsl> /* the far
            one */
         layout(local_size_x = X, local_size_y = Y, local_size_z = Z) in; void main() {}",
        &[
            ("a.glsl", "\u{feff}#define X 2\r\n"),
            ("lib/a.glsl", "#define Y 3\n#include \"sub dir/é.glsl\""),
            ("lib/sub dir/é.glsl", "#define Z 4"),
        ],
    );
    assert_eq!(main_of(&shader.unwrap()).local_size(), [2, 3, 4]);
}

#[test]
fn errors_keep_their_lines_in_and_after_includes() {
    let files = [("good.glsl", "// 1\n// 2\n// 3\n// 4\n"), ("bad.glsl", "\n\nfloat x = oops;")];
    assert_fails_at(build("#include \"bad.glsl\"", &files), "bad.glsl", 3, "oops");
    assert_fails_at(build("#include \"good.glsl\"\nint x = oops;", &files), "main.comp", 3, "oops");
    let skipped = "#if 0\n#include \"good.glsl\"\n#endif\nint x = oops;";
    assert_fails_at(build(skipped, &files), "main.comp", 5, "oops");
    assert_fails_at(
        build("\n#include \"no.glsl\"", &files),
        "main.comp",
        3,
        "cannot find `no.glsl`",
    );
}

#[test]
fn an_include_that_is_not_reached_may_be_missing() {
    let main = "#ifdef NO\n#include \"a\"\n#endif\n/*\n#include \"b\"\n*/ // #include \"c\"\n\
                void main() {}";
    assert_valid(&build(main, &[]).unwrap());
}

#[test]
fn guarded_headers_may_all_include_one_another() {
    let all: String = (0..30).map(|i| format!("#include \"{i}.h\"\n")).collect();
    let header =
        |i| format!("// {i}\n#ifndef H{i}\n#define H{i}\n{all}const int c{i} = {i};\n#endif\n");
    let files: Vec<_> = (0..30).map(|i| (format!("{i}.h"), header(i))).collect();
    let files: Vec<_> = files.iter().map(|(name, text)| (name.as_str(), text.as_str())).collect();
    let main = format!("#if 0\n{all}#endif\n{all}layout(local_size_x = c29) in; void main() {{}}");
    assert_eq!(main_of(&build(&main, &files).unwrap()).local_size(), [29, 1, 1]);
}

#[test]
fn a_header_is_included_again_once_its_guard_is_undefined() {
    let files = [("t.h", "#ifndef T_H\n#define T_H\nconst int NAME = 3;\n#endif")];
    let main = "#define NAME a\n#include \"t.h\"\n#undef NAME\n#undef T_H\n#define NAME b
        #include \"t.h\"\nlayout(local_size_x = a + b) in; void main() {}";
    assert_eq!(main_of(&build(main, &files).unwrap()).local_size(), [6, 1, 1]);
}

#[test]
fn endless_includes_are_refused() {
    let once = build("#include \"a\"", &[("a", "#include \"a\"")]);
    assert_fails_at(once, "a", 1, "more than 64 deep");
    let twice = build("#include \"a\"", &[("a", "#include \"a\"\n#include \"a\"")]);
    assert_error(twice, ErrorKind::InvalidShader, &["10000 includes"]);
    let missing = build(&"#include \"none\"\n".repeat(10_001), &[]);
    assert_error(missing, ErrorKind::InvalidShader, &["10000 includes"]);
}

#[test]
fn a_header_that_its_guard_leaves_out_counts_toward_the_size() {
    let large = format!("#ifndef H\n#define H\n//{}\n#endif", "x".repeat(33 << 20));
    let both = build("#include \"a\"\n#include \"b\"", &[("a", &large), ("b", &large)]);
    assert_error(both, ErrorKind::InvalidShader, &["64 MiB"]);
}

#[test]
fn debug_information_holds_each_files_name_and_text() {
    let long = format!("{}float half_of(float x) {{ return x / 2; }}", "// é\n".repeat(60_000));
    let main = "#include \"maths.glsl\"\nvoid main() { half_of(1); }";
    let shader = build(main, &[("maths.glsl", &long)]).unwrap();
    assert_valid(&shader);
    for text in ["main.comp\0", "maths.glsl\0", "return x / 2;", "#include \"maths.glsl\""] {
        assert!(holds_text(&shader, text), "{text}");
    }
}

#[test]
fn a_header_with_pragma_once_counts_once_by_whatever_path() {
    let files = [
        ("lib/n.h", "// n\r\n  #  pragma once /* a\r\n comment */\r\nconst int N = 3;"),
        (
            "lib/m.h",
            "#ifndef __cplusplus\n#pragma once\n#endif\n#include \"n.h\"\nconst int M = 5;",
        ),
    ];
    let main = "#pragma once\n#if 0\n#include <n.h>\n#endif\n#if 1\n#include <m.h>\n#endif
        #include \"lib/../lib/n.h\"\n#include <m.h>\n#include <n.h>
        layout(local_size_x = N * M) in; void main() {}";
    assert_eq!(main_of(&build(main, &files).unwrap()).local_size(), [15, 1, 1]);
    assert_fails_at(build(&format!("{main}\noops"), &files), "main.comp", 13, "syntax");
    let bad = [("bad.h", "#pragma once\n\nint x = oops;")];
    assert_fails_at(build("#include \"bad.h\"", &bad), "bad.h", 3, "oops");
}

#[test]
fn headers_with_pragma_once_may_all_include_one_another_in_hlsl_too() {
    let dir = tempfile::tempdir().unwrap();
    let all: String = (0..30).map(|i| format!("#include \"{i}.h\"\n")).collect();
    for i in 0..30 {
        let header = format!("#pragma once\n{all}static const int c{i} = {i};");
        write(dir.path(), &format!("{i}.h"), header);
    }
    let main = format!("{all}[numthreads(c29, 1, 1)] void main() {{}}");
    let shader = Shader::from_file(write(dir.path(), "main.hlsl", main)).unwrap();
    assert_eq!(main_of(&shader).local_size(), [29, 1, 1]);
}

#[test]
fn warnings_follow_an_error_with_their_own_lines() {
    let files = [("a.h", "\n#extension GL_none : warn")];
    let result = build("#include \"a.h\"\nint x = oops;", &files);
    assert_error(result.clone(), ErrorKind::Compile, &["a.h:2: warning", "GL_none"]);
    assert_fails_at(result, "main.comp", 3, "oops");
}
