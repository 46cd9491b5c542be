//! A folder of checksummed blobs that processes can share.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
    process,
    sync::atomic::{AtomicU32, Ordering},
    time::SystemTime,
};

use xxhash_rust::xxh3::Xxh3;

/// A file is this, the checksum of key and contents, and the contents.
const MAGIC: &[u8; 8] = b"vkrun\0c1";
const HEADER_BYTES: usize = MAGIC.len() + size_of::<u128>();

/// A cache on disk. It never fails its caller: what cannot be read or written is a miss.
///
/// A file appears by a rename, so readers see all of it or none; whatever else may happen to it,
/// the checksum catches. The least recently used files go when the folder outgrows its bound.
#[derive(Clone, Debug)]
pub(crate) struct DiskCache {
    dir: PathBuf,
    max_bytes: u64,
}

impl DiskCache {
    /// The folder is made when something is first put. Each cache needs one of its own.
    pub(crate) fn new(dir: impl Into<PathBuf>, max_bytes: u64) -> Self {
        Self { dir: dir.into(), max_bytes }
    }

    pub(crate) fn get(&self, key: u128) -> Option<Vec<u8>> {
        let path = self.path(key);
        let file = File::open(&path).ok()?;
        let mut bytes = Vec::new();
        (&file).take(self.max_bytes).read_to_end(&mut bytes).ok()?;
        let contents = bytes.split_off(HEADER_BYTES.min(bytes.len()));
        if bytes != header(key, &contents) {
            log::debug!("discarding the damaged cache file `{}`", path.display());
            let _ = fs::remove_file(&path);
            return None;
        }
        let _ = file.set_modified(SystemTime::now());
        Some(contents)
    }

    pub(crate) fn put(&self, key: u128, contents: &[u8]) {
        if (HEADER_BYTES + contents.len()) as u64 <= self.max_bytes
            && let Err(cause) = self.write(key, contents).and_then(|()| self.evict())
        {
            log::debug!("cannot write to the cache `{}`: {cause}", self.dir.display());
        }
    }

    fn path(&self, key: u128) -> PathBuf {
        self.dir.join(format!("{key:032x}.bin"))
    }

    fn write(&self, key: u128, contents: &[u8]) -> io::Result<()> {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let (path, count) = (self.path(key), COUNT.fetch_add(1, Ordering::Relaxed));
        // In containers, processes that share the folder can have the same id.
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let partial = path.with_extension(format!("{}-{count}-{time}.tmp", process::id()));
        fs::create_dir_all(&self.dir)?;
        let mut file = File::create_new(&partial)?;
        let written =
            file.write_all(&header(key, contents)).and_then(|()| file.write_all(contents));
        drop(file);
        written.and_then(|()| fs::rename(&partial, &path)).inspect_err(|_| {
            let _ = fs::remove_file(&partial);
        })
    }

