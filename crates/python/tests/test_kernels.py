"""Kernels: their sources, their arguments, images, and graphs."""

import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import SAXPY, SCALE, close, glsl, random, same

import vkrun

WGSL = """
override STEP: f32 = 1.0;
@group(0) @binding(0) var<storage, read_write> x: array<f32>;
@compute @workgroup_size(1) fn add(@builtin(global_invocation_id) id: vec3u) { x[id.x] += STEP; }
"""
HLSL = """
RWStructuredBuffer<float> x;
[numthreads(1, 1, 1)] void main(uint i: SV_DispatchThreadID) { x[i] += 2; }
"""
OUT = "layout(binding = 0) buffer Out { float y[]; };"
PARTICLES = glsl(
    "struct Particle { float mass; vec3 position; uint id; }; "
    "layout(binding = 0) buffer P { Particle p[]; };",
    "p[i].position *= p[i].mass; p[i].id = i;",
)


@pytest.fixture(scope="module")
def scale():
    return vkrun.kernel(SCALE)


def test_a_source_is_a_path_or_text_or_spirv_in_any_language(tmp_path, scale):
    (tmp_path / "step.glsl").write_text("#define STEP (ONE + 1)")
    body = (
        '#version 450\n#include "step.glsl"\n'
        + glsl("layout(binding = 0) buffer X { float x[]; };", "x[i] += STEP;")[13:]
    )
    (tmp_path / "add é.comp").write_text(body.replace("\n", "\r\n"), "utf-8-sig", newline="")
    kernels = [
        vkrun.kernel(tmp_path / "add é.comp", define={"ONE": True}),
        vkrun.kernel(str(tmp_path / "add é.comp"), define={"ONE": 7}).replace(define={"ONE": 1}),
        vkrun.kernel(body, define={"ONE": 1}, include=[tmp_path]),
        vkrun.kernel(WGSL, spec={"STEP": 2}),
        vkrun.kernel(HLSL, language="hlsl"),
        vkrun.kernel(vkrun.Shader(WGSL, entry="add", define={"STEP": 2}).spirv),
    ]
    pickled = pickle.dumps(kernels)
    shutil.rmtree(tmp_path)
    for kernel in kernels + pickle.loads(pickled):
        x = vkrun.array([1.0, 2])
        kernel(x=x, threads=2)
        same(x, np.float32([3, 4]))
    assert (kernels[0].name, scale.local_size) == ("add é", (64, 1, 1))


def test_errors_of_a_source_say_where():
    with pytest.raises(vkrun.CompileError, match=r"broken:4(?s:.*)oops"):
        vkrun.kernel(glsl("", "oops;"), name="broken")
    with pytest.raises(OSError, match="missing.comp"):
        vkrun.kernel("missing.comp")
    with pytest.raises(vkrun.CompileError):
        vkrun.kernel(b"not SPIR-V")
    with pytest.raises(ValueError, match="ITEMS"):
        vkrun.kernel(SAXPY, define={"WG": 1}, spec={"ITEM": 2})


def test_dxc_compiles_hlsl_only_when_it_is_asked_for(monkeypatch, tmp_path):
    source = """RWStructuredBuffer<float> y;
    [numthreads(2, 1, 1)] void main() { y[0] = 1; }"""
    assert vkrun.kernel(source, language="hlsl").local_size == (2, 1, 1)
    monkeypatch.setenv("PATH", str(tmp_path))
    for make in (vkrun.kernel, vkrun.Shader):
        with pytest.raises(vkrun.CompileError, match="cannot run `dxc`"):
            make(source, language="hlsl", dxc=True)


def test_advice_names_the_settings_as_python_has_them():
    with pytest.raises(vkrun.CompileError, match=r"`STEP` has no default; set it with `spec="):
        vkrun.kernel(WGSL.replace(" = 1.0", ""))
    source = glsl(OUT + "layout(binding = 1) readonly buffer X { float x[]; };", "y[i] = x[i] + 5;")
    a = vkrun.arange(128, dtype=np.float32)
    with pytest.raises(ValueError, match="`allow_overlap=True`"):
        vkrun.kernel(source)(x=a, y=a[64:], threads=2)
    vkrun.kernel(source, allow_overlap=True)(x=a, y=a[64:], threads=2)
    same(a[64:66], np.float32([5, 6]))


