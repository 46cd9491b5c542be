//! The line that a finding names and quotes, when `#line` has renumbered the source.

use vkrun::{Compiler, Language, Shader};

use super::{BUGS, X, checking, messages};

const STORE: &str = "    x[gl_GlobalInvocationID.x + 6] = 1.0;";

/// The place and the quote of the one finding, when the shader runs on 6 floats.
fn finding(shader: &Shader) -> (String, String) {
    let found = messages(checking(BUGS), |ctx| {
        // SAFETY: it overruns by one float, which stays within the memory's padding.
        let kernel = unsafe { ctx.kernel(shader) }?;
        ctx.dispatch(&kernel).bind(0, &ctx.zeros::<f32>(6)?).groups(1).run()
    });
    let [found] = &found[..] else { panic!("{found:#?}") };
    (found.location().unwrap().to_string(), found.source_text().unwrap().to_owned())
}

#[test]
fn a_finding_has_the_compilers_number_and_the_statements_text() {
    let named = "#extension GL_GOOGLE_cpp_style_line_directive : require\n#line 40 \"model.in\"";
    for (before, after, place) in [
        ("", "", "a.comp:6"),
        ("#line 2", "", "a.comp:3"),
        ("#line 1", "", "a.comp:2"),
        ("#line 900000", "", "a.comp:900001"),
        ("", "#line 5\n// five\n// six", "a.comp:6"),
        (named, "", "model.in:41"),
    ] {
        let source = format!(
            "#version 450\n{X}\n// generated\n{before}\nvoid main() {{\n{STORE}\n}}\n{after}"
        );
        let shader = Compiler::new().source(Language::Glsl, "a.comp", &source).unwrap();
        assert_eq!(finding(&shader), (place.to_owned(), STORE.to_owned()), "{source}");
    }
}

#[test]
fn the_line_is_exact_after_long_statements_and_other_functions() {
    let busy = "v = twice(v * 3.0 + sin(v) * cos(v) - v / 7.0); if (v > 1.0) v = 1.0;\n".repeat(5);
    let source = format!(
        "#version 450\n{X}\nfloat twice(float v) {{ return 2.0 * v; }}\n\
         void main() {{ float v = x[0];\n{busy}{STORE}\nx[1] = v;\nx[2] = v;\n}}"
    );
    let shader = Compiler::new().source(Language::Glsl, "a.comp", &source).unwrap();
    assert_eq!(finding(&shader), ("a.comp:10".to_owned(), STORE.to_owned()));
}

#[test]
fn lines_are_right_in_hlsl_and_in_a_ready_made_module() {
    let store = "    x[id.x + 6] = 1.0;";
    let source = format!(
        "RWStructuredBuffer<float> x;\n#line 70\n\
         [numthreads(1, 1, 1)] void main(uint3 id : SV_DispatchThreadID) {{\n{store}\n}}"
    );
    let shader =
        Compiler::new().debug_info(true).source(Language::Hlsl, "a.hlsl", &source).unwrap();
    let ready_made = Shader::from_spirv(bytemuck::cast_slice(shader.spirv())).unwrap();
    for shader in [shader, ready_made] {
        assert_eq!(finding(&shader), ("a.hlsl:71".to_owned(), store.to_owned()));
    }
}
