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

#[test]
#[cfg(all(feature = "shaderc", target_os = "linux"))]
fn another_build_of_the_compilers_library_has_entries_of_its_own() {
    use support::process::{child, is_child, run};
    if is_child() {
        let compiler = Compiler::new().cache_dir(std::env::var_os("CACHE").unwrap());
        compile(&compiler, "void main() {}").unwrap();
        return;
    }
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let Some(library) = maps.split_whitespace().find(|word| word.contains("/libshaderc")) else {
        return support::skip("shaderc is linked statically");
    };
    let dir = tempfile::tempdir().unwrap();
    let copy = write(dir.path(), library.rsplit('/').next().unwrap(), fs::read(library).unwrap());
    let usual = std::env::var("LD_LIBRARY_PATH").unwrap_or_default();
    let libraries = format!("{}:{usual}", dir.path().display());
    let entries_after_a_run = || {
        run(child().env("CACHE", dir.path()).env("LD_LIBRARY_PATH", &libraries));
        entries(dir.path()).len()
    };
    assert_eq!([entries_after_a_run(), entries_after_a_run()], [1, 1]);
    fs::File::options().append(true).open(copy).unwrap().write_all(&[0]).unwrap();
    assert_eq!(entries_after_a_run(), 2);
}
