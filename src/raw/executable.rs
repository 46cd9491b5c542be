//! What the driver tells of a pipeline's compiled code, through
//! `VK_KHR_pipeline_executable_properties`.

use ash::{khr::pipeline_executable_properties, vk};

use super::{Pipeline, text};
use crate::error::Result;

/// A figure that the driver gives for a compiled kernel. Each driver has its own.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Statistic {
    /// The driver's name for it, such as `Register Count`.
    pub name: String,
    /// The driver's explanation.
    pub description: String,
    /// A count or an amount. Yes and no are 1 and 0.
    pub value: f64,
}

impl Pipeline {
    /// The extension's functions, if the pipeline has an executable. The feature must be on.
    fn executable(
        &self,
    ) -> Result<
        Option<(pipeline_executable_properties::Device, vk::PipelineExecutableInfoKHR<'static>)>,
    > {
        let device = &self.layout.device;
        let api = pipeline_executable_properties::Device::new(&device.instance.ash, &device.ash);
        let pipeline = vk::PipelineInfoKHR::default().pipeline(self.handle);
        // SAFETY: both callers have checked that the feature is on, and the pipeline is this
        // device's.
        let executables = unsafe { api.get_pipeline_executable_properties(&pipeline) };
        let executables = device.check("vkGetPipelineExecutablePropertiesKHR", executables)?;
        let first = vk::PipelineExecutableInfoKHR::default().pipeline(self.handle);
        Ok((!executables.is_empty()).then_some((api, first)))
    }

    /// Figures such as the number of registers.
    pub(crate) fn statistics(&self) -> Result<Vec<Statistic>> {
        let executable = if self.has_statistics { self.executable()? } else { None };
        let Some((api, first)) = executable else { return Ok(Vec::new()) };
        // SAFETY: the pipeline captured statistics, and has an executable 0.
        let found = unsafe { api.get_pipeline_executable_statistics(&first) };
        let found = self.layout.device.check("vkGetPipelineExecutableStatisticsKHR", found)?;
        let statistic = |found: &vk::PipelineExecutableStatisticKHR<'_>| Statistic {
            name: text(&found.name),
            description: text(&found.description),
            value: number(found),
        };
        Ok(found.iter().map(statistic).collect())
    }

    /// The last of the driver's forms of the code that is text. They come in the order of
    /// compilation.
    pub(crate) fn isa(&self) -> Result<Option<String>> {
        const CALL: &str = "vkGetPipelineExecutableInternalRepresentationsKHR";
        let executable = if self.has_isa { self.executable()? } else { None };
        let Some((api, first)) = executable else { return Ok(None) };
        let device = &self.layout.device;
        // SAFETY: the pipeline captured its representations, and has an executable 0. With no
        // pointers to data, this gives only the sizes.
        let forms = unsafe { api.get_pipeline_executable_internal_representations(&first) };
        let mut forms = device.check(CALL, forms)?;
        let mut contents = Vec::from_iter(forms.iter().map(|form| vec![0u8; form.data_size]));
        for (form, bytes) in forms.iter_mut().zip(&mut contents) {
            form.p_data = bytes.as_mut_ptr().cast();
        }
        let (fill, mut count) =
            (api.fp().get_pipeline_executable_internal_representations_khr, forms.len() as u32);
        // SAFETY: as above, and each pointer leads to as many bytes as its size says.
        let filled = unsafe { fill(api.device(), &first, &mut count, forms.as_mut_ptr()) };
        device.check(CALL, filled.result())?;
        let texts = forms.iter().zip(&contents).filter(|(form, _)| form.is_text == vk::TRUE);
        let mut texts =
            texts.map(|(_, it)| String::from_utf8_lossy(it).trim_end_matches('\0').to_owned());
        Ok(texts.rfind(|text| !text.trim().is_empty()))
    }
}

fn number(statistic: &vk::PipelineExecutableStatisticKHR<'_>) -> f64 {
    use vk::PipelineExecutableStatisticFormatKHR as Format;
    // SAFETY: the format says which field of the union the driver wrote.
    unsafe {
        match statistic.format {
            Format::BOOL32 => statistic.value.b32.into(),
            Format::INT64 => statistic.value.i64 as f64,
            Format::UINT64 => statistic.value.u64 as f64,
            _ => statistic.value.f64,
        }
    }
}