    /// The partial files of killed processes age and go like the rest.
    fn evict(&self) -> io::Result<()> {
        let mut files: Vec<_> = (fs::read_dir(&self.dir)?.flatten())
            .filter(|entry| is_ours(&entry.path()))
            .filter_map(|entry| {
                let metadata = entry.metadata().ok()?;
                Some((metadata.modified().ok()?, metadata.len(), entry.path()))
            })
            .collect();
        files.sort();
        let mut kept = 0u64;
        for (_, size, path) in files.into_iter().rev() {
            kept = kept.saturating_add(size);
            if kept > self.max_bytes {
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

fn header(key: u128, contents: &[u8]) -> Vec<u8> {
    let mut hasher = Xxh3::new();
    hasher.update(&key.to_le_bytes());
    hasher.update(contents);
    [&MAGIC[..], &hasher.digest128().to_le_bytes()].concat()
}

/// A user may point the cache at a folder that holds other things.
fn is_ours(path: &Path) -> bool {
    let key = path.file_prefix().unwrap_or_default().as_encoded_bytes();
    key.len() == 32
        && key.iter().all(u8::is_ascii_hexdigit)
        && path.extension().is_some_and(|extension| extension == "bin" || extension == "tmp")
}

#[cfg(test)]
mod tests {
    use std::{
        env,
        process::{Command, Stdio},
        thread,
        time::Duration,
    };

    use super::*;

    #[test]
    fn a_damaged_or_misplaced_file_is_discarded() {
        let dir = tempfile::tempdir().unwrap();
        let cache = DiskCache::new(dir.path().join("new"), 1000);
        cache.put(1, b"contents");
        assert_eq!(cache.get(1).unwrap(), b"contents");
        let whole = fs::read(cache.path(1)).unwrap();
        let cuts = (0..whole.len()).map(|len| whole[..len].to_vec());
        let flips = (0..8 * whole.len()).map(|bit| {
            let mut bytes = whole.clone();
            bytes[bit / 8] ^= 1 << (bit % 8);
            bytes
        });
        for damaged in cuts.chain(flips).chain([[&whole[..], &[0; 2000]].concat()]) {
            fs::write(cache.path(1), damaged).unwrap();
            assert_eq!(cache.get(1), None);
            assert!(!cache.path(1).exists());
        }
        fs::write(cache.path(2), whole).unwrap();
        assert_eq!(cache.get(2), None);
    }

    #[test]
    fn the_least_recently_used_go_first_and_other_files_stay() {
        let dir = tempfile::tempdir().unwrap();
        let cache = DiskCache::new(dir.path(), 3 * (HEADER_BYTES as u64 + 100));
        fs::write(dir.path().join("weights.bin"), [0; 1000]).unwrap();
        for key in 0..3 {
            cache.put(key, &[0; 100]);
            let time = SystemTime::UNIX_EPOCH + Duration::from_secs(1000 + key as u64);
            File::open(cache.path(key)).unwrap().set_modified(time).unwrap();
        }
        cache.get(0).unwrap();
        cache.put(3, &[0; 100]);
        cache.put(4, &[0; 1000]);
        assert_eq!(
            [0, 1, 2, 3, 4].map(|k| cache.get(k).is_some()),
            [true, false, true, true, false]
        );
        assert!(dir.path().join("weights.bin").exists());
    }

    #[test]
    fn a_folder_that_cannot_be_made_is_only_a_miss() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let cache = DiskCache::new(file.path().join("cache"), 1000);
        cache.put(1, b"contents");
        assert_eq!(cache.get(1), None);
    }

    #[test]
    fn what_a_killed_process_of_the_same_id_left_is_not_in_the_way() {
        let dir = tempfile::tempdir().unwrap();
        let cache = DiskCache::new(dir.path(), 1000);
        for count in 0..100 {
            let partial = cache.path(1).with_extension(format!("{}-{count}.tmp", process::id()));
            fs::write(partial, "").unwrap();
        }
        cache.put(1, b"contents");
        assert_eq!(cache.get(1).unwrap(), b"contents");
    }

    /// It runs itself in three processes, which start two threads each once their input ends.
    #[test]
    fn racing_processes_never_show_a_mixed_file() {
        const FOLDER: &str = "VKRUN_TEST_CACHE";
        if let Some(dir) = env::var_os(FOLDER) {
            io::read_to_string(io::stdin()).unwrap();
            let cache = DiskCache::new(dir, 1 << 20);
            let race = |mark: u8| {
                for _ in 0..50 {
                    cache.put(7, &[mark; 20_000]);
                    let read = cache.get(7).unwrap();
                    assert!(read == [read[0]; 20_000]);
                }
            };
            let mark = process::id() as u8;
            return thread::scope(|scope| {
                scope.spawn(|| race(mark));
                race(!mark);
            });
        }
        let dir = tempfile::tempdir().unwrap();
        let mut command = Command::new(env::current_exe().unwrap());
        command.args([thread::current().name().unwrap(), "--exact"]).env(FOLDER, dir.path());
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut children = [(); 3].map(|()| command.spawn().unwrap());
        children.iter_mut().for_each(|child| child.stdin = None);
        for output in children.map(|child| child.wait_with_output().unwrap()) {
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
        }
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
    }
}
