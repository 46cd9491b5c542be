//! The decoder on tiny models, which have what SmolLM2 lacks.

use std::ops::ControlFlow;

use llm::{Decoder, Precision, Result, Sampling};

use crate::{
    support::{REFERENCES, assert_fails, generate, load, with_context},
    tiny::Tiny,
};

/// The logits reach about 7.
const TOLERANCE: f32 = 1e-3;
const F16_TOLERANCE: f32 = 0.05;

fn check(name: &str) -> Result<()> {
    let (tiny, reference) = (Tiny::new(name), &REFERENCES[name]);
    with_context(|ctx| {
        for checkpoint in [tiny.open_folder()?, tiny.gguf().open()?] {
            let mut decoder = load(ctx, &checkpoint, 200)?;
            reference.check_logits(&decoder.logits(&reference.ids)?, TOLERANCE);
            decoder.rewind(0);
            let count = reference.greedy.len();
            let ids = generate(&mut decoder, &reference.ids, &Sampling::GREEDY, count)?;
            assert_eq!(ids, reference.greedy);
        }
        let mut halved = Decoder::load(ctx, &tiny.gguf().open()?, 200, Precision::F16, |_, _| {})?;
        let (prompt, last) = reference.ids.split_at(reference.ids.len() - 1);
        reference
            .check_logits(&[halved.logits(prompt)?, halved.logits(last)?].concat(), F16_TOLERANCE);
        Ok(())
    })
}

fn with_decoder(context_len: usize, test: impl FnOnce(&mut Decoder) -> Result<()>) -> Result<()> {
    with_context(|ctx| test(&mut load(ctx, &Tiny::new("mistral").gguf().open()?, context_len)?))
}

#[test]
fn llama_3_with_scaled_frequencies_and_its_own_output_matrix_matches_the_reference() -> Result<()> {
    check("llama3")
}

#[test]
fn llama_with_linear_scaling_matches_the_reference() -> Result<()> {
    check("linear")
}

#[test]
fn mistral_with_a_sliding_window_matches_the_reference() -> Result<()> {
    check("mistral")
}

#[test]
fn qwen_2_with_biases_matches_the_reference() -> Result<()> {
    check("qwen2")
}

#[test]
fn logits_do_not_depend_on_how_the_tokens_are_fed_or_on_what_was_rewound() -> Result<()> {
    let reference = &REFERENCES["mistral"];
    with_decoder(200, |decoder| {
        let mut logits = Vec::new();
        for part in [0..1, 1..23, 23..24, 24..25, 25..149, 149..150] {
            decoder.feed(&[9, 8, 7])?;
            decoder.rewind(part.start);
            logits.extend(decoder.logits(&reference.ids[part.clone()])?);
            assert_eq!(decoder.position(), part.end);
        }
        reference.check_logits(&logits, TOLERANCE);
        Ok(())
    })
}

#[test]
fn generating_ends_when_told_or_when_the_context_is_full() -> Result<()> {
    with_decoder(10, |decoder| {
        let all = generate(decoder, &[5, 6, 7], &Sampling::GREEDY, usize::MAX)?;
        assert_eq!((all.len(), decoder.position()), (8, 10));

        decoder.rewind(0);
        let mut calls = 0;
        decoder.generate(&[5, 6, 7], &Sampling::GREEDY, 8, |_| {
            calls += 1;
            if calls == 3 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        assert_eq!((calls, decoder.position()), (3, 5));
        assert_eq!(generate(decoder, &all[2..3], &Sampling::GREEDY, 2)?, all[3..5]);

        decoder.rewind(0);
        assert!(generate(decoder, &[5, 6, 7], &Sampling::GREEDY, 0)?.is_empty());
        assert_eq!(decoder.position(), 3);
        Ok(())
    })
}

#[test]
fn a_seed_decides_the_draws_and_a_cut_to_one_token_is_greedy() -> Result<()> {
    with_decoder(20, |decoder| {
        let mut draw = |temperature, top_k, top_p, seed| {
            decoder.rewind(0);
            generate(decoder, &[5], &Sampling { temperature, top_k, top_p, seed }, 12)
        };
        assert_eq!(draw(1.0, 40, 0.95, 1)?, draw(1.0, 40, 0.95, 1)?);
        assert_ne!(draw(1.0, 40, 0.95, 1)?, draw(1.0, 40, 0.95, 2)?);
        let greedy = draw(0.0, 0, 1.0, 0)?;
        assert_ne!(draw(1.0, 0, 1.0, 1)?, greedy);
        assert_eq!(draw(1.0, 1, 1.0, 1)?, greedy);
        assert_eq!(draw(1.0, 0, 1e-6, 1)?, greedy);
        Ok(())
    })
}

#[test]
fn wrong_input_is_refused_and_changes_nothing() -> Result<()> {
    with_decoder(10, |decoder| {
        decoder.feed(&[1, 2])?;
        assert_fails(decoder.feed(&[1; 9]), "the prompt has 11 tokens, but the context holds 10");
        assert_fails(decoder.logits(&[1, 640]), "token 640 is not among the model's 640");
        assert_fails(generate(decoder, &[], &Sampling::GREEDY, 1), "the prompt is empty");
        let sampling = Sampling { temperature: f32::NAN, ..Sampling::GREEDY };
        assert_fails(generate(decoder, &[1], &sampling, 1), "the temperature is NaN");
        assert_eq!(decoder.position(), 2);
        Ok(())
    })
}

#[test]
fn loading_reports_its_progress_and_refuses_what_does_not_fit() -> Result<()> {
    let file = Tiny::new("llama3").gguf();
    with_context(|ctx| {
        let checkpoint = file.open()?;
        let mut reports = Vec::new();
        Decoder::load(ctx, &checkpoint, 8, Precision::F32, |done, total| {
            reports.push((done, total))
        })?;
        let total = checkpoint.weight_bytes();
        assert!(reports.is_sorted() && reports.len() > 1);
        assert_eq!(reports.last(), Some(&(total, total)));

        assert_fails(load(ctx, &checkpoint, 1025), "the model takes from 1 to 1024");
        let checkpoint = file.clone().with("llama.context_length", u32::MAX).open()?;
        assert_fails(load(ctx, &checkpoint, u32::MAX as usize), "lower --context");
        Ok(())
    })
}
