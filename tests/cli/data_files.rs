//! Data files as NumPy, Pillow and safetensors write them; see `data/make.py`.

use serde_json::{Value, json};

use crate::tool::Tool;

const NOTHING: &str = "shaders/nothing.comp --groups 1";

/// Checks the values of each source, after a trip to the device.
#[track_caller]
fn assert_values(tool: &Tool, cases: &[(&str, Value)]) {
    let flags = cases
        .iter()
        .enumerate()
        .map(|(i, (source, _))| format!(" --buffer b{i}={source} --print b{i}"));
    let outputs = tool.outputs(&(NOTHING.to_owned() + &flags.collect::<String>()));
    for (i, (source, expected)) in cases.iter().enumerate() {
        assert_eq!(&outputs[format!("b{i}")], expected, "{source}");
    }
}

#[test]
fn every_form_of_npy_file_gives_its_values() {
    let grid = json!([0.0, 0.5, 1.0, 1.5, 2.0, 2.5]);
    let cases = [
        ("data/grid.npy", grid.clone()),
        ("data/v2.npy", grid.clone()),
        ("data/v3.npy", grid.clone()),
        ("data/big-endian.npy", grid),
        ("data/fortran.npy", (0..24).collect()),
        ("data/bool.npy", json!([true, false, true])),
        ("data/scalar.npy", json!([2.5])),
        ("data/empty.npy", json!([])),
        ("data/complex.npy", json!([1.0, 2.0, 3.0, -4.0])),
    ];
    assert_values(&Tool::new(), &cases);
}

#[test]
fn every_type_keeps_its_extremes() {
    let floats = json!([-1.5, "Infinity", "NaN"]);
    let cases = [
        ("data/extremes.npz:u8", json!([0, u8::MAX])),
        ("data/extremes.npz:u16", json!([0, u16::MAX])),
        ("data/extremes.npz:u32", json!([0, u32::MAX])),
        ("data/extremes.npz:u64", json!([0, u64::MAX])),
        ("data/extremes.npz:i8", json!([i8::MIN, i8::MAX])),
        ("data/extremes.npz:i16", json!([i16::MIN, i16::MAX])),
        ("data/extremes.npz:i32", json!([i32::MIN, i32::MAX])),
        ("data/extremes.npz:i64", json!([i64::MIN, i64::MAX])),
        ("data/extremes.npz:f16", floats.clone()),
        ("data/extremes.npz:f32", floats.clone()),
        ("data/extremes.npz:f64", floats.clone()),
        ("list:bf16:-1.5,inf,nan", floats),
    ];
    assert_values(&Tool::new(), &cases);
}

#[test]
fn archives_pictures_and_raw_files_give_their_values() {
    let tool = Tool::new();
    tool.write("pair.bin", [1, 0, 0xfe, 0xff]);
    let colours: Value = (0..18).map(|i| 15 * i).collect();
    let cases = [
        ("data/stored.npz:b", json!([4, 5])),
        ("data/compressed.npz:a", json!([1.0, 2.0, 3.0])),
        ("data/model.safetensors:layer.0.weight", json!([1.0, 2.0, 3.0, 4.0])),
        ("data/model.safetensors:mask", json!([false, true, true])),
        ("data/rgb.png", colours.clone()),
        ("data/palette.png", colours),
        ("data/grey16.png", (0..6).map(|i| 13_000 * i).collect()),
        ("raw:i16:pair.bin", json!([1, -2])),
    ];
    assert_values(&tool, &cases);
}

#[test]
fn bools_and_records_reach_a_shader_in_its_own_layout() {
    let tool = Tool::new();
    let triple = "shaders/scale.comp -D T=uint --push factor=3 --threads 6";
    let outputs = tool.outputs(&format!("{triple} --bind x=data/bool.npy --print x"));
    assert_eq!(outputs["x"], json!([3, 0, 3]));
    tool.outputs(&format!("{triple} --bind x=data/records.npy --save x=raw:u8:out.bin"));
    let words = [1f32.to_bits(), 2f32.to_bits(), 7, 3f32.to_bits(), 4f32.to_bits(), 9];
    assert_eq!(
        tool.read("out.bin"),
        bytemuck::cast_slice::<_, u8>(&words.map(|w| w.wrapping_mul(3)))
    );
}

#[test]
fn saved_npy_files_are_what_numpy_writes() {
    let tool = Tool::new();
    let names = ["grid", "f64", "bool", "scalar", "empty"];
    let flags =
        names.map(|name| format!("--buffer {name}=data/{name}.npy --save {name}={name}.npy"));
    tool.outputs(&format!("{NOTHING} {}", flags.join(" ")));
    for name in names {
        assert_eq!(
            tool.read(&format!("{name}.npy")),
            tool.read(&format!("data/{name}.npy")),
            "{name}"
        );
    }
}

