//! Conway's Game of Life, computed and painted by a kernel, live in a window.
//!
//! `cargo run -p vkrun-life [GENERATIONS]`. With a number, the picture then stands still.

use std::{error::Error, sync::Arc};

use vkrun::window::{Presenter, Surface};
use vkrun::{Buffer, Context, Extent, Format, Image, Kernel, Runtime, RuntimeConfig, Shader};
use winit::application::ApplicationHandler;
use winit::dpi::PhysicalSize;
use winit::event::WindowEvent;
use winit::event_loop::{ActiveEventLoop, EventLoop};
use winit::window::{Window, WindowId};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const WIDTH: usize = 160;
const HEIGHT: usize = 120;

/// Five cells that take a thousand generations to settle.
const R_PENTOMINO: [(usize, usize); 5] = [(1, 0), (2, 0), (0, 1), (1, 1), (1, 2)];

struct Life {
    context: Context,
    kernel: Kernel,
    cells: [Buffer<u32>; 2],
    picture: Image,
    presenter: Presenter,
    window: Arc<Window>,
}

impl Life {
    fn open(event_loop: &ActiveEventLoop) -> Result<Self> {
        let size = PhysicalSize::new(4 * WIDTH as u32, 4 * HEIGHT as u32);
        let attributes = Window::default_attributes().with_title("Life").with_inner_size(size);
        let window = Arc::new(event_loop.create_window(attributes)?);

        let config = RuntimeConfig::new().on_message(|message| eprintln!("{message}"));
        let runtime = Runtime::new(config.windows(&window)?)?;
        let surface = Surface::new(&runtime, window.clone())?;
        let context = Context::with_adapter(&runtime.create_adapter(surface.selector())?)?;

        let mut first = vec![0; WIDTH * HEIGHT];
        for (x, y) in R_PENTOMINO {
            first[(HEIGHT / 2 + y) * WIDTH + WIDTH / 2 + x] = 1;
        }
        let shader = Shader::from_glsl(include_str!("life.comp"))?;
        Ok(Self {
            // SAFETY: the shader stays inside the picture, and the buffers have a cell for each
            // pixel.
            kernel: unsafe { context.kernel(&shader)? },
            cells: [context.upload(&first)?, context.zeros(first.len())?],
            picture: context.image(Format::Rgba8Unorm, Extent::d2(WIDTH as u32, HEIGHT as u32))?,
            presenter: Presenter::new(&context, surface)?,
            context,
            window,
        })
    }

    fn step(&mut self) -> vkrun::Result<()> {
        self.context
            .dispatch(&self.kernel)
            .bind("before", &self.cells[0])
            .bind("after", &self.cells[1])
            .bind("picture", &self.picture)
            .threads([WIDTH, HEIGHT])
            .run()?;
        self.cells.reverse();
        Ok(())
    }
}

struct Application {
    life: Option<Life>,
    generations_left: u64,
    outcome: Result<()>,
}

impl Application {
    fn redraw(&mut self) -> Result<()> {
        let Some(life) = &mut self.life else { return Ok(()) };
        if self.generations_left > 0 {
            self.generations_left -= 1;
            life.step()?;
            life.window.request_redraw();
        }
        life.presenter.present(&life.picture, life.window.inner_size().into())?;
        Ok(())
    }

    fn stop_on_error(&mut self, event_loop: &ActiveEventLoop, outcome: Result<()>) {
        if outcome.is_err() {
            self.outcome = outcome;
            event_loop.exit();
        }
    }
}

impl ApplicationHandler for Application {
    fn resumed(&mut self, event_loop: &ActiveEventLoop) {
        let outcome = Life::open(event_loop).map(|life| self.life = Some(life));
        self.stop_on_error(event_loop, outcome);
    }

    fn window_event(&mut self, event_loop: &ActiveEventLoop, _: WindowId, event: WindowEvent) {
        match event {
            WindowEvent::RedrawRequested => {
                let outcome = self.redraw();
                self.stop_on_error(event_loop, outcome);
            }
            WindowEvent::CloseRequested => event_loop.exit(),
            _ => {}
        }
    }

    fn suspended(&mut self, _: &ActiveEventLoop) {
        self.life = None;
    }

    fn exiting(&mut self, _: &ActiveEventLoop) {
        self.life = None;
    }
}

fn main() -> Result<()> {
    let generations_left = std::env::args().nth(1).map_or(Ok(u64::MAX), |text| text.parse())?;
    let mut application = Application { life: None, generations_left, outcome: Ok(()) };
    EventLoop::new()?.run_app(&mut application)?;
    application.outcome
}
