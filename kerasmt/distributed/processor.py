"""What this machine's CPU can do, and the XLA flags that use it. No TensorFlow."""

import functools
import os
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

# XLA aborts on a flag that it does not know, so only these releases of TensorFlow are given any.
KNOWN_RELEASES = ("2.22.",)
# The matrix products are library calls, so optimising the code between them harder gains nothing.
QUICK_COMPILING = (
    "--xla_backend_optimization_level=1 --xla_cpu_parallel_codegen_split_count=4 "
    "--xla_llvm_disable_expensive_passes=true "
    "--xla_backend_extra_options=xla_cpu_disable_loop_unrolling,xla_cpu_disable_slp_vectorizer"
)
ONEDNN = "--xla_cpu_experimental_onednn_custom_call=true"


@functools.cache
def has_bfloat16() -> bool:
    """Whether the CPU multiplies in bfloat16. This is known on x86 Linux only."""
    description = Path("/proc/cpuinfo")
    features = description.read_text().split() if description.exists() else ()
    return "avx512_bf16" in features or "amx_bf16" in features


def xla_flags() -> str:
    """The flags that train fastest on this CPU, or none for an unknown TensorFlow."""
    try:
        is_known = version("tensorflow").startswith(KNOWN_RELEASES)
    except PackageNotFoundError:  # It is also distributed under other names.
        is_known = False
    if not is_known:
        return ""
    return f"{QUICK_COMPILING} {ONEDNN}" if has_bfloat16() else QUICK_COMPILING


def fastest_precision() -> str:
    """For a compiled step in this process. Without oneDNN, XLA gains little from bfloat16."""
    uses_onednn = ONEDNN in os.environ.get("XLA_FLAGS", "").split()
    return "bfloat16" if uses_onednn and has_bfloat16() else "float32"
