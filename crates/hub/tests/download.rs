//! Downloads from a small server of the test's own.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::{Arc, Mutex},
    thread,
};

use hub::{Hub, Model, Result};
use tempfile::TempDir;

struct Server {
    endpoint: String,
    /// The file that each request asked for.
    requests: Arc<Mutex<Vec<String>>>,
    cache: TempDir,
}

fn respond(file: &str, has_token: bool) -> String {
    let (status, header, body) = match file {
        "config.json" | "parts/one.gguf" => ("200 OK", "Content-Length: 5", "whole"),
        "moved" => ("302 Found", "Location: /owner/name/resolve/main/config.json", ""),
        "cut" => ("200 OK", "Content-Length: 500", "who"),
        "gated" if has_token => ("200 OK", "Content-Length: 6", "secret"),
        "gated" => ("401 Unauthorized", "Content-Length: 0", ""),
        _ => ("404 Not Found", "Content-Length: 0", ""),
    };
    format!("HTTP/1.1 {status}\r\nConnection: close\r\n{header}\r\n\r\n{body}")
}

impl Server {
    fn start() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let endpoint = format!("http://{}/", listener.local_addr()?);
        let requests = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&requests);
        thread::spawn(move || {
            for mut stream in listener.incoming().map(|stream| stream.unwrap()) {
                let lines = BufReader::new(&stream).lines().map(|line| line.unwrap());
                let lines: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let path = lines[0].split(' ').nth(1).unwrap();
                let file = path.strip_prefix("/owner/name/resolve/main/").unwrap();
                // On a terminal, a request for the headers comes before each download.
                if lines[0].starts_with("GET") || file == "missing" {
                    log.lock().unwrap().push(file.to_owned());
                }
                let has_token = lines.iter().any(|line| line == "Authorization: Bearer open");
                stream.write_all(respond(file, has_token).as_bytes()).unwrap();
            }
        });
        Ok(Self { endpoint, requests, cache: tempfile::tempdir()? })
    }

    fn model(&self, token: Option<&str>) -> Result<Model> {
        Hub::new(&self.endpoint, token).model("owner/name", self.cache.path().join("model"))
    }

    fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

#[test]
fn a_file_is_downloaded_once_however_many_ask() -> Result<()> {
    let server = Server::start()?;
    let model = server.model(None)?;
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                assert_eq!(fs::read(model.fetch("config.json").unwrap()).unwrap(), b"whole");
            });
        }
    });
    assert_eq!(server.requests(), ["config.json"]);
    Ok(())
}

#[test]
fn redirects_and_subfolders_work() -> Result<()> {
    let server = Server::start()?;
    for file in ["moved", "parts/one.gguf"] {
        assert_eq!(fs::read(server.model(None)?.fetch(file)?)?, b"whole");
    }
    Ok(())
}

#[test]
fn a_missing_file_is_named_or_remembered() -> Result<()> {
    let server = Server::start()?;
    let model = server.model(None)?;
    assert_eq!((model.fetch_optional("missing")?, model.fetch_optional("missing")?), (None, None));
    assert_eq!(server.requests(), ["missing"]);
    let error = model.fetch("missing").unwrap_err().to_string();
    assert!(error.contains("no model `owner/name` with a file `missing`"), "{error}");
    Ok(())
}

#[test]
fn a_cut_off_download_leaves_no_file() -> Result<()> {
    let server = Server::start()?;
    let model = server.model(None)?;
    let error = model.fetch_optional("cut").unwrap_err().to_string();
    assert!(error.contains("cannot download"), "{error}");
    let left: Vec<_> = fs::read_dir(model.folder())?.map(|it| it.unwrap().file_name()).collect();
    assert_eq!(left, [".lock"]);
    Ok(())
}

#[test]
fn a_gated_model_needs_the_token() -> Result<()> {
    let server = Server::start()?;
    let error = server.model(None)?.fetch("gated").unwrap_err().to_string();
    assert!(error.contains("401") && error.contains("HF_TOKEN"), "{error}");
    let model = server.model(Some("open"))?;
    assert_eq!(fs::read(model.fetch("gated")?)?, b"secret");
    assert!(!format!("{model:?}").contains("open"));
    Ok(())
}

#[test]
fn a_name_cannot_lead_out_of_the_folder() -> Result<()> {
    let server = Server::start()?;
    for file in ["../config.json", "/config.json", "a b", ""] {
        assert!(server.model(None)?.fetch(file).is_err(), "{file}");
    }
    for name in ["name", "../name", "a/b/c", "owner/"] {
        assert!(!hub::is_model_name(name), "{name}");
    }
    assert!(server.requests().is_empty());
    Ok(())
}
