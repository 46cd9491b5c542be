//! The `llm` command, on tiny models.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    path::Path,
    process::Command,
    thread,
};

use llm::{Result, Tokenizer};
use serde_json::Value;
use tempfile::TempDir;

use crate::{
    gguf_writer::GgufWriter,
    support::{assert_fails, load, with_context},
    tiny::{Tiny, write_tokenizer},
};

/// A folder that holds `model.gguf`, in which the command runs.
struct Place(TempDir);

impl Place {
    fn new(file: &GgufWriter) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        file.save(folder.path())?;
        Ok(Self(folder))
    }

    fn with_tokenizer() -> Result<Self> {
        Self::new(&Tiny::new("qwen2").gguf_with_tokenizer("llama"))
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_llm"));
        command.current_dir(&self.0).args(arguments.split(' '));
        command
    }

    fn run(&self, arguments: &str) -> Result<String> {
        output(&mut self.command(&format!("model.gguf {arguments}")))
    }

    fn json(&self, arguments: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.run(&format!("{arguments} --json"))?)?)
    }
}

/// Standard output, or as the error, standard error.
fn output(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    let stderr = String::from_utf8(output.stderr)?;
    match output.status.code() {
        Some(0) => Ok(String::from_utf8(output.stdout)?),
        Some(1 | 2) => Err(stderr.into()),
        _ => panic!("{}: {stderr}", output.status),
    }
}

#[test]
fn a_prompt_gives_the_same_text_streamed_and_as_json() -> Result<()> {
    let place = Place::with_tokenizer()?;
    let arguments = "--prompt clock --raw --tokens 5 --temperature 0.9 --top-k 9 --seed 3";
    let json = place.json(arguments)?;
    assert_eq!((json["ids"].as_array().unwrap().len(), &json["stop"]), (5, &"tokens".into()));
    assert_eq!(place.run(arguments)?, format!("{}\n", json["text"].as_str().unwrap()));
    Ok(())
}

#[test]
fn a_prompt_goes_through_the_template_unless_it_is_raw() -> Result<()> {
    let place = Place::with_tokenizer()?;
    let ids = |arguments| Ok::<_, llm::Error>(place.json(arguments)?["ids"].take());
    let templated = ids("--tokens 5 --prompt clock")?;
    assert_eq!(templated, ids("--tokens 5 --raw --prompt u:clock</s>a:")?);
    assert_ne!(templated, ids("--tokens 5 --raw --prompt clock")?);
    Ok(())
}

#[test]
fn a_chat_answers_each_line_in_the_light_of_those_before() -> Result<()> {
    let place = Place::with_tokenizer()?;
    let input = place.0.path().join("input");
    fs::write(&input, "clock\n\nboat\n")?;
    let chat = output(place.command("model.gguf --tokens 5").stdin(File::open(input)?))?;
    let second = chat.strip_prefix(&place.run("--tokens 5 --prompt clock")?).unwrap();
    assert!(second.len() > 1 && second != place.run("--tokens 5 --prompt boat")?, "{chat}");
    Ok(())
}

#[test]
fn a_file_without_a_tokenizer_can_be_timed_and_nothing_else() -> Result<()> {
    let place = Place::new(&Tiny::new("linear").gguf().with("tokenizer.ggml.model", "none"))?;
    let rates = place.json("--bench --depth 100 --repetitions 1")?;
    for key in ["prompt_tokens_per_s", "decode_tokens_per_s"] {
        assert!(rates[key].as_f64().unwrap() > 0.0, "{rates}");
    }
    let profile = place.run("--bench --profile")?;
    let row = profile.lines().find(|line| line.contains("sample ")).unwrap();
    assert!(row.split_whitespace().any(|calls| calls == "128"), "{profile}");
    assert_fails(place.run("--bench --depth 600"), "a context of 1112 tokens is needed");
    assert_fails(place.run("--prompt clock"), "no tokenizer");
    Ok(())
}

