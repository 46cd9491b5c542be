//! Random programs of accesses and barriers, whose races a model on the CPU predicts.
//!
//! One kernel interprets them all, so that each costs a dispatch and no compiler.

use std::collections::BTreeSet;

use vkrun::{Collector, Context, Message, Result, SanitizerMode};

use crate::support::{self, kernel, seam::Seam};

const GROUPS: usize = 3;
const CELLS: u32 = 6;

/// A step is the same for a whole workgroup. In an access, each invocation has its own word: 0 for
/// nothing, or else the kind and the cell.
const INTERPRETER: &str = "#version 450
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_KHR_memory_scope_semantics : require
layout(local_size_x = SIZE) in;
layout(binding = 0) readonly buffer Steps { uint steps[]; };
layout(binding = 1) readonly buffer Accesses { uint accesses[]; };
layout(binding = 2) buffer Cells { uint cells[]; };
layout(binding = 3) writeonly buffer Results { uvec2 results[]; };
shared uint tile[6];
void main() {
    uint me = gl_GlobalInvocationID.x, sum = 0;
    for (uint step = 0; step < steps.length(); step++) {
        if (steps[step] == 1) barrier();
        if (steps[step] == 2) subgroupBarrier();
        uint access = accesses[step * SIZE * gl_NumWorkGroups.x + me], cell = access >> 4;
        switch (access & 15) {
        case 1: tile[cell] = me; break;
        case 2: sum += tile[cell]; break;
        case 3: atomicAdd(tile[cell], 1); break;
        case 4: sum += atomicLoad(tile[cell], gl_ScopeWorkgroup, 0, 0); break;
        case 5: cells[cell] = me; break;
        case 6: sum += cells[cell]; break;
        case 7: atomicAdd(cells[cell], 1); break;
        case 8: sum += atomicLoad(cells[cell], gl_ScopeDevice, 0, 0); break;
        }
    }
    results[me] = uvec2(gl_SubgroupID, sum);
}";
/// The line of `case 1`, less 1.
const LINE_BEFORE_CASES: u32 = 16;

#[derive(Clone, Copy, Debug)]
struct Access {
    step: usize,
    invocation: usize,
    /// The number of its `case`.
    kind: u32,
    cell: u32,
}

#[derive(Debug)]
struct Program {
    size: usize,
    steps: Vec<u32>,
    accesses: Vec<Access>,
}

impl Program {
    fn random(random: &mut fastrand::Rng, size: usize) -> Self {
        let steps = Vec::from_iter((0..random.usize(1..8)).map(|_| random.u32(..3)));
        // Few cells and a few neighbours make it likely that accesses meet, with and without order.
        let (cells, space) = (random.u32(1..=CELLS), 4 * random.u32(..2));
        let actors = [4, size, size * GROUPS][random.usize(..3)];
        let mut accesses: Vec<Access> = Vec::new();
        for _ in 0..random.usize(2..10) {
            let (step, invocation) = (random.usize(..steps.len()), random.usize(..actors));
            let kind = space + [1, 2, 2, 2, 3, 4][random.usize(..6)];
            if !accesses.iter().any(|it| (it.step, it.invocation) == (step, invocation)) {
                accesses.push(Access { step, invocation, kind, cell: random.u32(..cells) });
            }
        }
        Self { size, steps, accesses }
    }

    /// Runs it, and gives each invocation's subgroup.
    fn run(&self, ctx: &Context, interpreter: &vkrun::Kernel) -> Result<Vec<u32>> {
        let invocations = self.size * GROUPS;
        let mut words = vec![0; self.steps.len() * invocations];
        self.accesses
            .iter()
            .for_each(|it| words[it.step * invocations + it.invocation] = it.cell << 4 | it.kind);
        let (steps, words) = (ctx.upload(&self.steps)?, ctx.upload(&words)?);
        let (cells, results) =
            (ctx.zeros::<u32>(CELLS as usize)?, ctx.zeros::<[u32; 2]>(invocations)?);
        ctx.dispatch(interpreter)
            .bind(0, &steps)
            .bind(1, &words)
            .bind(2, &cells)
            .bind(3, &results)
            .groups(GROUPS)
            .run()?;
        Ok(results.to_vec()?.into_iter().map(|[subgroup, _]| subgroup).collect())
    }

    /// By the definition: two accesses race if they conflict, and neither happens before the other.
    fn races(&self, subgroups: &[u32], a: Access, b: Access) -> bool {
        let (writes, is_atomic) =
            (|it: Access| it.kind % 2 == 1, |it: Access| (it.kind - 1) % 4 >= 2);
        let in_one_group = a.invocation / self.size == b.invocation / self.size;
        let in_one_subgroup = in_one_group && subgroups[a.invocation] == subgroups[b.invocation];
        let meet = a.cell == b.cell && (a.kind > 4 || in_one_group);
        let between = &self.steps[a.step.min(b.step) + 1..=a.step.max(b.step)];
        let is_ordered = a.invocation == b.invocation
            || in_one_group && between.contains(&1)
            || in_one_subgroup && between.contains(&2);
        meet && (writes(a) || writes(b)) && !(is_atomic(a) && is_atomic(b)) && !is_ordered
    }
}

/// An access as a message names it: its invocation and its kind.
fn named(access: &Message) -> (usize, u32) {
    (
        access.invocation().unwrap()[0] as usize,
        access.location().unwrap().line() - LINE_BEFORE_CASES,
    )
}

fn agrees_with_the_model(seam: &Seam, seed: u64) {
    let (findings, mut random) = (Collector::new(), fastrand::Rng::with_seed(seed));
    let config = support::config().sanitize(SanitizerMode::Race).collect(&findings);
    let mut racy = 0;
    support::messages_of(seam, config, |runtime| {
        let ctx = support::context(runtime)?;
        let size = 2 * ctx.physical_device().subgroups().size as usize;
        let interpreter = kernel(&ctx, &INTERPRETER.replace("SIZE", &size.to_string()));
        for _ in 0..PROGRAMS {
            let program = Program::random(&mut random, size);
            let subgroups = program.run(&ctx, &interpreter)?;
            let pairs = program
                .accesses
                .iter()
                .flat_map(|&a| program.accesses.iter().map(move |&b| [a, b]));
            let races = pairs.filter(|&[a, b]| program.races(&subgroups, a, b));
            let races =
                BTreeSet::from_iter(races.map(|pair| pair.map(|it| (it.invocation, it.kind))));

            let found = findings.take();
            assert_eq!(
                found.is_empty(),
                races.is_empty(),
                "{program:?} has {races:?}, but got {found:#?}"
            );
            for message in &found {
                assert_eq!(message.id(), "vkrun-race", "{message}");
                let pair = [named(message), named(message.other_access().unwrap())];
                assert!(races.contains(&pair), "{program:?} has {races:?}, but got {message}");
            }
            racy += usize::from(!races.is_empty());
        }
        Ok(())
    });
    assert!((PROGRAMS / 5..PROGRAMS * 4 / 5).contains(&racy), "{racy} programs had a race");
}

const PROGRAMS: usize = 1000;

#[test]
fn the_race_check_agrees_with_happens_before() {
    agrees_with_the_model(&Seam::profile(), 1);
}

#[test]
fn the_race_check_agrees_with_happens_before_in_keys_of_32_bits() {
    agrees_with_the_model(&crate::without_wide_atomics(), 2);
}
