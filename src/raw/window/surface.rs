//! A `VkSurfaceKHR`.

use std::{ffi::CStr, sync::Arc};

use ash::{khr, vk};
use raw_window_handle::{HandleError, HasDisplayHandle, HasWindowHandle, RawDisplayHandle};

use crate::{
    error::{Error, Result, ensure, error},
    raw::{Instance, Physical, interop::KeepAlive, status},
};

/// Owns a surface, and keeps its window alive.
pub(crate) struct Surface {
    pub(super) handle: vk::SurfaceKHR,
    pub(super) functions: khr::surface::Instance,
    instance: Arc<Instance>,
    _window: KeepAlive,
}

fn no_handle(cause: HandleError) -> Error {
    error!(Unsupported, "the window system gives no handle: {cause}")
}

/// The instance extensions that windows on this display need.
pub(crate) fn instance_extensions(display: &impl HasDisplayHandle) -> Result<Vec<String>> {
    let display: RawDisplayHandle = display.display_handle().map_err(no_handle)?.as_raw();
    let names = ash_window::enumerate_required_extensions(display)
        .map_err(|_| error!(Unsupported, "Vulkan has no surfaces for {display:?}"))?;
    // SAFETY: these are `ash`'s constants, which are terminated.
    let name = |&name| unsafe { CStr::from_ptr(name) }.to_string_lossy().into_owned();
    Ok(names.iter().map(name).collect())
}

impl Surface {
    /// A surface on the instance that `device` belongs to.
    pub(crate) fn new(
        device: &Physical,
        window: impl HasDisplayHandle + HasWindowHandle + Send + Sync + 'static,
    ) -> Result<Self> {
        let (instance, window) = (device.instance.clone(), Arc::new(window));
        for name in instance_extensions(&*window)? {
            ensure!(
                instance.extensions.contains(&name),
                InvalidArgument,
                "the runtime was started without `{name}`; call `RuntimeConfig::windows` for it"
            );
        }
        let display = window.display_handle().map_err(no_handle)?.as_raw();
        let target = window.window_handle().map_err(no_handle)?.as_raw();
        let (entry, ash) = (&instance.entry, &instance.ash);
        // SAFETY: the extensions are enabled, and the handles last as long as `window` does.
        let handle = unsafe { ash_window::create_surface(entry, ash, display, target, None) };
        Ok(Self {
            handle: status::check("vkCreate*SurfaceKHR", handle)?,
            functions: khr::surface::Instance::new(entry, ash),
            instance,
            _window: window,
        })
    }

    /// Whether a queue of this family, which the device must have, can present here.
    pub(crate) fn takes(&self, device: &Physical, family: u32) -> Result<bool> {
        if !Arc::ptr_eq(&device.instance, &self.instance) {
            return Ok(false);
        }
        // SAFETY: the device and the surface are of one instance.
        let supported = unsafe {
            self.functions.get_physical_device_surface_support(device.handle, family, self.handle)
        };
        status::check("vkGetPhysicalDeviceSurfaceSupportKHR", supported)
    }
}

impl Drop for Surface {
    fn drop(&mut self) {
        // SAFETY: a swapchain holds its surface, so none is left.
        unsafe { self.functions.destroy_surface(self.handle, None) };
    }
}
