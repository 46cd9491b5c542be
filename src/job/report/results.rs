//! The result file. Later versions may add keys; they change `format_version` only if an older
//! reader would go wrong.

use std::{collections::BTreeMap, fmt, path::Path};

use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::{Map, Value};
use vkrun::{
    Result,
    bench::{Ceiling, Ceilings, Estimate, Measurement},
};

use super::Listing;
use crate::job::{
    error::{At, invalid, require},
    files,
};

pub const FORMAT_VERSION: u64 = 1;

const MAX_FILE_MIB: u64 = 64;
/// A value takes far more memory than text, and a row more still.
const MAX_VALUES: usize = 4_000_000;
const MAX_ROWS: usize = 10_000;

/// Enough to draw a distribution, and few enough that the largest sweep can be read back.
const MAX_STORED_SAMPLES: usize = 200;

/// What one `vkrun bench` found.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Results {
    #[serde(default)]
    pub format_version: u64,
    /// The device's name, or the names of all the devices of a sweep.
    pub device: String,
    #[serde(default)]
    pub environment: Environment,
    /// Whether Ctrl-C cut it short.
    #[serde(default)]
    pub interrupted: bool,
    pub results: Vec<Row>,
    /// The validation layer's messages.
    #[serde(default)]
    pub messages: Vec<Value>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Environment {
    pub vkrun: String,
    pub command: Vec<String>,
    /// UTC, as in RFC 3339.
    pub date: String,
    pub os: String,
    pub arch: String,
    pub cpus: usize,
    pub validation: bool,
    pub settings: Settings,
    pub devices: Vec<Device>,
}

impl Environment {
    /// The switches that change a kernel's time, by name, each as `on` or `off`.
    pub fn switches(&self) -> [(&'static str, String); 2] {
        let is_robust = self.devices.iter().all(|it| it.robust_buffer_access != Some(false));
        [("validation", self.validation), ("robust buffer access", is_robust)]
            .map(|(name, is_on)| (name, if is_on { "on" } else { "off" }.to_owned()))
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Settings {
    pub cache: String,
    /// Null for the default, which depends on how long the device was idle.
    pub warm_up_s: Option<f64>,
    pub min_time_s: f64,
    pub max_time_s: f64,
    pub precision: f64,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Device {
    pub name: String,
    pub kind: String,
    pub vendor: String,
    pub uuid: String,
    pub driver: String,
    pub driver_version: String,
    pub api_version: String,
    pub memory_bytes: u64,
    /// A file that lacks it was measured with it on.
    pub robust_buffer_access: Option<bool>,
    /// GB/s for `memory`, and GFLOP/s for the others.
    pub ceilings: BTreeMap<String, f64>,
}

/// One variant, or one case of the built-in suite.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Row {
    pub name: String,
    pub params: Map<String, Value>,
    pub device: String,
    /// The machine that it ran on, if the front end can spread a sweep over several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    pub check: Check,
    /// Why it has no time.
    pub reason: Option<String>,
    pub time_ns: Option<Interval>,
    pub wall_ns: Option<Interval>,
    pub gbps: Option<f64>,
    pub gflops: Option<f64>,
    pub ceiling: Option<Share>,
    /// Whether tuning found it the fastest for its device and data.
    pub winner: bool,
    /// Whether tuning gave up on it after a few samples.
    pub dropped: bool,
    pub warnings: Vec<Warning>,
    pub kernels: Vec<KernelUsage>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub passes: Vec<Pass>,
    #[serde(flatten)]
    pub listing: Listing,
    pub batch: usize,
    pub sample_count: usize,
    /// Evenly picked from all the samples, in the order taken.
    pub samples_ns: Vec<f64>,
}

/// Which check a row's values passed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Check {
    Reference,
    Variants,
    #[default]
    None,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct Interval {
    pub median: f64,
    pub low: f64,
    pub high: f64,
}

/// The ceiling that limits a row, and the fraction of it that the row reaches.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Share {
    pub name: String,
    pub share: f64,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Warning {
    pub id: String,
    pub text: String,
}

impl Warning {
    pub fn new(id: &str, text: impl Into<String>) -> Self {
        Self { id: id.to_owned(), text: text.into() }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.id, self.text)
    }
}

/// What a kernel takes of the device, as far as the driver tells.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct KernelUsage {
    pub name: String,
    pub local_size: [u32; 3],
    pub registers: Option<u64>,
    pub shared_bytes: Option<u64>,
    /// In the driver's own unit: bytes or registers.
    pub spills: Option<u64>,
    pub statistics: BTreeMap<String, f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub isa: Option<String>,
}

/// One dispatch of a job file, over all its rounds and repeats.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Pass {
    pub name: String,
    pub dispatches: u64,
    pub time_ns: f64,
}

impl Results {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&files::read_text(path, MAX_FILE_MIB)?).at(path.display())
    }

    pub fn parse(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            #[serde(default)]
            format_version: u64,
        }
        #[derive(Deserialize)]
        struct Outline {
            results: Vec<IgnoredAny>,
        }
        let malformed = |cause| invalid!("this is not a result file of `vkrun bench`: {cause}");
        let Header { format_version } = serde_json::from_str(text).map_err(malformed)?;
        require!(
            format_version <= FORMAT_VERSION,
            "this file has format {format_version}, and this vkrun reads up to \
             {FORMAT_VERSION}; update vkrun"
        );
        let values = text.bytes().filter(|byte| matches!(byte, b',' | b'[' | b'{')).count();
        require!(values <= MAX_VALUES, "the file is above the limit of {MAX_VALUES} values");
        let rows = serde_json::from_str::<Outline>(text).map_err(malformed)?.results.len();
        require!(rows <= MAX_ROWS, "the file is above the limit of {MAX_ROWS} rows");
        let results: Self = serde_json::from_str(text).map_err(malformed)?;
        for row in &results.results {
            require!(
                row.time_ns.is_none() || row.time().is_some(),
                "the time of `{}` is not 0 < low <= median <= high",
                row.label()
            );
        }
        Ok(results)
    }
}

