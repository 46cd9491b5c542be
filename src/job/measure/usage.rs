//! Registers, shared memory and spills, out of the statistics that each driver names its own way.

use std::collections::BTreeMap;

use vkrun::{Feature, Kernel, bench::Ceiling};

use crate::job::report::results::KernelUsage;

// NVIDIA's name first, then Mesa's for AMD and Intel, then AMD's own.
const REGISTERS: &[&str] = &["Register Count", "VGPRs", "resourceUsage.numUsedVgprs"];
const SHARED: &[&str] = &[
    "Shared Memory Size",
    "LDS size",
    "Workgroup Memory Size",
    "resourceUsage.ldsUsageSizeInBytes",
];
const SPILLS: &[&str] =
    &["Local Memory Size", "Spilled VGPRs", "Spill Count", "resourceUsage.scratchMemUsageInBytes"];

pub fn of(kernel: &Kernel) -> KernelUsage {
    let statistics = kernel.statistics().into_iter().filter(|found| found.value.is_finite());
    let usage = from_statistics(statistics.map(|found| (found.name, found.value)).collect());
    KernelUsage {
        name: kernel.name().to_owned(),
        local_size: kernel.local_size(),
        isa: kernel.isa(),
        ..usage
    }
}

/// The ceiling that the arithmetic of these kernels probably comes under.
pub fn likely_arithmetic(kernels: &[Kernel]) -> Ceiling {
    let needs =
        |feature| kernels.iter().any(|k| k.shader().requirements().features().contains(&feature));
    let kinds =
        [(Feature::CooperativeMatrix, Ceiling::Matrix), (Feature::ShaderFloat16, Ceiling::F16)];
    kinds.into_iter().find(|&(feature, _)| needs(feature)).map_or(Ceiling::F32, |(_, kind)| kind)
}

fn from_statistics(statistics: BTreeMap<String, f64>) -> KernelUsage {
    let find = |names: &[&str]| {
        let is_known = |name: &str| names.iter().any(|known| known.eq_ignore_ascii_case(name));
        let (_, &value) = statistics.iter().find(|(name, _)| is_known(name))?;
        // NVIDIA's driver 580 has other bits above the low 32 of `Local Memory Size`.
        Some(value as u64 & u64::from(u32::MAX))
    };
    let (registers, shared_bytes, spills) = (find(REGISTERS), find(SHARED), find(SPILLS));
    KernelUsage { registers, shared_bytes, spills, statistics, ..KernelUsage::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_driver_gives_is_shown() {
        let given = [("SGPRs", 9.0), ("VGPRs", 24.0), ("Spilled VGPRs", 2.0)];
        let usage = from_statistics(given.map(|(name, value)| (name.to_owned(), value)).into());
        assert_eq!((usage.registers, usage.shared_bytes, usage.spills), (Some(24), None, Some(2)));
    }

    #[test]
    fn stray_high_bits_are_not_spills() {
        let given = [("Local Memory Size".to_owned(), ((1u64 << 36) + 144) as f64)];
        assert_eq!(from_statistics(given.into()).spills, Some(144));
    }
}
