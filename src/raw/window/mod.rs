//! Surfaces and swapchains.

mod blitter;
mod fence;
mod surface;
mod swapchain;

pub(crate) use blitter::{Blitter, can_blit};
pub(crate) use surface::{Surface, instance_extensions};
pub(crate) use swapchain::{Swapchain, SwapchainConfig};