@pytest.mark.parametrize("make", [np.array, vkrun.array])
def test_two_blocks_with_one_number_take_one_array(make):
    kernel = vkrun.kernel(
        glsl(OUT + "layout(binding = 0) buffer X { float x[]; };", "y[i] += x[i];")
    )
    x, y = make(np.float32([1, 2])), make(np.float32([10, 20]))
    with pytest.raises(ValueError, match=r"`x` and `y` are both binding 0\.0"):
        kernel(x=x, y=y, threads=2)
    kernel(x=x, y=x, threads=2)
    assert (x.tolist(), y.tolist()) == ([2, 4], [10, 20])


def test_numpy_arrays_of_any_strides_are_copied_back_if_written(rng):
    saxpy = vkrun.kernel(SAXPY, define={"WG": 8}, spec={0: 2})
    x, whole = np.broadcast_to(random(rng, 3), (4, 3)), random(rng, (3, 8))
    expected = whole.copy()
    expected.T[::-2] += 2 * x
    saxpy(x=x, y=whole.T[::-2], a=np.float32(2), n=np.int64(12), threads=np.int64(6))
    np.testing.assert_allclose(whole, expected, atol=1e-6)

    twice = np.float32([1, 2])
    saxpy(x=twice, y=twice, a=1, n=2, groups=(1,))
    saxpy(x=[1, 1], y=twice, a=1, n=2, groups=[1, 1, 1])
    assert twice.tolist() == [3, 5]
    with pytest.raises(ValueError, match="writes `y`, but that is read-only"):
        saxpy(x=x, y=x, a=1, n=2, groups=1)


def test_any_view_of_an_array_is_an_argument(scale):
    a = np.ones((4, 5), np.float32)
    x = vkrun.array(a)
    for key in [1, (slice(None), 2), (3, slice(1, 4))]:
        scale(x=x[key], factor=2, threads=5)
        a[key] *= 2
    same(x, a)


@pytest.mark.parametrize("make", [np.array, vkrun.array])
def test_views_of_one_memory_lose_no_write(make):
    kernel = vkrun.kernel(
        glsl(OUT + "layout(binding = 1) buffer X { float x[]; };", "y[i] = x[i] + 10;")
    )
    a = make(np.zeros((4, 2), np.float32))
    kernel(y=a[:, 0], x=a[:, 0], threads=4)
    kernel(y=a[:, 1], x=a[:, 0], threads=4)
    assert a.tolist() == [[10, 20]] * 4
    with pytest.raises(ValueError, match="share memory"):
        kernel(y=a[:3, 0], x=a[1:, 0], threads=3)


def test_members_go_by_name_whatever_their_block_and_type():
    kernel = vkrun.kernel(
        glsl(
            OUT
            + """struct Light { vec2 place; float power; };
            layout(push_constant) uniform Push {
                mat2 turn; int lambda; bool threads; Light light;
            };
            layout(binding = 1) uniform Scene { Light lights[2]; float gain; } scene;""",
            """y[0] = (turn * light.place).y; y[1] = threads ? lambda : 0;
            y[2] = scene.lights[1].power * scene.gain;""",
        )
    )
    y, light = vkrun.zeros(3), {"place": (1, 0), "power": 3}
    push = {"lambda": -4, "threads": True, "turn": np.float32([[1, 2], [3, 4]]), "light": light}
    kernel(push, y=y, lights=[light, light], gain=0.5, threads=1)
    same(y, np.float32([2, -4, 1.5]))
    kernel(push | {0: y}, scene={"lights": [light, light], "gain": 2}, threads=1)
    assert y[2].item() == 6
    kernel(push, y=y, scene=np.full(12, 3, np.float32), threads=1)
    assert y[2].item() == 9


