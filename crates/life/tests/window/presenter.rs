//! Presenting, with the window system's faults forced through the seam.

use ash::vk;
use vkrun::window::{Frame, Presenter, Surface};
use vkrun::{Context, ErrorKind, Extent, Format, Image, Result};

use crate::screen::{Rgb, Screen, Window};
use crate::support::{self, assert_error, seam::Gpu, seam::Seam};

const SIZE: [u32; 2] = [64, 48];

struct Scene {
    window: Window,
    context: Context,
    presenter: Presenter,
    image: Image,
    frame: u8,
}

impl Scene {
    /// Paints the image anew, and returns its pixels.
    fn paint(&mut self) -> Result<Vec<Rgb>> {
        self.frame += 1;
        let pixels: Vec<Rgb> = (0..4).map(|i| [60 * i, 200 - 50 * i, 10 * self.frame]).collect();
        self.image
            .write(&pixels.iter().flat_map(|&[r, g, b]| [r, g, b, 255]).collect::<Vec<_>>())?;
        Ok(pixels)
    }

    /// One call must be enough to bring a new picture to the screen.
    fn show(&mut self, size: [u32; 2]) -> Result<()> {
        let pixels = self.paint()?;
        assert_eq!(self.presenter.present(&self.image, size)?, Frame::Shown);
        // This must not reach the screen.
        self.image.write(&[0u8; 16])?;
        self.context.flush()?;
        self.window.expect(size, &pixels, 2);
        Ok(())
    }
}

fn with_scene(test: impl FnOnce(&mut Scene, &Seam) -> Result<()>) {
    let (window, seam) = (Screen::start().open_window(SIZE), Seam::new());
    support::with_runtime_on(&seam, support::config().windows(&window).unwrap(), |runtime| {
        let surface = Surface::new(runtime, window.clone())?;
        let context = Context::with_adapter(&runtime.create_adapter(surface.selector())?)?;
        let image = context.image(Format::Rgba8Unorm, Extent::d2(2, 2))?;
        let presenter = Presenter::new(&context, surface)?;
        let mut scene = Scene { window: window.clone(), context, presenter, image, frame: 0 };
        scene.show(SIZE)?;
        test(&mut scene, &seam)
    });
}

#[test]
fn a_swapchain_is_kept_until_the_size_or_the_mode_changes() {
    with_scene(|scene, seam| {
        (0..8).try_for_each(|_| scene.show(SIZE))?;
        assert_eq!(seam.count("vkCreateSwapchainKHR"), 1);
        scene.window.resize([200, 20]);
        scene.show([200, 20])?;
        scene.presenter.set_vsync(false);
        scene.show([200, 20])?;
        assert_eq!(seam.count("vkCreateSwapchainKHR"), 3);
        Ok(())
    });
}

#[test]
fn a_minimised_window_drops_frames_and_comes_back() {
    with_scene(|scene, seam| {
        scene.window.set_visible(false);
        assert_eq!(scene.presenter.present(&scene.image, [0, 0])?, Frame::Dropped);
        seam.fail("vkAcquireNextImageKHR", 0, vk::Result::TIMEOUT);
        assert_eq!(scene.presenter.present(&scene.image, SIZE)?, Frame::Dropped);
        scene.window.set_visible(true);
        scene.show(SIZE)
    });
}

#[test]
fn an_out_of_date_swapchain_is_replaced_within_the_call() {
    with_scene(|scene, seam| {
        for function in ["vkAcquireNextImageKHR", "vkQueuePresentKHR"] {
            seam.fail(function, 0, vk::Result::ERROR_OUT_OF_DATE_KHR);
            scene.show(SIZE)?;
        }
        assert_eq!((seam.injected(), seam.count("vkCreateSwapchainKHR")), (2, 3));
        seam.fail_always("vkAcquireNextImageKHR", vk::Result::ERROR_OUT_OF_DATE_KHR);
        assert_eq!(scene.presenter.present(&scene.image, SIZE)?, Frame::Dropped);
        seam.heal();
        scene.show(SIZE)
    });
}

#[test]
fn a_frame_that_fails_is_an_error_and_the_next_one_is_shown() {
    with_scene(|scene, seam| {
        for function in ["vkCreateSwapchainKHR", "vkCreateFence", "vkQueueSubmit"] {
            seam.fail("vkAcquireNextImageKHR", 0, vk::Result::ERROR_OUT_OF_DATE_KHR);
            seam.fail(function, 0, vk::Result::ERROR_OUT_OF_DEVICE_MEMORY);
            let outcome = scene.presenter.present(&scene.image, SIZE);
            assert_error(outcome, ErrorKind::OutOfMemory, &[function]);
            scene.show(SIZE)?;
        }
        Ok(())
    });
}

