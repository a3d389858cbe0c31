"""The kind of work that a kernel does. Names change between releases, and kinds do not."""

import re
from enum import StrEnum
from functools import lru_cache

from kernreg.model.kernels import qualified_name


class KernelKind(StrEnum):
    ATTENTION = "attention"
    MOE = "MoE"
    GEMM = "GEMM"
    SAMPLING = "softmax or sampling"
    COMMUNICATION = "communication"
    COPYING = "copying"
    ELEMENTWISE = "elementwise work"
    """Norms, activations, rotations and quantisation are one kind, since compilers fuse them."""
    OTHER = "other work"


# The first row that matches counts. Inductor lists the operations that it has fused, and even
# their neighbours, so its kernels go first.
_KINDS = (
    (KernelKind.COPYING, r"^mem(cpy|set)"),
    (KernelKind.ELEMENTWISE, r"^triton_(poi|red|per|for)_"),
    (KernelKind.COMMUNICATION, r"nccl|all_?reduce|all_?gather|reduce_scatter|cross_device|deep_ep"),
    (
        KernelKind.ATTENTION,
        r"attention|attn|flash::|flash_(fwd|bwd)|mha|sdpa|mla(?!s)|kv_?cache|kv_indices|_and_cache"
        r"|merge_?state|reduce_segments|^_fwd_(grouped_)?kernel(_stage\d|_unified)?$",
    ),
    (KernelKind.ATTENTION, r"delta_?rule|causal_conv1d|^chunk_|^recompute_w_u"),
    (
        KernelKind.MOE,
        r"moe|expert|gating|router|topk_?softmax|grouped_?(topk|gemm)|_ep_|GroupProblem|GemmType",
    ),
    (KernelKind.MOE, r"tensorrt_llm::kernels::cutlass_kernels"),
    (
        KernelKind.GEMM,
        r"gemm|gemv|matmul|_mm(_|$)|nvjet|cublas|splitk|xmma|marlin|machete|^triton_tem_",
    ),
    (
        KernelKind.SAMPLING,
        r"(?<!up)sampl|gumbel|argmax|softmax|top_?[kp]|exponential|penalt|logprob|temperat",
    ),
    (
        KernelKind.ELEMENTWISE,
        r"norm|silu|gelu|act_and_mul|activation|rotary|rope|quant|scale|at::native",
    ),
)
# These template arguments make a generic kernel a grouped GEMM, or a part of sampling.
_TELLING_ARGUMENTS = re.compile(r"GroupProblemShape|GemmType\)[12]|ArgMax|exponential")
# Inductor names a kernel by its place in the graph, cuBLAS by its tile, and torch by its loop.
_GENERATED = re.compile(r"triton_\w+_fused|nvjet_|xmma|cutlass_\d+_|gemv|splitKreduce|at::native")


@lru_cache(4096)
def kind_of(name: str) -> KernelKind:
    telling = " ".join([qualified_name(name), *_TELLING_ARGUMENTS.findall(name)])
    return next((kind for kind, row in _KINDS if re.search(row, telling, re.I)), KernelKind.OTHER)


def is_generated(name: str) -> bool:
    """Return True if the same name may stand for another operation in the next release."""
    return bool(_GENERATED.search(qualified_name(name)))