def test_wrong_arguments_are_named(scale):
    x = vkrun.ones(3)
    for arguments, text in [
        (dict(x=x, facter=2, threads=3), "did you mean `factor`"),
        (dict(x=x, threads=3), "factor"),
        (dict(x=x, factor=2), "threads"),
        (dict(x=x, factor="2", threads=3), "`factor` takes numbers, not str"),
        (dict(x=x, factor=[1, 2], threads=3), "factor"),
        (dict(x=x, factor=2, threads=-1), "threads must be from 0"),
        (dict(x=x, factor=2, threads=3, groups=1), "not both"),
        (dict(x=3, factor=2, threads=3), "`x` takes an array, not int"),
        (dict(x=vkrun.ones(3, np.float64), factor=2, threads=3), r"float64; .*astype..float32"),
        (dict(x=np.ones(3, np.longdouble), factor=2, threads=3), "holds float32"),
        (dict(x=x[::-1], factor=2, threads=3), "read-only"),
        (dict(x=[1, 2], factor=2, threads=2), "read-only"),
        (
            dict(x=np.ones(4, np.uint16), factor=2, threads=3),
            "holds float32, but the array is of uint16",
        ),
        (dict(x=vkrun.ones(4, bool), factor=2, threads=3), "but the array is of bool"),
    ]:
        with pytest.raises(vkrun.Error, match=text) as caught:
            scale(**arguments)
        assert isinstance(caught.value, TypeError) and isinstance(caught.value, ValueError)
    with pytest.raises(TypeError, match="go by name: .*factor="):
        scale(x, 2, 3)
    same(x, np.ones(3, np.float32))


def test_records_are_checked_against_the_shaders_layout():
    kernel = vkrun.kernel(PARTICLES)
    packed = np.ones(3, [("mass", "f4"), ("position", "f4", 3), ("id", "u4")])
    packed["mass"] = [1, 2, 3]
    laid_out = packed.astype(kernel.dtype("p"))
    assert (laid_out.itemsize, laid_out.dtype.fields["position"][1]) == (32, 16)
    p = vkrun.array(laid_out)
    for argument in (p, p, laid_out):
        kernel(p=argument, threads=3)
    same(p["position"][:, 2], np.float32([1, 4, 9]))
    assert laid_out["id"].tolist() == [0, 1, 2]
    swapped = laid_out.view(
        {
            "names": ["id", "position", "mass"],
            "formats": ["f4", "3f4", "u4"],
            "offsets": [0, 16, 28],
        }
    )
    for wrong in (packed, vkrun.array(packed), vkrun.array(swapped)):
        with pytest.raises(TypeError, match=r"does not fit `p`: field .*kernel.dtype\('p'\)"):
            kernel(p=wrong, threads=3)


def test_rows_are_checked_against_the_stride_of_vectors():
    kernel = vkrun.kernel(glsl("layout(binding = 0) buffer V { vec3 v[]; };", "v[i] += 1;"))
    v = vkrun.zeros(4000, kernel.dtype("v"))
    kernel(v=v, threads=4000)
    same(v[-1], np.float32([1, 1, 1, 0]))
    with pytest.raises(TypeError, match="stride of 16 bytes"):
        kernel(v=vkrun.zeros((4000, 3)), threads=4)


def test_addresses_descriptor_arrays_and_indirect_grids():
    kernel = vkrun.kernel(
        glsl(
            """#extension GL_EXT_buffer_reference : require
            layout(buffer_reference) buffer Floats { float at[]; };
            layout(push_constant) uniform Push { Floats sums; };
            layout(binding = 0) readonly buffer Parts { float values[]; } parts[2];""",
            "sums.at[i] = parts[0].values[i] + parts[1].values[i];",
        )
    )
    for sums in (vkrun.zeros(3), np.zeros(3, np.float32)):
        kernel(
            sums=sums, parts=[vkrun.array([1.0, 2, 3]), [10, 20, 30]], groups=vkrun.array([2, 1, 1])
        )
        assert sums.tolist() == [11, 22, 0]
    with pytest.raises(TypeError, match="`sums` takes an array"):
        kernel(sums=4096, parts=[sums, sums], threads=1)


