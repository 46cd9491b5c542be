//! Everything that a job can say. Flags and job files share this table.

/// What a key holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    One,
    List,
    /// One value for each name.
    Table,
    /// Any number of values for each name.
    MultiTable,
}

macro_rules! keys {
    (job: $($job:ident $job_name:literal $job_form:ident),*;
     dispatch: $($key:ident $name:literal $form:ident),*;) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Key {
            $($job,)*
            $($key,)*
        }

        impl Key {
            pub const OF_JOB: &[Self] = &[$(Self::$job),*];
            pub const OF_DISPATCH: &[Self] = &[$(Self::$key),*];

            /// Its name in a job file.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$job => $job_name,)*
                    $(Self::$key => $name,)*
                }
            }

            pub(super) fn form(self) -> Form {
                match self {
                    $(Self::$job => Form::$job_form,)*
                    $(Self::$key => Form::$form,)*
                }
            }
        }
    };
}

keys! {
    job:
        Rounds "rounds" One,
        Swap "swap" List,
        Seed "seed" One,
        Convert "convert" One,
        Untyped "untyped" List,
        Print "print" List,
        Rtol "rtol" One,
        Atol "atol" One,
        SaveFailed "save_failed" One,
        Variables "variables" Table,
        Buffers "buffers" Table,
        Shape "shape" Table,
        Format "format" Table,
        Save "save" MultiTable,
        Expect "expect" MultiTable;
    dispatch:
        Name "name" One,
        Shader "shader" One,
        Language "language" One,
        Dxc "dxc" One,
        Entry "entry" One,
        Include "include" List,
        Threads "threads" One,
        Groups "groups" One,
        Indirect "indirect" One,
        Repeat "repeat" One,
        Once "once" One,
        SubgroupSize "subgroup_size" One,
        FullSubgroups "full_subgroups" One,
        AllowOverlap "allow_overlap" One,
        Define "define" Table,
        Spec "spec" Table,
        Bind "bind" Table,
        Sampler "sampler" Table,
        Push "push" Table,
        Uniform "uniform" Table;
}

impl Key {
    /// Its name on the command line.
    pub fn flag(self) -> String {
        match self {
            Self::Buffers => "--buffer".to_owned(),
            Self::Variables => "--set".to_owned(),
            _ => format!("--{}", self.name().replace('_', "-")),
        }
    }

    /// Whether it is one of the ways to give a dispatch's size.
    pub fn is_size(self) -> bool {
        matches!(self, Self::Threads | Self::Groups | Self::Indirect)
    }
}
