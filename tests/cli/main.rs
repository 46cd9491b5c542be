//! The `vkrun` command, run as its users run it.

#![cfg(feature = "cli")]

mod amber;
mod archives;
mod bench;
mod bindings;
mod compare;
mod crashes;
mod data_files;
mod debugging;
mod endings;
mod info;
mod inspect;
mod jobs;
mod layouts;
mod limits;
mod manual;
mod run;
#[path = "../support/mod.rs"]
mod support;
mod tool;
