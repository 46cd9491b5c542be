//! Finding the loader, a driver and the layer, and starting on many threads at once.

use std::{ffi::CStr, path::PathBuf, sync::Barrier, thread};

use ash::{khr, vk};
use vkrun::{ErrorKind, MessageKind, Runtime, RuntimeConfig, Severity, Validation};

use crate::support::{
    self, assert_error,
    process::{self, isolated, isolated_with},
    seam::{self, Detail, Gpu, Seam},
};

const LAYER: &CStr = c"VK_LAYER_KHRONOS_validation";

/// The global runtime cannot start, and says the same every time.
fn assert_global_failure(kind: ErrorKind, words: &[&str]) {
    assert_error(vkrun::runtime(), kind, words);
    let texts = [vkrun::runtime(), vkrun::runtime()].map(|it| it.unwrap_err().to_string());
    assert_eq!(texts[0], texts[1]);
    assert!(!vkrun::is_available());
    assert_error(Runtime::new(RuntimeConfig::new()), kind, words);
}

#[test]
fn without_a_loader_every_start_gives_the_cause() {
    isolated_with(
        |child| child.env("VKRUN_LOADER", "/nowhere/libvulkan.so"),
        || assert_global_failure(ErrorKind::NoLoader, &["/nowhere/libvulkan.so", "VKRUN_LOADER"]),
    );
}

#[test]
fn without_a_driver_every_start_gives_the_cause() {
    let nothing = ["VK_DRIVER_FILES", "VK_ICD_FILENAMES"].map(|name| (name, "/nowhere/icd.json"));
    isolated_with(
        |child| child.envs(nothing),
        || assert_global_failure(ErrorKind::NoDriver, &["driver", "install"]),
    );
}

#[test]
fn a_configured_loader_is_final_and_must_be_a_loader() {
    let text = tempfile::NamedTempFile::new().unwrap();
    for path in [text.path(), "libm.so.6".as_ref()] {
        // SAFETY: one is no library, and the other is harmless to open.
        let started = Runtime::new(unsafe { RuntimeConfig::new().loader(path) });
        assert_error(started, ErrorKind::NoLoader, &[path.to_str().unwrap()]);
    }
}

/// The files of the Vulkan loaders in this process, where the system tells.
fn open_loaders() -> Vec<PathBuf> {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let paths = maps.lines().filter_map(|line| line.find('/').map(|at| PathBuf::from(&line[at..])));
    let mut loaders: Vec<_> =
        paths.filter(|path| path.to_string_lossy().contains("/libvulkan.so")).collect();
    loaders.dedup();
    loaders
}

#[test]
fn a_loader_beside_the_executable_comes_after_the_candidates_and_before_the_systems() {
    let executable = std::env::current_exe().unwrap();
    let platform = format!("{}-{}", std::env::consts::OS, std::env::consts::ARCH);
    let shipped = format!("runtimes/{platform}/native/libvulkan.so.1");
    if process::is_child() {
        let folder = executable.parent().unwrap();
        // SAFETY: there is no such file.
        let config = || unsafe {
            RuntimeConfig::new().ignore_environment(true).loader_candidate("/nowhere.so")
        };
        let candidate = folder.join("libvulkan.so.own");
        // SAFETY: it is a copy of the system's loader.
        let _first = Runtime::new(unsafe { config().loader_candidate(&candidate) }).unwrap();
        assert_eq!(open_loaders(), [candidate]);
        let _second = Runtime::new(config()).unwrap();
        return assert!(open_loaders().contains(&folder.join(shipped)), "{:?}", open_loaders());
    }
    seam::real_entry();
    let Some(loader) = open_loaders().pop() else { return support::skip("there is no /proc") };
    let folder = tempfile::tempdir_in(executable.parent().unwrap()).unwrap();
    let [program, shipped, own] =
        ["program", &shipped, "libvulkan.so.own"].map(|name| folder.path().join(name));
    std::fs::create_dir_all(shipped.parent().unwrap()).unwrap();
    std::fs::hard_link(&executable, &program).unwrap();
    std::fs::copy(&loader, shipped).and_then(|_| std::fs::copy(&loader, own)).unwrap();
    process::run(&mut process::child_from(&program));
}

