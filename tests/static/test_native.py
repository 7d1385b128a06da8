"""Reading CUDA and C++."""

import random

import pytest

from tests.static.reading import diff, module, survey, told

KERNEL = """\
#include <cuda_fp16.h>
constexpr float kFloor = 1e-6f;

template <typename T, typename AccT = float>
__global__ __launch_bounds__(256) void norm_kernel(T* y, const T* x, int n, int stride) {
    __shared__ float partial[256];
    const int offset = blockIdx.x * stride;
    float total = 0.f;
    #pragma unroll
    for (int j = threadIdx.x; j < n; j += blockDim.x) {
        total += expf(x[offset + j]) * 0.5f;
    }
    partial[threadIdx.x] = total;
    __syncthreads();
    if (threadIdx.x < n) {
        y[offset + threadIdx.x] = x[offset + threadIdx.x] * rsqrtf(partial[0] + kFloor);
    }
}

void norm(float* y, const float* x, int rows, int n) {
    TORCH_CHECK(n > 0 and rows > 0, "empty");
    norm_kernel<float><<<(rows + 3) / 4, 256, 0, stream>>>(y, x, n, n);
    C10_CUDA_KERNEL_LAUNCH_CHECK();
}
"""
PYBIND = 'PYBIND11_MODULE(_C, m) { m.def("other", &other); m.def("fwd", &norm, "Norm"); }'
CALLS = "from pkg import _C\ndef rms(x): return _C.fwd(x)\ndef rest(x): return _C.other(x)"


def package(kernel=KERNEL, binding=PYBIND, python=CALLS):
    return {"csrc/norm.cu": kernel, "csrc/api.cpp": binding, "pkg/ops.py": module(python)}


def edited(old, new, text=KERNEL, **parts):
    assert old in text
    return diff(package(text, **parts), package(text.replace(old, new), **parts))


@pytest.mark.parametrize(
    ("old", "new", "finding", "line"),
    [
        ("float total", "half total", "accumulator narrowed", 8),
        ("AccT = float", "AccT = double", "accumulator widened", 4),
        ("const int offset", "const int64_t offset", "index-width widened", 7),
        ("blockIdx.x * stride", "(int64_t)blockIdx.x * stride", "index-width added", 7),
        ("offset + j]", "offset + j * 2]", "arithmetic changed", 11),
        ("(rows + 3)", "(rows + 3ll)", "index-width added", 22),
        ("1e-6f", "1e-5f", "arithmetic changed", 2),
        ("expf(", "__expf(", "intrinsic added", 11),
        ("expf(", "exp2f(", "function-swap changed", 11),
        ("0.5f", "0.25f", "scale changed", 11),
        ("j < n", "j < n - 1", "arithmetic changed", 10),
        ("    __syncthreads();\n", "", "synchronisation removed", 14),
        ("__syncthreads", "__syncwarp", "synchronisation changed", 14),
        ("threadIdx.x < n", "threadIdx.x <= n", "bounds changed", 15),
        (" + kFloor)", ")", "epsilon removed", 16),
        ("n > 0 and", "n > 1 and", "assertion changed", 21),
        ("(rows + 3) / 4", "rows / 4", "arithmetic changed", 22),
    ],
)
def test_an_edit_is_one_finding_at_its_line(old, new, finding, line):
    result = edited(old, new)
    assert set(told(result)) - {"arithmetic changed"} <= {finding}
    first = result.changes[0]
    assert (f"{first.rule} {first.action}", first.line) == (finding, line)
    assert first.entries == ("pkg.ops.rms",)
    assert {user.dotted for one in result.statements for user in one.users} == {"pkg.ops.rms"}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("total", "sum"),
        (" and ", " && "),
        ("0.5f", "5e-1f"),
        ("threadIdx.x < n", "n > threadIdx.x"),
        ("expf(", "::expf("),
        ("    __syncthreads();", '    /* } */ __syncthreads(); printf("{%d", n);'),
        ("256, 0, stream", "256, 1024, other_stream"),
        ("C10_CUDA_KERNEL_LAUNCH_CHECK();", "CUDA_CHECK(cudaGetLastError()); std::cerr << n * 2;"),
        ("__launch_bounds__(256)", "__launch_bounds__(512, 2)"),
        ('"empty"', '"the input is empty"'),
        ("\n", "\r\n"),
        ("#include", "\ufeff// Größe\n#include"),
    ],
)
def test_a_respelling_changes_nothing(old, new):
    result = edited(old, new)
    assert (result.changes, result.files, result.skipped, result.statements) == ((), (), (), ())


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("0.5f", "0.5"),
        ("int n, int stride", "int stride, int n"),
        ("__shared__ ", ""),
        ("#pragma unroll", "#pragma omp parallel for"),
        (
            "    partial[threadIdx.x] = total;\n    __syncthreads();",
            "__syncthreads();\npartial[threadIdx.x] = total;",
        ),
    ],
)
def test_what_no_rule_names_is_still_changed_code(old, new):
    assert {(one.path, one.kind) for one in edited(old, new).statements} == {
        ("csrc/norm.cu", "native")
    }