impl Row {
    /// Gives it its times, and its rates from the `work` that a run does under each ceiling.
    pub fn set_time(&mut self, measurement: &Measurement, work: &[(Ceiling, f64)]) {
        let time = measurement.time_ns();
        let samples = measurement.samples_ns();
        let stored = samples.iter().step_by(samples.len().div_ceil(MAX_STORED_SAMPLES));
        let warnings = measurement.warnings().iter();
        self.time_ns = Some(time.into());
        self.wall_ns = Some(measurement.wall_ns().into());
        self.dropped = measurement.was_dropped();
        self.batch = measurement.batch();
        self.sample_count = samples.len();
        self.samples_ns = stored.map(|ns| (ns * 100.0).round() / 100.0).collect();
        self.warnings.extend(warnings.map(|w| Warning::new(w.name(), w.to_string())));
        for &(ceiling, amount) in work {
            let rate = if ceiling == Ceiling::Memory { &mut self.gbps } else { &mut self.gflops };
            *rate = Some(amount / time.median());
        }
    }

    pub fn set_share(&mut self, ceilings: &Ceilings, work: &[(Ceiling, f64)]) {
        let bound = self.time_ns.and_then(|time| ceilings.share(work, time.median));
        self.ceiling = bound.map(|(ceiling, share)| Share { name: ceiling.to_string(), share });
    }

    pub fn time(&self) -> Option<Estimate> {
        self.time_ns.and_then(|time| Estimate::new(time.median, time.low, time.high))
    }

    /// As in `scale WG=64 N=1024`.
    pub fn label(&self) -> String {
        label(&self.name, &self.params)
    }
}

pub fn label(name: &str, params: &Map<String, Value>) -> String {
    if params.is_empty() { name.to_owned() } else { format!("{name} {}", params_text(params)) }
}

/// As in `WG=64 N=1024`.
pub fn params_text(params: &Map<String, Value>) -> String {
    let pairs = params.iter().map(|(name, value)| format!("{name}={}", param_text(value)));
    pairs.collect::<Vec<_>>().join(" ")
}

pub fn param_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

impl Check {
    pub fn name(self) -> &'static str {
        match self {
            Self::Reference => "reference",
            Self::Variants => "variants",
            Self::None => "none",
            Self::Failed => "failed",
        }
    }
}

impl From<Estimate> for Interval {
    fn from(estimate: Estimate) -> Self {
        Self { median: estimate.median(), low: estimate.low(), high: estimate.high() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_fixed_keys_are_needed_and_unknown_ones_are_skipped() {
        let text = r#"{"device": "a", "later": 1, "results": [{"name": "k", "params": {"N": 4},
            "check": "none", "time_ns": {"median": 2, "low": 1, "high": 3}, "later": 1}]}"#;
        let row = &Results::parse(text).unwrap().results[0];
        assert_eq!((row.label(), row.time()), ("k N=4".into(), Estimate::new(2.0, 1.0, 3.0)));
    }

    /// Whether `whole` has every key and value of `part`.
    fn holds(whole: &Value, part: &Value) -> bool {
        match (whole, part) {
            (Value::Object(whole), Value::Object(part)) => {
                part.iter().all(|(key, part)| whole.get(key).is_some_and(|it| holds(it, part)))
            }
            (Value::Array(whole), Value::Array(part)) => {
                whole.len() == part.len() && whole.iter().zip(part).all(|(a, b)| holds(a, b))
            }
            _ => whole == part,
        }
    }

    #[test]
    fn the_samples_of_format_1_are_read_whole() {
        for name in ["", "-failures", "-lines", "-isa", "-host", "-robustness"]
            .map(|it| format!("results-1{it}"))
        {
            let text = std::fs::read_to_string(format!("tests/formats/{name}.json")).unwrap();
            let written = serde_json::to_value(Results::parse(&text).unwrap()).unwrap();
            assert!(holds(&written, &text.parse().unwrap()), "{name} became {written}");
        }
    }

    #[test]
    fn the_samples_give_their_lines_passes_assembly_and_host() {
        let row = |name| {
            let path = format!("tests/formats/results-1-{name}.json");
            Results::read(Path::new(&path)).unwrap().results.remove(0)
        };
        let Row { listing, passes, .. } = row("lines");
        let line = &listing.lines[1];
        assert_eq!(line.source.as_deref(), Some("scale.comp:10"));
        assert_eq!((line.executions, line.bytes_read, line.flops), (256, 64, 16));
        assert_eq!(listing.sources["scale.comp"].lines().nth(9), Some(&*line.text));
        assert_eq!((passes[0].dispatches, passes[0].time_ns), (3, 166_489.0));
        assert!(row("isa").kernels[0].isa.as_ref().unwrap().contains("v_mul_f32"));
        assert_eq!(row("host").host.as_deref(), Some("worker-1"));
    }

    #[test]
    fn other_files_are_refused_with_the_reason() {
        let error = |text| Results::parse(text).unwrap_err().to_string();
        assert!(error("{}").contains("not a result file"));
        assert!(error(r#"{"format_version": 2, "results": 0}"#).ends_with("update vkrun"));
        let zero =
            r#"{"device": "", "results": [{"time_ns": {"median": 0, "low": 0, "high": 0}}]}"#;
        assert!(error(zero).contains("is not 0 < low"));
    }
}
