use vkrun::ScalarType::{self, F32, U8, U64};

use super::*;
use crate::job::{
    data::record::{Field, NumberPlace},
    fuzz::fuzz,
};

fn read_as(text: &str, ty: ScalarType) -> String {
    let array = parse(text, "t", None, &Element::Numbers(ty, 1));
    array.map_or_else(|error| error.to_string(), |it| format!("{:?} {it}", it.shape()))
}

const DIALECTS: [&str; 18] = [
    "\"a\" \"b\"\n\"1\" 1.5 -2\n\"2\" 3000 0.25",
    "Results of 2020; all\n\na,b\nm,s\n1.5,-2\n3000,0.25",
    "a,,b\n1.5,,-2\n3000,,0.25",
    "Run number 7 of 9\n1.5 -2\n3000 0.25",
    "1.5,-2\n3000,0.25\n",
    "a,b\r\n\r\n1.5,-2\r\n3e3,.25\r\n,\r\n",
    "a,b\r1.5,-2\r3000,0.25",
    "\"a, in m\",\"b; in s\"\n\"1.5\",\"-2\"\n\"3000\",\"0.25\"",
    "a,b\n\"1,5\",-2\n3000,\"0,25\"",
    "sep=;\na;b;\n1,5;−2;\n3000;0,25;\n;;",
    "1.5;-2\n3000;0.25",
    "width in m\theight\n1,5\t-2\n3000\t0,25",
    "1.5\t-2\t\n3000\t0.25\t",
    "# a b\n  1.500000e+00 -2.000000e+00\n  3.000000e+03  2.500000e-01",
    "1.5, -2,\n3000,\t0.25,",
    ",a,b\n0,1.5,-2\n1,3000,0.25",
    ",0,1\n0,1.5,-2\n1,3000,0.25",
    "a b\n1.5\u{a0}-2\n3000 \t 0.25",
];

#[test]
fn every_dialect_gives_the_same_values() {
    for text in DIALECTS {
        assert_eq!(read_as(text, F32), "[2, 2] [1.5, -2.0, 3000.0, 0.25]", "{text:?}");
    }
}

#[test]
fn one_row_one_column_and_ragged_words_are_flat() {
    for text in ["1.5,2,3", "1.5\n2\n3", "1.5 2\n3", "x\n1,5\n2\n3", "\"1,5\"\n2\n3", "1,5;2;3"] {
        assert_eq!(read_as(text, F32), "[3] [1.5, 2.0, 3.0]", "{text:?}");
    }
    assert_eq!(read_as("nan\n-inf", F32), "[2] [NaN, -inf]");
    assert_eq!(read_as("18446744073709551615 2.0 TRUE", U64), "[3] [18446744073709551615, 2, 1]");
}

#[test]
fn what_is_ambiguous_or_wrong_names_its_line() {
    let cases = [
        ("1,5\n\n2\n", "t:3: this line has 1 values, and the first has 2"),
        ("a,b\n1,2,3", "t:2: this line has 3 values"),
        ("7,5\n1,05", "t:2: `1,05` may be one number or two"),
        ("1,000", "t:1: `1,000` may be one number or two"),
        ("x\n12\n1,234", "t:3: the comma in a number may mark decimals or thousands"),
        ("1,5;2\n1.234;3", "t:2: a number on line 1 has a comma, and one on line 2 has a point"),
        ("1;2\n1.234,5;3", "t:2: `1.234,5` is not a number; write one number in a cell"),
        ("1,2,3\n4,,6", "t:2: a value is missing"),
        ("1,2\n#DIV/0!,3", "t:2: a value is missing"),
        ("１\n2", "t:1: `１` is not a number"),
        ("x\n1.5\n\"\"\n3.5", "t:3: a value is missing"),
        ("NA\n1", "t:1: a value is missing"),
        ("1.o\n2", "t:1: `1.o` is not a number"),
        ("1,x\n2,3", "t:1: `x` is not a number"),
        ("1\n2\ntotal", "t:3: `total` is not a number"),
        ("x\n\n", "`t` has no numbers"),
    ];
    for (text, start) in cases {
        assert!(read_as(text, F32).starts_with(start), "{text:?}: {}", read_as(text, F32));
    }
    assert_eq!(read_as("1\n\n256", U8), "t:3: 256 is out of range for u8");
}

#[test]
fn columns_go_to_the_members_that_they_name_and_the_others_stay_in_order() {
    let owned = |texts: [&str; 3]| texts.map(String::from);
    let names = owned(["at[0]", "at[1]", "mass"]);
    assert_eq!(match_columns(&owned(["Mass", "at.y", "at_0"]), &names), [2, 1, 0]);
    assert_eq!(match_columns(&owned(["mass", "u", "v"]), &names), [1, 2, 0]);
    assert_eq!(match_columns(&owned(["y", "mass", "x"]), &names), [2, 0, 1]);
    assert_eq!(match_columns(&owned(["at_2", "at_1", "mass"]), &names), [1, 0, 2]);
    assert_eq!(match_columns(&owned(["R", "a", "r"]), &owned(["r", "R", "b"])), [2, 0, 1]);
    assert_eq!(match_columns(&[], &names), [0, 1, 2]);
}

#[test]
fn damaged_text_never_panics() {
    fuzz(&DIALECTS.map(str::as_bytes), |bytes| {
        parse(&String::from_utf8_lossy(bytes), "t", None, &Element::Numbers(F32, 2)).is_ok()
    });
}

#[test]
fn damaged_columns_of_structs_that_still_read_are_the_same_after_saving() {
    let field = |name: &str, offset, ty, count| Field {
        name: name.into(),
        first: NumberPlace::new(offset, ty),
        count,
        unknown_size: None,
    };
    let fields = vec![field("at", 0, F32, 2), field("id", 8, U8, 1)];
    let element = Element::Struct(Arc::new(Record::new(String::new(), 12, fields)));
    let samples = [
        "at[0],at[1],id\n1.5,2,3\n4,5,6",
        "name;ID;at.y;x\na;1;2,5;3\nb;4;5;6",
        ",id,at_1,at_2\n0,1,2,3\n1,4,5,6",
        "1 2 3\n4 5\n6",
    ];
    fuzz(&samples.map(str::as_bytes), |bytes| {
        let text = String::from_utf8_lossy(bytes);
        let Ok(array) = parse(&text, "t", None, &element) else { return false };
        let mut saved = Vec::new();
        write(&array, b',', &mut saved).unwrap();
        let again = parse(str::from_utf8(&saved).unwrap(), "t", None, &element).unwrap();
        assert_eq!(again.to_string(), array.to_string(), "{text:?}");
        true
    });
}

#[test]
fn a_damaged_choice_of_columns_gives_whole_columns_or_an_error() {
    let text = "a,\"b,c\",,d\n1,2,3,4\n5,6,7,8";
    fuzz(&[b"d,a", b"b,c"], |titles| {
        let titles = String::from_utf8_lossy(titles);
        let Ok(array) = parse(text, "t", Some(&titles), &Element::Numbers(U8, 1)) else {
            return false;
        };
        let (first, second) = array.bytes().split_at(array.len() / 2);
        assert!(first.iter().map(|it| it + 4).eq(second.iter().copied()), "{titles:?}");
        true
    });
}
