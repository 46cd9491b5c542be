//! The `VkInstance`.

use std::{ffi::CStr, ptr, sync::Arc};

use ash::vk;

use super::{
    CStringList, Listener, Loader, c_string,
    interop::KeepAlive,
    messenger::{Callback, Messenger},
    status,
};
use crate::{device::ActiveLayer, error::Result};

const VALIDATION_LAYER: &CStr = c"VK_LAYER_KHRONOS_validation";

/// A value for `VK_EXT_layer_settings`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LayerSetting {
    Bool(bool),
    Count(u32),
}

/// A switch of `VK_EXT_validation_features`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ValidationFeature {
    NoCore,
    Synchronization,
    GpuAssisted,
    Printf,
    BestPractices,
}

/// How the validation layer is told what to check.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct LayerSetup {
    pub settings: Vec<(&'static CStr, LayerSetting)>,
    pub features: Vec<ValidationFeature>,
}

/// Everything that an instance is created from. The other settings follow from the extensions: a
/// debug extension adds its callback, and portability enumeration adds its flag.
#[derive(Clone, Debug, Default)]
pub(crate) struct InstancePlan {
    pub application: String,
    pub layers: Vec<String>,
    pub extensions: Vec<String>,
    pub setup: LayerSetup,
    /// The validation layer, if it is among the layers.
    pub layer: Option<ActiveLayer>,
}

impl InstancePlan {
    pub(crate) fn has(&self, extension: &str) -> bool {
        self.extensions.iter().any(|name| name == extension)
    }
}

/// Owns a `VkInstance` and its debug callback.
pub(crate) struct Instance {
    pub(super) entry: ash::Entry,
    pub(super) ash: ash::Instance,
    pub(super) has_debug_utils: bool,
    pub(super) layer: Option<ActiveLayer>,
    #[cfg(feature = "window")]
    pub(super) extensions: Vec<String>,
    messenger: Option<Messenger>,
    ownership: Ownership,
}

enum Ownership {
    /// Vulkan calls the callback until the instance is destroyed.
    Ours(Callback),
    /// The application's, as is the device on it. Neither is destroyed here.
    Borrowed { _owner: KeepAlive },
}

impl Instance {
    /// The plan's extensions must be available, and must include those that its layer setup needs.
    pub(crate) fn new(
        loader: &Loader,
        plan: &InstancePlan,
        listener: Arc<dyn Listener>,
    ) -> Result<Arc<Self>> {
        // The layer reports its active modes, and shader printf output, with the severity `INFO`.
        let callback = Callback::new(listener, plan.layer.is_some());
        let mut instance = Self {
            entry: loader.0.clone(),
            ash: create(&loader.0, plan, &callback)?,
            has_debug_utils: plan.has("VK_EXT_debug_utils"),
            layer: plan.layer,
            #[cfg(feature = "window")]
            extensions: plan.extensions.clone(),
            messenger: None,
            ownership: Ownership::Ours(callback),
        };
        if let Self { entry, ash, has_debug_utils, ownership: Ownership::Ours(callback), .. } =
            &instance
            && (*has_debug_utils || plan.has("VK_EXT_debug_report"))
        {
            // SAFETY: the extension is enabled, and `drop` destroys the messenger first.
            instance.messenger =
                Some(unsafe { Messenger::new(entry, ash, callback, *has_debug_utils)? });
        }
        Ok(Arc::new(instance))
    }

    pub(super) fn borrowed(entry: &ash::Entry, ash: &ash::Instance, owner: KeepAlive) -> Self {
        Self {
            entry: entry.clone(),
            ash: ash.clone(),
            has_debug_utils: false,
            layer: None,
            #[cfg(feature = "window")]
            extensions: Vec::new(),
            messenger: None,
            ownership: Ownership::Borrowed { _owner: owner },
        }
    }

    pub(super) fn is_borrowed(&self) -> bool {
        matches!(self.ownership, Ownership::Borrowed { .. })
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        if self.is_borrowed() {
            return;
        }
        let _guard = super::lock_lifecycle();
        #[cfg(target_os = "linux")]
        super::loader::keep_drivers_loaded();
        // SAFETY: every child holds the instance, so none is left and no call is in progress.
        unsafe {
            if let Some(messenger) = self.messenger.take() {
                messenger.destroy();
            }
            self.ash.destroy_instance(None);
        }
    }
}

