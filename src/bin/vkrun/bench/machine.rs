//! The devices that a benchmark uses, and the record of where it ran.

use std::{env, thread, time::SystemTime};

use vkrun::{Context, Result, Runtime, bench::Ceilings};

use super::sampling::SamplingArgs;
use crate::{
    global::Global,
    interrupt, messages,
    report::{
        results::{Device, Environment, FORMAT_VERSION, Results, Row},
        units,
    },
    setup,
};

pub struct Machine {
    runtime: Runtime,
    /// One for each device, in the order of first use.
    devices: Vec<(Context, Option<Ceilings>)>,
}

impl Machine {
    /// `--device` may hold variables, so it is applied by [`context`](Self::context). Until then
    /// it only overrides `VKRUN_DEVICE`.
    pub fn start(global: &Global) -> Result<Self> {
        let device = global.device.as_ref().map(|_| "best".to_owned());
        let runtime = setup::runtime(&Global { device, ..global.clone() })?;
        Ok(Self { runtime, devices: Vec::new() })
    }

    pub fn context(&mut self, selector: Option<&str>) -> Result<Context> {
        let adapter = match selector {
            Some(text) => self.runtime.create_adapter(setup::selector(text)?)?,
            None => self.runtime.default_adapter()?,
        };
        Ok(self.entry(&setup::context(&adapter)?).0.clone())
    }

    /// Measures them if they are not cached. A result does not depend on them, so a failure is a
    /// warning.
    pub fn ceilings(&mut self, context: &Context) -> &Ceilings {
        self.entry(context).1.get_or_insert_with(|| {
            if interrupt::is_requested() {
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

    pub fn results(&self, rows: Vec<Row>, sampling: &SamplingArgs) -> Results {
        let devices: Vec<Device> = self.devices.iter().map(describe).collect();
        let names: Vec<&str> = devices.iter().map(|device| device.name.as_str()).collect();
        let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let arguments = env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
        Results {
            format_version: FORMAT_VERSION,
            device: names.join(", "),
            environment: Environment {
                vkrun: env!("CARGO_PKG_VERSION").to_owned(),
                command: ["vkrun".to_owned()].into_iter().chain(arguments).collect(),
                date: units::date(since_1970.as_secs()),
                os: env::consts::OS.to_owned(),
                arch: env::consts::ARCH.to_owned(),
                cpus: thread::available_parallelism().map_or(1, usize::from),
                validation: self.runtime.is_validating(),
                settings: sampling.settings(),
                devices,
            },
            interrupted: interrupt::is_requested(),
            results: rows,
            messages: messages::all_as_json(),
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
        ceilings: ceilings.map(|(ceiling, rate)| (ceiling.to_string(), rate)).collect(),
    }
}
