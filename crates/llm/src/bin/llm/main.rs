//! The `llm` command: a prompt, a chat, a benchmark or a perplexity.

mod arguments;

use std::{
    fs,
    io::{self, IsTerminal, Write},
    path::Path,
    process::ExitCode,
};

use arguments::Arguments;
use clap::Parser;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use llm::{
    Bench, Chat, Checkpoint, Completion, Decoder, Error, Precision, Result, Stop, Tokenizer,
};
use serde::Serialize;
use vkrun::Context;

/// Many models allow 131,072 tokens, whose cache would be larger than their weights.
const DEFAULT_CONTEXT: usize = 4096;
/// The default of `llama-perplexity`.
const PERPLEXITY_CONTEXT: usize = 512;

/// A bar on standard error, if that is a terminal. It goes when the returned function is dropped.
fn progress_bar(title: &str, counts: &str) -> Result<impl FnMut(u64, u64) + use<>> {
    let style = ProgressStyle::with_template(&format!("{title} {{bar:30}} {counts}"))?;
    let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    Ok(move |done, total| {
        bar.set_length(total);
        bar.set_position(done);
    })
}

fn print(text: &str) -> Result<()> {
    let mut stdout = io::stdout();
    stdout.write_all(text.as_bytes())?;
    Ok(stdout.flush()?)
}

struct Session {
    arguments: Arguments,
    checkpoint: Checkpoint,
}

impl Session {
    fn context_len(&self, default: usize) -> usize {
        self.arguments.context.unwrap_or(default.min(self.checkpoint.config().context))
    }

    fn load(&self, context_len: usize) -> Result<Decoder> {
        let progress = progress_bar("Loading", "{bytes} of {total_bytes}")?;
        let ctx = Context::new()?;
        let precision = self.arguments.precision.unwrap_or(Precision::for_device(&ctx));
        Decoder::load(&ctx, &self.checkpoint, context_len, precision, progress)
    }

    fn report(&self, result: &impl Serialize, text: &str) -> Result<()> {
        let line = if self.arguments.json { &serde_json::to_string(result)? } else { text };
        print(&format!("{line}\n"))
    }

    /// Ends the text that has been streamed, and says so if it was cut short.
    fn end_reply(&self, completion: &Completion) -> Result<()> {
        self.report(completion, "")?;
        match completion.stop {
            Stop::Context => eprintln!("note: the context is full; --context makes it longer"),
            Stop::Tokens if !self.arguments.json && io::stderr().is_terminal() => {
                eprintln!(
                    "note: stopped after {} tokens; --tokens allows more",
                    completion.ids.len()
                );
            }
            _ => {}
        }
        Ok(())
    }

    fn prompt(&self, text: &str) -> Result<()> {
        let Arguments { raw, tokens, json, .. } = self.arguments;
        let tokenizer = Tokenizer::load(&self.checkpoint)?;
        let mut decoder = self.load(self.context_len(DEFAULT_CONTEXT))?;
        let sampling = self.arguments.sampling();
        let on_text = |piece: &str| if json { Ok(()) } else { print(piece) };
        let completion = if raw {
            let prompt = tokenizer.encode(text)?;
            llm::complete(&mut decoder, &tokenizer, &prompt, &sampling, tokens, on_text)?
        } else {
            Chat::new(&mut decoder, &tokenizer).reply(text, &sampling, tokens, on_text)?
        };
        self.end_reply(&completion)
    }

    fn chat(&self) -> Result<()> {
        let tokenizer = Tokenizer::load(&self.checkpoint)?;
        // A model that cannot chat is refused before it is loaded and anything is typed.
        tokenizer.render_chat(&[llm::Message { role: "user", content: "Hello".to_owned() }])?;
        let mut decoder = self.load(self.context_len(DEFAULT_CONTEXT))?;
        let mut chat = Chat::new(&mut decoder, &tokenizer);
        let sampling = self.arguments.sampling();
        let is_interactive = io::stdin().is_terminal();
        let tell = |text| {
            if is_interactive {
                eprint!("{text}");
            }
        };
        tell("Type a message. Ctrl-D ends the chat.\n\n> ");
        for line in io::stdin().lines() {
            let line = line.map_err(|error| format!("cannot read the message: {error}"))?;
            if !line.trim().is_empty() {
                let turns = chat.messages().len();
                match chat.reply(line.trim(), &sampling, self.arguments.tokens, print) {
                    Ok(reply) => {
                        self.end_reply(&reply)?;
                        if chat.messages().len() <= turns {
                            eprintln!("note: the context was full, so the oldest turns are gone");
                        }
                    }
                    // One message that is too long should not cost the user the conversation.
                    Err(error) if is_interactive && !is_closed_pipe(&error) => {
                        eprintln!("error: {error}");
                    }
                    Err(error) => return Err(error),
                }
            }
            tell("\n> ");
        }
        tell("\n");
        Ok(())
    }

    fn bench(&self) -> Result<()> {
        let Arguments { depth, repetitions, context, .. } = self.arguments;
        let bench = Bench { depth, repetitions };
        let mut decoder = self.load(context.unwrap_or(bench.context_len()))?;
        let vocabulary = self.checkpoint.config().vocabulary;
        if self.arguments.profile {
            return print(&format!("{}\n", bench.profile(&mut decoder, vocabulary)?));
        }
        let rates = bench.run(&mut decoder, vocabulary)?;
        let text = format!(
            "With {depth} tokens in the cache, in tokens a second:\n\
             prompt of {}  {:10.1}\ndecoding {}   {:10.1}",
            Bench::PROMPT_LEN,
            rates.prompt_tokens_per_s,
            Bench::DECODE_LEN,
            rates.decode_tokens_per_s,
        );
        self.report(&rates, &text)
    }

    fn perplexity(&self, path: &Path) -> Result<()> {
        let text = fs::read_to_string(path)
            .map_err(|error| format!("cannot read `{}`: {error}", path.display()))?;
        let tokenizer = Tokenizer::load(&self.checkpoint)?;
        // `llama-perplexity` drops the last line break too.
        let tokens = tokenizer.encode_plain(text.strip_suffix('\n').unwrap_or(&text))?;
        let mut decoder = self.load(self.context_len(PERPLEXITY_CONTEXT))?;
        let progress = progress_bar("Scoring", "{pos} of {len} chunks")?;
        let result = llm::perplexity(&mut decoder, &tokens, tokenizer.first_token(), progress)?;
        let llm::Perplexity { perplexity, uncertainty, scored_tokens } = result;
        let text =
            format!("perplexity {perplexity:.4} ± {uncertainty:.4}, over {scored_tokens} tokens");
        self.report(&result, &text)
    }
}

fn run(arguments: Arguments) -> Result<()> {
    arguments.sampling().check()?;
    let checkpoint = Checkpoint::open(&llm::locate(&arguments.model)?)?;
    let session = Session { arguments, checkpoint };
    match &session.arguments {
        Arguments { prompt: Some(text), .. } => session.prompt(text),
        Arguments { perplexity: Some(path), .. } => session.perplexity(path),
        Arguments { bench: true, .. } => session.bench(),
        _ => session.chat(),
    }
}

/// As when the output goes to `head`, which is no failure.
fn is_closed_pipe(error: &Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

fn main() -> ExitCode {
    match run(Arguments::parse()) {
        Err(error) if !is_closed_pipe(&error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}
