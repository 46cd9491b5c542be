//! Shows an image in a window of any `raw-window-handle` library.
//!
//! ```no_run
//! use raw_window_handle::{HasDisplayHandle, HasWindowHandle};
//! use vkrun::window::{Presenter, Surface};
//! use vkrun::{Context, Extent, Format, Runtime, RuntimeConfig};
//!
//! fn show(
//!     window: impl HasDisplayHandle + HasWindowHandle + Send + Sync + 'static,
//! ) -> vkrun::Result<()> {
//!     let runtime = Runtime::new(RuntimeConfig::new().windows(&window)?)?;
//!     let surface = Surface::new(&runtime, window)?;
//!     let ctx = Context::with_adapter(&runtime.create_adapter(surface.selector())?)?;
//!     let mut presenter = Presenter::new(&ctx, surface)?;
//!     let image = ctx.image(Format::Rgba8Unorm, Extent::d2(256, 256))?;
//!     // Dispatch kernels that write `image`, then:
//!     presenter.present(&image, [800, 600])?;
//!     Ok(())
//! }
//! ```

mod presenter;
mod surface;

pub use presenter::{Frame, Presenter};
pub use surface::Surface;
