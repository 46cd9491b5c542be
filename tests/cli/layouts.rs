//! Rows, records and other types of data files, held against the layout of a shader's buffer.

use serde_json::json;

use crate::tool::Tool;

/// A `.npy` file, as NumPy writes it.
fn npy(descr: &str, shape: &str, values: &[u8]) -> Vec<u8> {
    let text = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': ({shape}), }}");
    let width = (text.len() + 11).next_multiple_of(64) - 11;
    let size = (width as u16 + 1).to_le_bytes();
    [b"\x93NUMPY\x01\x00", &size[..], format!("{text:width$}\n").as_bytes(), values].concat()
}

fn floats(descr: &str, shape: &str, values: &[f32]) -> Vec<u8> {
    npy(descr, shape, bytemuck::cast_slice(values))
}

/// Writes a shader that does `work` for each `i`, and gives the arguments that run it.
fn shader(tool: &Tool, declarations: &str, work: &str) -> &'static str {
    let main = format!("void main() {{ for (int i = 0; i < p.length(); i++) {{ {work}; }} }}");
    tool.write("s.comp", format!("#version 450\n{declarations};\n{main}"));
    "s.comp --groups 1"
}

fn array_of(tool: &Tool, element: &str, work: &str) -> &'static str {
    let particle = "struct Particle { vec3 position; float mass; uint id; };";
    shader(tool, &format!("{particle} layout(binding = 0) buffer B {{ {element} p[]; }}"), work)
}

#[test]
fn rows_that_lack_the_shaders_padding_are_refused_or_padded() {
    let tool = Tool::new();
    let run = array_of(&tool, "vec3", "p[i] = p[i].zyx");
    tool.refuses(&format!("{run} --bind p=iota:f32:4x3"), "a stride of 16 bytes; add --convert");
    let reversed = [2.0, 1.0, 0.0, 5.0, 4.0, 3.0];
    let converted = "--convert --print p --save p=p.npy --expect p=list:f32:2,1,0,5,4,3";
    let outputs = tool.outputs(&format!("{run} --bind p=iota:f64:2x3 {converted}"));
    assert_eq!(outputs["p"], json!(reversed));
    assert_eq!(tool.read("p.npy"), floats("'<f4'", "2, 3", &reversed));
    let (rows, flat) = (
        "[[2.0, 1.0, 0.0, 3.0], [6.0, 5.0, 4.0, 7.0]]",
        "[2.0, 1.0, 0.0, 3.0, 6.0, 5.0, 4.0, 7.0]",
    );
    for (data, printed) in [("2x4", rows), ("8", flat), ("2x4 --convert", rows)] {
        let ended = tool.call(&format!("run {run} --print p --bind p=iota:f32:{data}"));
        assert_eq!(ended.text(0), format!("p = {printed}\n"));
        assert_eq!(ended.stderr, "");
    }
    let untyped = tool.outputs(&format!("{run} --bind p=iota:f32:4x3 --untyped p --print p"));
    assert_eq!(untyped["p"][4], 6.0);
    tool.call(&format!("run {run} --bind p=iota:f32:9")).says(0, "its last axis takes 36 bytes");
}

