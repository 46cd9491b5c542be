//! The library on a device. Every test runs under validation, and fails on any message.

#[path = "../support/mod.rs"]
mod support;

mod bench;
mod debugging;
mod dispatch;
mod formats;
mod global;
mod graphs;
mod identity;
mod images;
mod interop;
mod kernels;
mod matrices;
mod reliability;
mod shaders;
mod transfers;
