//! The example, from outside.

use std::io::Read;
use std::process::{Command, Stdio};

use crate::screen::{Process, Rgb, Screen};

const WIDTH: usize = 160;
const HEIGHT: usize = 120;

/// The picture after some generations, worked out on the host.
fn picture(generations: usize) -> Vec<Rgb> {
    let mut cells = vec![false; WIDTH * HEIGHT];
    for (x, y) in [(81, 60), (82, 60), (80, 61), (81, 61), (81, 62)] {
        cells[y * WIDTH + x] = true;
    }
    for _ in 0..generations {
        let next = |i: usize| {
            let (x, y) = (i % WIDTH + WIDTH - 1, i / WIDTH + HEIGHT - 1);
            let is_alive = |n: &usize| cells[(y + n / 3) % HEIGHT * WIDTH + (x + n % 3) % WIDTH];
            let neighbours = (0..9).filter(|&n| n != 4).filter(is_alive).count();
            neighbours == 3 || (neighbours == 2 && cells[i])
        };
        cells = (0..cells.len()).map(next).collect();
    }
    cells.iter().map(|&alive| if alive { [255, 176, 32] } else { [16, 24, 48] }).collect()
}

#[test]
fn the_example_shows_the_right_generation_at_every_size_and_validation_is_silent() {
    let screen = Screen::start();
    let life = Command::new(env!("CARGO_BIN_EXE_life"))
        .arg("40")
        .env("DISPLAY", &screen.display)
        .env("VKRUN_VALIDATE", "core,sync")
        .stderr(Stdio::piped())
        .spawn();
    let (mut life, picture) = (Process(life.unwrap()), picture(40));
    let window = screen.find_window();
    for size in [[640, 480], [320, 600], [960, 120]] {
        window.resize(size);
        window.expect(size, &picture, WIDTH);
    }
    window.set_visible(false);
    window.resize([480, 360]);
    window.set_visible(true);
    window.expect([480, 360], &picture, WIDTH);

    window.ask_to_close();
    let mut messages = String::new();
    life.0.stderr.take().unwrap().read_to_string(&mut messages).unwrap();
    assert!(life.0.wait().unwrap().success() && messages.is_empty(), "{messages}");
}
