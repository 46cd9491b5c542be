//! `debugPrintfEXT`.

use vkrun::{Context, Kernel, MessageKind, Result, ValidationMode, ValidationModes};

use super::{checking, has_new_layer, kernel, messages};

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
    if has_new_layer() {
        let half = found.iter().find(|message| message.kernel() == Some("half")).unwrap();
        assert_eq!(half.location().unwrap().to_string(), "half.comp:7");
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
