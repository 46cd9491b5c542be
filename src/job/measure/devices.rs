//! The devices that a benchmark uses, and the record of where it ran.

use std::{collections::HashMap, env, sync::Arc, thread, time::SystemTime};

use vkrun::{
    Context, Feature, Result, Runtime, Select,
    bench::{Bench, Ceilings},
};

use crate::job::{
    Activity, Observer,
    error::At,
    report::{
        results::{Device, Environment, FORMAT_VERSION, Results, Row, Settings},
        units,
    },
};

/// A runtime, with a context for each device that has been used.
pub struct Devices {
    runtime: Runtime,
    pub(in crate::job) observer: Arc<dyn Observer>,
    /// One for each device, in the order of first use.
    devices: Vec<(Context, Option<Ceilings>)>,
    /// By the text that selected them.
    selected: HashMap<Option<String>, Context>,
}

impl Devices {
    pub fn new(runtime: Runtime, observer: Arc<dyn Observer>) -> Self {
        Self { runtime, observer, devices: Vec::new(), selected: HashMap::new() }
    }

    /// `bench`, set to tell the observer of each sample, and to stop when that cancels.
    pub(in crate::job) fn observed(&self, bench: Bench) -> Bench {
        let observer = self.observer.clone();
        bench.interrupt(move || {
            observer.activity(Activity::NextSample).is_err() || observer.is_cancelled()
        })
    }

    pub fn context(&mut self, selector: Option<&str>) -> Result<Context> {
        let key = selector.map(str::to_owned);
        if let Some(context) = self.selected.get(&key) {
            return Ok(context.clone());
        }
        let adapter = match selector {
            Some(text) => self.runtime.create_adapter(text.parse::<Select>().at("--device")?)?,
            None => self.runtime.default_adapter()?,
        };
        let context = Context::with_adapter(&adapter)?;
        self.observer.new_context(&context);
        let context = self.entry(&context).0.clone();
        self.selected.insert(key, context.clone());
        Ok(context)
    }

    /// Measures them if they are not cached. A result does not depend on them, so a failure is a
    /// warning.
    pub fn ceilings(&mut self, context: &Context) -> &Ceilings {
        let is_cancelled = self.observer.is_cancelled();
        self.entry(context).1.get_or_insert_with(|| {
            if is_cancelled {
                return Ceilings::cached(context.adapter()).unwrap_or_default();
            }
            Ceilings::of(context).unwrap_or_else(|error| {
                log::warn!("cannot measure the device's ceilings: {error}");
                Ceilings::default()
            })
        })
    }

    pub fn set_ceilings(&mut self, context: &Context, ceilings: Ceilings) {
        self.entry(context).1 = Some(ceilings);
    }

    fn entry(&mut self, context: &Context) -> &mut (Context, Option<Ceilings>) {
        let known = self.devices.iter().position(|(known, _)| known.adapter() == context.adapter());
        let index = known.unwrap_or_else(|| {
            self.devices.push((context.clone(), Ceilings::cached(context.adapter())));
            self.devices.len() - 1
        });
        &mut self.devices[index]
    }

    /// `command` is the front end's command line.
    pub fn results(&self, rows: Vec<Row>, settings: Settings, command: Vec<String>) -> Results {
        let devices: Vec<Device> = self.devices.iter().map(describe).collect();
        let names: Vec<&str> = devices.iter().map(|device| device.name.as_str()).collect();
        let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Results {
            format_version: FORMAT_VERSION,
            device: names.join(", "),
            environment: Environment {
                vkrun: env!("CARGO_PKG_VERSION").to_owned(),
                command,
                date: units::date(since_1970.as_secs()),
                os: env::consts::OS.to_owned(),
                arch: env::consts::ARCH.to_owned(),
                cpus: thread::available_parallelism().map_or(1, usize::from),
                validation: self.runtime.is_validating()
                    || !self.runtime.sanitizer_modes().is_empty(),
                settings,
                devices,
            },
            interrupted: self.observer.is_cancelled(),
            results: rows,
            messages: self.observer.messages(),
        }
    }
}

fn describe((context, ceilings): &(Context, Option<Ceilings>)) -> Device {
    let device = context.physical_device();
    let ceilings = ceilings.iter().flat_map(Ceilings::iter);
    Device {
        name: device.name().to_owned(),
        kind: device.kind().to_string(),
        vendor: device.vendor_name().to_owned(),
        uuid: device.uuid().to_string(),
        driver: device.driver_name().to_owned(),
        driver_version: device.driver_version().to_owned(),
        api_version: device.api_version().to_string(),
        memory_bytes: context.adapter().memory().total_bytes(),
        robust_buffer_access: Some(device.has(Feature::RobustBufferAccess)),
        ceilings: ceilings.map(|(ceiling, rate)| (ceiling.to_string(), rate)).collect(),
    }
}
