//! Arrays of structs, member by member.

use serde_json::json;

use crate::tool::Tool;

const MOVE: &str = "shaders/particles.comp --threads 2";
const MEMBERS: &str = "--bind p.position=iota:f32:2x3 --bind p.mass=list:f64:0.5,2";

#[test]
fn inspect_shows_each_member_with_its_offset() {
    let tool = Tool::new();
    let found = tool.call("inspect shaders/particles.comp --json").json(0);
    let structure = &found["entry_points"][0]["bindings"][0]["struct"];
    let members =
        structure["members"].as_array().unwrap().iter().map(|it| json!([it["name"], it["offset"]]));
    assert_eq!(json!(Vec::from_iter(members)), json!([["position", 0], ["mass", 12], ["id", 16]]));
    assert_eq!(structure["size"], 32);
    let text = tool.call("inspect shaders/particles.comp");
    assert!(
        text.text(0).contains("(32 bytes)\n  offset  name      type\n  0       position  3 × f32")
    );
}

#[test]
fn members_are_given_printed_and_compared_one_by_one() {
    let tool = Tool::new();
    let outputs = tool.outputs(&format!(
        "{MOVE} {MEMBERS} --print p[1],p.id,p[0].position[1:] --expect p.mass=list:f32:0.5,2"
    ));
    assert_eq!(outputs["p[1]"], json!([{"position": [5.0, 6.0, 7.0], "mass": 2.0, "id": 100}]));
    assert_eq!(
        (&outputs["p.id"], &outputs["p[0].position[1:]"]),
        (&json!([100, 100]), &json!([1.5, 2.5]))
    );

    let wrong = tool.call(&format!("run {MOVE} {MEMBERS} --expect p=zeros:struct:2"));
    wrong.says(1, "the worst: p[0].id is 100, expected 0");
    tool.refuses(&format!("{MOVE} {MEMBERS} --print p.mas"), "did you mean `mass`?");
    tool.refuses(
        &format!("{MOVE} {MEMBERS} --bind p.id=iota:u32:3"),
        "for 2 structs, and is given 3",
    );
    tool.refuses(
        &format!("{MOVE} {MEMBERS} --bind p.id=list:f32:1,1.5"),
        "cannot convert element 1",
    );
    tool.refuses(&format!("{MOVE} {MEMBERS} --bind p=zeros:u8:64"), "such as zeros:struct:N");
}

#[test]
fn a_generator_fills_each_member_in_its_own_type() {
    let tool = Tool::new();
    let outputs = tool.outputs(&format!(
        "{MOVE} --bind p=random:struct:50:3:5 --bind p.mass=zeros:f32:50 --print p"
    ));
    for (index, particle) in outputs["p"].as_array().unwrap().iter().enumerate() {
        assert!(
            (3.0..5.0).contains(&particle["position"][2].as_f64().unwrap())
                && particle["mass"] == 0.0
        );
        assert!(
            [3, 4].contains(&(particle["id"].as_u64().unwrap() - if index < 2 { 100 } else { 0 }))
        );
    }
    tool.refuses(
        "shaders/step.comp --bind from=zeros:struct:2",
        "`struct` needs a binding that is a struct",
    );
}

#[test]
fn bare_bytes_have_the_members_of_the_shader() {
    let outputs =
        Tool::new().outputs(&format!("{MOVE} --bind p=iota:f32:16 --print p.mass,p[1].position"));
    assert_eq!(outputs, json!({"p.mass": [3.0, 11.0], "p[1].position": [19.0, 20.0, 21.0]}));
}

#[test]
fn structs_are_saved_whole_or_by_member_and_read_back() {
    let tool = Tool::new();
    tool.outputs(&format!(
        "{MOVE} {MEMBERS} --save p=p.npy --save p=p.csv --save p.position=at.npy"
    ));
    let csv =
        "position[0],position[1],position[2],mass,id\n0.5,1.5,2.5,0.5,100\n5.0,6.0,7.0,2.0,100\n";
    assert_eq!(tool.read("p.csv"), csv.as_bytes());
    let descr = "[('position', '<f4', (3,)), ('mass', '<f4'), ('id', '<u4'), ('', '|V12')]";
    assert!(String::from_utf8_lossy(&tool.read("p.npy")).contains(descr));
    tool.write("sheet.csv", "id;Mass;note;x;y;z\r\n100;0,5;ok;0,5;1,5;2,5\r\n100;2;;5;6;7\r\n");
    tool.write("numpy.txt", "# id mass x y z\n100 0.5 0.5 1.5 2.5\n100 2 5 6 7\n");
    tool.write(
        "named.csv",
        "name,x,y,z,mass,id\nthe first,0.5,1.5,2.5,0.5,100\nother,5,6,7,2,100\n",
    );
    for file in ["p.npy", "p.csv", "sheet.csv", "numpy.txt", "named.csv"] {
        let unchanged = format!("shaders/particles.comp --groups 0 --bind p={file}");
        tool.outputs(&format!(
            "{unchanged} --expect p=p.npy --expect p=sheet.csv --expect p.position=at.npy"
        ));
        assert_eq!(
            tool.outputs(&format!("{MOVE} --bind p={file} --print p.id"))["p.id"],
            json!([200, 200])
        );
    }
    tool.refuses(
        &format!("{MOVE} --bind p.mass=p.npy"),
        "`mass` takes numbers, and is given records",
    );
    tool.write("short.csv", "\n1,2,3\n4,5,6");
    tool.refuses(&format!("{MOVE} --bind p=short.csv"), "short.csv:2: a struct has 5 numbers");
}

#[test]
fn members_with_gaps_and_nested_structs_keep_their_places() {
    let tool = Tool::new();
    let source = "#version 450
        struct Inner { int a; int b; };
        struct Outer { mat3 turn; Inner inner; };
        layout(binding = 0) buffer B { Outer s[]; };
        void main() { s[0].inner.b = int(s[0].turn[2][1]) + s[0].inner.a; }";
    tool.write("a.comp", source);
    let outputs = tool.outputs(
        "a.comp --groups 1 --bind s.turn=iota:f32:9 --bind s.inner.a=list:i32:30 \
         --print s.inner,s[0].turn[1]",
    );
    assert_eq!(outputs, json!({"s.inner": [30, 37], "s[0].turn[1]": [3.0, 4.0, 5.0]}));
}

#[test]
fn members_before_the_array_are_given_and_printed_too() {
    let tool = Tool::new();
    let source = "#version 450
        struct Item { vec3 at; uint id; };
        layout(binding = 0) buffer B { uint count; Item items[]; } list;
        void main() { items_of_list; }";
    tool.write("a.comp", source.replace("items_of_list", "list.items[list.count++].id += 5"));
    for data in ["list=iota:struct:3", "list.id=iota:u32:3"] {
        let outputs = tool.outputs(&format!(
            "a.comp --groups 1 --bind {data} --bind list.count=list:u32:1 \
             --print list.count,list.id"
        ));
        assert_eq!(outputs, json!({"list.count": [2], "list.id": [0, 6, 2]}));
    }
}

#[test]
fn a_buffer_may_still_have_a_dot_in_its_name() {
    let flags = "shaders/step.comp --buffer w=iota:u32:1 --buffer w.bias=list:u32:4 \
                 --bind from=w.bias --bind to=w --push digit=2 --threads 1 --print w,w.bias";
    assert_eq!(Tool::new().outputs(flags), json!({"w": [42], "w.bias": [4]}));
}
