//! A folder of checksummed blobs that processes can share.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
    time::SystemTime,
};

use xxhash_rust::xxh3::Xxh3;

use crate::temp_file;

/// A file consists of this magic number, the checksum of the key and the contents, and the
/// contents.
const MAGIC: &[u8; 8] = b"vkrun\0c1";
const HEADER_BYTES: usize = MAGIC.len() + size_of::<u128>();

/// The usage file counts in units of the bound divided by this.
const USAGE_UNITS: u64 = 1 << 16;

/// A cache on disk. It never fails its caller: what cannot be read or written is a miss.
///
/// A file appears by a rename, so readers see all of it or none; whatever else may happen to it,
/// the checksum catches. The least recently used files go when the folder outgrows its bound.
///
/// Listing the folder takes longer the more files it has, so a write does not do that. It appends
/// to a usage file beside the folder, whose length stands for the bytes in use. Processes can
/// append at the same time without a lock. The folder is listed only when that count passes the
/// bound or is missing, and the eviction then frees an eighth of the bound for later writes.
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
        match self.store(key, contents) {
            Ok(0) => {}
            Ok(files) => log::debug!("checked {files} files in the cache `{}`", self.dir.display()),
            Err(cause) => {
                log::debug!("cannot write to the cache `{}`: {cause}", self.dir.display());
            }
        }
    }

    /// Returns how many files it had to examine to keep the bound.
    fn store(&self, key: u128, contents: &[u8]) -> io::Result<usize> {
        let bytes = (HEADER_BYTES + contents.len()) as u64;
        if bytes > self.max_bytes {
            return Ok(0);
        }
        self.write(key, contents)?;
        match self.add_usage(bytes) {
            Ok(used) if used <= self.max_bytes => Ok(0),
            _ => self.evict(),
        }
    }

    fn usage_path(&self) -> PathBuf {
        self.dir.with_added_extension("usage")
    }

    fn usage_unit_bytes(&self) -> u64 {
        (self.max_bytes / USAGE_UNITS).max(1)
    }

    /// Counts a new file, and returns an upper bound on the bytes in the folder.
    fn add_usage(&self, bytes: u64) -> io::Result<u64> {
        let unit = self.usage_unit_bytes();
        let mut usage = File::options().append(true).open(self.usage_path())?;
        usage.write_all(&vec![0; bytes.div_ceil(unit) as usize])?;
        Ok(usage.metadata()?.len().saturating_mul(unit))
    }

    fn path(&self, key: u128) -> PathBuf {
        self.dir.join(format!("{key:032x}.bin"))
    }

    fn write(&self, key: u128, contents: &[u8]) -> io::Result<()> {
        temp_file::replace(&self.path(key), &[&header(key, contents), contents])
    }

    /// Removes the oldest files, and returns how many there were in all. The partial files of
    /// killed processes age and go like the rest.
    fn evict(&self) -> io::Result<usize> {
        let mut files: Vec<_> = (fs::read_dir(&self.dir)?.flatten())
            .filter(|entry| is_ours(&entry.path()))
            .filter_map(|entry| {
                let metadata = entry.metadata().ok()?;
                Some((metadata.modified().ok()?, metadata.len(), entry.path()))
            })
            .collect();
        files.sort();
        let enough = self.max_bytes - self.max_bytes / 8;
        let (mut newer, mut kept) = (0u64, 0);
        for (_, size, path) in files.iter().rev() {
            let with_this = newer.saturating_add(*size);
            if newer < enough && with_this <= self.max_bytes {
                kept = with_this;
            } else {
                let _ = fs::remove_file(path);
            }
            newer = with_this;
        }
        File::create(self.usage_path())?.set_len(kept.div_ceil(self.usage_unit_bytes()))?;
        Ok(files.len())
    }
}

fn header(key: u128, contents: &[u8]) -> Vec<u8> {
    let mut hasher = Xxh3::new();
    hasher.update(&key.to_le_bytes());
    hasher.update(contents);
    [&MAGIC[..], &hasher.digest128().to_le_bytes()].concat()
}

/// Whether the cache wrote this file. A user may point the cache at a folder that holds other
/// things.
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
        process::{self, Command, Stdio},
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
        let cache = DiskCache::new(dir.path().join("cache"), 3 * (HEADER_BYTES as u64 + 100));
        fs::create_dir(&cache.dir).unwrap();
        fs::write(cache.dir.join("weights.bin"), [0; 1000]).unwrap();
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
        assert!(cache.dir.join("weights.bin").exists());
    }

    fn bytes_in(dir: &Path) -> u64 {
        fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().metadata().unwrap().len()).sum()
    }

    /// Each write has a `DiskCache` of its own, as each run of a program does.
    #[test]
    fn the_work_of_a_write_does_not_grow_with_the_folder() {
        for files in [40, 400] {
            let dir = tempfile::tempdir().unwrap();
            let (folder, bound) = (dir.path().join("cache"), files * (HEADER_BYTES as u64 + 100));
            let write = |key: u64| DiskCache::new(&folder, bound).store(key.into(), &[0; 100]);
            let filling: usize = (0..files).map(|key| write(key).unwrap()).sum();
            assert_eq!(filling, 1);
            let when_full: usize = (files..2 * files).map(|key| write(key).unwrap()).sum();
            assert!(when_full as u64 <= 9 * files, "{when_full} files examined in {files} writes");
            assert!((bound * 3 / 4..=bound).contains(&bytes_in(&folder)));
        }
    }

    #[test]
    fn a_folder_without_a_usage_file_is_measured_at_the_first_write() {
        let dir = tempfile::tempdir().unwrap();
        let cache = DiskCache::new(dir.path().join("cache"), 1000);
        (0..20).for_each(|key| cache.write(key, &[0; 100]).unwrap());
        cache.put(20, &[0; 100]);
        assert!(bytes_in(&cache.dir) <= 1000);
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
        let cache = DiskCache::new(dir.path().join("cache"), 1000);
        fs::create_dir(&cache.dir).unwrap();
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
        let folder = dir.path().join("cache");
        let mut command = Command::new(env::current_exe().unwrap());
        command.args([thread::current().name().unwrap(), "--exact"]).env(FOLDER, &folder);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut children = [(); 3].map(|()| command.spawn().unwrap());
        children.iter_mut().for_each(|child| child.stdin = None);
        for output in children.map(|child| child.wait_with_output().unwrap()) {
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
        }
        assert_eq!(fs::read_dir(folder).unwrap().count(), 1);
    }
}