def test_a_launch_that_goes_is_an_edit_although_it_computes_nothing():
    launch = "    if (n != rows) { pad_kernel<<<rows, 256>>>(y, x); return; }\n"
    result = edited(launch, "", KERNEL.replace("    norm_kernel<", f"{launch}    norm_kernel<"))
    assert [change.effect for change in result.changes] == [
        "`pad_kernel<<<rows, 256>>>(y, x)` was removed"
    ]


def test_a_comparing_check_is_read_with_both_its_sides():
    text = KERNEL.replace('TORCH_CHECK(n > 0 and rows > 0, "empty")', "TORCH_CHECK_GT(n, 0)")
    assert told(edited("(n, 0)", "(n, 1)", text)) == ["assertion changed"]
    assert edited("TORCH_CHECK_GT(n, 0)", "STD_TORCH_CHECK(n > 0)", text).changes == ()


def test_a_pointers_constness_is_a_respelling():
    text = KERNEL.replace("(y, x, n, n)", "(y, x.data_ptr(), n, n)")
    assert edited("data_ptr", "const_data_ptr", text).statements == ()


def test_a_call_that_goes_to_a_new_kernel_is_a_reroute_but_a_renaming_is_not():
    quick = "template <typename T> __global__ void quick(T* y) { y[threadIdx.x] = 1; }\n"
    rewritten = KERNEL.replace("norm_kernel<float>", "quick<float>")
    result = diff(package(), package(quick + rewritten))
    assert [one.effect for one in result.changes] == ["now calls quick, was norm_kernel"]
    assert edited("norm_kernel", "rms_kernel").changes == ()


@pytest.mark.parametrize(
    ("binding", "python"),
    [
        (
            'TORCH_LIBRARY(pkg, m) { m.def("fwd(Tensor x) -> Tensor"); m.impl("fwd", kCUDA, &norm);'
            ' m.impl("other", &other); }',
            "def rms(x): return torch.ops.pkg.fwd.default(x)\ndef rest(x): return torch.fwd(x)",
        ),
        (
            "XLA_FFI_DEFINE_HANDLER_SYMBOL(Norm, norm, ffi::Ffi::Bind());\n"
            'dict targets() { dict d; d["pkg_norm_fwd"] = Encapsulate(Norm); return d; }',
            "def rms(x): return jax.ffi.ffi_call('pkg_norm_fwd', x)(x)",
        ),
        (
            "#define MAKE(kind) void run_norm_##kind(float* y) { norm(y); }\n"
            'extern "C" {\nMAKE(fp32)\n}',
            "import ctypes\nlib = ctypes.CDLL('x')\ndef rms(x): return lib.run_norm_fp32(x)",
        ),
        (
            'extern "C" void run_norm_fp32(float* y) { norm(y); }',
            "from .c import lib\ndef rms(x, kind): return getattr(lib, f'run_norm_{kind}')(x)",
        ),
        (
            "static PyObject* py_norm(PyObject* s) { norm(s); }\n"
            'PyMethodDef all[] = {{"fwd", py_norm, 1}};',
            "from ._C import fwd\ndef rms(x): return fwd(x)",
        ),
    ],
    ids=["torch-library", "xla-ffi", "ctypes-macro", "ctypes-getattr", "cpython"],
)
def test_an_edit_knows_its_python_entry_points(binding, python):
    (change,) = edited("0.5f", "0.25f", binding=binding, python=python).changes
    assert (change.function, change.live, change.entries) == ("norm_kernel", True, ("pkg.ops.rms",))


def test_a_kernel_that_nothing_launches_is_dead():
    result = edited("0.5f", "0.25f", KERNEL.partition("void norm(")[0])
    assert ([change.live for change in result.changes], result.statements) == ([False], ())


def test_a_kernel_whose_head_a_macro_writes_is_live():
    text = KERNEL.replace(
        "__global__ __launch_bounds__(256) void norm_kernel(", "DEFINE_KERNEL(norm_kernel, "
    )
    (change,) = edited("0.5f", "0.25f", text).changes
    assert (change.function, change.entries) == ("norm_kernel", ("pkg.ops.rms",))


def test_each_branch_of_the_preprocessor_is_read():
    split = "total += expf(x[offset + j]) *\n#ifdef USE_ROCM\n0.5f\n#else\n0.75f\n#endif\n;"
    text = KERNEL.replace("total += expf(x[offset + j]) * 0.5f;", split)
    for factor in ("0.5f", "0.75f"):
        assert told(edited(factor, "0.1f", text)) == ["scale changed"]


