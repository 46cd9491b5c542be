//! Prints how similar each sentence is to the first.

use std::{env, io::Write, path::PathBuf, process::ExitCode};

use minilm::{Model, Result};
use vkrun::{Context, f16};

const USAGE: &str = "usage: minilm [--f16] [--model FOLDER] SENTENCE SENTENCE...";

fn run() -> Result<()> {
    let (mut half, mut folder, mut sentences) = (false, None, Vec::new());
    let mut arguments = env::args_os().skip(1);
    while let Some(argument) = arguments.next() {
        match &*argument.to_string_lossy() {
            "--f16" => half = true,
            "--model" => folder = Some(PathBuf::from(arguments.next().ok_or(USAGE)?)),
            option if option.starts_with("--") => return Err(USAGE.into()),
            sentence => sentences.push(sentence.to_owned()),
        }
    }
    if sentences.len() < 2 {
        return Err(USAGE.into());
    }

    let (ctx, folder) = (Context::new()?, folder.map_or_else(minilm::download, Ok)?);
    let embeddings = if half {
        Model::<f16>::load(&ctx, &folder)?.embed(&sentences)?
    } else {
        Model::<f32>::load(&ctx, &folder)?.embed(&sentences)?
    };
    for (sentence, embedding) in sentences.iter().zip(&embeddings) {
        let similarity: f32 = embedding.iter().zip(&embeddings[0]).map(|(a, b)| a * b).sum();
        writeln!(std::io::stdout(), "{similarity:6.3}  {sentence}")?;
    }
    Ok(())
}

fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            eprintln!("{error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