#[test]
fn saving_into_an_archive_keeps_its_other_arrays() {
    let tool = Tool::new();
    tool.outputs(&format!(
        "{NOTHING} --buffer a=list:u8:7 --buffer c=list:f64:8 --buffer half=list:bf16:1.5 \
         --save a=data/compressed.npz --save c=./data/compressed.npz:new \
         --save a=data/model.safetensors:mask --save c=data/model.safetensors \
         --save half=new.safetensors --save half=new.npz --convert"
    ));
    let cases = [
        ("data/compressed.npz:a", json!([7])),
        ("data/compressed.npz:b", json!([4, 5])),
        ("data/compressed.npz:new", json!([8.0])),
        ("data/model.safetensors:mask", json!([7])),
        ("data/model.safetensors:c", json!([8.0])),
        ("data/model.safetensors:bias", json!([1.0, 2.0, 3.0])),
        ("new.safetensors", json!([1.5])),
        ("new.npz:half", json!([1.5])),
    ];
    assert_values(&tool, &cases);
}

#[test]
fn one_file_that_cannot_be_saved_leaves_all_as_they_were() {
    let tool = Tool::new();
    tool.write("out/first.npy", "old");
    let refuses = |second: &str, words| {
        let first = "--buffer a=iota:f32:4 --save a=out/first.npy --buffer b=iota:bf16:4";
        tool.refuses(&format!("{NOTHING} {first} --save {second}"), words);
        assert_eq!(tool.read("out/first.npy"), b"old");
        assert_eq!(tool.path("out").read_dir().unwrap().count(), 1);
    };
    refuses("a=gone/a.npy", "cannot write `gone/a.npy`");
    refuses("a=out/a.png", "a PNG needs the shape HEIGHTxWIDTH");
    refuses("a=raw:f16:out/a.bin", "it is f32, and the file is f16; add --convert");
    refuses("b=out/b.npy", "NumPy has no bf16");
    refuses("b=out/../out/first.npy", "two arrays would be saved as");
}

#[test]
fn a_file_that_cannot_be_read_gets_the_reason() {
    let tool = Tool::new();
    tool.write("text.npy", "1,2,3\n4,5,6\n");
    tool.write("short.npy", &tool.read("data/grid.npy")[..140]);
    let mut flipped = tool.read("data/stored.npz");
    let one = flipped.windows(4).position(|bytes| bytes == 1f32.to_le_bytes()).unwrap();
    flipped[one] = 1;
    tool.write("flipped.npz", flipped);
    let refuses =
        |source: &str, words| tool.refuses(&format!("{NOTHING} --buffer b={source}"), words);
    refuses("text.npy", "cannot read `text.npy`: it is not a NumPy array");
    refuses("short.npy", "24 bytes should follow, and 12 do");
    refuses("flipped.npz:a", "checksum");
    refuses("data/text.npy", "its type `<U3` is not a number");
    refuses("data/stored.npz", "add `:KEY` to choose an array; it has `a` and `b`");
    refuses("data/model.safetensors:bais", "did you mean `bias`?");
    refuses("raw:f64:text.npy", "its 12 bytes are no whole number of f64 values");
}

#[cfg(unix)]
#[test]
fn an_archive_can_come_through_a_pipe() {
    let tool = Tool::new();
    std::os::unix::fs::symlink("/dev/stdin", tool.path("piped.npz")).unwrap();
    let (reader, mut writer) = std::io::pipe().unwrap();
    std::io::Write::write_all(&mut writer, &tool.read("data/stored.npz")).unwrap();
    drop(writer);
    let mut command = tool.command(&format!("run {NOTHING} --buffer b=piped.npz:b --print b"));
    assert_eq!(crate::tool::Ended::of(command.stdin(reader)).text(0), "b = [[4], [5]]\n");
}

#[test]
fn a_raw_file_that_looks_like_another_format_gets_a_warning() {
    let tool = Tool::new();
    tool.write("numbers.txt", "1,2,3\n4,5,6\n");
    let read = |source: &str| tool.call(&format!("run {NOTHING} --buffer b=raw:{source}"));
    read("f32:data/grid.npy").says(0, "`data/grid.npy` looks like a NumPy array");
    read("u8:data/stored.npz").says(0, "looks like a ZIP archive");
    read("u8:data/model.safetensors").says(0, "looks like a safetensors file");
    read("u8:data/rgb.png").says(0, "looks like a PNG");
    read("f32:numbers.txt").says(0, "looks like text");
    read("f64:numbers.txt").says(2, "looks like text");
    assert_eq!(read("u8:numbers.txt").stderr, "");
}