def test_a_kernel_that_moved_is_compared_with_itself():
    moved = package("") | {"csrc/new.cuh": KERNEL.replace("0.5f", "0.25f")}
    assert [(c.path, c.rule) for c in diff(package(), moved).changes] == [("csrc/new.cuh", "scale")]


def test_generated_instantiations_are_one_line():
    files = {f"csrc/gen/norm_{n}.cu": f"template void run<half, {n}>(P& p);" for n in range(9)}
    result = diff(package(), package() | files)
    assert [(f.path, f.status) for f in result.files] == [("csrc/gen/norm_*.cu", "generated")]


def test_a_bundled_library_is_one_line_unless_it_is_asked_for():
    old, new = (
        package() | {f"third_party/lib/k{n}.cuh": text for n in range(2)}
        for text in (KERNEL, KERNEL.replace("0.5f", "0.25f"))
    )
    result = diff(old, new)
    assert [(f.path, f.status) for f in result.files] == [("third_party/lib/", "not-analysed")]
    (item,) = result.statements
    assert [user.qualname for user in item.users] == ["rest", "rms"]
    assert told(diff(old, new, path="third_party/lib")) == ["scale changed"] * 2


def test_what_does_not_parse_is_listed():
    result = edited("partial[threadIdx.x] = total;", "partial[threadIdx.x] = @ total $ 2;")
    assert [item.why for item in result.skipped] == [
        "norm_kernel: the edit at line 13 does not parse in full"
    ]
    result = edited("    __syncthreads();", "{")
    assert [file.status for file in result.files] == ["not-analysed"]
    assert "brackets do not match" in result.skipped[0].why


def test_check_and_only_see_compiled_code():
    assert told(survey(package(), only=("norm_kernel",))) == ["epsilon present"]
    result = diff(package(), package(KERNEL.replace("0.5f", "0.25f")), only=("absent",))
    assert (result.changes, result.matched) == ((), False)


def test_damaged_source_never_raises_and_is_never_passed_over():
    draw = random.Random(0)
    for _ in range(150):
        at = draw.randrange(len(KERNEL))
        junk = draw.choice([*"{}()<>;\"'#\\\0", "/*", "\n#if A\n", "\n#else\n", "template<", 'R"('])
        text = KERNEL[:at] + junk + KERNEL[at + draw.randrange(9) :]
        result = diff(package(), package(text.replace("0.5f", "0.25f")))
        assert result.changes or result.skipped or result.statements or "0.5f" not in text, text


@pytest.mark.parametrize(
    ("imports", "old", "new", "finding"),
    [
        (
            "import cutlass.cute as cute, cutlass",
            "cute.make_fragment(4, cutlass.Float32)",
            "cute.make_fragment(4, cutlass.BFloat16)",
            "accumulator narrowed",
        ),
        (
            "import cutlass.cute as cute",
            "cute.exp(x)",
            "cute.exp(cute.arch.fmin(x, 20.0))",
            "clip added",
        ),
        ("import tilelang.language as T", "T.exp(x)", "T.exp(T.min(x, 20))", "clip added"),
        (
            "import tilelang.language as T",
            "T.Cast('float32', x)",
            "T.Cast('float16', x)",
            "cast narrowed",
        ),
        (
            "import tilelang.language as T",
            "T.if_then_else(y, x, -T.infinity(y))",
            "T.if_then_else(y, x, 0)",
            "mask changed",
        ),
        (
            "import helion.language as hl",
            "hl.zeros([4], dtype=torch.float32)",
            "hl.zeros([4], dtype=torch.float16)",
            "accumulator narrowed",
        ),
        (
            "import helion.language as hl",
            "hl.load(x, extra_mask=y < 4)",
            "hl.load(x, extra_mask=y <= 4)",
            "load-mask changed",
        ),
        (
            "from triton.experimental.gluon import language as gl",
            "gl.exp(x.to(gl.float32))",
            "gl.exp(x.to(gl.float16))",
            "cast narrowed",
        ),
        (
            "import cuda.tile as ct",
            "ct.mma(ct.astype(x, ct.float32), y)",
            "ct.mma(ct.astype(x, ct.bfloat16), y)",
            "cast narrowed",
        ),
        ("import cuda.tile as ct", "ct.mma(x, y, x)", "ct.mma(x, y, y)", "arithmetic changed"),
    ],
)
def test_the_rules_know_other_kernel_languages(imports, old, new, finding):
    before, after = (module(f"{imports}\ndef f(x, y):\n    return {text}") for text in (old, new))
    assert told(diff(before, after)) == [finding]
