//! Keeps a swapchain in step with its window.

use std::{fmt, time::Duration};

use super::Surface;
use crate::{
    context::{Context, Image},
    device::{Extent, Format},
    error::{Result, ensure},
    raw::fork::{self, ProcessLocal},
    raw::window::{Blitter, Swapchain, SwapchainConfig, can_blit},
};

/// Some compositors give a hidden window no images, for as long as it is hidden.
const ACQUIRE_TIMEOUT: Duration = Duration::from_millis(250);

/// What became of a frame that was given to [`Presenter::present`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Frame {
    /// It is on its way to the window.
    Shown,
    /// The window is minimised, hidden or in the middle of a change. Just present the next one.
    Dropped,
}

/// Shows a context's images in a window.
pub struct Presenter {
    blitter: ProcessLocal<Blitter>,
    swapchain: ProcessLocal<Option<Swapchain>>,
    vsync: bool,
    surface: Surface,
    context: Context,
}

impl Presenter {
    /// The context's device must be able to present there: see [`Surface::selector`].
    pub fn new(context: &Context, surface: Surface) -> Result<Self> {
        fork::check()?;
        ensure!(!context.is_capturing(), InvalidArgument, "a capture cannot present");
        let device = context.physical_device();
        ensure!(
            surface.takes(&context.adapter().device().physical(), device)?,
            Unsupported,
            "this adapter of {} cannot present to the window; make one on the surface's runtime \
             with `Surface::selector`",
            device.name()
        );
        let blitter = ProcessLocal::new(Blitter::new(context.queue())?);
        let swapchain = ProcessLocal::new(None);
        Ok(Self { blitter, swapchain, vsync: true, surface, context: context.clone() })
    }

    /// Whether [`present`](Self::present) keeps to the display's rate, as it does by default.
    pub fn set_vsync(&mut self, vsync: bool) {
        self.vsync = vsync;
    }

    /// Shows `image` once the work queued so far is done, stretched over the window without
    /// smoothing. Later work may write the image at once.
    ///
    /// `window_size` is the window's inner size in pixels. The image must be 2-D, with a float or
    /// normalised format. Its values are taken to be sRGB-encoded already.
    pub fn present(&mut self, image: &Image, window_size: [u32; 2]) -> Result<Frame> {
        self.check(image)?;
        self.context.flush()?;
        if window_size.contains(&0) {
            return Ok(Frame::Dropped);
        }
        let srgb = matches!(image.format(), Format::Rgba8Srgb | Format::Bgra8Srgb);
        let config = SwapchainConfig { size: window_size, srgb, vsync: self.vsync };
        let mut shown = self.try_present(image, config)?;
        if !shown && self.swapchain.as_ref().is_some_and(|swapchain| !swapchain.suits(config)) {
            shown = self.try_present(image, config)?;
        }
        self.context.adapter().deliver_messages()?;
        Ok(if shown { Frame::Shown } else { Frame::Dropped })
    }

    fn check(&self, image: &Image) -> Result<()> {
        let (format, extent) = (image.format(), image.extent());
        ensure!(
            image.context() == self.context,
            InvalidArgument,
            "the image belongs to another context than the presenter"
        );
        ensure!(
            extent == Extent::d2(extent.width(), extent.height()),
            InvalidArgument,
            "a window shows a 2-D image without layers, and this one is {extent}"
        );
        ensure!(
            format.scalar_type().is_float() && can_blit(self.context.adapter().device(), format),
            Unsupported,
            "a window cannot show {format}; use {}",
            Format::Rgba8Unorm
        );
        Ok(())
    }

    /// After an error the swapchain is dropped, along with any image that was acquired from it.
    fn try_present(&mut self, image: &Image, config: SwapchainConfig) -> Result<bool> {
        let swapchain = match self.swapchain.take() {
            Some(swapchain) if swapchain.suits(config) => Some(swapchain),
            old => Swapchain::new(self.context.queue(), &self.surface.raw, config, old)?,
        };
        let Some(mut swapchain) = swapchain else { return Ok(false) };
        let mut shown = false;
        if let Some(target) = swapchain.acquire(ACQUIRE_TIMEOUT)? {
            // SAFETY: `new` has checked the queue, and `check` the image.
            unsafe {
                self.blitter.blit(image.resource()?, &target)?;
                shown = swapchain.present(target)?;
            }
        }
        *self.swapchain = Some(swapchain);
        Ok(shown)
    }
}

impl fmt::Debug for Presenter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Presenter").field("vsync", &self.vsync).finish_non_exhaustive()
    }
}
