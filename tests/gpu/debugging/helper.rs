//! `vkrun::testing`.

use std::panic::{AssertUnwindSafe, catch_unwind};

use vkrun::{Context, Result, RuntimeConfig, testing};

use super::{X, kernel};
use crate::support::seam::Seam;

fn failure(config: RuntimeConfig, test: impl FnOnce(&Context) -> Result<()>) -> String {
    let outcome = catch_unwind(AssertUnwindSafe(|| testing::validated_with(config, test)));
    *outcome.expect_err("the test passed").downcast().unwrap()
}

#[test]
fn a_sound_test_passes() {
    testing::validated(|ctx| {
        let x = ctx.upload(&[2.0f32; 8])?;
        ctx.dispatch(&kernel(ctx, "square.comp", X, "x[i] *= x[i];")?)
            .bind("x", &x)
            .groups(1)
            .run()?;
        assert_eq!(x.to_vec()?, [4.0; 8]);
        Ok(())
    });
}

#[test]
fn a_message_fails_the_test() {
    let text = failure(RuntimeConfig::new().check_non_finite(true), |ctx| {
        let square = kernel(ctx, "square.comp", X, "x[i] *= x[i];")?;
        ctx.dispatch(&square).bind("x", &ctx.upload(&[1e30f32; 8])?).groups(1).run()
    });
    assert!(text.contains("error: kernel `square`: the dispatch wrote inf"), "{text}");
}

#[test]
fn a_missing_layer_fails_the_test() {
    let seam = Seam::new().hide(c"VK_LAYER_KHRONOS_validation");
    let text = failure(RuntimeConfig::new().entry(seam.entry()), |_| Ok(()));
    assert!(text.contains("NoLayer"), "{text}");
}

#[test]
fn a_handle_that_prevents_the_teardown_fails_the_test() {
    let mut kept = Vec::new();
    let text = failure(RuntimeConfig::new(), |ctx| {
        kept.push(ctx.zeros::<u8>(4)?.named("kept"));
        Ok(())
    });
    assert!(text.contains("cannot be torn down") && text.contains("`kept` (4 bytes)"), "{text}");
}