#[test]
fn a_missing_layer_is_an_error_when_required() {
    let seam = Seam::new().hide(LAYER);
    let started = Runtime::new(support::config().entry(seam.entry()));
    assert_error(started, ErrorKind::NoLayer, &["VK_LAYER_KHRONOS_validation", "install"]);
    seam.assert_clean();
}

#[test]
fn a_missing_or_broken_layer_is_one_warning_when_optional() {
    let broken = Seam::new();
    broken.fail("vkCreateInstance", 0, vk::Result::ERROR_LAYER_NOT_PRESENT);
    for seam in [Seam::new().hide(LAYER), broken] {
        let config = RuntimeConfig::new().validation(Validation::Optional);
        let messages = support::messages_of(&seam, config, |runtime| {
            assert!(!runtime.is_validating());
            runtime.default_adapter().map(drop)
        });
        let found: Vec<_> = messages.iter().map(|it| (it.severity(), it.kind())).collect();
        assert_eq!(found, [(Severity::Warning, MessageKind::Setup)], "{messages:?}");
    }
}

#[test]
fn sixteen_threads_that_race_get_one_global_runtime_and_one_adapter() {
    isolated(|| {
        let start = Barrier::new(16);
        let first_use = || {
            start.wait();
            let runtime = vkrun::runtime().unwrap();
            (runtime, runtime.default_adapter().unwrap())
        };
        let found = thread::scope(|scope| {
            [(); 16].map(|()| scope.spawn(first_use)).map(|thread| thread.join().unwrap())
        });
        assert!(found.iter().all(|it| std::ptr::eq(it.0, found[0].0) && it.1 == found[0].1));
        assert!(vkrun::is_available());
        assert_error(vkrun::init(RuntimeConfig::new()), ErrorKind::InvalidArgument, &["init"]);
    });
}

#[test]
fn init_configures_the_global_runtime() {
    isolated(|| {
        let seam = Seam::new();
        vkrun::init(support::config().entry(seam.entry()).eager_adapter(true)).unwrap();
        assert!(vkrun::runtime().unwrap().is_validating());
        assert_eq!([seam.count("vkCreateInstance"), seam.count("vkCreateDevice")], [1, 1]);
    });
}

#[test]
fn eight_threads_make_and_drop_private_runtimes() {
    let churn = || {
        for _ in 0..3 {
            support::with_runtime(support::config(), |rt| rt.default_adapter().map(drop));
        }
    };
    thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(churn))));
}

#[test]
fn portability_is_enabled_exactly_where_it_is_offered() {
    let (enumeration, subset) = (khr::portability_enumeration::NAME, khr::portability_subset::NAME);
    let enabled_on = |seam: Seam| {
        seam.record();
        support::with_runtime_on(&seam, support::config(), |rt| rt.default_adapter().map(drop));
        let has =
            |names: &[String], name: &CStr| names.iter().any(|it| it.as_bytes() == name.to_bytes());
        let enabled = |call: seam::Call| match call.detail {
            Detail::Instance { flags, extensions, .. } => vec![
                flags.contains(vk::InstanceCreateFlags::ENUMERATE_PORTABILITY_KHR),
                has(&extensions, enumeration),
            ],
            Detail::Device { extensions } => vec![has(&extensions, subset)],
            _ => vec![],
        };
        seam.calls().into_iter().flat_map(enabled).collect::<Vec<_>>()
    };
    let portable = || Seam::new().add_extension(enumeration);
    assert_eq!(enabled_on(portable().gpu(Gpu::real().add_extension(subset))), [true; 3]);
    assert_eq!(enabled_on(portable().gpu(Gpu::real().hide(subset))), [true, true, false]);
    assert_eq!(enabled_on(Seam::new().hide(enumeration).gpu(Gpu::real().hide(subset))), [false; 3]);
}
