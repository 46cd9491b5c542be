//! CSV and plain text as data. The dialects have unit tests of their own.

use serde_json::json;

use crate::tool::{Ended, Tool};

const DOUBLE: &str = "examples/scale.comp --push factor=2 --threads 4";

#[test]
fn a_file_gives_the_same_values_in_any_encoding() {
    let tool = Tool::with_examples();
    let text = "\u{feff}Höhe\tBreite\r\n1,5\t-2\r\n\r\n3\t0,25\r\n";
    let wide = |bytes: fn(u16) -> [u8; 2]| Vec::from_iter(text.encode_utf16().flat_map(bytes));
    let latin = Vec::from_iter(text.chars().skip(1).map(|c| c as u8));
    for bytes in [text.into(), wide(u16::to_le_bytes), wide(u16::to_be_bytes), latin] {
        tool.write("X.CSV", bytes);
        assert_eq!(
            tool.outputs(&format!("{DOUBLE} --bind x=X.CSV --print x"))["x"],
            json!([3.0, -4.0, 6.0, 0.5])
        );
    }
}

#[test]
fn the_type_and_the_layout_are_those_of_the_binding() {
    let tool = Tool::new();
    tool.write("n.txt", "400000001 2");
    let flags = "shaders/step.comp --buffer n=n.txt --bind from=n --bind to=n --push digit=3 --threads 2 --print n";
    assert_eq!(tool.outputs(flags)["n"], json!([4_000_000_013u32, 23]));
    tool.write("n.txt", "1\n2.5");
    tool.refuses(flags, "n.txt:2: 2.5 is a float, but the type is u32");
    tool.refuses(
        &flags.replace("n=n.txt", "n=f32:n.txt"),
        "the data is f32, but the shader declares u32",
    );

    tool.write("a.comp", "#version 450\nlayout(binding = 0) buffer B { vec3 v[]; }; void main() { v[1] += v[0].zyx; }");
    for text in ["1,2,3\n10,20,30", "1 2 3 10 20 30"] {
        tool.write("v.csv", text);
        tool.outputs("a.comp --groups 1 --bind v=v.csv --save v=out.tsv");
        assert_eq!(tool.read("out.tsv"), b"1.0\t2.0\t3.0\n13.0\t22.0\t31.0\n");
    }
}

#[test]
fn saved_text_reads_back_to_the_same_bits() {
    let tool = Tool::with_examples();
    for data in ["random:f32:50x3:-1e30:1e30", "list:f32:nan,inf,-inf,1e-30,7.038530691851209e-26"]
    {
        for file in ["x.csv", "x.tsv", "x.txt"] {
            tool.outputs(&format!("{DOUBLE} --bind x={data} --save x={file}"));
            tool.outputs(&format!("{DOUBLE} --bind x={data} --expect x={file} --rtol 0 --atol 0"));
        }
    }
}

#[test]
fn a_column_that_may_have_decimal_commas_names_its_line() {
    let tool = Tool::with_examples();
    let run = |text| {
        tool.write("x.csv", text);
        tool.call(&format!("run {DOUBLE} --bind x=x.csv --print x"))
    };
    run("\n1,5\n2,5").says(0, "x.csv:2: this is read as two columns");
    run("1,5\n2\n3,5").says(2, "x.csv:2: this line has 1 values");
    let with_header = run("x\n1,5\n2,5");
    assert_eq!((with_header.text(0), &*with_header.stderr), ("x = [3.0, 5.0]\n", ""));
}

#[test]
fn columns_are_chosen_by_their_titles() {
    let tool = Tool::with_examples();
    tool.write("x.csv", "day,low,\"high, °C\",rain\n2024-05-01,1,10,0.5\n2024-05-02,2,20,0\n");
    tool.write("one.txt", "low\n3\n4\n");
    let line = |data: &str| format!("run {DOUBLE} --bind x={data} --print x");
    assert_eq!(tool.call(&line("x.csv:low")).text(0), "x = [2.0, 4.0]\n");
    assert_eq!(tool.call(&line("f32:x.csv:rain,low")).text(0), "x = [[1.0, 2.0], [0.0, 4.0]]\n");
    assert_eq!(tool.call(&line("one.txt:low")).text(0), "x = [6.0, 8.0]\n");
    let mut with_comma = tool.command(&format!("run {DOUBLE} --print x --bind"));
    assert_eq!(Ended::of(with_comma.arg("x=x.csv:high, °C")).text(0), "x = [20.0, 40.0]\n");
    tool.call(&line("x.csv:rian")).says(2, "no column has the title `rian`; did you mean `rain`?");

    let before = tool.read("x.csv");
    tool.call(&line("x.csv:low --save x=x.csv:low")).says(2, "`x.csv:low` is not FILE.npy");
    assert_eq!(tool.read("x.csv"), before);
}