fn create(entry: &ash::Entry, plan: &InstancePlan, callback: &Callback) -> Result<ash::Instance> {
    let name = c_string(&plan.application);
    let application = vk::ApplicationInfo::default()
        .application_name(&name)
        .engine_name(c"vkrun")
        .api_version(vk::API_VERSION_1_3);
    let (layers, extensions) = (CStringList::new(&plan.layers), CStringList::new(&plan.extensions));
    let mut info = vk::InstanceCreateInfo::default()
        .application_info(&application)
        .enabled_layer_names(&layers.pointers)
        .enabled_extension_names(&extensions.pointers);
    if plan.has("VK_KHR_portability_enumeration") {
        info = info.flags(vk::InstanceCreateFlags::ENUMERATE_PORTABILITY_KHR);
    }

    // Chained to the create info, these receive the messages from creating and destroying the
    // instance.
    let (mut utils, mut report) = (callback.utils_info(), callback.report_info());
    if plan.has("VK_EXT_debug_utils") {
        info = info.push_next(&mut utils);
    } else if plan.has("VK_EXT_debug_report") {
        info = info.push_next(&mut report);
    }

    let words: Vec<u32> = plan.setup.settings.iter().map(|(_, value)| value.word()).collect();
    let settings: Vec<_> = (plan.setup.settings.iter().zip(&words))
        .map(|(&(name, value), word)| value.describe(name, word))
        .collect();
    let mut settings_info = vk::LayerSettingsCreateInfoEXT::default().settings(&settings);
    if !settings.is_empty() {
        info = info.push_next(&mut settings_info);
    }

    let (enabled, disabled) = switches(&plan.setup.features);
    let mut features = vk::ValidationFeaturesEXT::default()
        .enabled_validation_features(&enabled)
        .disabled_validation_features(&disabled);
    if !plan.setup.features.is_empty() {
        info = info.push_next(&mut features);
    }

    let _guard = super::lock_lifecycle();
    // SAFETY: all that `info` points to outlives the call, and the callback the instance.
    status::check("vkCreateInstance", unsafe { entry.create_instance(&info, None) })
}

impl LayerSetting {
    fn word(self) -> u32 {
        match self {
            Self::Bool(on) => on.into(),
            Self::Count(count) => count,
        }
    }

    fn describe<'a>(self, name: &'a CStr, word: &'a u32) -> vk::LayerSettingEXT<'a> {
        let ty = match self {
            Self::Bool(_) => vk::LayerSettingTypeEXT::BOOL32,
            Self::Count(_) => vk::LayerSettingTypeEXT::UINT32,
        };
        // `ash`'s `values` setter is avoided, because it sets the count to the length in bytes.
        vk::LayerSettingEXT {
            value_count: 1,
            p_values: ptr::from_ref(word).cast(),
            ..vk::LayerSettingEXT::default().layer_name(VALIDATION_LAYER).setting_name(name).ty(ty)
        }
    }
}

fn switches(
    features: &[ValidationFeature],
) -> (Vec<vk::ValidationFeatureEnableEXT>, Vec<vk::ValidationFeatureDisableEXT>) {
    use vk::{ValidationFeatureDisableEXT as Off, ValidationFeatureEnableEXT as On};
    let (mut on, mut off) = (Vec::new(), Vec::new());
    for feature in features {
        match feature {
            ValidationFeature::NoCore => off.extend([
                Off::CORE_CHECKS,
                Off::API_PARAMETERS,
                Off::OBJECT_LIFETIMES,
                Off::THREAD_SAFETY,
            ]),
            ValidationFeature::Synchronization => on.push(On::SYNCHRONIZATION_VALIDATION),
            ValidationFeature::GpuAssisted => {
                on.extend([On::GPU_ASSISTED, On::GPU_ASSISTED_RESERVE_BINDING_SLOT]);
            }
            ValidationFeature::Printf => on.push(On::DEBUG_PRINTF),
            ValidationFeature::BestPractices => on.push(On::BEST_PRACTICES),
        }
    }
    (on, off)
}