#[test]
fn data_for_a_pointer_is_checked_against_what_it_points_to() {
    let tool = Tool::new();
    let run = |block: &str, work: &str| {
        let source = format!(
            "#version 450
            #extension GL_EXT_buffer_reference : require
            layout(buffer_reference) buffer B;
            layout(buffer_reference, std430) buffer B {{ {block}; }};
            layout(push_constant) uniform P {{ B p; }};
            void main() {{ for (int i = 0; i < 2; i++) {{ {work}; }} }}"
        );
        tool.write("s.comp", source);
        "s.comp --groups 1 --print p --push"
    };
    let triples = run("vec3 v[]", "p.v[i] = p.v[i].zyx");
    tool.refuses(&format!("{triples} p=iota:f32:2x3"), "a stride of 16 bytes; add --convert");
    let outputs = tool.outputs(&format!("{triples} p=iota:f64:2x3 --convert"));
    assert_eq!(outputs["p"], json!([2.0, 1.0, 0.0, 5.0, 4.0, 3.0]));

    let singles = run("float v[]", "p.v[i] += 1");
    tool.call(&format!("run {singles} p=iota:f64:2")).says(0, "the data is f64, but the shader");
    assert_eq!(tool.call(&format!("run {singles} p=iota:f64:2 --untyped p")).stderr, "");
    tool.write("halves.npy", npy("'<V2'", "4,", &[0; 8]));
    tool.refuses(&format!("{singles} p=halves.npy"), "bf16:FILE.npy");
    tool.write("doubles.npy", npy("[('a', '<f8')]", "2,", &[0; 16]));
    tool.refuses(
        &format!("{singles} p=doubles.npy"),
        "f64 at byte 0, but the shader declares f32 at byte 0",
    );

    let list = run("B next; uint value", "p.value += 1");
    assert_eq!(tool.outputs(&format!("{list} p=zeros:u32:3"))["p"], json!([0, 0, 2]));
}

#[test]
fn data_that_cannot_be_converted_but_looks_wrong_gets_a_warning() {
    let tool = Tool::new();
    let run = shader(&tool, "layout(binding = 0) buffer B { uint n; vec3 p[]; } ", "p[i] *= n");
    tool.call(&format!("run {run} --bind B=iota:f32:8x3")).says(0, "its rows take 12 bytes");
    assert_eq!(tool.call(&format!("run {run} --bind B=iota:f32:8x4")).stderr, "");
    let run = array_of(&tool, "Particle", "p[i].id += 1");
    tool.call(&format!("run {run} --bind p=iota:f64:8")).says(0, "no member of that size");
}

#[test]
fn matrices_structs_and_std140_arrays_are_padded_too() {
    let tool = Tool::new();
    let check = |run: &str, data: &str, words: &str, right: &str| {
        tool.refuses(&format!("{run} --bind p={data}"), words);
        tool.outputs(&format!("{run} --bind p={data} --convert --expect p=list:f32:{right}"));
    };
    let run = array_of(&tool, "mat3", "p[i] = transpose(p[i])");
    check(run, "iota:f32:1x3x3", "stride of 48", "0,3,6,1,4,7,2,5,8");
    let run = array_of(&tool, "Particle", "p[i].id += 10; p[i].mass = p[i].position.y");
    check(run, "iota:f32:2x5", "stride of 32", "0,1,2,1,14,5,6,7,6,19");
    let run = shader(&tool, "layout(binding = 0, std140) buffer B { float p[]; }", "p[i] += i");
    check(run, "list:f32:1,1,1,1", "lie 4 bytes apart", "1,2,3,4");
}

#[test]
fn padded_data_keeps_one_layout_and_is_restored_between_timed_runs() {
    let tool = Tool::new();
    let run = array_of(&tool, "vec3", "p[i] *= 2");
    let data = "--bind p=iota:f32:2x3 --convert --expect p=list:f32:0,2,4,6,8,10";
    let report = tool.call(&format!("bench {run} {data} --max-time 0 --min-time 0 --json")).json(0);
    assert_eq!(report["results"][0]["check"], "reference");
    let both =
        "layout(binding = 0) buffer B { vec3 p[]; }; layout(binding = 1) buffer C { float q[]; }";
    let run = shader(&tool, both, "q[i] = p[i].x");
    tool.refuses(
        &format!("{run} {data} --bind q=p"),
        "converted for a binding with another layout",
    );
}

const PAIR: &str = "[('x', '<f4'), ('y', '<f4')]";

