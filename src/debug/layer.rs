//! Decides how to set up the installed validation layer for the modes that were asked for.
//!
//! Newer layers take named settings through [`VK_EXT_layer_settings`]. Older ones have only the few
//! switches of [`VK_EXT_validation_features`].
//!
//! [`VK_EXT_layer_settings`]: https://registry.khronos.org/vulkan/specs/latest/man/html/VK_EXT_layer_settings.html
//! [`VK_EXT_validation_features`]: https://registry.khronos.org/vulkan/specs/latest/man/html/VK_EXT_validation_features.html

use super::{
    ValidationMode::{self, Best, Core, Gpu, Printf, Sync},
    ValidationModes,
};
use crate::{
    device::{ActiveLayer, Version},
    raw::{LayerSetting, LayerSetup, ValidationFeature},
};

pub(crate) const LAYER_NAME: &str = "VK_LAYER_KHRONOS_validation";

const SETTINGS: &str = "VK_EXT_layer_settings";
const FEATURES: &str = "VK_EXT_validation_features";

/// The room for one dispatch's printf output. The layer's default holds about twenty calls.
const PRINTF_BUFFER_BYTES: u32 = 1 << 20;

/// The modes that the layer will run, and the settings that turn them on.
#[derive(Clone, Debug)]
pub(crate) struct LayerPlan {
    pub version: Version,
    pub active: ValidationModes,
    pub left_out: Vec<(ValidationMode, String)>,
    /// The extension that carries `setup`.
    pub extension: Option<&'static str>,
    pub setup: LayerSetup,
}

impl LayerPlan {
    /// `extensions` are those of the layer.
    pub(crate) fn new(wanted: ValidationModes, version: Version, extensions: &[String]) -> Self {
        let offers = |name| extensions.iter().any(|extension| extension == name);
        let mut plan = Self {
            version,
            active: wanted,
            left_out: Vec::new(),
            extension: None,
            setup: LayerSetup::default(),
        };
        if offers(SETTINGS) && ActiveLayer::is_modern(version) {
            plan.use_settings();
        } else if offers(FEATURES) {
            plan.use_features();
        } else {
            for mode in wanted.without(Core).iter() {
                plan.leave_out(mode, format!("layer {version} offers no way to turn it on"));
            }
        }
        plan
    }

    /// What the choice of workarounds needs to know.
    pub(crate) fn active_layer(&self) -> ActiveLayer {
        ActiveLayer {
            version: self.version,
            checks_shaders: self.active.contains(Gpu),
            prints: self.active.contains(Printf),
        }
    }

    /// The plan for a loader that refuses `VK_EXT_layer_settings`; `None` if there is no other.
    ///
    /// `VK_EXT_validation_features` then turns the modes on. The settings stay in the chain of
    /// structs: the loader skips them, and the layer reads them with or without the extension.
    pub(crate) fn without_settings_extension(&self, extensions: &[String]) -> Option<Self> {
        let has_other =
            self.extension == Some(SETTINGS) && extensions.iter().any(|it| it == FEATURES);
        let mut plan = has_other.then(|| self.clone())?;
        plan.use_features();
        Some(plan)
    }

    fn leave_out(&mut self, mode: ValidationMode, reason: String) {
        self.active = self.active.without(mode);
        self.left_out.push((mode, reason));
    }

    fn use_settings(&mut self) {
        let on = |mode| LayerSetting::Bool(self.active.contains(mode));
        self.extension = Some(SETTINGS);
        self.setup.settings = vec![
            (c"validate_core", on(Core)),
            (c"stateless_param", on(Core)),
            (c"object_lifetime", on(Core)),
            (c"thread_safety", on(Core)),
            (c"validate_sync", on(Sync)),
            (c"gpuav_enable", on(Gpu)),
            (c"printf_enable", on(Printf)),
            (c"validate_best_practices", on(Best)),
            // By default the layer drops messages after ten with the same id, printf output
            // included.
            (c"enable_message_limit", LayerSetting::Bool(false)),
        ];
        if self.active.contains(Sync) {
            // Without it, no hazard between dispatches is reported.
            self.setup.settings.push((c"syncval_shader_accesses_heuristic", on(Sync)));
        }
        if self.active.contains(Gpu) {
            // Makes the shader skip an invalid access. Otherwise the layer reports the access and
            // still performs it.
            self.setup.settings.push((c"gpuav_safe_mode", on(Gpu)));
            // It can stall the layer; see the table of workarounds.
            let off = LayerSetting::Bool(false);
            self.setup.settings.push((c"gpuav_post_process_descriptor_indexing", off));
        }
        if self.active.contains(Printf) {
            self.setup.settings.extend([
                (c"printf_to_stdout", LayerSetting::Bool(false)),
                (c"printf_verbose", LayerSetting::Bool(true)),
                (c"printf_buffer_size", LayerSetting::Count(PRINTF_BUFFER_BYTES)),
            ]);
        }
    }

    fn use_features(&mut self) {
        let can_combine = ActiveLayer::is_modern(self.version);
        if self.active.contains(Gpu) && self.active.contains(Printf) && !can_combine {
            let reason =
                format!("layer {} cannot combine it with `gpu`; ask for it alone", self.version);
            self.leave_out(Printf, reason);
        }
        self.extension = Some(FEATURES);
        let switches = [
            (!self.active.contains(Core), ValidationFeature::NoCore),
            (self.active.contains(Sync), ValidationFeature::Synchronization),
            (self.active.contains(Gpu), ValidationFeature::GpuAssisted),
            (self.active.contains(Printf), ValidationFeature::Printf),
            (self.active.contains(Best), ValidationFeature::BestPractices),
        ];
        self.setup.features = switches.into_iter().filter(|on| on.0).map(|on| on.1).collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(version: &str, extensions: &[&str]) -> LayerPlan {
        let extensions: Vec<String> = extensions.iter().map(|&name| name.into()).collect();
        LayerPlan::new(ValidationModes::THOROUGH, version.parse().unwrap(), &extensions)
    }

    #[test]
    fn a_new_layer_runs_every_mode_at_once() {
        let plan = plan("1.4.341", &[SETTINGS, FEATURES]);
        assert_eq!(plan.active, ValidationModes::THOROUGH);
        assert!(plan.left_out.is_empty());
    }

    #[test]
    fn an_old_layer_gives_up_printf_for_gpu_checks() {
        let plan = plan("1.3.239", &[FEATURES]);
        assert_eq!(plan.active.to_string(), "core,sync,gpu");
        assert_eq!(plan.left_out[0].0, Printf);
    }

    #[test]
    fn a_layer_that_takes_no_settings_claims_only_core_checks() {
        let plan = plan("1.2.131", &[]);
        assert_eq!((plan.active, plan.left_out.len()), (Core.into(), 3));
    }
}
