use vkrun::{Compiler, Version};

use crate::*;

#[test]
fn an_optimised_shader_keeps_its_whole_interface_and_none_of_its_source() {
    for minor in [0, 3, 5, 6] {
        let compiler = Compiler::new().target(Version::new(1, minor));
        let plain = compile(&compiler, EVERYTHING).unwrap();
        let optimized = compile(&compiler.optimize(true), EVERYTHING).unwrap();
        assert_valid(&optimized);
        let (expected, found) = (main_of(&plain), main_of(&optimized));
        assert_eq!(found.specialize(&[]).unwrap(), expected.specialize(&[]).unwrap());
        assert_eq!(found.spec_constants(), expected.spec_constants());
        assert!(!holds_text(&optimized, "secret_local"));
        assert!(!holds_text(&optimized, "void main"));
    }
}

#[test]
fn the_optimiser_really_runs() {
    let source = format!(
        "layout(binding = 0) buffer A {{ uint a; }}; void main() {{ uint n = 0; {} a = n; }}",
        "n += 3;".repeat(200)
    );
    let optimized = compile(&Compiler::new().optimize(true), &source).unwrap();
    assert!(10 * optimized.spirv().len() < glsl(&source).spirv().len());
}

#[test]
fn printf_formats_survive_and_debug_information_can_stay() {
    let source = "#extension GL_EXT_debug_printf : require
        void main() { debugPrintfEXT(\"at %u\", gl_LocalInvocationIndex); }";
    for debug_info in [false, true] {
        let shader =
            compile(&Compiler::new().optimize(true).debug_info(debug_info), source).unwrap();
        assert_valid(&shader);
        assert!(holds_text(&shader, "at %u\0"));
        assert_eq!(holds_text(&shader, "void main"), debug_info);
    }
}
