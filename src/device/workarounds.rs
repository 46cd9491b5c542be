//! The faults of drivers and of the validation layer that vkrun works around.
//!
//! This file is the only place that tests for a driver or for a version of the layer.
//! Each field of [`Workarounds`] says which versions have the fault, what it is, and what vkrun
//! does about it.
//!
//! These need no switch, because they apply to every version or cost next to nothing:
//!
//! | Who | Fault | What vkrun does |
//! | --- | --- | --- |
//! | Loaders and drivers in general | They load libraries and set up globals with no lock. | Instances and devices are created and destroyed one at a time (`raw::lock_lifecycle`). |
//! | Drivers in general | They leave thread-local destructors and exit handlers behind. | The loader is never unloaded (`raw::Loader::open`). |
//! | lavapipe 22.3 and 26.2 | A choice between two vectors of specialisation constants comes out wrong. | The built-in shaders that run there choose each component. |
//! | lavapipe 26.2 | `roundEven` of a double returns its operand. | `ops::round` builds on `floor`. |
//! | Layer 1.4.341 | It can fold a specialisation constant times a vector into invalid code, and reports that. | The built-in shaders multiply at run time (`spaced`). |
//! | NVIDIA 580 | It no longer starts once a process has unloaded it too often. | Its libraries stay loaded (`raw::loader::keep_drivers_loaded`). |
//! | NVIDIA 580 | It leaves a loop with a subgroup operation rolled, and starts each load as late as it can. | The built-in shaders unroll such loops by macro (`UNROLLED`), and tie their loads together (`noted`). |
//! | RADV 25.0 | It crashes on a constant index past the end of an array of cooperative matrices, even in code that never runs. | `UNROLLED` keeps every index in range. |
//! | SwiftShader 5.0 | It leaks a file descriptor each time it is loaded. | The same |
//! | Loader 1.3.239 | It refuses `VK_EXT_layer_settings`, even when the layer offers it. | The instance is created again without that extension (`runtime::instance`). |
//! | Every layer | It reports the structs of an extension that is newer than itself as errors. | Such extensions are hidden (`raw::features::is_known_to_layer`). |
//! | Layers 1.3.239 and 1.4.341 | They misprint 64-bit values, and quote the wrong line after `#line`. | vkrun formats printf output itself (`debug::printf`), and rewrites the source text (`spirv::instrument`). |
//! | Layers 1.4.341 and 1.4.364 | To check the descriptors that a shader used, they submit work of their own after ours. A wait for any submission then waits for all of that work, even where it is queued behind a host signal, so the layer stalls and reports false errors. | That one check is turned off (`debug::layer`). |
//! | Layer 1.4.364 | It reports accesses that a subgroup barrier orders as races. | One warning replaces those reports (`debug::races`). |
//! | Layer 1.4.341 | Its exit handler hangs in a forked child. | The child skips the exit handlers (`raw::fork::skip_exit_handlers`). |
//! | MoltenVK | A query becomes available just after its submission's semaphore is signalled. | Reading a timestamp waits for it (`raw::Query::ticks`). |
//! | Some drivers, after a reset | A timeline semaphore reads `u64::MAX`, with success. | That value counts as a lost device (`raw::Timeline::poll`). |
//! | lavapipe 22.3 | An invocation's loops end after 65,535 iterations in all. | On software devices, `ops` keeps its loops shorter. `doctor` measures the limit. |

use super::{PhysicalDevice, Version};

/// Values of `VkDriverId`.
const SWIFTSHADER: i32 = 10;
const LAVAPIPE: i32 = 13;
const MOLTENVK: i32 = 14;

/// The validation layer of an instance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ActiveLayer {
    pub version: Version,
    /// Whether the `gpu` mode is on.
    pub checks_shaders: bool,
    /// Whether the `printf` mode is on.
    pub prints: bool,
}

impl ActiveLayer {
    /// Whether this release (1.4.304 or later) runs `gpu` and `printf` together, reports after the
    /// work has run, and has today's names for its settings.
    pub(crate) fn is_modern(version: Version) -> bool {
        version.patch() >= 304
    }
}

