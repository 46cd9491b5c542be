//! Picks a device.

mod visible;

use std::{fmt, str::FromStr, sync::Arc};

use self::visible::Visibility;
use super::DeviceMapping;
use crate::{
    device::{DeviceKind, PhysicalDevice, Uuid},
    error::{Error, Result, error},
    shader::Requirements,
};

/// Picks one of a runtime's devices.
///
/// It is implemented by [`Select`], by text that parses as one, and by closures that return an
/// index:
///
/// ```
/// # fn main() -> vkrun::Result<()> {
/// let largest = |devices: &[vkrun::DeviceMapping]| {
///     (0..devices.len()).max_by_key(|&index| devices[index].memory().total_bytes())
/// };
/// let adapter = vkrun::runtime()?.create_adapter(largest)?;
/// # Ok(()) }
/// ```
pub trait Selector {
    /// The index of the chosen device.
    fn select(&self, devices: &[DeviceMapping]) -> Result<usize>;

    /// Why the device with this index is or is not chosen, for [`doctor`](crate::doctor()).
    fn explain(&self, devices: &[DeviceMapping], index: usize) -> String {
        let unsupported =
            devices.get(index).and_then(|it| it.physical_device().unsupported_reason());
        unsupported.unwrap_or_else(|| match self.select(devices) {
            Ok(chosen) if chosen == index => "chosen by the application's selector".to_owned(),
            _ => "the application's selector passes it over".to_owned(),
        })
    }
}

impl<F: Fn(&[DeviceMapping]) -> Option<usize>> Selector for F {
    fn select(&self, devices: &[DeviceMapping]) -> Result<usize> {
        self(devices).ok_or_else(|| {
            let listed = descriptions(devices).into_iter().map(|it| format!("\n  {}", label(it)));
            error!(NoDevice, "the selector chose none of the devices:{}", String::from_iter(listed))
        })
    }
}

impl Selector for Select {
    fn select(&self, devices: &[DeviceMapping]) -> Result<usize> {
        self.choose(&descriptions(devices))
    }

    fn explain(&self, devices: &[DeviceMapping], index: usize) -> String {
        let all = descriptions(devices);
        match (all.get(index).and_then(|device| self.refusal(device, &all)), self.choose(&all)) {
            (Some(reason), _) => format!("not chosen by `{self}`: {reason}"),
            (None, Ok(chosen)) if chosen != index => format!("`{self}` prefers device {chosen}"),
            (None, _) => format!("chosen by `{self}`"),
        }
    }
}

impl Selector for &Select {
    fn select(&self, devices: &[DeviceMapping]) -> Result<usize> {
        (*self).select(devices)
    }

    fn explain(&self, devices: &[DeviceMapping], index: usize) -> String {
        (*self).explain(devices, index)
    }
}

impl Selector for &str {
    fn select(&self, devices: &[DeviceMapping]) -> Result<usize> {
        self.parse::<Select>()?.select(devices)
    }