#[test]
fn records_are_printed_compared_and_saved_by_field() {
    let tool = Tool::new();
    let run = format!("{} --bind p=in.npy", array_of(&tool, "float", "p[i] *= 2"));
    tool.write("in.npy", floats(PAIR, "2,", &[1.0, 2.0, 3.0, 4.0]));
    let ended = tool.call(&format!("run {run} --print p --save p=out.npy --save p=out.npz"));
    assert_eq!(ended.text(0), "p = [{x: 2.0, y: 4.0}, {x: 6.0, y: 8.0}]\n");
    assert_eq!(tool.read("out.npy"), floats(PAIR, "2,", &[2.0, 4.0, 6.0, 8.0]));
    let outputs = tool.outputs(&format!("{run} --print p --expect p=out.npz"));
    assert_eq!(outputs["p"], json!([{"x": 2.0, "y": 4.0}, {"x": 6.0, "y": 8.0}]));

    let swapped = bytemuck::cast_slice(&[4.0, 2.0, 8.00001, 6.0f64]);
    tool.write("near.npy", npy("[('y', '<f8'), ('x', '<f8')]", "2,", swapped));
    tool.outputs(&format!("{run} --expect p=near.npy --expect p=list:f32:2,4,6,8"));
    tool.write("far.npy", floats(PAIR, "2,", &[2.0, 4.0, 6.0, 9.0]));
    let words = "1 of 4 values of `p` differ; the worst: p[1].y is 8.0, expected 9.0";
    tool.call(&format!("run {run} --expect p=far.npy")).says(1, words);
    let flat = "s.comp --groups 1 --bind p=list:f32:1,2,3,4 --expect p=far.npy";
    tool.call(&format!("run {flat}")).says(1, words);
}

#[test]
fn records_are_held_against_the_shaders_members() {
    let tool = Tool::new();
    let run = format!("{} --bind p=in.npy", array_of(&tool, "float", "p[i] *= 2"));
    let doubles =
        |values: [f64; 2]| npy(&PAIR.replace("f4", "f8"), "1,", bytemuck::cast_slice(&values));
    tool.write("in.npy", doubles([1.0, 2.5]));
    tool.refuses(&run, "field `x` is f64 at byte 0, but the shader declares f32");
    tool.outputs(&format!("{run} --convert --save p=out.npy"));
    assert_eq!(tool.read("out.npy"), doubles([2.0, 5.0]));

    let work = "p[i].mass += p[i].position.z + p[i].id";
    let run = format!("{} --bind p=in.npy --print p", array_of(&tool, "Particle", work));
    let [position, mass, id] = ["('position', '<f4', (3,))", "('mass', '<f4')", "('id', '<u4')"];
    let seven = f32::from_bits(7);
    let right = json!([{"position": [1.0, 2.0, 3.0], "mass": 14.0, "id": 7}]);
    let padded = [1.0, 2.0, 3.0, 4.0, seven, 0.0, 0.0, 0.0];
    tool.write(
        "in.npy",
        floats(&format!("[{position}, {mass}, {id}, ('', '|V12')]"), "1,", &padded),
    );
    assert_eq!(tool.outputs(&run)["p"], right);
    let misfits: [(String, &[f32], &str); 2] = [
        (format!("[{position}, {mass}, {id}]"), &padded[..5], "a stride of 32 bytes"),
        (
            format!("[{mass}, {position}, {id}, ('', '|V12')]"),
            &[4.0, 1.0, 2.0, 3.0, seven, 0.0, 0.0, 0.0],
            "field `mass` is at byte 0, and the shader's is not",
        ),
    ];
    for (descr, values, words) in misfits {
        tool.write("in.npy", floats(&descr, "1,", values));
        tool.refuses(&run, words);
        assert_eq!(tool.outputs(&format!("{run} --convert"))["p"], right);
    }
}

