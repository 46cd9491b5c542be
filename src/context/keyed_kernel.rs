//! Finds a kernel by a key that its maker chooses.

use super::Kernel;
use crate::{error::Result, runtime::Adapter};

impl Adapter {
    /// The kernel that is cached under `key`. The first call makes it with `build`. This saves the
    /// built-in operations from setting up a `KernelBuilder` on every call.
    #[inline]
    pub(crate) fn keyed_kernel(
        &self,
        key: u128,
        build: impl FnOnce() -> Result<Kernel>,
    ) -> Result<Kernel> {
        let program = self.keyed_program(key, || Ok(build()?.program))?;
        Ok(Kernel { program, adapter: self.clone() })
    }
}