    fn explain(&self, devices: &[DeviceMapping], index: usize) -> String {
        self.parse::<Select>()
            .map_or_else(|error| error.to_string(), |it| it.explain(devices, index))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
enum Choice {
    #[default]
    Best,
    First,
    Gpu,
    HighPerformance,
    LowPower,
    Cpu,
    Visible(Visibility),
    Index(usize),
    NthGpu(usize),
    Uuid(Uuid),
    /// Prefixes, in lower case.
    Name(Vec<String>),
}

/// Gives the reason for refusing a device.
type DeviceFilter = Arc<dyn Fn(&PhysicalDevice) -> Option<String> + Send + Sync>;

/// The built-in [`Selector`]s. None of them picks a device that is not supported.
///
/// Each parses from the text given with its constructor, in any letter case. Among equals, the
/// first in the runtime's list wins.
#[derive(Clone, Default)]
#[must_use]
pub struct Select {
    choice: Choice,
    filters: Vec<DeviceFilter>,
}

impl Select {
    fn new(choice: Choice) -> Self {
        Self { choice, filters: Vec::new() }
    }

    /// `best`, the default: discrete, then integrated, then virtual GPUs, then a CPU.
    pub fn best() -> Self {
        Self::new(Choice::Best)
    }

    /// `first`: the first in the list.
    pub fn first() -> Self {
        Self::new(Choice::First)
    }

    /// `gpu`: the best that is not a CPU.
    pub fn gpu() -> Self {
        Self::new(Choice::Gpu)
    }

    /// `high-performance`: the best that is neither integrated nor a CPU.
    pub fn high_performance() -> Self {
        Self::new(Choice::HighPerformance)
    }

    /// `low-power`: an integrated GPU if there is one, and otherwise the best.
    pub fn low_power() -> Self {
        Self::new(Choice::LowPower)
    }

    /// `cpu`: a software driver.
    pub fn cpu() -> Self {
        Self::new(Choice::Cpu)
    }

    /// `visible`: the first GPU that `CUDA_VISIBLE_DEVICES` names, or for AMD
    /// `ROCR_VISIBLE_DEVICES` and `HIP_VISIBLE_DEVICES`, as they are now. Indices count a vendor's
    /// GPUs in the order of their PCI addresses. If they name none, it is the best device that they
    /// do not hide.
    pub fn visible() -> Self {
        Self::new(Choice::Visible(Visibility::read()))
    }

    /// `2`: the device with this [index](PhysicalDevice::index).
    pub fn index(index: usize) -> Self {
        Self::new(Choice::Index(index))
    }

    /// `gpu:1`: one of the [GPUs](crate::Runtime::gpus), counted from 0 in the list's order.
    pub fn nth_gpu(n: usize) -> Self {
        Self::new(Choice::NthGpu(n))
    }

    /// `uuid:…`: the device with this UUID.
    pub fn uuid(uuid: Uuid) -> Self {
        Self::new(Choice::Uuid(uuid))
    }

    /// `name:nvidia|amd`: the best whose own, vendor's or driver's name starts with any of these.
    pub fn name(prefixes: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self::new(Choice::Name(prefixes.into_iter().map(|it| it.as_ref().to_lowercase()).collect()))
    }

    /// Keeps only the matches for which `keep` is true.
    pub fn filter(self, keep: impl Fn(&PhysicalDevice) -> bool + Send + Sync + 'static) -> Self {
        self.refusing(move |device| (!keep(device)).then(|| "a filter refuses it".to_owned()))
    }

    /// Keeps only the matches that can run a shader. If none can, the error names what each lacks.
    pub fn supporting(self, requirements: &Requirements) -> Self {
        let requirements = requirements.clone();
        self.refusing(move |device| requirements.check(device).err().map(|error| error.to_string()))
    }

    fn refusing(
        mut self,
        reason: impl Fn(&PhysicalDevice) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.filters.push(Arc::new(reason));
        self
    }

    /// All the devices that match, best first.
    pub fn matches<'a>(&self, devices: &'a [DeviceMapping]) -> Vec<&'a DeviceMapping> {
        self.ranking(&descriptions(devices)).into_iter().map(|index| &devices[index]).collect()
    }

    fn choose(&self, devices: &[&PhysicalDevice]) -> Result<usize> {
        self.ranking(devices).first().copied().ok_or_else(|| {
            let reasons = devices.iter().map(|device| {
                format!(
                    "\n  {}: {}",
                    label(device),
                    self.refusal(device, devices).unwrap_or_default()
                )
            });
            error!(NoDevice, "no device matches `{self}`:{}", String::from_iter(reasons))
        })
    }

    fn ranking(&self, devices: &[&PhysicalDevice]) -> Vec<usize> {
        let mut matches: Vec<usize> =
            (0..devices.len()).filter(|&at| self.refusal(devices[at], devices).is_none()).collect();
        matches.sort_by_key(|&at| match (&self.choice, devices[at].kind) {
            (Choice::First, _) | (Choice::LowPower, DeviceKind::Integrated) => None,
            (_, kind) => Some(kind),
        });
        if let Choice::Visible(visibility) = &self.choice {
            let place = |at: usize| visibility.place(devices[at], devices).ok().flatten();
            matches.sort_by_key(|&at| place(at).unwrap_or(usize::MAX));
        }
        matches
    }