#[test]
fn srgb_and_float_images_keep_their_values() {
    with_scene(|scene, _| {
        scene.image = scene.context.image(Format::Rgba8Srgb, Extent::d2(2, 2))?;
        scene.show(SIZE)?;
        let floats = scene.context.image(Format::Rgba32Float, Extent::d2(1, 1))?;
        floats.write(&[0.2f32, 0.4, 1.0, 1.0])?;
        assert_eq!(scene.presenter.present(&floats, SIZE)?, Frame::Shown);
        drop(floats);
        scene.window.expect(SIZE, &[[51, 102, 255]], 1);
        Ok(())
    });
}

#[test]
fn an_image_that_cannot_be_shown_is_refused() {
    with_scene(|scene, _| {
        let other = Context::with_adapter(scene.context.adapter())?;
        let (flat, colour) = (Extent::d2(2, 2), Format::Rgba8Unorm);
        for (context, format, extent, kind, word) in [
            (&other, colour, flat, ErrorKind::InvalidArgument, "another context"),
            (&scene.context, colour, Extent::d3(2, 2, 2), ErrorKind::InvalidArgument, "2-D"),
            (&scene.context, Format::R32Uint, flat, ErrorKind::Unsupported, "cannot show"),
        ] {
            let image = context.image(format, extent)?;
            assert_error(scene.presenter.present(&image, SIZE), kind, &[word]);
        }
        Ok(())
    });
}

#[test]
fn a_runtime_that_asked_for_no_window_has_no_surface_extension() {
    let (window, seam) = (Screen::start().open_window(SIZE), Seam::new());
    seam.record();
    support::with_runtime_on(&seam, support::config(), |runtime| {
        support::context(runtime)?.zeros::<u8>(1)?.to_vec()?;
        let surface = Surface::new(runtime, window.clone());
        assert_error(surface, ErrorKind::InvalidArgument, &["RuntimeConfig::windows"]);
        Ok(())
    });
    let calls = format!("{:?}", seam.calls()).to_lowercase();
    assert!(calls.contains("vk_ext_debug_utils"), "the record names extensions");
    assert!(!calls.contains("surface") && !calls.contains("swapchain"));
}

#[test]
fn a_device_without_swapchains_is_not_selected() {
    let window = Screen::start().open_window(SIZE);
    let seam = Seam::new().gpu(Gpu::real().hide(ash::khr::swapchain::NAME));
    support::with_runtime_on(&seam, support::config().windows(&window).unwrap(), |runtime| {
        let (surface, context) =
            (Surface::new(runtime, window.clone())?, support::context(runtime)?);
        assert!(!surface.supports(context.physical_device()));
        assert_error(runtime.select(surface.selector()), ErrorKind::NoDevice, &[]);
        assert_error(Presenter::new(&context, surface), ErrorKind::Unsupported, &["selector"]);
        Ok(())
    });
}

#[test]
fn a_frame_is_presented_only_once_the_signals_that_it_depends_on_have_come() {
    with_scene(|scene, seam| {
        let mut waits_before_presenting =
            |prepare: &dyn Fn(&Context) -> Result<()>| -> Result<bool> {
                prepare(&scene.context)?;
                seam.record();
                scene.presenter.present(&scene.image, SIZE)?;
                let mut calls: Vec<_> = seam.calls().iter().map(|call| call.name).collect();
                calls.retain(|&name| name != "vkSignalSemaphore");
                Ok(calls.ends_with(&["vkWaitForFences", "vkQueuePresentKHR"]))
            };
        support::with_context(|far| {
            let copy = |near: &Context| near.zeros(1)?.copy_from(&far.upload(&[1u32])?);
            assert!(waits_before_presenting(&copy)?);
            assert!(!waits_before_presenting(&|_| Ok(()))?);
            Ok(())
        });
        Ok(())
    });
}

#[test]
fn a_swapchain_is_destroyed_only_after_a_wait_that_worked() {
    with_scene(|scene, seam| {
        seam.fail_times("vkQueueWaitIdle", 0, 2, vk::Result::ERROR_OUT_OF_HOST_MEMORY);
        scene.presenter.set_vsync(false);
        scene.show(SIZE)?;
        assert_eq!(["vkQueueWaitIdle", "vkDestroySwapchainKHR"].map(|it| seam.count(it)), [3, 1]);
        Ok(())
    });
}