def test_images_are_sampled_and_stored(rng):
    kernel = vkrun.kernel(
        glsl(
            """layout(binding = 0) uniform sampler2D source;
            layout(binding = 1, rgba32f) writeonly uniform image2D target;
            layout(binding = 2, r32f) readonly uniform imageBuffer offsets;""",
            """ivec2 at = ivec2(gl_GlobalInvocationID);
            vec4 color = texture(source, (at + vec2(0.9, 0.5)) / vec2(4, 2));
            imageStore(target, at, color + imageLoad(offsets, at.y).x);""",
        )
    )
    pixels, offsets = rng.integers(0, 256, (2, 4, 4), np.uint8), np.float32([0, 10])
    source, target = vkrun.image(pixels), vkrun.image(vkrun.zeros((2, 4, 4)))
    colors = pixels / 255 + offsets[:, None, None]
    kernel(
        source=pickle.loads(pickle.dumps(source)), target=target, offsets=offsets, threads=(4, 2)
    )
    close(target.array(), colors)
    kernel(
        source=(source, vkrun.Sampler("linear", "repeat")),
        target=target,
        offsets=offsets,
        threads=(4, 2),
    )
    np.testing.assert_allclose(
        target.numpy(), 0.6 * colors + 0.4 * np.roll(colors, -1, 1), atol=0.01
    )
    assert (source.format, target.format) == ("rgba8unorm", "rgba32float")
    with pytest.raises(TypeError, match="takes a `vkrun.image`"):
        kernel(source=pixels, target=target, offsets=offsets, threads=1)


def test_images_of_other_shapes_keep_their_texels(rng):
    for data, options in [
        (random(rng, 5), dict(dimensions=1)),
        (random(rng, (2, 3, 4, 2), np.float16), dict(dimensions=3)),
        (random(rng, (2, 3, 4), np.int16), dict(arrayed=True)),
        (random(rng, (3, 4), np.uint32), dict(format="rgb10_a2")),
    ]:
        np.testing.assert_array_equal(
            vkrun.image(data, **options).copy().numpy(), data, strict=True
        )
    with pytest.raises(ValueError, match="no format has 3 channels"):
        vkrun.image(np.zeros((2, 2, 3), np.uint8))


def test_a_graph_replays_on_what_its_arrays_hold(scale):
    x = vkrun.array([1.0, 2])
    with vkrun.capture() as graph:
        scale(x=x, factor=2, threads=2)
        total = vkrun.zeros(2)
        total += x[[1, 0]] + np.float32([10, 20])
    same(x, np.float32([1, 2]))
    graph.replay()
    same(total, np.float32([14, 22]))
    x[...] = np.float32([5, 6])
    graph.replay()
    same(total, np.float32([22, 30]))


def test_a_capture_that_fails_leaves_nothing_behind(scale):
    x = vkrun.ones(2)
    for mistake in (
        x.numpy,
        vkrun.synchronize,
        vkrun.capture().__enter__,
        lambda: scale(x=np.float32([1]), factor=1, threads=1),
    ):
        with pytest.raises(vkrun.ArgumentError, match="capture|graph"), vkrun.capture() as graph:
            x += 1
            mistake()
        with pytest.raises(vkrun.ArgumentError, match="without an error"):
            graph.replay()
    same(x + 1, np.float32([2, 2]))


def test_a_profile_has_a_row_for_each_kernel(tmp_path):
    x, kernel = vkrun.ones(64), vkrun.kernel(SCALE, name="<b>scale")
    with vkrun.profile() as profile:
        for _ in range(3):
            kernel(x=x, factor=2, threads=64)
        x + x
    assert {row["name"]: row["count"] for row in profile} == {
        "<b>scale": 3,
        "add f32 [64], [64]": 1,
    }
    assert "&lt;b&gt;scale" in profile._repr_html_() and "<b>scale" in repr(profile)
    profile.save(tmp_path / "trace.json")
    assert "traceEvents" in (tmp_path / "trace.json").read_text()


def test_the_command_is_installed_and_needs_no_other_compiler(tmp_path):
    (tmp_path / "scale.comp").write_text(SCALE)
    command = [Path(sys.executable).with_name("vkrun"), "run", tmp_path / "scale.comp"]
    flags = "--bind x=list:f32:1,2,3 --push factor=2 --threads 3 --print x".split()
    assert "[2.0, 4.0, 6.0]" in subprocess.check_output(command + flags, text=True)
