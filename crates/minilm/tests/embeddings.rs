//! The model against `reference.json`, which `scripts/minilm_reference.py` makes with ONNX Runtime.

use std::{env, fs, path::PathBuf, sync::LazyLock};

use minilm::{Model, Result, Tokenizer};
use serde::Deserialize;
use vkrun::{Collector, Context, Runtime, RuntimeConfig, Validation, f16, ops::Float};

#[derive(Deserialize)]
struct Case {
    text: String,
    ids: Vec<u32>,
    /// Only the tokenizer is checked where there is none.
    embedding: Option<Vec<f32>>,
}

static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    env::var_os("MINILM_FOLDER").map_or_else(|| minilm::download().unwrap(), PathBuf::from)
});

fn cases() -> Vec<Case> {
    serde_json::from_str(include_str!("reference.json")).unwrap()
}

/// Runs `test` under the validation layer, if there is one, and fails on any finding.
fn with_context(test: impl FnOnce(&Context) -> Result<()>) -> Result<()> {
    let collector = Collector::new();
    let runtime =
        Runtime::new(RuntimeConfig::new().validation(Validation::Optional).collect(&collector))?;
    collector.take();
    test(&Context::with_adapter(&runtime.default_adapter()?)?)?;
    drop(runtime);
    let messages = collector.take();
    assert!(messages.is_empty(), "{messages:#?}");
    Ok(())
}

fn dot(a: &[f32], b: &[f32]) -> f64 {
    a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
}

fn check<T: Float>(ctx: &Context, least_cosine: f64) -> Result<()> {
    let mut model = Model::<T>::load(ctx, &FOLDER)?;
    let cases: Vec<_> =
        cases().into_iter().filter_map(|case| Some((case.text, case.embedding?))).collect();
    // Three sentences of different lengths, three more of the same shape, and a long one alone.
    for batch in cases.chunks(3) {
        let texts: Vec<_> = batch.iter().map(|(text, _)| text).collect();
        let embeddings = model.embed(&texts)?;
        assert_eq!(embeddings.len(), batch.len());
        for ((text, expected), actual) in batch.iter().zip(embeddings) {
            let length = dot(&actual, &actual).sqrt();
            let cosine = dot(&actual, expected) / length / dot(expected, expected).sqrt();
            println!("cosine {cosine:.7}: {text}");
            assert!(
                cosine >= least_cosine && (length - 1.0).abs() < 1e-5,
                "{cosine}, {length}: {text}"
            );
        }
    }
    assert_eq!((cases.len(), model.graphs()), (7, 2));

    assert!(model.embed(&[""; 0])?.is_empty());
    for wrong in [vec![], vec![101; 513], vec![101, 30_522]] {
        assert!(model.embed_tokens(&[wrong]).is_err());
    }
    Ok(())
}

#[test]
fn embeddings_in_f32_match_the_reference() -> Result<()> {
    with_context(|ctx| check::<f32>(ctx, 0.9999))
}

#[test]
fn embeddings_in_f16_match_the_reference() -> Result<()> {
    with_context(|ctx| check::<f16>(ctx, 0.999))
}

#[test]
fn tokens_match_the_reference() -> Result<()> {
    let tokenizer = Tokenizer::load(&FOLDER)?;
    for case in cases() {
        assert_eq!(tokenizer.encode(&case.text, 256), case.ids, "{}", case.text);
    }
    Ok(())
}

#[test]
fn a_missing_or_broken_file_is_named() -> Result<()> {
    with_context(|ctx| {
        let folder = tempfile::tempdir()?;
        let error = || Model::<f32>::load(ctx, folder.path()).unwrap_err().to_string();
        assert!(error().contains("config.json"));
        fs::copy(FOLDER.join("config.json"), folder.path().join("config.json"))?;
        fs::write(folder.path().join("model.safetensors"), "cut short")?;
        assert!(error().contains("model.safetensors"));
        Ok(())
    })
}
