"""Findings, and the choices that are made before first use. Each needs its own interpreter."""

import json

RACE = '''
    import json, numpy as np, vkrun
    SOURCE = """#version 450
    layout(local_size_x = 4) in;
    layout(binding = 0) buffer X { uint x[]; };
    shared uint tile[4];
    void main() {
        tile[gl_LocalInvocationIndex] = x[gl_LocalInvocationIndex];
        x[gl_LocalInvocationIndex] = tile[3 - gl_LocalInvocationIndex];
    }"""
'''


def test_a_race_is_an_exception_with_the_shaders_lines_and_pythons(script):
    printed = script(
        RACE
        + """
    import pickle
    vkrun.configure(sanitize=True)
    reverse = pickle.loads(pickle.dumps(vkrun.kernel(SOURCE, name="reverse")))
    x = vkrun.arange(4, dtype=np.uint32)
    with vkrun.capture() as graph:
        reverse(x=x, groups=1)
    for run in (lambda: reverse(x=x, groups=1), graph.replay):
        try:
            run()
        except vkrun.ValidationError as error:
            error = pickle.loads(pickle.dumps(error))
            print(json.dumps([str(error), [vars(it) for it in error.messages]]))
    print(json.dumps((x * 0).tolist()))
    """
    )
    eager, replayed, after = map(json.loads, printed.splitlines())
    for (text, [finding]), line in ((eager, 17), (replayed, 16)):
        assert finding["id"] == "vkrun-race" and finding["caller"].endswith(f"program.py:{line}")
        assert {finding["source"], finding["other_source"]} == {"reverse:6", "reverse:7"}
        assert "tile[3 - gl_LocalInvocationIndex]" in text and f"program.py:{line}" in text
    assert after == [0] * 4


def test_the_layers_late_finding_names_the_line_of_its_call(script):
    printed = script(
        """
        import vkrun
        from support import glsl
        vkrun.configure(validate="gpu")
        source = glsl("layout(binding = 0) buffer X { float x[]; };", "x[i + 64] = 1;")
        past = vkrun.kernel(source, name="past")
        x = vkrun.zeros(4)
        try:
            past(x=x, threads=1)
            vkrun.synchronize()
        except vkrun.ValidationError as error:
            print(error.messages[0].source, error.messages[0].caller[-12:])
        """
    )
    assert printed == "past:4 program.py:8\n"


def test_a_doubt_is_a_warning_at_the_line_and_printf_is_printed(script):
    printed = script(
        """
        import warnings, vkrun
        from support import glsl
        vkrun.configure(sanitize=["race"], validate="printf")
        same = vkrun.kernel(glsl("layout(binding = 0) buffer X { float x[]; };", "x[0] = 1;", 2))
        with warnings.catch_warnings(record=True) as caught:
            same(x=vkrun.zeros(1), groups=1)
        print([(it.category.__name__, it.lineno, "vkrun-race" in str(it.message)) for it in caught])
        hello = glsl("#extension GL_EXT_debug_printf : require", 'debugPrintfEXT("at %u", i + 7);')
        vkrun.kernel(hello, name="hello")(threads=1)
        vkrun.synchronize()
        """
    )
    assert printed == "[('ValidationWarning', 6, True)]\n[hello] at 7\n"


def test_configure_comes_before_first_use_and_can_mend_a_failed_start(script):
    printed = script(
        """
        import vkrun
        from support import SCALE
        def attempt(work):
            try:
                work()
            except vkrun.Error as error:
                print(type(error).__name__, str(error).splitlines()[0])
        scale, devices = vkrun.kernel(SCALE), vkrun.devices()
        attempt(lambda: vkrun.configure(sanitize="mem"))
        attempt(lambda: vkrun.zeros(1))
        chosen = next(it for it in devices if it.supported)
        vkrun.configure(device=chosen, sanitize=True)
        print(vkrun.ones(1).device == chosen)
        vkrun.configure(device=chosen, sanitize=True)
        attempt(lambda: vkrun.configure(sanitize=False))
        """,
        VKRUN_DEVICE="name:no such card",
    ).splitlines()
    assert printed[0].startswith("ArgumentError `mem` is not a sanitizer mode")
    assert printed[1:3] == ["DeviceError no device matches `name:no such card`:", "True"]
    assert len(printed) == 4 and "before the first" in printed[3]


def test_with_no_driver_it_imports_and_compiles_and_says_why_it_cannot_run(script):
    printed = script(
        """
        import pickle, vkrun
        from support import SCALE
        scale = pickle.loads(pickle.dumps(vkrun.kernel(SCALE)))
        try:
            scale(x=[1], factor=2, threads=1)
        except vkrun.DeviceError as error:
            print(error)
        """,
        VK_DRIVER_FILES="/nonexistent.json",
        VK_ICD_FILENAMES="/nonexistent.json",
        VKRUN_VALIDATE="",
    )
    assert "driver" in printed
