//! Parts of buffers, as bindings and as results.

use serde_json::json;

use crate::tool::Tool;

const STEP: &str = "shaders/step.comp --push digit=1 --threads 2";

#[test]
fn two_parts_of_one_buffer_can_be_bound() {
    let tool = Tool::new();
    let flags = format!(
        "{STEP} --bind from=arena[64:66] --bind to=arena[-64:] --buffer arena=iota:u32:192"
    );
    let outputs = tool.outputs(&format!(
        "{flags} --print arena[127:131] --expect arena[128:130]=list:u32:641,651"
    ));
    assert_eq!(outputs, json!({"arena[127:131]": [127, 641, 651, 130]}));
    tool.call(&format!("run {} --sanitize", flags.replace("threads 2", "threads 3")))
        .says(1, "vkrun-memory");

    let rows = format!("{STEP} --bind from=iota:u32:3x64 --bind to=from[2] --print from[1:,:3]");
    let bound_twice =
        rows.replace("--bind from=iota:u32:3x64", "--buffer m=iota:u32:3x64 --bind from=m[1]");
    let outputs = tool.outputs(&bound_twice.replace("from[", "m["));
    assert_eq!(outputs["m[1:,:3]"], json!([64, 65, 66, 641, 651, 130]));
}

#[test]
fn the_name_of_a_binding_stands_for_the_part_that_it_holds() {
    let flags = "--buffer arena=iota:u32:67 --bind from=arena[0:2] --bind to=arena[64:] --print from,to,to[1:]";
    let outputs = Tool::new().outputs(&format!("{STEP} {flags} --expect to=list:u32:1,11,66"));
    assert_eq!(outputs, json!({"from": [0, 1], "to": [1, 11, 66], "to[1:]": [11, 66]}));
}

#[test]
fn parts_overlap_only_if_that_is_allowed() {
    let tool = Tool::new();
    let flags = format!("{STEP} --buffer m=iota:u32:66 --bind from=m --bind to=m[64:] --print to");
    tool.refuses(&flags, "or add --allow-overlap, or in a job file `allow_overlap = true`");
    assert_eq!(tool.outputs(&format!("{flags} --allow-overlap"))["to"], json!([1, 11]));
    tool.write("job.toml", "[[dispatch]]\nshader = 'shaders/step.comp'\nallow_overlap = true");
    assert_eq!(tool.outputs(&flags.replace("shaders/step.comp", "job.toml"))["to"], json!([1, 11]));
}

#[test]
fn a_grid_can_come_from_a_part() {
    let flags = "shaders/step.comp --push digit=1 --bind from=iota:u32:3 --bind to=zeros:u32:3 --print to \
                 --buffer grids=list:u32:9,2,1,1 --indirect grids[1:4]";
    assert_eq!(Tool::new().outputs(flags)["to"], json!([1, 11, 0]));
}

#[test]
fn a_bad_part_is_refused_before_anything_runs() {
    let tool = Tool::new();
    let refuses =
        |flags, words| tool.refuses(&format!("{STEP} --bind from=iota:u32:4x4 {flags}"), words);
    refuses("--bind to=from[2:5]", "`from[2:5]`: [2:5] is not within an axis of length 4");
    refuses("--bind to=from[0,1:]", "not one run of memory");
    refuses("--bind to=form[0:2]", "did you mean `from`?");
    refuses("--bind to=from --print to[9]", "[9] is not within an axis of length 4");
    refuses("--bind to=from --save to.x=a.npy", "it has no members");
}

#[test]
fn text_keeps_the_shape_and_json_stays_flat() {
    let (tool, line) = (
        Tool::new(),
        format!("run {STEP} --bind from=iota:u32:2x3 --bind to=from --print to,to[:,1]"),
    );
    assert_eq!(tool.call(&line).text(0), "to = [[1, 11, 2], [3, 4, 5]]\nto[:,1] = [11, 4]\n");
    let report = tool.call(&format!("{line} --json")).json(0);
    assert_eq!(report["outputs"]["to"], json!([1, 11, 2, 3, 4, 5]));
    assert_eq!(report["shapes"], json!({"to": [2, 3], "to[:,1]": [2]}));
}

#[test]
fn only_the_printed_part_of_unset_memory_has_to_be_written() {
    let (tool, flags) =
        (Tool::new(), format!("{STEP} --bind from=iota:u32:2 --bind to=uninit:u32:9 --sanitize"));
    assert_eq!(tool.outputs(&format!("{flags} --print to[0:2]"))["to[0:2]"], json!([1, 11]));
    tool.call(&format!("run {flags} --print to[0:3]")).says(1, "vkrun-init");
}
