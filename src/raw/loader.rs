//! The Vulkan loader, and what it offers before there is an instance.

use std::{
    error::Error as _,
    path::{Path, PathBuf},
};

use parking_lot::Mutex;

use super::{c_string, status, text};
use crate::{device::Version, error::Result};

/// An installed layer.
pub(crate) struct Layer {
    pub name: String,
    /// The version of Vulkan that it was written for.
    pub version: Version,
}

/// The loader unloads its drivers when the last instance is destroyed. This keeps those in memory
/// that misbehave when they are loaded again, if they are loaded now. The table of workarounds
/// gives the reasons.
#[cfg(target_os = "linux")]
pub(super) fn keep_drivers_loaded() {
    for name in [c"libGLX_nvidia.so.0", c"libEGL_nvidia.so.0", c"libvk_swiftshader.so"] {
        // SAFETY: with `RTLD_NOLOAD` no code is loaded or run. The handle is kept for good.
        unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
    }
}

/// An open loader.
#[derive(Clone)]
pub(crate) struct Loader(pub(super) ash::Entry);

impl From<ash::Entry> for Loader {
    fn from(entry: ash::Entry) -> Self {
        Self(entry)
    }
}

impl Loader {
    /// Opens the library, or gives the system's reason why not.
    ///
    /// The library is never unloaded, because drivers leave thread-local destructors and exit
    /// handlers behind.
    pub(crate) fn open(path: &Path) -> Result<Self, String> {
        static OPEN: Mutex<Vec<(PathBuf, Loader)>> = Mutex::new(Vec::new());
        let mut open = OPEN.lock();
        if let Some((_, loader)) = open.iter().find(|(known, _)| known == path) {
            return Ok(loader.clone());
        }
        // SAFETY: the path is one of the platform's names for the Vulkan loader, or one that the
        // program or its user gave as such, and the library is never unloaded.
        let entry = unsafe { ash::Entry::load_from(path) }.map_err(|error| {
            error.source().map_or_else(|| error.to_string(), ToString::to_string)
        })?;
        open.push((path.to_owned(), Self(entry.clone())));
        Ok(Self(entry))
    }

    /// The newest version of Vulkan that an instance can have.
    pub(crate) fn version(&self) -> Result<Version> {
        // SAFETY: the loader is open.
        let packed = unsafe { self.0.try_enumerate_instance_version() };
        let packed = status::check("vkEnumerateInstanceVersion", packed)?;
        Ok(packed.map_or(Version::new(1, 0), Version::from_vulkan))
    }

    pub(crate) fn layers(&self) -> Result<Vec<Layer>> {
        let _guard = super::lock_lifecycle();
        // SAFETY: the loader is open.
        let layers = unsafe { self.0.enumerate_instance_layer_properties() };
        let layers = status::check("vkEnumerateInstanceLayerProperties", layers)?;
        let describe = |layer: &ash::vk::LayerProperties| Layer {
            name: text(&layer.layer_name),
            version: Version::from_vulkan(layer.spec_version),
        };
        Ok(layers.iter().map(describe).collect())
    }

    /// The instance extensions of a layer, or else of the loader and the drivers.
    pub(crate) fn extensions(&self, layer: Option<&str>) -> Result<Vec<String>> {
        let layer = layer.map(c_string);
        let _guard = super::lock_lifecycle();
        // SAFETY: the loader is open.
        let found = unsafe { self.0.enumerate_instance_extension_properties(layer.as_deref()) };
        let found = status::check("vkEnumerateInstanceExtensionProperties", found)?;
        Ok(found.iter().map(|extension| text(&extension.extension_name)).collect())
    }
}
