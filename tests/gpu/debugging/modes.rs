//! What the layer is told to check, and what it really checks.

use vkrun::{MessageKind, Runtime, ValidationMode, ash::vk};

use super::{BUGS, checking, layer_is_new, messages};
use crate::support::{self, process};

#[test]
fn a_mode_that_the_layers_own_settings_turn_off_is_not_claimed() {
    let off = match layer_is_new() {
        true => [("VK_LAYER_VALIDATE_CORE", "0")],
        false => [("VK_LAYER_DISABLES", "VK_VALIDATION_FEATURE_DISABLE_CORE_CHECKS_EXT")],
    };
    process::isolated_with(
        |child| child.envs(off),
        || {
            let runtime = Runtime::new(support::config()).unwrap();
            assert_eq!(runtime.validation_modes(), ValidationMode::Sync.into());
        },
    );
}

#[test]
fn best_practices_bring_advice_and_no_error() {
    let found = messages(checking(ValidationMode::Best.into()), |ctx| {
        // Valid, but the list of families means nothing to a buffer that is not shared.
        let odd = vk::BufferCreateInfo::default()
            .size(4)
            .usage(vk::BufferUsageFlags::TRANSFER_SRC)
            .queue_family_indices(&[0, 0]);
        // SAFETY: nothing uses the buffer.
        unsafe {
            ctx.raw_commands().record(|device, _| {
                device.destroy_buffer(device.create_buffer(&odd, None).unwrap(), None);
            })
        }
    });
    assert!(
        found.iter().any(|message| message.id().ends_with("sharing-mode-exclusive")),
        "{found:#?}"
    );
    assert!(found.iter().all(|message| message.kind() == MessageKind::Advice), "{found:#?}");
}

#[test]
fn gpu_checks_turn_robustness_off() {
    for (config, robust) in [(support::config(), true), (checking(BUGS), false)] {
        support::with_runtime(config, |runtime| {
            let adapter = runtime.default_adapter()?;
            assert_eq!(adapter.physical_device().has(vkrun::Feature::RobustBufferAccess), robust);
            Ok(())
        });
    }
}
