//! Decides what on the machine may be hiding a GPU.

use std::path::PathBuf;

use super::{Finding, host::Host};
use crate::{device::PhysicalDevice, error::list};

/// `devices` are those that Vulkan did find.
pub(super) fn findings(host: &Host, devices: &[&PhysicalDevice], has_gpu: bool) -> Vec<Finding> {
    let mut findings: Vec<Finding> =
        host.variables.iter().filter_map(|(name, value)| variable(name, value, has_gpu)).collect();
    if !has_gpu && !host.manifests.is_empty() {
        let manifests = list(host.manifests.iter().map(|path| path.display()));
        findings.push(Finding::note("driver", format!("installed manifests: {manifests}")));
    }
    let found_nvidia = devices.iter().any(|device| device.vendor_name() == "NVIDIA");
    if host.has_nvidia_device && !found_nvidia {
        findings.push(missing_nvidia(host));
    } else if host.is_container && !has_gpu {
        findings.push(Finding::warning(
            "driver",
            "this is a container, and Vulkan finds no GPU in it",
            "if the host has one, pass it in: `--device /dev/dri`, or for NVIDIA `--gpus all -e \
             NVIDIA_DRIVER_CAPABILITIES=all`",
        ));
    }
    findings.extend(host.forbidden_devices.iter().map(|path| {
        Finding::warning(
            "driver",
            format!("this user may not open {}", path.display()),
            "join the group that owns it, usually `render`, and log in again",
        )
    }));
    findings
}

fn variable(name: &str, value: &str, has_gpu: bool) -> Option<Finding> {
    let effect = match name {
        "VK_DRIVER_FILES" | "VK_ICD_FILENAMES" => "hides every other driver",
        "VK_LOADER_DRIVERS_SELECT" | "VK_LOADER_DRIVERS_DISABLE" => "filters the drivers",
        "NVIDIA_VISIBLE_DEVICES" if !matches!(value, "none" | "void") => return None,
        "NVIDIA_VISIBLE_DEVICES" => "keeps NVIDIA GPUs out of a container",
        // It matters only together with a missing manifest.
        "NVIDIA_DRIVER_CAPABILITIES" => return None,
        "VK_LAYER_PATH" | "VK_LOADER_LAYERS_DISABLE" => {
            return Some(Finding::note("environment", format!("{name}={value} can hide layers")));
        }
        _ => "filters or reorders the devices",
    };
    let text = format!("{name}={value} {effect}");
    Some(match has_gpu {
        true => Finding::note("environment", text),
        false => Finding::warning("environment", text, format!("unset {name}, or correct it")),
    })
}

fn missing_nvidia(host: &Host) -> Finding {
    let nvidia = |paths: &[PathBuf]| {
        let is_nvidia = |path: &&PathBuf| {
            path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("nvidia"))
        };
        paths.iter().find(is_nvidia).map(|path| path.display().to_string())
    };
    let lacks_graphics = host
        .variable("NVIDIA_DRIVER_CAPABILITIES")
        .is_none_or(|value| !value.split(',').any(|it| matches!(it, "all" | "graphics")));
    let libraries = "install the libraries that the driver needs (libegl1 and libxext6 on Debian \
                     and Ubuntu)";
    let (why, cure) = match (nvidia(&host.manifests), nvidia(&host.stray_manifests)) {
        (Some(manifest), _) => (
            format!("the driver in {manifest} is hidden or does not load"),
            format!("{libraries}, and check that its version is the kernel module's"),
        ),
        (None, Some(stray)) => (
            "its manifest is where the loader does not look".to_owned(),
            format!("set VK_DRIVER_FILES={stray}, and {libraries}"),
        ),
        (None, None) if host.is_container && lacks_graphics => (
            "this container lacks its Vulkan manifest".to_owned(),
            "start the container with NVIDIA_DRIVER_CAPABILITIES=compute,graphics,utility".into(),
        ),
        (None, None) => (
            "its Vulkan manifest, nvidia_icd.json, is not installed".to_owned(),
            "install the driver's Vulkan part (nvidia-vulkan-icd on Debian, libnvidia-gl on Ubuntu)"
                .into(),
        ),
    };
    Finding::warning("driver", format!("there is an NVIDIA GPU, but {why}"), cure)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::{DeviceKind, Health};

    fn host_with(files: &[&str]) -> Host {
        let root = tempfile::tempdir().unwrap();
        for path in files.iter().map(|file| root.path().join(file)) {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "").unwrap();
        }
        Host::files_under(root.path())
    }

    fn last_cure(files: &[&str]) -> String {
        findings(&host_with(files), &[], false).pop().unwrap().cure().unwrap().to_owned()
    }

    #[test]
    fn each_way_to_lose_an_nvidia_manifest_has_its_own_cure() {
        let stray = "usr/local/nvidia/share/vulkan/icd.d/nvidia_icd.json";
        assert!(last_cure(&["dev/nvidiactl", ".dockerenv"]).contains("compute,graphics"));
        assert!(last_cure(&["dev/nvidiactl", ".dockerenv", stray]).contains(stray));
        assert!(last_cure(&["dev/nvidiactl"]).contains("nvidia-vulkan-icd"));
        let installed = "etc/vulkan/icd.d/nvidia_icd.json";
        assert!(last_cure(&["dev/nvidiactl", installed]).contains("kernel module"));
    }

    #[test]
    fn a_container_without_a_gpu_is_told_how_to_get_one() {
        assert!(last_cure(&["run/.containerenv"]).contains("--gpus all"));
    }

    #[test]
    fn a_machine_whose_gpu_works_has_no_suspects() {
        let gpu = PhysicalDevice {
            vendor_id: 0x10de,
            ..PhysicalDevice::made_up("a", DeviceKind::Discrete)
        };
        assert_eq!(findings(&host_with(&["dev/nvidiactl", ".dockerenv"]), &[&gpu], true), []);
    }

    #[test]
    fn a_variable_that_hides_devices_is_a_warning_only_while_no_gpu_shows() {
        let variables = vec![("VK_DRIVER_FILES", "lvp.json".to_owned())];
        let host = Host { variables, ..Host::default() };
        assert_eq!(
            findings(&host, &[], false)[0].cure(),
            Some("unset VK_DRIVER_FILES, or correct it")
        );
        assert_eq!(findings(&host, &[], true)[0].health(), Health::Note);
    }
}
