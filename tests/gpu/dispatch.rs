//! Dispatching: arguments, and the errors for bad ones.

use crate::support::{kernel, with_context};

const SCALE: &str = "#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer Values { float x[]; };
layout(push_constant) uniform Push { float factor; };
void main() { if (gl_GlobalInvocationID.x < x.length()) x[gl_GlobalInvocationID.x] *= factor; }";

#[test]
fn a_binding_goes_by_any_of_its_names_and_numbers() {
    with_context(|ctx| {
        let (scale, x) = (kernel(ctx, SCALE), ctx.upload(&[1.0f32, 2.0, 3.0])?);
        for name in ["x", "Values", "0", "0.0"] {
            ctx.dispatch(&scale).bind(name, &x).push("factor", 2.0f32).threads(x.len()).run()?;
        }
        ctx.dispatch(&scale).bind(0, &x).push("factor", 2).groups(1).run()?;
        ctx.dispatch(&scale).bind((0, 0), &x).push_block(&2.0f32).groups([1, 1]).run()?;
        assert_eq!(x.to_vec()?, [64.0, 128.0, 192.0]);
        Ok(())
    });
}
