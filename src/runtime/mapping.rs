//! A device, and its adapter once that is made.

use std::{fmt, sync::Arc};

use parking_lot::Mutex;

use super::{Adapter, duplicates};
use crate::{
    device::{MemoryInfo, PhysicalDevice},
    error::Result,
    raw::{
        self,
        fork::{self, ProcessLocal},
    },
};

/// One of a [`Runtime`](crate::Runtime)'s devices, and its [`Adapter`] once that is made.
pub struct DeviceMapping {
    description: PhysicalDevice,
    adapter: Mutex<Option<Adapter>>,
    physical: ProcessLocal<raw::Physical>,
    _in_use: fork::InUse,
}

/// The instance's distinct devices.
pub(super) fn discover(instance: &Arc<raw::Instance>) -> Result<Vec<DeviceMapping>> {
    let describe = |physical: raw::Physical| physical.describe().map(|found| (physical, found));
    let listed = raw::Physical::all(instance)?.into_iter().map(describe).collect::<Result<_>>()?;
    let mapping = |(index, (physical, description))| DeviceMapping {
        description: PhysicalDevice { index, ..description },
        adapter: Mutex::new(None),
        physical: ProcessLocal::new(physical),
        _in_use: fork::InUse::new(),
    };
    Ok(duplicates::merge(listed).into_iter().enumerate().map(mapping).collect())
}

impl DeviceMapping {
    /// What the device is, and all that it offers.
    pub fn physical_device(&self) -> &PhysicalDevice {
        &self.description
    }

    /// Its adapter, if one has been made and is not lost.
    pub fn adapter(&self) -> Option<Adapter> {
        self.adapter.lock().as_ref().filter(|adapter| !adapter.is_lost()).cloned()
    }

    /// Its memory, with the use at this moment.
    pub fn memory(&self) -> MemoryInfo {
        self.physical.memory(&self.description)
    }

    #[cfg(feature = "window")]
    pub(crate) fn raw(&self) -> &raw::Physical {
        &self.physical
    }

    /// Its adapter, made now if there is none that works.
    pub(super) fn adapter_or(
        &self,
        make: impl FnOnce(&raw::Physical, &PhysicalDevice) -> Result<Adapter>,
    ) -> Result<Adapter> {
        fork::check()?;
        let mut slot = self.adapter.lock();
        if let Some(adapter) = slot.as_ref().filter(|adapter| !adapter.is_lost()) {
            return Ok(adapter.clone());
        }
        // Drop the lost adapter first, so that the driver can reclaim its memory.
        slot.take().inspect(Adapter::report_live_buffers);
        Ok(slot.insert(make(&self.physical, &self.description)?).clone())
    }
}

impl Drop for DeviceMapping {
    fn drop(&mut self) {
        if let Some(adapter) = self.adapter.get_mut().as_ref().filter(|_| !fork::is_child()) {
            adapter.report_live_buffers();
            // There is no caller to return a strict-mode error to, but the sinks still get its
            // message.
            let _ = adapter.deliver_messages();
        }
    }
}

impl fmt::Debug for DeviceMapping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeviceMapping")
            .field("index", &self.description.index)
            .field("name", &self.description.name)
            .field("kind", &self.description.kind)
            .finish_non_exhaustive()
    }
}