/// The workarounds that one device needs, under the layer that it runs with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Workarounds {
    /// **lavapipe, all versions.** It compiles and runs shaders on threads of this process, and can
    /// crash if its libraries' exit handlers run meanwhile. So the process waits for submitted work
    /// before it exits. Other software drivers are treated alike.
    pub finish_work_at_exit: bool,

    /// **lavapipe 26.2; applied from Mesa 25.** After the last invocation has left a loop, the
    /// driver still runs the rest of the loop's body, with every lane masked off. A load from a
    /// storage buffer then gives zero, but a load through a uniform device address ignores the
    /// mask. So an address that is read from a buffer inside a loop is a null pointer that gets
    /// dereferenced. The bounds checks of layers 1.4.341 and 1.4.364 do just that at every access.
    /// vkrun puts such accesses in branches, which the driver skips when no lane is active.
    pub guard_memory_accesses: bool,

    /// **Layer 1.3.239; applied to all versions with `gpu` or `printf`.** A loop whose header block
    /// has an instruction that the layer instruments ends after one iteration. So the code of
    /// headers is moved into the loops' bodies.
    pub empty_loop_headers: bool,

    /// **Layer 1.3.239; applied before 1.4.304, with `gpu`.** It miscounts `OpLine`s when it
    /// numbers a shader's instructions, so its findings name a nearby line. Its count is right
    /// where each `OpLine` covers one instruction, so the shader is rewritten in that form.
    pub repeat_lines: bool,

    /// **Layer 1.4.341; applied to all versions with `gpu` or `printf`.** It instruments the
    /// functions of every entry point, and crashes on one whose bindings the pipeline's layout
    /// lacks. So it is given only the kernel's own functions.
    pub isolate_entry_point: bool,

    /// **MoltenVK, all versions.** It derives a device's UUID from the model, so the two GPUs of a
    /// dual card share one. Equal UUIDs are therefore not taken to mean one GPU.
    pub uuid_is_ambiguous: bool,

    /// **SwiftShader; applied to all versions.** It has Vulkan 1.3, where any shader may declare
    /// `StorageImageReadWithoutFormat`, but it crashes while it compiles one that does. So such a
    /// shader needs the device feature, as it does before Vulkan 1.3.
    pub read_without_format_needs_feature: bool,

    /// **SwiftShader; applied to all versions.** Its optimiser does not know the values of
    /// specialisation constants, so it compiles and runs the branches that they rule out. So the
    /// values are written into the module.
    pub freeze_constants: bool,

    /// **Layers 1.3.239 and 1.4.341; applied to all versions.** They record `vkSignalSemaphore`
    /// only after the call. If a wait or a poll sees its effect first, the older one deadlocks, and
    /// the newer one misses that a batch is done and reports a hazard. So a lock keeps them apart.
    pub serialize_host_signals: bool,

    /// **Layer 1.3.239; applied before 1.4.** It misnumbers shader modules that it instruments at
    /// the same time, and crashes when it reports on one. So they are created one at a time.
    pub serialize_shader_modules: bool,

    /// **Layers 1.3.239 and 1.4.341 with `gpu`; applied to all versions.** The first takes every
    /// pushed descriptor for uninitialised. The second checks each dispatch of a command buffer
    /// against the descriptors that were pushed last. So descriptor sets are used instead.
    pub avoid_push_descriptors: bool,

    /// **Layer 1.4.341 with `gpu` or `printf`; applied from 1.4.304.** Its queue thread lets a wait
    /// return before it takes the submission off its list, and the next `vkQueueSubmit` visits
    /// every command buffer on that list. If one was freed in between, the layer dereferences null
    /// ([issue 12956]). So command pools are reused, and destroyed only with their device.
    ///
    /// [issue 12956]: https://github.com/KhronosGroup/Vulkan-ValidationLayers/issues/12956
    pub keep_command_pools: bool,

    /// The most dispatches in one batch, where there is a limit.
    ///
    /// **Layers before 1.4.304, with `gpu` or `printf`:** one. They do not say which dispatch
    /// printed, and they report only one faulty dispatch of a command buffer, and name the wrong
    /// one.
    ///
    /// **Later layers with `printf`:** a few. Layer 1.4.341 gives every dispatch an output buffer,
    /// whether or not its shader prints, so full batches would hold gigabytes.
    pub max_batch_dispatches: Option<u32>,
}

