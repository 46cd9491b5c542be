//! Chooses the passes that a shader goes through for the validation layer and the driver.

use std::borrow::Cow;

use spirv::Capability;

use super::Adapter;
use crate::{
    debug::ValidationMode,
    device::Feature,
    error::{Error, ErrorKind, Result},
    message::{Message, Severity},
    raw::PipelineSource,
    spirv::instrument::{self, Editor, Guarded},
};

impl Adapter {
    /// The SPIR-V to create a kernel's pipeline from. Most of the time it is the shader's own.
    pub(super) fn instrumented<'a>(&self, source: &PipelineSource<'a>) -> Result<Cow<'a, [u32]>> {
        let modes = self.validation_modes();
        let workarounds = self.device().workarounds();
        if !modes.instruments_shaders() && !workarounds.guard_memory_accesses {
            return Ok(source.spirv.into());
        }
        let mut module = Editor::new(source.spirv)?;
        let is_checked = modes.contains(ValidationMode::Gpu);
        let uses_addresses = module.has(Capability::PhysicalStorageBufferAddresses);
        let needs_guards = workarounds.guard_memory_accesses && (is_checked || uses_addresses);
        if needs_guards || workarounds.isolate_entry_point {
            instrument::isolate_entry_point(&mut module, source.entry_point);
        }
        if is_checked {
            self.note_what_goes_unchecked(source.name, &module);
        }
        if modes.contains(ValidationMode::Printf) {
            self.report_formats(
                source.name,
                self.message_queue().printf_calls.encode(&mut module),
            )?;
        }
        if modes.instruments_shaders() {
            instrument::index_source_lines(&mut module);
        }
        if needs_guards || workarounds.empty_loop_headers {
            instrument::empty_loop_headers(&mut module);
        }
        if needs_guards {
            let guarded = if is_checked { Guarded::Resources } else { Guarded::AddressReads };
            instrument::guard_accesses(&mut module, guarded);
        }
        if workarounds.repeat_lines {
            instrument::repeat_lines(&mut module);
        }
        Ok(module.words().into())
    }

    fn note_what_goes_unchecked(&self, kernel: &str, module: &Editor) {
        if module.has(Capability::PhysicalStorageBufferAddresses)
            && !self.physical_device().has(Feature::ShaderInt64)
        {
            self.message_queue().warn_off(format!(
                "the device addresses of kernel `{kernel}` are not checked: the layer needs {} for \
                 that, which the device lacks",
                Feature::ShaderInt64
            ));
        }
        if module.has_subgroup_barrier() {
            self.message_queue().race_filter.add_kernel(kernel);
        }
    }

    /// Sends the mistakes in a kernel's printf formats to the sinks, and fails with the first
    /// error.
    fn report_formats(&self, kernel: &str, diagnostics: Vec<Message>) -> Result<()> {
        let first = diagnostics.iter().find(|diagnostic| diagnostic.severity == Severity::Error);
        let error = first.map(|diagnostic| match &diagnostic.source {
            Some(source) => {
                Error::new(ErrorKind::Validation, format!("{source}: {}", diagnostic.summary))
                    .at(source.clone())
            }
            None => Error::new(ErrorKind::Validation, diagnostic.summary.clone()),
        });
        for diagnostic in diagnostics {
            self.message_queue().push(Message { kernel: Some(kernel.to_owned()), ..diagnostic });
        }
        error.map_or(Ok(()), Err)
    }
}
