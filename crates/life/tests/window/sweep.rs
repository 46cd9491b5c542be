//! Fails every fallible Vulkan call of presenting in turn.

use vkrun::window::{Frame, Presenter, Surface};
use vkrun::{Context, ErrorKind, Extent, Format, Result, Runtime};

use crate::screen::{Screen, Window};
use crate::support::sweep::{LOST, Trial, sweep};
use crate::support::{self, assert_error};

const SIZE: [u32; 2] = [16, 16];

fn workload(trial: &mut Trial, window: &Window) -> Result<()> {
    trial.begin("start-up");
    let runtime = Runtime::new(trial.config().windows(window)?)?;
    let context = support::context(&runtime)?;
    // With the window's size and format, a software driver compiles no shader for the blit.
    let image = context.image(Format::Bgra8Unorm, Extent::d2(SIZE[0], SIZE[1]))?;
    context.wait()?;

    trial.begin("presenting");
    let mut presenter = open(&runtime, &context, window).or_else(|error| {
        trial.explain(&error);
        open(&runtime, &context, window)
    })?;
    // The second frame waits for the first.
    if let Err(error) = (0..2).try_for_each(|_| presenter.present(&image, SIZE).map(drop)) {
        let is_lost = trial.explain(&error).error == LOST;
        match presenter.present(&image, SIZE) {
            next if is_lost => assert_error(next, ErrorKind::DeviceLost, &[]),
            next => assert_eq!(next?, Frame::Shown),
        }
    }
    // The blit may still be reading it.
    drop(image);
    Ok(())
}

fn open(runtime: &Runtime, context: &Context, window: &Window) -> Result<Presenter> {
    Presenter::new(context, Surface::new(runtime, window.clone())?)
}

#[test]
fn every_fault_in_presenting_is_survived() {
    let window = Screen::start().open_window(SIZE);
    sweep("presenting", move |trial| workload(trial, &window).unwrap());
}
