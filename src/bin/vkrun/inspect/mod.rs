//! `vkrun inspect`: a shader's interface, a job for it, or its assembly. Only the last needs a device.

mod interface;
mod overrides;

use std::path::{Path, PathBuf};

use clap::ValueHint;
use serde_json::{Value, json};
use vkrun::{EntryPoint, Result, Shader};

use self::interface::Interface;
use crate::{
    error::{Status, invalid, require},
    files::{self, has_extension},
    global::Global,
    insight::warn_of_no_assembly,
    job::{Constants, JobSpec},
    job_args::SourceArgs,
    output, setup,
};

const EXAMPLES: &str = "\
Examples:
  vkrun inspect blur.comp -D RADIUS=3
  vkrun inspect kernels.spv --entry reduce --spec 0=256 --json
  vkrun inspect step.wgsl --job step.toml";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// GLSL, HLSL, WGSL, Slang, SPIR-V or its assembly
    #[arg(value_hint = ValueHint::FilePath, required_unless_present = "job")]
    shader: Option<PathBuf>,

    /// Print a job file to start from, with every binding and constant; or write it to a new file
    #[arg(long, value_name = "JOB.toml", conflicts_with = "isa")]
    job: Option<Option<PathBuf>>,

    /// Also print the driver's own assembly, where it gives one; this needs a device
    #[arg(long)]
    isa: bool,

    #[command(flatten)]
    source: SourceArgs,
}

impl Args {
    pub fn run(mut self, global: &Global) -> Result<Status> {
        // In `--job SHADER`, the flag takes the shader for its own argument.
        let path = self.shader.take().or_else(|| self.job.as_mut()?.take());
        let mut spec = self.source.job(&path.ok_or_else(|| invalid!("name a shader"))?)?;
        let overrides = spec.overrides();
        for declared in overrides.iter().filter(|it| it.is_required || self.job.is_some()) {
            if spec.complete_override(declared) && self.job.is_none() {
                log::warn!("override `{}` has no default, and is taken to be 1", declared.name);
            }
        }
        let (shader, constants) = spec.compile(&setup::compiler())?;
        let chosen = self.source.entry.as_deref();
        if let Some(destination) = &self.job {
            let job = spec.completed(shader.entry_point(chosen)?, &constants)?;
            return write_job(&job, destination.as_deref(), global).map(|()| Status::Success);
        }
        let entries = match chosen {
            Some(_) => std::slice::from_ref(shader.entry_point(chosen)?),
            None => shader.entry_points(),
        };
        let interfaces = entries.iter().map(|entry| Interface::new(&shader, entry, &constants));
        let interfaces = interfaces.collect::<Result<Vec<_>>>()?;
        let isa = if self.isa {
            assemble(&shader, entries, &constants, global)?
        } else {
            vec![None; entries.len()]
        };
        if global.json {
            let entry = |(interface, isa): (&Interface, Option<String>)| {
                let mut entry = interface.to_json();
                isa.into_iter().for_each(|text| entry["isa"] = text.into());
                entry
            };
            output::print_json(&json!({
                "shader": shader.name(),
                "spirv_version": shader.version().to_string(),
                "entry_points": Value::from_iter(interfaces.iter().zip(isa).map(entry)),
                "overrides": overrides::to_json(&overrides),
            }))?;
        } else {
            output::print(format_args!("{}: SPIR-V {}", shader.name(), shader.version()))?;
            if !overrides.is_empty() {
                output::print(overrides::to_text(&overrides))?;
            }
            for (interface, isa) in interfaces.iter().zip(isa) {
                output::print(interface.to_text())?;
                isa.iter()
                    .try_for_each(|text| output::print(format_args!("\nassembly\n{text}")))?;
            }
        }
        Ok(Status::Success)
    }
}

fn write_job(job: &JobSpec, destination: Option<&Path>, global: &Global) -> Result<()> {
    let text = job.to_toml(destination.and_then(Path::parent).unwrap_or(Path::new("")))?;
    if let Some(path) = destination {
        require!(has_extension(path, "toml"), "the name after --job must end in .toml");
        require!(
            !path.exists(),
            "`{}` exists already; remove it, or name another file",
            path.display()
        );
        files::write(path, &text)?;
    }
    match destination {
        _ if global.json => output::print_json(&json!({ "job": text })),
        Some(path) => output::print(format_args!("wrote {}", path.display())),
        None => output::print(text.trim_end()),
    }
}

/// The driver's assembly for each entry point.
fn assemble(
    shader: &Shader,
    entries: &[EntryPoint],
    constants: &Constants,
    global: &Global,
) -> Result<Vec<Option<String>>> {
    setup::check_spirv(shader)?;
    let adapter = setup::runtime(global)?.default_adapter()?;
    let assemble = |entry: &EntryPoint| {
        let mut builder = adapter.kernel(shader).entry_point(entry.name()).isa(true);
        for (name, value) in constants {
            builder = builder.spec(name, *value);
        }
        for binding in entry.bindings().iter().filter(|it| it.count().is_none()) {
            builder = builder.array_len((binding.set(), binding.binding()), 1);
        }
        // SAFETY: the kernel is never dispatched, and the user answers for the shader's validity.
        Ok(unsafe { builder.build() }?.isa())
    };
    let all = entries.iter().map(assemble).collect::<Result<Vec<_>>>()?;
    if all.contains(&None) {
        warn_of_no_assembly(adapter.physical_device().name());
    }
    Ok(all)
}
