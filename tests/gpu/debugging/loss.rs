//! What the error for a lost device tells. The loss is only injected.

use vkrun::{ErrorKind, RuntimeConfig, ash::vk};

use super::{X, kernel};
use crate::support::{
    self,
    seam::{Gpu, Seam},
};

/// Loses the device with `first` done, and `second` and `third` in flight.
fn loss(gpu: Gpu, config: RuntimeConfig) -> String {
    let (seam, mut text) = (Seam::new().gpu(gpu), String::new());
    support::with_runtime_on(&seam, config, |runtime| {
        let ctx = support::context(runtime)?;
        let x = ctx.zeros::<f32>(8)?;
        let run = |name| {
            ctx.dispatch(&kernel(&ctx, name, X, "x[i] += 1.0;")?).bind("x", &x).groups(1).run()?;
            ctx.flush()
        };
        run("first.comp")?;
        ctx.wait()?;
        let stall = seam.stall();
        run("second.comp")?;
        run("third.comp")?;
        seam.fail("vkGetSemaphoreCounterValue", 0, vk::Result::ERROR_DEVICE_LOST);
        let error = ctx.wait().unwrap_err();
        drop(stall);
        assert_eq!(error.kind(), ErrorKind::DeviceLost);
        text = error.to_string();
        assert_eq!(x.to_vec().unwrap_err().to_string(), text);
        Ok(())
    });
    text
}

#[test]
fn the_error_names_the_kernels_in_flight() {
    let text = loss(Gpu::real().hide(c"VK_EXT_device_fault"), support::config());
    assert!(text.ends_with("kernels in flight: `second` and `third`"), "{text}");
}

#[test]
fn the_error_has_the_checkpoint_and_the_fault_where_the_driver_knows_them() {
    let gpu = Gpu::real()
        .add_extension(c"VK_NV_device_diagnostic_checkpoints")
        .add_extension(c"VK_EXT_device_fault")
        .edit(|features: &mut vk::PhysicalDeviceFaultFeaturesEXT| features.device_fault = vk::TRUE);
    let text = loss(gpu, support::config().checkpoints(true));
    let expected = [
        "  checkpoint: the last to start was `third`",
        "  the driver says: a made-up page fault",
        "  the driver says: WRITE_INVALID near address 0xbad000",
    ];
    assert_eq!(text.lines().skip(1).collect::<Vec<_>>(), expected);
}
