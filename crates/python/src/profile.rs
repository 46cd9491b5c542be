//! Profiles.

use pyo3::prelude::*;
use vkrun::{Context, job::info::profile_json};

use crate::{call::call, device::device, queue::queue};

#[pyfunction]
pub fn start_profile(py: Python<'_>) -> PyResult<()> {
    queue(py, [], Context::start_profile)
}

/// Gives the kernels as JSON, their table, and the trace.
#[pyfunction]
pub fn finish_profile(py: Python<'_>) -> PyResult<(String, String, String)> {
    let context = &device(py)?.context;
    call(py, || {
        let profile = context.finish_profile()?;
        Ok((profile_json(&profile).to_string(), profile.to_string(), profile.to_trace()))
    })
}
