//! `vkrun._native`, the part of the Python package that calls the Rust API.
//!
//! It is private to the package. The Python code beside it has the public names, NumPy's rules for
//! types and indices, and the docstrings. What is here either needs Rust, or is on the path of
//! every kernel call and elementwise operation. `python/vkrun/_native.pyi` declares it.

#![allow(missing_debug_implementations, reason = "it has no Rust API")]

mod arguments;
mod bench;
mod call;
mod convert;
#[cfg_attr(not(target_os = "linux"), path = "cuda/unsupported.rs")]
mod cuda;
mod device;
mod dlpack;
mod elementwise;
mod error;
mod findings;
mod graph;
mod image;
mod kernel;
mod layers;
mod layout;
mod operations;
mod profile;
mod queue;
mod shader;
mod tensor;
mod transformer;
mod types;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        bench::{
            FileLock, compare_results, environment, measure, measure_in_turns, mismatch,
            read_results, render,
        },
        call::prepare_exit,
        device::{configure, devices, memory, selected_device, synchronize, trim},
        dlpack::relabel,
        elementwise::{elementwise, generate},
        graph::{Graph, begin_capture, end_capture, is_capturing},
        image::{Image, Sampler, Texels, describe_format},
        kernel::Kernel,
        layers::{conv2d, matmul, normalize, pool2d, resize, softmax},
        operations::{concat, gather, pad, prefix_sum, reduce, scatter, sort},
        profile::{finish_profile, start_profile},
        shader::Shader,
        tensor::Tensor,
        transformer::{Rotary, Weights, attention, linear, sample},
    };

    #[pymodule_init]
    fn init(_module: &pyo3::Bound<'_, pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        if log::set_logger(&crate::findings::Warnings).is_ok() {
            log::set_max_level(log::LevelFilter::Warn);
        }
        Ok(())
    }

    #[pymodule_export]
    const TYPES: [&str; 10] = crate::types::Type::NAMES;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
