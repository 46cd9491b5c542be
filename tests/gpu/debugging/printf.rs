//! `debugPrintfEXT`.

use vkrun::{
    Compiler, Context, ErrorKind, Feature, Kernel, Language, MessageKind, Result, Runtime,
    Severity, Shader, ValidationMode, ValidationModes,
};

use super::{checking, has_new_layer, kernel, messages, shader};
use crate::support::{self, assert_error, assert_no_messages, skip};

const PRINTF: ValidationModes = ValidationModes::STANDARD.with(ValidationMode::Printf);

fn printer(ctx: &Context, name: &str, statement: &str) -> Result<Kernel> {
    kernel(ctx, name, "#extension GL_EXT_debug_printf : require\n", statement)
}

#[test]
fn each_call_is_a_message_with_its_kernels_name() {
    let found = messages(checking(PRINTF), |ctx| {
        let count = printer(ctx, "count.comp", r#"debugPrintfEXT("i = %u\n", i);"#)?;
        let half =
            printer(ctx, "half.comp", r#"if (i == 1) debugPrintfEXT("%.1f | x", i / 2.0);"#)?;
        let both = |ctx: &Context| {
            ctx.dispatch(&count).groups(2).run()?;
            ctx.dispatch(&half).groups(1).run()
        };
        both(ctx)?;
        ctx.capture(both)?.0.replay()
    });
    assert!(found.iter().all(|message| message.kind() == MessageKind::Printf), "{found:#?}");
    let mut printed: Vec<_> =
        found.iter().map(|it| format!("{}: {}", it.kernel().unwrap(), it.summary())).collect();
    let once = (0..16).map(|i| format!("count: i = {i}")).chain(["half: 0.5 | x".to_owned()]);
    let mut expected: Vec<_> = once.clone().chain(once).collect();
    printed.sort();
    expected.sort();
    assert_eq!(printed, expected);
    let half = found.iter().find(|message| message.kernel() == Some("half")).unwrap();
    assert_eq!(half.location().unwrap().to_string(), "half.comp:7");
    if has_new_layer() {
        assert_eq!(half.invocation(), Some([1, 0, 0]));
    }
}

#[test]
fn an_overflow_is_reported() {
    let found = messages(checking(PRINTF), |ctx| {
        let statement = r#"debugPrintfEXT("%v4u %v4u %v4u", uvec4(i), uvec4(i), uvec4(i));"#;
        ctx.dispatch(&printer(ctx, "flood.comp", statement)?).groups(2000).run()
    });
    let overflow = found.iter().find(|message| message.kind() == MessageKind::Overflow).unwrap();
    assert!(overflow.summary().contains("print from fewer invocations"), "{overflow}");
    assert_eq!(overflow.kernel(), Some("flood"));
}

#[test]
fn a_mode_that_the_layer_cannot_combine_is_named_and_not_claimed() {
    let mut active = ValidationModes::NONE;
    let found = messages(checking(ValidationModes::THOROUGH), |ctx| {
        active = ctx.adapter().validation_modes();
        let hello = printer(ctx, "hello.comp", r#"if (i == 0) debugPrintfEXT("hello");"#)?;
        ctx.dispatch(&hello).groups(1).run()
    });
    let [only] = &found[..] else { panic!("{found:#?}") };
    if active.contains(ValidationMode::Printf) {
        assert_eq!((active, only.summary()), (ValidationModes::THOROUGH, "hello"));
    } else {
        assert_eq!((active, only.kind()), (super::BUGS, MessageKind::Setup));
        assert!(only.summary().starts_with("validation mode `printf` is off"), "{only}");
    }
}

/// What one invocation prints with each of these lists of arguments.
fn assert_prints(extensions: &str, calls: &[(&str, &str)]) {
    let declarations = format!("#extension GL_EXT_debug_printf : require\n{extensions}");
    let statements = calls.iter().map(|(arguments, _)| format!("debugPrintfEXT({arguments});"));
    let statement = format!("if (i == 1) {{ {} }}", String::from_iter(statements));
    let found = messages(checking(PRINTF), |ctx| {
        ctx.dispatch(&kernel(ctx, "say.comp", &declarations, &statement)?).groups(1).run()
    });
    let printed: Vec<_> = found.iter().map(|message| message.summary()).collect();
    assert_eq!(printed, Vec::from_iter(calls.iter().map(|call| call.1)));
    assert!(found.iter().all(|message| message.text().contains(message.summary())));
}

#[test]
fn flags_vectors_and_percent_signs_print_as_in_c() {
    assert_prints(
        "",
        &[
            (r#""[%-4d|%+d|% d|%#x|%04X]", i, i, -int(i), 255, 171"#, "[1   |+1|-1|0xff|00AB]"),
            (r#""100%% %%d %d%%", i"#, "100% %d 1%"),
            (
                r#""%.1v3f; %2v2d; %v2u", vec3(i), ivec2(-1, i), bvec2(i, 0)"#,
                "1.0, 1.0, 1.0; -1,  1; 1, 0",
            ),
            (r#""%g %.2e %a %#.3g", 1e-5, 1234.5, 1.5, 2.0"#, "1e-05 1.23e+03 0x1.8p+0 2.00"),
            (r#""%ulbs", i"#, "1lbs"),
            (r#""""#, ""),
        ],
    );
}

#[test]
fn wide_and_narrow_values_are_printed_whole() {
    let needs =
        [Feature::ShaderInt64, Feature::ShaderFloat64, Feature::ShaderInt8, Feature::ShaderFloat16];
    let runtime = Runtime::new(support::config()).unwrap();
    if !needs.iter().all(|&it| runtime.default_device().unwrap().physical_device().has(it)) {
        return skip("the device lacks 8-, 16- or 64-bit types");
    }
    drop(runtime);
    assert_prints(
        "#extension GL_EXT_shader_explicit_arithmetic_types : require\n\
         #extension GL_EXT_buffer_reference : require\n\
         layout(buffer_reference) buffer Word { uint word; };",
        &[
            (r#""%ld %u", -5000000000l * i, i"#, "-5000000000 1"),
            (r#""%016lx %ul", 0x123456789abcul, 1ul << 40"#, "0000123456789abc 10000000000"),
            (r#""%v2lu", u64vec2(1ul << 40, i)"#, "1099511627776, 1"),
            (r#""%.10f %.10lf", i + 1e-10lf, i + 2e-10lf"#, "1.0000000001 1.0000000002"),
            (r#""%.1f %d %u", float16_t(i), int8_t(-2), uint8_t(200)"#, "1.0 -2 200"),
            (r#""%p", Word(uint64_t(i) << 36)"#, "0x1000000000"),
        ],
    );
}

#[test]
fn a_bad_format_is_refused_at_its_line_but_only_while_printf_is_on() {
    let glsl = |arguments| {
        let statement = format!("debugPrintfEXT({arguments});");
        shader("bad.comp", "#extension GL_EXT_debug_printf : require\n", &statement).unwrap()
    };
    let hlsl = "\n\n\n\n\n[numthreads(1, 1, 1)] void main() {\nprintf(\"%f\", 1); }";
    let hlsl = Compiler::new().debug_info(true).source(Language::Hlsl, "bad.comp", hlsl).unwrap();
    let ready_made = Shader::from_spirv(bytemuck::cast_slice(hlsl.spirv())).unwrap();
    let cases = [
        (glsl(r#""%d and %d", i"#), "`%d` needs argument 2, but the call has 1"),
        (glsl(r#""%s", i"#), "`%s` prints text"),
        (glsl(r#""%f", vec2(i)"#), "use `%v2f`"),
        (glsl(r#""%f", mat2(i)"#), "argument 1 is not a number"),
        (hlsl, "argument 1 is a 32-bit integer"),
        (ready_made, "argument 1 is a 32-bit integer"),
    ];
    // SAFETY: the shaders access no memory.
    let run = |ctx: &Context, shader| ctx.dispatch(&unsafe { ctx.kernel(shader) }?).groups(1).run();
    let found = messages(checking(PRINTF), |ctx| {
        for (shader, words) in &cases {
            assert_error(run(ctx, shader), ErrorKind::Validation, &["bad.comp:7", words]);
        }
        Ok(())
    });
    assert_eq!(Vec::from_iter(found.iter().map(|it| it.id())), ["vkrun-printf-format"; 6]);
    let run_all = |ctx: &Context| cases.iter().try_for_each(|(shader, _)| run(ctx, shader));
    assert_no_messages(&messages(checking(super::BUGS), run_all));
}

#[test]
fn a_spare_argument_is_a_warning_and_the_call_prints() {
    let found = messages(checking(PRINTF), |ctx| {
        let spare = printer(ctx, "spare.comp", r#"if (i == 0) debugPrintfEXT("%d", 1, 2);"#)?;
        ctx.dispatch(&spare).groups(1).run()
    });
    let [warning, printed] = &found[..] else { panic!("{found:#?}") };
    assert_eq!((warning.severity(), warning.id()), (Severity::Warning, "vkrun-printf-format"));
    assert_eq!(printed.summary(), "1");
}
