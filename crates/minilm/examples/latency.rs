//! Times the model in f16, from token ids on the host to embeddings on the host.
//!
//! `scripts/ops_vs_pytorch.py` runs this with a model folder as its argument and a JSON list of
//! batches on its input, and checks the embeddings that it prints.

use std::{
    env, io,
    path::PathBuf,
    time::{Duration, Instant},
};

use minilm::{Model, Result};
use serde_json::json;
use vkrun::{Context, f16};

const WARM_UP: Duration = Duration::from_millis(500);
const SAMPLES: usize = 101;

fn main() -> Result<()> {
    let folder = PathBuf::from(env::args_os().nth(1).ok_or("usage: latency FOLDER <batches.json")?);
    let batches: Vec<Vec<Vec<u32>>> = serde_json::from_reader(io::stdin())?;
    let mut model = Model::<f16>::load(&Context::new()?, &folder)?;
    for batch in batches {
        let mut embeddings = model.embed_tokens(&batch)?;
        let warm_up = Instant::now();
        while warm_up.elapsed() < WARM_UP {
            model.embed_tokens(&batch)?;
        }
        let mut times = Vec::new();
        for _ in 0..SAMPLES {
            let start = Instant::now();
            embeddings = model.embed_tokens(&batch)?;
            times.push(start.elapsed());
        }
        let (_, median, _) = times.select_nth_unstable(SAMPLES / 2);
        println!("{}", json!({ "seconds": median.as_secs_f64(), "embeddings": embeddings }));
    }
    Ok(())
}
