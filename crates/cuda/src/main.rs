//! CUDA reads what a vkrun kernel wrote, with no copy through the host.
//!
//! Both map one allocation, and alternate their access with one timeline semaphore. The host queues
//! all rounds and waits only at the end. It needs Linux, CUDA 13 with NVRTC, and `glslc`:
//!
//! ```text
//! cargo run --release -p vkrun-cuda
//! ```

mod semaphore;

use std::{error::Error, sync::Arc};

use cudarc::driver::{CudaContext, DevicePtr, LaunchConfig, PushKernelArg};
use vkrun::interop::Semaphore;
use vkrun::{Context, RuntimeConfig, Select, Shader};

use semaphore::CudaSemaphore;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const LEN: usize = 1 << 24;
const ROUNDS: u64 = 8;

const WRITER: &str = "#version 450
layout(local_size_x = 256) in;
layout(binding = 0) writeonly buffer Values { uint values[]; };
layout(push_constant) uniform Constants { uint factor; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < values.length()) values[i] = i * factor;
}";

const READER: &str = r#"
extern "C" __global__ void accumulate(const unsigned *values, unsigned *sums, unsigned len) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < len) sums[i] += values[i];
}"#;

/// vkrun's context on the GPU that CUDA uses.
fn context_beside(cuda: &Arc<CudaContext>) -> Result<Context> {
    let uuid = cuda.uuid()?.bytes.map(|byte| byte as u8);
    let same = Select::best().filter(move |device| *device.uuid().as_bytes() == uuid);
    let runtime = vkrun::init(RuntimeConfig::new().on_message(|message| eprintln!("{message}")))?;
    Ok(Context::with_adapter(&runtime.create_adapter(same)?)?)
}

fn main() -> Result<()> {
    let cuda = CudaContext::new(0)?;
    let stream = cuda.new_stream()?;
    let reader =
        cuda.load_module(cudarc::nvrtc::compile_ptx(READER)?)?.load_function("accumulate")?;
    let mut sums = stream.alloc_zeros::<u32>(LEN)?;

    let ctx = context_beside(&cuda)?;
    // SAFETY: the shader stays inside `values`.
    let writer = unsafe { ctx.kernel(&Shader::from_glsl(WRITER)?)? };
    let (values, turn) = (ctx.exportable::<u32>(LEN)?, Semaphore::exportable(ctx.adapter())?);

    // SAFETY: CUDA touches the memory only in its turns.
    let (fd, layout) = unsafe { values.export_fd()? };
    if layout.is_dedicated {
        return Err("cudarc cannot import a dedicated allocation".into());
    }
    // SAFETY: the file is an allocation of this size, on this GPU.
    let mapping = unsafe { cuda.import_external_memory(fd.into(), layout.allocation_size)? };
    let mapping = mapping.map_all()?;
    let cuda_turn = CudaSemaphore::import(turn.export_fd()?, &stream)?;

    // Odd values of the semaphore hand the buffer to CUDA, and even ones hand it back.
    for round in 1..=ROUNDS {
        ctx.dispatch(&writer).bind("values", &values).push("factor", round).threads(LEN).run()?;
        // SAFETY: the values rise, and vkrun leaves the buffer alone until it is back.
        unsafe {
            values.release_to_external()?;
            ctx.signal(&turn, 2 * round - 1)?;
        }

        cuda_turn.wait(2 * round - 1)?;
        let ((pointer, _in_use), len) = (mapping.device_ptr(&stream), LEN as u32);
        let mut launch = stream.launch_builder(&reader);
        // SAFETY: these are the kernel's arguments, and it stays below `len`.
        unsafe {
            launch
                .arg(&pointer)
                .arg(&mut sums)
                .arg(&len)
                .launch(LaunchConfig::for_num_elems(len))?
        };
        cuda_turn.signal(2 * round)?;

        // SAFETY: the signal has just been queued, and ends CUDA's turn.
        unsafe {
            ctx.wait_for(&turn, 2 * round)?;
            values.acquire_from_external()?;
        }
    }
    ctx.wait()?;

    let factor = (1..=ROUNDS as u32).sum::<u32>();
    match (0..).zip(stream.clone_dtoh(&sums)?).find(|&(i, sum)| sum != i * factor) {
        Some((i, sum)) => return Err(format!("sum {i} is {sum}, not {}", i * factor).into()),
        None => println!("CUDA read {ROUNDS} rounds of {LEN} right values on {}", cuda.name()?),
    }
    Ok(())
}
