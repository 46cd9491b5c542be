//! Blurs a PNG file through two storage images.
//!
//! ```sh
//! cd examples && cargo run --example 03_blur -- rings.png ../target/blurred.png
//! ```

use std::{env, error::Error, fs::File, io::BufReader};

use png::{ColorType, Decoder, Encoder, Transformations};
use vkrun::{Context, Extent, Format, Shader};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

struct Picture {
    width: u32,
    height: u32,
    /// Red, green, blue and alpha, row by row.
    pixels: Vec<[u8; 4]>,
}

fn main() -> Result<()> {
    let paths: Vec<String> = env::args().skip(1).collect();
    let [input, output] = &paths[..] else { return Err("usage: 03_blur IN.png OUT.png".into()) };
    write_png(output, &blur(&read_png(input)?, 3)?)
}

fn blur(picture: &Picture, radius: i32) -> vkrun::Result<Picture> {
    let Picture { width, height, .. } = *picture;
    let ctx = Context::new()?;
    let source = ctx.image(Format::Rgba8Unorm, Extent::d2(width, height))?;
    let blurred = ctx.image(Format::Rgba8Unorm, source.extent())?;
    source.write(&picture.pixels)?;

    let shader = Shader::from_file("blur.comp")?;
    // SAFETY: the shader clamps where it reads, and writes only inside `blurred`.
    let kernel = unsafe { ctx.adapter().kernel(&shader).spec("RADIUS", radius).build()? };
    ctx.dispatch(&kernel)
        .bind("source", &source)
        .bind("blurred", &blurred)
        .threads([width, height])
        .run()?;
    Ok(Picture { width, height, pixels: blurred.to_vec()? })
}

fn read_png(path: &str) -> Result<Picture> {
    let mut decoder = Decoder::new(BufReader::new(File::open(path)?));
    decoder.set_transformations(Transformations::ALPHA | Transformations::STRIP_16);
    let mut reader = decoder.read_info()?;
    let mut bytes = vec![0; reader.output_buffer_size().ok_or("the picture is too large")?];
    let frame = reader.next_frame(&mut bytes)?;
    let pixels = match frame.color_type {
        ColorType::Rgba => bytes.as_chunks().0.to_vec(),
        _ => bytes.as_chunks().0.iter().map(|&[grey, alpha]| [grey, grey, grey, alpha]).collect(),
    };
    Ok(Picture { width: frame.width, height: frame.height, pixels })
}

fn write_png(path: &str, picture: &Picture) -> Result<()> {
    let mut encoder = Encoder::new(File::create(path)?, picture.width, picture.height);
    encoder.set_color(ColorType::Rgba);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(picture.pixels.as_flattened())?;
    Ok(writer.finish()?)
}
