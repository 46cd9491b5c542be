//! The manual's commands and the examples' shaders.

use std::fs;

use serde_json::Value;

use crate::tool::Tool;

#[test]
fn the_manuals_commands_print_what_it_shows() {
    let (tool, manual) = (Tool::with_examples(), fs::read_to_string("docs/cli.md").unwrap());
    let examples: Vec<&str> = manual.split("```console\n$ vkrun ").skip(1).collect();
    assert!(examples.len() >= 3);
    for example in examples {
        let (line, shown) = example.split("```").next().unwrap().split_once('\n').unwrap();
        let ended = tool.call(line);
        assert_eq!(ended.stdout + &ended.stderr, shown, "{line}");
    }
    assert!(manual.contains(&fs::read_to_string("examples/job.toml").unwrap()));
}

#[test]
fn the_blur_is_the_mean_of_each_pixels_square() {
    let outputs = Tool::with_examples().outputs(
        "examples/blur.comp --spec RADIUS=3 --threads 100,75 --bind source=examples/rings.png \
         --bind blurred=zeros:u8:75x100x4 --print source --print blurred",
    );
    let at = |image: &Value, x: i32, y: i32, channel: i32| {
        image[((y.clamp(0, 74) * 100 + x.clamp(0, 99)) * 4 + channel) as usize].as_f64().unwrap()
    };
    let (source, blurred) = (&outputs["source"], &outputs["blurred"]);
    assert_ne!(source, blurred);
    for index in 0..75 * 100 * 4 {
        let (x, y, channel) = (index / 4 % 100, index / 400, index % 4);
        let square = (0..49).map(|i| at(source, x + i % 7 - 3, y + i / 7 - 3, channel));
        // A device may round to either neighbour.
        let error = at(blurred, x, y, channel) - square.sum::<f64>() / 49.0;
        assert!(error.abs() < 1.0, "channel {channel} at {x}, {y} is off by {error}");
    }
}
