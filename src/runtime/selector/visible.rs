//! The variables with which a scheduler hands out GPUs. Vulkan's drivers ignore them.

use crate::{device::PhysicalDevice, env};

const CUDA: &str = "CUDA_VISIBLE_DEVICES";
const ROCR: &str = "ROCR_VISIBLE_DEVICES";
const HIP: &str = "HIP_VISIBLE_DEVICES";
const ORDINAL: &str = "GPU_DEVICE_ORDINAL";

/// A variable's name and its value.
type List = (&'static str, String);

/// Those of the variables that are set.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Visibility(Vec<List>);

impl Visibility {
    pub fn read() -> Self {
        Self::new(env::text_or_empty)
    }

    pub fn new(value: impl Fn(&str) -> Option<String>) -> Self {
        Self(
            [CUDA, ROCR, HIP, ORDINAL]
                .into_iter()
                .filter_map(|it| Some((it, value(it)?)))
                .collect(),
        )
    }

    /// The lists that apply to a GPU's vendor. Each picks from what the one before has left.
    fn lists(&self, device: &PhysicalDevice, all: &[&PhysicalDevice]) -> Vec<&List> {
        let get = |name| self.0.iter().find(|list| list.0 == name);
        let lists = match device.vendor_name() {
            _ if !device.is_gpu() => [None, None],
            "NVIDIA" => [get(CUDA), None],
            "AMD" => {
                // HIP takes CUDA's variable too, but beside an NVIDIA card it is meant for that.
                let is_alone = all.iter().all(|other| other.vendor_name() != "NVIDIA");
                [get(ROCR), get(HIP).or(get(ORDINAL)).or(get(CUDA).filter(|_| is_alone))]
            }
            _ => [None, None],
        };
        lists.into_iter().flatten().collect()
    }

    /// The place of a device among those that the variables name, or `None` if no variable applies
    /// to it. The error says which hides it.
    pub fn place(
        &self,
        device: &PhysicalDevice,
        all: &[&PhysicalDevice],
    ) -> Result<Option<usize>, String> {
        let is_kin =
            |other: &&PhysicalDevice| other.is_gpu() && other.vendor_id == device.vendor_id;
        let mut visible = Vec::from_iter(all.iter().copied().filter(is_kin));
        visible.sort_by_key(|it| it.pci_address);
        let mut place = None;
        for (name, value) in self.lists(device, all) {
            // As in CUDA, the list ends at an entry that names no device.
            visible = value.split(',').map_while(|entry| named(entry.trim(), &visible)).collect();
            let found = visible.iter().position(|it| it.index == device.index);
            place = Some(found.ok_or_else(|| format!("{name}={value} hides it"))?);
        }
        Ok(place)
    }
}

/// An entry is an index, or as much of a UUID as tells one device.
fn named<'a>(entry: &str, devices: &[&'a PhysicalDevice]) -> Option<&'a PhysicalDevice> {
    let entry = entry.to_ascii_lowercase();
    let Some(start) = entry.strip_prefix("gpu-").or(entry.strip_prefix("mig-")) else {
        return devices.get(entry.parse::<usize>().ok()?).copied();
    };
    let mut matches = devices.iter().filter(|it| it.uuid.to_string().starts_with(start));
    matches.next().filter(|_| matches.next().is_none()).copied()
}
