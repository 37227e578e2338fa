import io
from pathlib import Path

from hfdoctor_nb.explain import explain

LOGS = Path(__file__).parent / "logs"
ASSERT = "RuntimeError: CUDA error: device-side assert triggered\n"
ASYNCHRONOUS = "CUDA kernel errors might be asynchronously reported at some other API call, so the stacktrace ...\n"
DSA = "Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.\n"


def log(name):
    return (LOGS / f"{name}.log").read_text("utf-8")


def explained(text):
    return explain(io.BytesIO(text.encode() if isinstance(text, str) else text))


def codes(text):
    return [finding.code for finding in explained(text).findings]


def kernel_line(condition):
    return (
        f"../aten/src/ATen/native/cuda/K.cu:16: run: block: [5,0,0], thread: [27,0,0] Assertion `{condition}` failed.\n"
    )


def traceback(*lines_run, model="bert"):
    file = f"/lib/site-packages/transformers/models/{model}/modeling_{model}.py"
    frames = (f'  File "{file}", line 9, in forward\n    {line}\n' for line in lines_run)
    return "Traceback (most recent call last):\n" + "".join(frames)
