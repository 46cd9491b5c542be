use vkrun::Compiler;

use crate::*;

fn entries(cache: &Path) -> Vec<PathBuf> {
    fs::read_dir(cache.join("shaders")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn the_cache_is_keyed_by_includes_and_settings() {
    let dir = tempfile::tempdir().unwrap();
    let text = "#version 450\n#include \"y.glsl\"\nlayout(local_size_x = X, local_size_y = Y) in;
        void main() {}";
    let main = write(dir.path(), "main.comp", text);
    let size = |compiler: Compiler| {
        main_of(&compiler.cache_dir(dir.path()).file(&main).unwrap()).local_size()
    };
    let with = |x| Compiler::new().define("X", x);
    write(dir.path(), "y.glsl", "#define Y 2");
    assert_eq!([size(with(1)), size(with(1)), size(with(3))], [[1, 2, 1], [1, 2, 1], [3, 2, 1]]);
    assert_eq!(entries(dir.path()).len(), 2);
    write(dir.path(), "y.glsl", "#define Y 4");
    assert_eq!(size(with(1)), [1, 4, 1]);
    for other in
        [with(1).optimize(true), with(1).debug_info(true), with(1).target(Version::new(1, 0))]
    {
        size(other);
    }
    assert_eq!(entries(dir.path()).len(), 6);
}

#[test]
fn a_damaged_entry_is_compiled_again() {
    let dir = tempfile::tempdir().unwrap();
    let compiler = Compiler::new().cache_dir(dir.path());
    let first = compile(&compiler, EVERYTHING).unwrap();
    let entry = entries(dir.path()).remove(0);
    let whole = fs::read(&entry).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for damaged in [&[][..], &whole[..whole.len() - 4], &flipped] {
        fs::write(&entry, damaged).unwrap();
        assert_eq!(compile(&compiler, EVERYTHING).unwrap().spirv(), first.spirv());
        assert_eq!(fs::read(&entry).unwrap(), whole);
    }
}

#[test]
#[cfg(unix)]
fn a_hit_is_not_compiled_and_written_again() {
    use std::os::unix::fs::MetadataExt;
    let dir = tempfile::tempdir().unwrap();
    let inode = || {
        compile(&Compiler::new().cache_dir(dir.path()), "void main() {}").unwrap();
        entries(dir.path())[0].metadata().unwrap().ino()
    };
    assert_eq!(inode(), inode());
}
