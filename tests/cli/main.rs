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
mod formats;
mod info;
mod inspect;
mod jobs;
mod languages;
mod layouts;
mod limits;
mod lines;
mod manual;
mod parts;
mod rounds;
mod run;
mod structs;
#[path = "../support/mod.rs"]
mod support;
mod templates;
mod text_data;
mod tool;
mod variables;
mod watch;