    /// Why a device, one of `all`, does not match.
    fn refusal(&self, device: &PhysicalDevice, all: &[&PhysicalDevice]) -> Option<String> {
        (device.unsupported_reason())
            .or_else(|| self.choice.refusal(device, all))
            .or_else(|| self.filters.iter().find_map(|filter| filter(device)))
    }
}

impl Choice {
    fn refusal(&self, device: &PhysicalDevice, all: &[&PhysicalDevice]) -> Option<String> {
        let unless = |matches: bool, reason: &str| (!matches).then(|| reason.to_owned());
        match self {
            Self::Gpu | Self::HighPerformance | Self::NthGpu(_) if !device.is_gpu() => {
                Some("it is a software driver".to_owned())
            }
            Self::Best | Self::First | Self::LowPower | Self::Gpu => None,
            Self::HighPerformance => {
                unless(device.kind != DeviceKind::Integrated, "it is integrated")
            }
            Self::Cpu => unless(!device.is_gpu(), "it is a GPU"),
            Self::Visible(visibility) => visibility.place(device, all).err(),
            Self::Index(index) => unless(device.index == *index, "it has another index"),
            Self::NthGpu(n) => {
                let gpus = all.iter().filter(|other| other.is_gpu() && other.is_supported());
                let place = gpus.filter(|other| other.index < device.index).count();
                unless(place == *n, &format!("it is gpu:{place}"))
            }
            Self::Uuid(uuid) => {
                unless(device.uuid == *uuid, &format!("it is uuid:{}", device.uuid))
            }
            Self::Name(prefixes) => {
                let (vendor, driver) = (device.vendor_name(), device.driver_name());
                let names = [device.name(), vendor, driver].map(str::to_lowercase);
                let matches =
                    names.iter().any(|name| prefixes.iter().any(|it| name.starts_with(it)));
                unless(matches, &format!("its vendor is {vendor} and its driver {driver}"))
            }
        }
    }
}

fn descriptions(devices: &[DeviceMapping]) -> Vec<&PhysicalDevice> {
    devices.iter().map(DeviceMapping::physical_device).collect()
}

fn label(device: &PhysicalDevice) -> String {
    format!("{} {} [{}]", device.index, device.name, device.kind)
}

impl FromStr for Select {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let unknown = || {
            error!(
                InvalidArgument,
                "`{text}` is not a device selector; use best, first, gpu, high-performance, \
                 low-power, cpu, visible, an index, gpu:N, uuid:UUID or name:PREFIX"
            )
        };
        let lower = text.trim().to_lowercase();
        Ok(match lower.split_once(':') {
            Some(("gpu", n)) => Self::nth_gpu(n.parse().map_err(|_| unknown())?),
            Some(("uuid", uuid)) => Self::uuid(uuid.parse()?),
            Some(("name", names)) if names.split('|').all(|name| !name.trim().is_empty()) => {
                Self::name(names.split('|').map(str::trim))
            }
            Some(_) => return Err(unknown()),
            None => match lower.as_str() {
                "best" => Self::best(),
                "first" => Self::first(),
                "gpu" => Self::gpu(),
                "high-performance" => Self::high_performance(),
                "low-power" => Self::low_power(),
                "cpu" => Self::cpu(),
                "visible" => Self::visible(),
                index => Self::index(index.parse().map_err(|_| unknown())?),
            },
        })
    }
}

/// The text that it parses from, without its filters.
impl fmt::Display for Select {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.choice {
            Choice::Best => f.write_str("best"),
            Choice::First => f.write_str("first"),
            Choice::Gpu => f.write_str("gpu"),
            Choice::HighPerformance => f.write_str("high-performance"),
            Choice::LowPower => f.write_str("low-power"),
            Choice::Cpu => f.write_str("cpu"),
            Choice::Visible(_) => f.write_str("visible"),
            Choice::Index(index) => write!(f, "{index}"),
            Choice::NthGpu(n) => write!(f, "gpu:{n}"),
            Choice::Uuid(uuid) => write!(f, "uuid:{uuid}"),
            Choice::Name(prefixes) => write!(f, "name:{}", prefixes.join("|")),
        }
    }
}

impl fmt::Debug for Select {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Select")
            .field("choice", &self.choice)
            .field("filters", &self.filters.len())
            .finish()
    }
}

#[cfg(test)]
mod tests;