impl Workarounds {
    pub(crate) fn new(device: &PhysicalDevice, layer: Option<ActiveLayer>) -> Self {
        let ActiveLayer { version, checks_shaders, prints } = layer.unwrap_or_default();
        let is_before_1_4 = layer.is_some() && version < Version::new(1, 4);
        let is_modern = ActiveLayer::is_modern(version);
        let instruments = checks_shaders || prints;
        Self {
            finish_work_at_exit: !device.is_gpu(),
            guard_memory_accesses: device.driver_id == LAVAPIPE
                && mesa_major(device).is_none_or(|major| major >= 25),
            empty_loop_headers: instruments,
            repeat_lines: checks_shaders && !is_modern,
            isolate_entry_point: instruments,
            read_without_format_needs_feature: device.driver_id == SWIFTSHADER,
            freeze_constants: device.driver_id == SWIFTSHADER,
            uuid_is_ambiguous: device.driver_id == MOLTENVK,
            serialize_host_signals: layer.is_some(),
            serialize_shader_modules: is_before_1_4,
            avoid_push_descriptors: checks_shaders,
            keep_command_pools: is_modern && instruments,
            max_batch_dispatches: match is_modern {
                true => prints.then_some(4),
                false => instruments.then_some(1),
            },
        }
    }
}

impl PhysicalDevice {
    /// **lavapipe 26.2; applied to all versions.** It takes a subgroup's barrier for one of the
    /// whole workgroup, and drops the work of subgroups that reach more of them than others do. So
    /// a built-in kernel that has such barriers in branches gets one subgroup a workgroup.
    pub(crate) fn confuses_barriers(&self) -> bool {
        self.driver_id == LAVAPIPE
    }
}

/// The first number of a version such as `Mesa 26.2.3 (LLVM 23.1.3)`.
fn mesa_major(device: &PhysicalDevice) -> Option<u32> {
    device.driver_version.strip_prefix("Mesa ")?.split('.').next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::DeviceKind;

    #[test]
    fn a_gpu_without_the_layer_needs_none() {
        let gpu = PhysicalDevice::made_up("GPU", DeviceKind::Discrete);
        assert_eq!(Workarounds::new(&gpu, None), Workarounds::default());
    }

    #[test]
    fn accesses_are_guarded_on_lavapipe_unless_it_is_known_to_be_old() {
        let guards = |driver_id, version: &str| {
            let device = PhysicalDevice {
                driver_id,
                driver_version: version.into(),
                ..PhysicalDevice::made_up("CPU", DeviceKind::Cpu)
            };
            Workarounds::new(&device, None).guard_memory_accesses
        };
        assert!(guards(LAVAPIPE, "Mesa 26.2.3 (LLVM 23.1.3)") && guards(LAVAPIPE, "unknown"));
        assert!(!guards(LAVAPIPE, "Mesa 22.3.6 (LLVM 15.0.6)") && !guards(3, "Mesa 26.2.3"));
    }

    #[test]
    fn a_layer_that_leaves_shaders_alone_changes_neither_batches_nor_pools() {
        let gpu = PhysicalDevice::made_up("GPU", DeviceKind::Discrete);
        let under = |version: &str, prints| {
            let layer =
                ActiveLayer { version: version.parse().unwrap(), checks_shaders: false, prints };
            let workarounds = Workarounds::new(&gpu, Some(layer));
            (workarounds.max_batch_dispatches, workarounds.keep_command_pools)
        };
        assert_eq!([under("1.3.239", false), under("1.4.341", false)], [(None, false); 2]);
        assert_eq!(under("1.3.239", true), (Some(1), false));
        assert_eq!(under("1.4.341", true), (Some(4), true));
    }
}
