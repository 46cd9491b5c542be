//! Conversations and completions.

use llm::{Chat, Decoder, Result, Sampling, Stop, Tokenizer, complete};

use crate::{
    gguf_writer::GgufWriter,
    support::{assert_fails, generate, load, with_context},
    tiny::Tiny,
};

fn file() -> GgufWriter {
    Tiny::new("qwen2").gguf_with_tokenizer("llama")
}

fn with_model(test: impl FnOnce(&mut Decoder, &Tokenizer) -> Result<()>) -> Result<()> {
    let checkpoint = file().open()?;
    with_context(|ctx| test(&mut load(ctx, &checkpoint, 80)?, &Tokenizer::load(&checkpoint)?))
}

#[test]
fn a_later_reply_is_that_to_the_whole_history() -> Result<()> {
    with_model(|decoder, tokenizer| {
        let mut chat = Chat::new(decoder, tokenizer);
        let mut streamed = String::new();
        let first = chat.reply("the clock", &Sampling::GREEDY, 6, |piece| {
            streamed.push_str(piece);
            Ok(())
        })?;
        let second = chat.reply("the boat", &Sampling::GREEDY, 6, |_| Ok(()))?;
        let history = &chat.messages()[..3];
        let expected = format!("<s>u:the clock</s>a:{streamed}</s>u:the boat</s>a:");
        assert_eq!((tokenizer.render_chat(history)?, first.text), (expected, streamed));

        let prompt = tokenizer.encode_chat(history)?;
        decoder.rewind(0);
        assert_eq!(second.ids, generate(decoder, &prompt, &Sampling::GREEDY, 6)?);
        Ok(())
    })
}

#[test]
fn a_full_context_forgets_the_oldest_turns_and_a_long_message_changes_nothing() -> Result<()> {
    with_model(|decoder, tokenizer| {
        let mut chat = Chat::new(decoder, tokenizer);
        for turn in 0..8 {
            let reply = chat.reply(&format!("turn {turn}"), &Sampling::GREEDY, 4, |_| Ok(()))?;
            assert_eq!(reply.stop, Stop::Tokens);
        }
        let kept = chat.messages().to_vec();
        assert!((4..16).contains(&kept.len()) && kept[0].role == "user", "{kept:?}");
        assert_eq!(kept[kept.len() - 2].content, "turn 7");

        let reply = chat.reply(&"the ".repeat(100), &Sampling::GREEDY, 4, |_| Ok(()));
        assert_fails(reply, "but the context holds 80");
        assert_eq!(chat.messages(), kept);
        Ok(())
    })
}

#[test]
fn a_completion_says_why_it_stopped() -> Result<()> {
    with_model(|decoder, tokenizer| {
        let prompt: Vec<_> = (300..375).collect();
        let mut run = |tokenizer: &Tokenizer, max_tokens| {
            decoder.rewind(0);
            complete(decoder, tokenizer, &prompt, &Sampling::GREEDY, max_tokens, |_| Ok(()))
        };
        let (short, long) = (run(tokenizer, 3)?, run(tokenizer, 100)?);
        assert_eq!((short.stop, long.stop, long.ids.len()), (Stop::Tokens, Stop::Context, 6));

        let ends_early = file().with("tokenizer.ggml.eos_token_id", long.ids[3]).open()?;
        let ended = run(&Tokenizer::load(&ends_early)?, 100)?;
        assert_eq!((ended.stop, &ended.ids[..]), (Stop::End, &long.ids[..3]));

        decoder.rewind(0);
        let refuse = |_: &str| Err("the reader has gone".into());
        assert_fails(
            complete(decoder, tokenizer, &[300], &Sampling::GREEDY, 50, refuse),
            "has gone",
        );
        assert!(decoder.position() < 50);
        Ok(())
    })
}