#[test]
fn perplexity_scores_the_second_half_of_each_chunk_after_bos() -> Result<()> {
    const TEXT: &str = "The island had one road, one shop and one clock.";
    let file = Tiny::new("qwen2").gguf_with_tokenizer("llama");
    let place = Place::new(&file)?;
    fs::write(place.0.path().join("text"), format!("{TEXT}\n"))?;
    let result = place.json("--perplexity text --context 7")?;
    assert_fails(place.run("--perplexity text"), "a context of 512 needs 1024 tokens");

    let checkpoint = file.open()?;
    let tokens = Tokenizer::load(&checkpoint)?.encode(TEXT)?;
    with_context(|ctx| {
        let mut decoder = load(ctx, &checkpoint, 7)?;
        let mut probabilities = Vec::new();
        for chunk in tokens.chunks_exact(7) {
            decoder.rewind(0);
            let logits = decoder.logits(&[&[1], &chunk[1..]].concat())?;
            for (row, &next) in logits.chunks(640).zip(&chunk[1..]).skip(3) {
                let weight = |logit: &f32| f64::from(*logit).exp();
                probabilities
                    .push(weight(&row[next as usize]) / row.iter().map(weight).sum::<f64>());
            }
        }
        let expected =
            probabilities.iter().product::<f64>().powf(-1.0 / probabilities.len() as f64);
        assert_eq!(result["scored_tokens"], probabilities.len());
        assert!((result["perplexity"].as_f64().unwrap() / expected - 1.0).abs() < 1e-2, "{result}");
        Ok(())
    })
}

#[test]
fn a_mistake_gets_an_error_that_names_it() -> Result<()> {
    let place = Place::with_tokenizer()?;
    for (arguments, expected) in [
        ("--prompt 1234567890 --raw --context 8", "has 12 tokens, but the context holds 8"),
        ("--prompt a --context 0", "the model takes from 1 to 1024"),
        ("--prompt a --temperature -1", "the temperature is -1"),
        ("--prompt a --top-p 0", "top-p is 0"),
        ("--prompt a --bench", "cannot be used with"),
        ("--prompt a --depth 5", "cannot be used with"),
        ("--depth 5", "--bench"),
        ("--raw", "--prompt"),
        ("--json", "--prompt"),
        ("--perplexity absent", "cannot read `absent`"),
    ] {
        assert_fails(place.run(arguments), expected);
    }
    assert_fails(output(&mut place.command("absent.gguf")), "no file or folder `absent.gguf`");
    Ok(())
}

/// Serves `folder` as the model `owner/tiny`, and returns the server's URL.
fn serve(folder: &Path) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let endpoint = format!("http://{}", listener.local_addr()?);
    let folder = folder.to_owned();
    thread::spawn(move || {
        for mut stream in listener.incoming().map(|stream| stream.unwrap()) {
            let lines = BufReader::new(&stream).lines().map(|line| line.unwrap());
            let lines: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let file =
                lines[0].split(' ').nth(1).unwrap().strip_prefix("/owner/tiny/resolve/main/");
            let body = file.and_then(|file| fs::read(folder.join(file)).ok());
            let status = if body.is_some() { "200 OK" } else { "404 Not Found" };
            write!(stream, "HTTP/1.0 {status}\r\n\r\n").unwrap();
            stream.write_all(&body.unwrap_or_default()).unwrap();
        }
    });
    Ok(endpoint)
}

#[test]
fn a_name_on_the_hub_is_downloaded_with_its_shards_and_then_comes_from_the_cache() -> Result<()> {
    let tiny = Tiny::new("qwen2");
    let remote = tiny.folder(2)?;
    write_tokenizer(remote.path())?;
    tiny.gguf_with_tokenizer("llama").save(remote.path())?;
    let endpoint = serve(remote.path())?;
    let place = Place::with_tokenizer()?;
    let run = |model: &str| {
        let mut command = place.command("--prompt clock --raw --tokens 3");
        command.env("HF_ENDPOINT", &endpoint).env_remove("HF_TOKEN");
        output(command.env("XDG_CACHE_HOME", place.0.path()).arg(model))
    };
    assert_eq!(run("owner/tiny/model.gguf")?, run("model.gguf")?);
    assert_fails(run("owner/other"), "has no model `owner/other`");

    let expected = run(remote.path().to_str().unwrap())?;
    assert_eq!(run("owner/tiny")?, expected);
    remote.close()?;
    assert_eq!(run("owner/tiny")?, expected);
    Ok(())
}
