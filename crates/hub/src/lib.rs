//! Fetches a model's files from the model hub into a cache, with `curl`.
//!
//! ```no_run
//! let folder = hub::cache_folder("vkrun-minilm")?;
//! let model = hub::Hub::from_env().model("sentence-transformers/all-MiniLM-L6-v2", folder)?;
//! let path = model.fetch("config.json")?;
//! # Ok::<(), hub::Error>(())
//! ```

mod curl;

use std::{
    env, fmt,
    fs::{self, File},
    path::{Path, PathBuf},
};

use curl::Answer;

/// Any failure, from a full disk to a refused request.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// The result of this crate's calls.
pub type Result<T> = std::result::Result<T, Error>;

/// The folder `name` in the user's cache, which is `XDG_CACHE_HOME` or else `~/.cache`.
///
/// # Errors
/// If there is neither.
pub fn cache_folder(name: &str) -> Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(cache.ok_or("there is no home folder; set XDG_CACHE_HOME")?.join(name))
}

/// Whether `text` has the form of a model's name, `owner/name`.
pub fn is_model_name(text: &str) -> bool {
    is_plain_path(text) && text.split('/').count() == 2
}

/// Such a path needs no escaping in a URL, and cannot lead out of a folder.
fn is_plain_path(text: &str) -> bool {
    text.split('/').all(|part| {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.+".contains(c);
        !part.is_empty() && !part.starts_with('.') && part.chars().all(is_plain)
    })
}

/// The model hub or a mirror of it.
#[derive(Clone)]
pub struct Hub {
    endpoint: String,
    token: Option<String>,
}

impl fmt::Debug for Hub {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hub").field("endpoint", &self.endpoint).finish_non_exhaustive()
    }
}

impl Hub {
    /// The hub at the URL `endpoint`. Private and gated models need an access token.
    pub fn new(endpoint: &str, token: Option<&str>) -> Self {
        let endpoint = endpoint.trim_end_matches('/').to_owned();
        Self { endpoint, token: token.map(|token| token.trim().to_owned()) }
    }

    /// The public hub, or the mirror that `HF_ENDPOINT` names, with the token in `HF_TOKEN`.
    pub fn from_env() -> Self {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let endpoint = variable("HF_ENDPOINT");
        let token = variable("HF_TOKEN");
        Self::new(endpoint.as_deref().unwrap_or("https://huggingface.co"), token.as_deref())
    }

    /// The model `name`, whose files are kept in `folder`. Nothing is fetched yet.
    ///
    /// # Errors
    /// If `name` is not of the form `owner/name`.
    pub fn model(&self, name: &str, folder: PathBuf) -> Result<Model> {
        if !is_model_name(name) {
            return Err(format!("`{name}` is not a model's name of the form owner/name").into());
        }
        Ok(Model { hub: self.clone(), name: name.to_owned(), folder })
    }
}

/// One model on the hub, and the folder that holds what has been fetched of it.
#[derive(Debug)]
pub struct Model {
    hub: Hub,
    name: String,
    folder: PathBuf,
}

impl Model {
    /// Where the files are kept.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The path of `file`, which is first downloaded unless the folder has it. A download shows its
    /// progress if standard error is a terminal.
    ///
    /// # Errors
    /// If the hub has no such file or refuses it, or there is no `curl`, connection or room.
    pub fn fetch(&self, file: &str) -> Result<PathBuf> {
        self.download(file)?.ok_or_else(|| {
            let Self { hub: Hub { endpoint, .. }, name, .. } = self;
            format!("{endpoint} has no model `{name}` with a file `{file}`; check the name").into()
        })
    }

    /// As [`fetch`](Self::fetch), for a file that a model may lack. That it does is remembered, so
    /// that a model which has been fetched once needs no connection.
    ///
    /// # Errors
    /// As for `fetch`, except that a missing file is none.
    pub fn fetch_optional(&self, file: &str) -> Result<Option<PathBuf>> {
        let marker = self.folder.join(format!("{file}.absent"));
        if marker.exists() {
            return Ok(None);
        }
        let path = self.download(file)?;
        if path.is_none() {
            create(&marker)?;
        }
        Ok(path)
    }

    fn download(&self, file: &str) -> Result<Option<PathBuf>> {
        let Self { hub, name, folder } = self;
        if !is_plain_path(file) {
            return Err(format!("`{file}` is not the name of a file within `{name}`").into());
        }
        let path = folder.join(file);
        if path.exists() {
            return Ok(Some(path));
        }
        // With the lock, the partial file can have a fixed name, so that the next download replaces
        // what an interrupted one has left.
        let lock = create(&folder.join(".lock"))?;
        lock.lock().map_err(|error| format!("cannot lock `{}`: {error}", folder.display()))?;
        if path.exists() {
            return Ok(Some(path));
        }

        let partial = folder.join(format!("{file}.part"));
        create(&partial)?;
        let url = format!("{}/{name}/resolve/main/{file}", hub.endpoint);
        let answer = curl::get(&url, hub.token.as_deref(), &partial);
        if let Ok(Answer::Saved) = answer {
            // Otherwise a power cut could leave a short file under the final name.
            File::options().write(true).open(&partial)?.sync_all()?;
            fs::rename(&partial, &path)?;
            return Ok(Some(path));
        }
        // The failure of the download matters more than a failure to tidy up.
        let _ = fs::remove_file(&partial);
        match answer? {
            Answer::Refused(status) => Err(format!(
                "cannot download {url}: access is refused (HTTP {status}); check the name, and for \
                 a gated or private model set HF_TOKEN to a token that may read it"
            )
            .into()),
            _ => Ok(None),
        }
    }
}

/// Makes an empty file, and the folders above it.
fn create(path: &Path) -> Result<File> {
    let file = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create(path));
    file.map_err(|error| format!("cannot create `{}`: {error}", path.display()).into())
}
