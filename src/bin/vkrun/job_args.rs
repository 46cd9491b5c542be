//! A job from the command line.

use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
};

use clap::ValueHint;
use vkrun::Result;

use crate::{
    error::invalid,
    job::{Flags, JobSpec, Key, data::split_list},
};

/// How to compile and specialise a shader.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Shader")]
pub struct SourceArgs {
    /// The shader's language: glsl, hlsl, wgsl, slang or spvasm [default: by the file's extension]
    #[arg(long, value_name = "NAME")]
    language: Option<String>,

    /// Compile HLSL with DXC, in place of glslang
    #[arg(long)]
    dxc: bool,

    /// Give a variable a value. Any other argument can use it, as {NAME} or in arithmetic
    #[arg(long, value_name = "NAME=VALUE")]
    set: Vec<String>,

    /// Define a macro
    #[arg(short = 'D', long, value_name = "NAME[=VALUE]")]
    define: Vec<String>,

    /// Search this folder for included files
    #[arg(short = 'I', long, value_name = "FOLDER", value_hint = ValueHint::DirPath)]
    include: Vec<String>,

    /// The entry point, where there are several or the source is HLSL
    #[arg(long, value_name = "NAME")]
    pub entry: Option<String>,

    /// Set a specialisation constant or a WGSL override, by name or id
    #[arg(long, value_name = "NAME=VALUE")]
    spec: Vec<String>,
}

/// A shader with its arguments, or a job file with changes to it.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct JobArgs {
    /// A shader (GLSL, HLSL, WGSL, Slang, SPIR-V or its assembly), or a job file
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
    /// Bind data, a named buffer or a part of one to a binding: NAME, BINDING, SET.BINDING or NAME[I]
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

    /// Run the whole list of dispatches this many times; {round} counts from 0
    #[arg(long, value_name = "N")]
    rounds: Option<String>,

    /// Exchange the data of two names after each round
    #[arg(long, value_name = "A,B")]
    swap: Vec<String>,

    /// Require subgroups of this size
    #[arg(long, value_name = "N")]
    subgroup_size: Option<String>,

    /// Require every subgroup to be full
    #[arg(long)]
    full_subgroups: bool,

    /// Let a binding that is written overlap another in part
    #[arg(long)]
    allow_overlap: bool,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Outputs")]
struct OutputArgs {
    /// Save a buffer or image, if the run succeeds
    #[arg(long, value_name = "NAME=FILE")]
    save: Vec<String>,

    /// Save even if a check fails
    #[arg(long)]
    save_failed: bool,

    /// Print these buffers or images, or parts of them, as in x[0:8] or p.mass
    #[arg(long, value_name = "NAME")]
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
            (Key::Language, self.language.as_slice()),
            (Key::Dxc, switch(self.dxc)),
            (Key::Variables, &self.set),
            (Key::Define, &self.define),
            (Key::Include, &self.include),
            (Key::Entry, self.entry.as_slice()),
            (Key::Spec, &self.spec),
        ]
    }

    /// A job of the shader in this file alone.
    pub fn job(&self, path: &Path) -> Result<JobSpec> {
        parse(self.flags())?.shader_job(path)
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
        let prints = split_names(&outputs.print);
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
            (Key::Rounds, dispatch.rounds.as_slice()),
            (Key::Swap, &dispatch.swap),
            (Key::SubgroupSize, dispatch.subgroup_size.as_slice()),
            (Key::FullSubgroups, switch(dispatch.full_subgroups)),
            (Key::AllowOverlap, switch(dispatch.allow_overlap)),
            (Key::Save, &outputs.save),
            (Key::Print, &prints),
            (Key::SaveFailed, switch(outputs.save_failed)),
            (Key::Expect, &outputs.expect),
            (Key::Rtol, outputs.rtol.as_slice()),
            (Key::Atol, outputs.atol.as_slice()),
        ]);
        parse(flags)
    }
}

/// The arguments of a flag that takes none.
fn switch(is_on: bool) -> &'static [String] {
    static ON: LazyLock<[String; 1]> = LazyLock::new(|| ["true".to_owned()]);
    &ON[..usize::from(is_on)]
}

/// The names in the arguments of a flag such as `--print x[0,1],y`.
pub fn split_names(lists: &[String]) -> Vec<String> {
    lists.iter().flat_map(|list| split_list(list)).map(String::from).collect()
}

fn parse(flags: Arguments<'_>) -> Result<Flags> {
    Flags::new(flags.into_iter().flat_map(|(key, texts)| texts.iter().map(move |t| (key, &**t))))
}
