"""Exportable arrays. The tests with PyTorch and CuPy need an NVIDIA GPU, and skip without one."""

import gc

import numpy as np
import pytest
from support import SCALE, same

import vkrun

N = 1 << 22


@pytest.fixture
def torch():
    if vkrun.current_device().vendor != "NVIDIA":
        pytest.skip("CUDA needs an NVIDIA GPU")
    return pytest.importorskip("torch")


def test_where_cuda_cannot_map_it_an_exportable_array_goes_through_the_host(script):
    if "VK_KHR_external_memory_fd" not in vkrun.current_device().extensions:
        with pytest.raises(vkrun.DeviceError, match="export"):
            vkrun.zeros(3, exportable=True)
        return
    printed = script(
        """
        import numpy as np, vkrun
        x = vkrun.array([1, 2, 3], exportable=True)
        x += x
        print(x.__dlpack_device__(), hasattr(x, "__cuda_array_interface__"), np.from_dlpack(x[1:]))
        """,
        CUDA_VISIBLE_DEVICES="",
        VKRUN_DEVICE="best",
    )
    assert printed == "(1, 0) False [4 6]\n"


def test_pytorch_and_vkrun_take_turns_on_one_memory_on_any_stream(torch):
    scale, x = vkrun.kernel(SCALE), vkrun.array(np.ones(N, np.float32), exportable=True)
    scale(x=x, factor=3, threads=N)
    shared = torch.from_dlpack(x)
    assert shared.is_cuda and shared.data_ptr() == x.__cuda_array_interface__["data"][0]
    assert (shared == 3).all()
    with vkrun.capture() as graph:
        x -= 1
    expected = 3
    for stream in [torch.cuda.current_stream(), torch.cuda.Stream()] * 3:
        with torch.cuda.stream(stream):
            torch.cuda._sleep(20_000_000)
            shared += 1
            scale(x=x, factor=2, threads=N)
            shared += 2
            graph.replay()
            expected = (expected + 1) * 2 + 1
            assert (shared == expected).all()
    assert x.min().item() == x.max().item() == expected


def test_views_and_types_reach_pytorch_and_outlive_their_array(torch):
    a = np.arange(24).reshape(4, 6)
    for dtype in ("float16", "bfloat16", "int64", "uint8"):
        shared = torch.from_dlpack(vkrun.array(a, dtype, exportable=True).T[1::2, 1:])
        gc.collect()
        assert shared.dtype == getattr(torch, dtype) and shared.tolist() == a.T[1::2, 1:].tolist()
        same(vkrun.from_dlpack(shared), a.T[1::2, 1:].astype(dtype))
    assert torch.from_dlpack(vkrun.zeros((0, 3), exportable=True)).shape == (0, 3)
    assert not torch.from_dlpack(vkrun.ones(3)).is_cuda


def test_cupy_shares_it_too(torch):
    cupy = pytest.importorskip("cupy")
    x = vkrun.zeros(5, int, exportable=True)
    cupy.from_dlpack(x)[:] = cupy.arange(5)
    cupy.asarray(x[3:])[:] *= 10
    same(x + 1, np.int32([1, 2, 3, 31, 41]))
    same(vkrun.from_dlpack(cupy.arange(3)), np.arange(3))
    assert np.from_dlpack(x, device="cpu").tolist() == [0, 1, 2, 30, 40]
