//! What the machine shows outside Vulkan: variables, manifests and device files.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use crate::env;

/// The variables with which the loader, Mesa and container runtimes hide devices or layers.
const VARIABLES: &[&str] = &[
    "VK_DRIVER_FILES",
    "VK_ICD_FILENAMES",
    "VK_LOADER_DRIVERS_SELECT",
    "VK_LOADER_DRIVERS_DISABLE",
    "VK_LOADER_DEVICE_ID_FILTER",
    "VK_LOADER_VENDOR_ID_FILTER",
    "VK_LOADER_DRIVER_ID_FILTER",
    "MESA_VK_DEVICE_SELECT",
    "MESA_VK_DEVICE_SELECT_FORCE_DEFAULT_DEVICE",
    "DRI_PRIME",
    "NVIDIA_VISIBLE_DEVICES",
    "NVIDIA_DRIVER_CAPABILITIES",
    "VK_LAYER_PATH",
    "VK_LOADER_LAYERS_DISABLE",
];

/// Where the loader looks for drivers' manifests on Linux.
const SEARCHED: &[&str] = &["etc/xdg", "etc", "usr/local/etc", "usr/local/share", "usr/share"];

/// Where container platforms mount a vendor's files, and the loader does not look.
const UNSEARCHED: &[&str] =
    &["usr/local/nvidia/share", "usr/local/nvidia", "run/nvidia/driver/etc"];

#[derive(Debug, Default)]
pub(super) struct Host {
    /// Those of [`VARIABLES`] that are set.
    pub variables: Vec<(&'static str, String)>,
    pub is_container: bool,
    pub has_nvidia_device: bool,
    pub manifests: Vec<PathBuf>,
    pub stray_manifests: Vec<PathBuf>,
    /// GPUs' device files that this user may not open.
    pub forbidden_devices: Vec<PathBuf>,
}

impl Host {
    pub(super) fn inspect() -> Self {
        let variables = VARIABLES.iter().filter_map(|&name| Some((name, env::text(name)?)));
        Self { variables: variables.collect(), ..Self::files_under(Path::new("/")) }
    }

    pub(super) fn files_under(root: &Path) -> Self {
        let exists = |path: &&str| root.join(path).exists();
        let manifests = |prefixes: &[&str]| {
            let folders = prefixes.iter().map(|prefix| root.join(prefix).join("vulkan/icd.d"));
            folders.flat_map(|folder| files(&folder, |name| name.ends_with(".json"))).collect()
        };
        let is_forbidden = |path: &PathBuf| {
            fs::File::open(path).is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
        };
        let render_nodes = files(&root.join("dev/dri"), |name| name.starts_with("renderD"));
        Self {
            variables: Vec::new(),
            is_container: [".dockerenv", "run/.containerenv"].iter().any(exists),
            has_nvidia_device: exists(&"dev/nvidiactl"),
            manifests: manifests(SEARCHED),
            stray_manifests: manifests(UNSEARCHED),
            forbidden_devices: render_nodes.into_iter().filter(is_forbidden).collect(),
        }
    }

    pub(super) fn variable(&self, name: &str) -> Option<&str> {
        self.variables.iter().find(|variable| variable.0 == name).map(|variable| &*variable.1)
    }
}

fn files(folder: &Path, keep: fn(&str) -> bool) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let kept = entries.filter(|entry| keep(&entry.file_name().to_string_lossy()));
    let mut paths: Vec<PathBuf> = kept.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}
