//! vkrun, through its public API, with robustness and every argument check on.

use std::time::Instant;

use vkrun::{Buffer, Context, Graph, Kernel, Shader, Tensor, ops};

use super::workloads::{self, CHAINS, Inputs, Run, factor_sum};
use super::{
    Contestant, Gpu, Launch, Pinned, Replay, Result, SHADER, SMALL, Sizes, Trial, Tuning, Workload,
};

pub struct Vkrun {
    context: Context,
    kernel: Kernel,
}

impl Vkrun {
    pub fn open() -> Result<Self> {
        let context = Context::new()?;
        // SAFETY: the shader stays below `count`, and no launch has a count above its buffers.
        let kernel = unsafe { context.kernel(&Shader::builtin(SHADER)?)? };
        Ok(Self { context, kernel })
    }

    fn dispatch(&self, context: &Context, launch: &Launch<Buffer<f32>>) -> vkrun::Result<()> {
        let [x, y, out] = launch.buffers;
        context
            .dispatch(&self.kernel)
            .bind("x", x)
            .bind("y", y)
            .bind("result", out)
            .push_block(&launch.constants())
            .groups(launch.groups())
            .run()
    }

    /// Times `calls` independent additions through `ops`, each of which allocates its result. The
    /// host is the slower side, as it is for plain independent dispatches.
    fn eager_add(&mut self, calls: usize) -> Result<Run<Self>> {
        let mut inputs = Inputs::new(self)?;
        let x = Tensor::new(inputs.x.clone(), &[SMALL])?;
        let ones = Tensor::new(inputs.ones.clone(), &[SMALL])?;
        Ok(Box::new(move |gpu| {
            inputs.next_round(gpu)?;
            let start = Instant::now();
            let add = || ops::add(&x, &ones).run(&gpu.context);
            (1..calls).try_for_each(|_| add().map(drop))?;
            let last = add()?;
            gpu.context.wait()?;
            let elapsed = start.elapsed();
            inputs.check(gpu, last.buffer(), 1.0, 1)?;
            Ok(elapsed)
        }))
    }

    /// Times the capture of `nodes` dispatches: chains in which each link writes a new temporary.
    fn build_graph(&mut self, nodes: usize) -> Result<Run<Self>> {
        let (mut inputs, length) = (Inputs::new(self)?, nodes / CHAINS);
        Ok(Box::new(move |gpu| {
            inputs.next_round(gpu)?;
            let chain = |context: &Context| {
                (0..length).try_fold(inputs.ones.clone(), |y, step| {
                    // SAFETY: the dispatch writes all of it before anything reads it.
                    let out = unsafe { context.uninit(SMALL)? };
                    gpu.dispatch(context, &inputs.launch(step, &y, &out, true)).map(|()| out)
                })
            };
            let start = Instant::now();
            let (graph, ends) = gpu.context.capture(|context| {
                (0..CHAINS).map(|_| chain(context)).collect::<vkrun::Result<Vec<_>>>()
            })?;
            let elapsed = start.elapsed();
            graph.replay()?;
            ends.iter().try_for_each(|end| inputs.check(gpu, end, factor_sum(0..length), 1))?;
            Ok(elapsed)
        }))
    }
}

impl Contestant for Vkrun {
    fn enter(&mut self, workload: Workload, sizes: Sizes) -> Result<Option<Trial<'_>>> {
        let run = match workload {
            Workload::EagerAdd => Some(self.eager_add(sizes.dispatches)?),
            Workload::BuildSmall => Some(self.build_graph(sizes.dispatches)?),
            Workload::BuildLarge => Some(self.build_graph(10 * sizes.dispatches)?),
            _ => match workloads::of_libraries(self, workload, sizes)? {
                None => workloads::of_the_floor(self, workload, sizes)?,
                run => run,
            },
        };
        Ok(run.map(|run| Trial::new(self, workload, run)))
    }
}

impl Gpu for Vkrun {
    type Buffer = Buffer<f32>;

    fn tunings(&self, _: Workload) -> Vec<Tuning> {
        vec![Tuning::default()]
    }

    fn tune(&mut self, _: Tuning) -> Result<()> {
        Ok(())
    }

    fn create(&mut self, len: usize) -> Result<Buffer<f32>> {
        // SAFETY: the workloads read only what they have written.
        Ok(unsafe { self.context.uninit(len)? })
    }

    fn write(&mut self, buffer: &Buffer<f32>, data: &[f32]) -> Result<()> {
        Ok(buffer.write(data)?)
    }

    fn launch(&mut self, launch: &Launch<Buffer<f32>>) -> Result<()> {
        Ok(self.dispatch(&self.context, launch)?)
    }

    fn read(&mut self, buffer: &Buffer<f32>, data: &mut [f32]) -> Result<()> {
        Ok(buffer.slice(..data.len())?.read_into(data)?)
    }

    fn wait(&mut self) -> Result<()> {
        Ok(self.context.wait()?)
    }
}

impl Replay for Vkrun {
    type Graph = Graph;

    /// The chains are captured one after another: interleaving them is left to the scheduler.
    fn capture(&mut self, chains: &[Vec<Launch<Buffer<f32>>>]) -> Result<Graph> {
        let (graph, ()) = self.context.capture(|context| {
            chains.iter().flatten().try_for_each(|launch| self.dispatch(context, launch))
        })?;
        Ok(graph)
    }

    fn replay(&mut self, graph: &Graph) -> Result<()> {
        Ok(graph.replay()?)
    }
}

impl Pinned for Vkrun {
    fn pinned(&mut self, len: usize) -> Result<Buffer<f32>> {
        Ok(self.context.pinned(len)?)
    }

    fn map<R>(&mut self, pinned: &Buffer<f32>, visit: impl FnOnce(&mut [f32]) -> R) -> Result<R> {
        Ok(visit(&mut pinned.map()?))
    }

    fn transfer(&mut self, from: &Buffer<f32>, to: &Buffer<f32>) -> Result<()> {
        to.copy_from(from)?;
        self.wait()
    }
}
