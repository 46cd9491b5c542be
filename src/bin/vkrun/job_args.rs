//! A job from the command line.

use std::path::{Path, PathBuf};

use clap::ValueHint;
use vkrun::{Result, Shader};

use crate::{
    error::invalid,
    job::{Constants, Flags, JobSpec, Key},
    setup,
};

/// How to compile and specialise a shader.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Shader")]
pub struct SourceArgs {
    /// Define a macro
    #[arg(short = 'D', long, value_name = "NAME[=VALUE]")]
    define: Vec<String>,

    /// Search this folder for included files
    #[arg(short = 'I', long, value_name = "FOLDER", value_hint = ValueHint::DirPath)]
    include: Vec<String>,

    /// The entry point, where there are several or the source is HLSL
    #[arg(long, value_name = "NAME")]
    pub entry: Option<String>,

    /// Set a specialisation constant, by name or id
    #[arg(long, value_name = "NAME=VALUE")]
    spec: Vec<String>,
}

/// A shader with its arguments, or a job file with changes to it.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct JobArgs {
    /// A shader (GLSL, HLSL, SPIR-V or its assembly), or a job file
    #[arg(value_name = "SHADER|JOB.toml", value_hint = ValueHint::FilePath)]
    pub target: Option<PathBuf>,

    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    inputs: InputArgs,
    #[command(flatten)]
    dispatch: DispatchArgs,
    #[command(flatten)]
    outputs: OutputArgs,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Inputs")]
struct InputArgs {
    /// Bind data, or the buffer of that name, to a binding: NAME, BINDING, SET.BINDING or NAME[I]
    #[arg(long, value_name = "BINDING=DATA")]
    bind: Vec<String>,

    /// Name a buffer, for use in --bind, --indirect or a pointer
    #[arg(long, value_name = "NAME=DATA")]
    buffer: Vec<String>,

    /// Set a push constant: a number, numbers with commas, or data for a pointer
    #[arg(long, value_name = "NAME=VALUE")]
    push: Vec<String>,

    /// Set a member of a uniform block
    #[arg(long, value_name = "[BLOCK.]NAME=VALUE")]
    uniform: Vec<String>,

    /// Configure a sampler, as in linear,repeat [default: nearest,clamp-to-edge]
    #[arg(long, value_name = "BINDING=OPTIONS")]
    sampler: Vec<String>,

    /// The format of an image or texel buffer whose shader declares none [default: the data's]
    #[arg(long, value_name = "NAME=FORMAT")]
    format: Vec<String>,

    /// Give data another shape, as in 480x640x4
    #[arg(long, value_name = "NAME=SHAPE")]
    shape: Vec<String>,

    /// Convert data to the type and layout of its binding, or of the file that it is saved in
    #[arg(long)]
    convert: bool,

    /// Pass this data's bytes as they are, whatever type the shader declares
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    untyped: Vec<String>,

    /// The seed of random data [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<String>,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Dispatch")]
struct DispatchArgs {
    /// Run at least this many invocations, in whole workgroups
    #[arg(long, value_name = "X[,Y,Z]")]
    threads: Option<String>,

    /// Run this many workgroups
    #[arg(long, value_name = "X[,Y,Z]")]
    groups: Option<String>,

    /// Take the number of workgroups from three u32 values on the device
    #[arg(long, value_name = "DATA")]
    indirect: Option<String>,

    /// Dispatch this many times in a row
    #[arg(long, value_name = "N")]
    repeat: Option<String>,

    /// Require subgroups of this size
    #[arg(long, value_name = "N")]
    subgroup_size: Option<String>,

    /// Require every subgroup to be full
    #[arg(long)]
    full_subgroups: bool,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Outputs")]
struct OutputArgs {
    /// Save a buffer or image, if the run succeeds
    #[arg(long, value_name = "NAME=FILE")]
    save: Vec<String>,

    /// Print these buffers or images
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    print: Vec<String>,

    /// Fail unless a buffer or image ends up with these values
    #[arg(long, value_name = "NAME=DATA")]
    expect: Vec<String>,

    /// The relative tolerance of --expect, for floats [default: 1e-5]
    #[arg(long, value_name = "R", allow_hyphen_values = true)]
    rtol: Option<String>,

    /// The absolute tolerance of --expect [default: 1e-8]
    #[arg(long, value_name = "A", allow_hyphen_values = true)]
    atol: Option<String>,
}

/// Each key, with the arguments of its flag.
type Arguments<'a> = Vec<(Key, &'a [String])>;

impl SourceArgs {
    fn flags(&self) -> Arguments<'_> {
        vec![
            (Key::Define, &self.define),
            (Key::Include, &self.include),
            (Key::Entry, self.entry.as_slice()),
            (Key::Spec, &self.spec),
        ]
    }

    /// The shader in this file, and the specialisation constants that the flags set.
    pub fn compile(&self, path: &Path) -> Result<(Shader, Constants)> {
        parse(self.flags())?.compile(path, &setup::compiler())
    }
}

impl JobArgs {
    /// The job that the command line describes.
    pub fn spec(&self) -> Result<JobSpec> {
        self.spec_for(
            self.target.as_deref().ok_or_else(|| invalid!("name a shader or a job file"))?,
        )
    }

    /// The job that the flags describe, for this shader or job file.
    pub fn spec_for(&self, target: &Path) -> Result<JobSpec> {
        self.flags()?.job(target)
    }

    pub fn has_save(&self) -> bool {
        !self.outputs.save.is_empty()
    }

    /// Whether no flag is given.
    pub fn is_empty(&self) -> bool {
        self.flags().is_ok_and(|flags| flags.is_empty())
    }

    fn flags(&self) -> Result<Flags> {
        let Self { source, inputs, dispatch, outputs, .. } = self;
        let on = ["true".to_owned()];
        let switch = |is_on: bool| &on[..usize::from(is_on)];
        let mut flags = source.flags();
        flags.extend::<Arguments<'_>>(vec![
            (Key::Bind, &inputs.bind),
            (Key::Buffers, &inputs.buffer),
            (Key::Push, &inputs.push),
            (Key::Uniform, &inputs.uniform),
            (Key::Sampler, &inputs.sampler),
            (Key::Format, &inputs.format),
            (Key::Shape, &inputs.shape),
            (Key::Convert, switch(inputs.convert)),
            (Key::Untyped, &inputs.untyped),
            (Key::Seed, inputs.seed.as_slice()),
            (Key::Threads, dispatch.threads.as_slice()),
            (Key::Groups, dispatch.groups.as_slice()),
            (Key::Indirect, dispatch.indirect.as_slice()),
            (Key::Repeat, dispatch.repeat.as_slice()),
            (Key::SubgroupSize, dispatch.subgroup_size.as_slice()),
            (Key::FullSubgroups, switch(dispatch.full_subgroups)),
            (Key::Save, &outputs.save),
            (Key::Print, &outputs.print),
            (Key::Expect, &outputs.expect),
            (Key::Rtol, outputs.rtol.as_slice()),
            (Key::Atol, outputs.atol.as_slice()),
        ]);
        parse(flags)
    }
}

fn parse(flags: Arguments<'_>) -> Result<Flags> {
    Flags::new(flags.into_iter().flat_map(|(key, texts)| texts.iter().map(move |t| (key, &**t))))
}