#[test]
fn nested_records_fill_a_uniform_block() {
    let tool = Tool::new();
    let blocks = "struct Light { float gain; }; layout(binding = 0) buffer B { float p[]; };
                  layout(binding = 1) uniform U { Light lights[2]; }";
    let run = shader(&tool, blocks, "p[i] = lights[i].gain");
    tool.write("u.npy", floats("[('lights', [('gain', '<f4')], (2,))]", "", &[3.0, 5.0]));
    let run = format!("{run} --bind p=zeros:f32:2 --bind U=u.npy --print p,U");
    tool.refuses(&run, "its records take 8 bytes");
    let outputs = tool.outputs(&format!("{run} --convert"));
    assert_eq!(
        outputs,
        json!({"p": [3.0, 5.0], "U": [{"lights[0].gain": 3.0, "lights[1].gain": 5.0}]})
    );
}

#[test]
fn a_type_that_numpy_does_not_know_must_be_named_or_passed_as_bytes() {
    let tool = Tool::new();
    let run = array_of(&tool, "float", "p[i] *= 2");
    let bf16 = |values: [u16; 2]| npy("'<V2'", "2,", bytemuck::cast_slice(&values));
    tool.write("w.npy", bf16([0x3fc0, 0x4000]));
    tool.refuses(&format!("{run} --bind p=w.npy --convert"), "has the type `<V2`");
    tool.refuses(&format!("{run} --bind p=f32:w.npy"), "does not have the size of f32");
    tool.refuses(&format!("{run} --bind p=bf16:w.npy"), "the data is bf16");
    let outputs = tool.outputs(&format!("{run} --bind p=bf16:w.npy --convert --print p"));
    assert_eq!(outputs["p"], json!([3.0, 4.0]));
    let saves = "--save p=p.npy --buffer q=bf16:w.npy --save q=q.npy";
    tool.outputs(&format!("{run} --bind p=w.npy --untyped p {saves}"));
    assert_eq!(tool.read("p.npy"), bf16([0x3fc0, 0x4080]));
    assert_eq!(tool.read("q.npy"), tool.read("w.npy"));
}

#[test]
fn complex_numbers_and_truth_values_are_saved_as_they_came() {
    let tool = Tool::new();
    let run = array_of(&tool, "vec2", "p[i].y = -p[i].y");
    tool.outputs(&format!("{run} --bind p=data/complex.npy --save p=p.safetensors"));
    tool.outputs(&format!("{run} --bind p=p.safetensors --save p=p.npy"));
    assert_eq!(tool.read("p.npy"), tool.read("data/complex.npy"));

    let run = array_of(&tool, "uint", "p[i] = TOP - p[i]");
    let run = format!("run {run} --bind p=data/bool.npy --save p=p.npy");
    tool.call(&format!("{run} -D TOP=1")).text(0);
    assert_eq!(tool.read("p.npy"), npy("'|b1'", "3,", &[0, 1, 0]));
    tool.call(&format!("{run} -D TOP=2")).says(0, "came as bool, and is saved as u32");
    assert_eq!(tool.read("p.npy"), npy("'<u4'", "3,", bytemuck::cast_slice(&[1u32, 2, 1])));
}

#[test]
fn a_buffer_of_u16_takes_the_bits_of_half_floats() {
    let tool = Tool::new();
    if !tool.has("storageBuffer16BitAccess") {
        return;
    }
    let block = "#extension GL_EXT_shader_16bit_storage : require\n\
                 layout(binding = 0) buffer B { uint16_t p[]; }";
    let run = shader(&tool, block, "p[i] = uint16_t(uint(p[i]) ^ 0x8000)");
    let negated =
        |data: &str| tool.outputs(&format!("{run} --print p --bind p={data}"))["p"].clone();
    assert_eq!(negated("list:f16:1.5,-2"), json!([-1.5, 2.0]));
    assert_eq!(negated("list:bf16:1.5,-2"), json!([-1.5, 2.0]));
    assert_eq!(negated("list:f16:1,2 --convert"), json!([0x8001, 0x8002]));
}
