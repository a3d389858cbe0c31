"""Classifying kernels by their work, which can be followed across releases as names cannot."""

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
    """Norms, activations, rotary embeddings and quantisation, which compilers fuse together."""
    OTHER = "other work"


# The first pattern that matches decides. Inductor's kernels come early, because their names list
# the fused operations and even neighbouring ones, such as attention.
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
_DECISIVE_ARGUMENTS = re.compile(r"GroupProblemShape|GemmType\)[12]|ArgMax|exponential")
# Inductor names a kernel after its position in the graph, cuBLAS after its tile size, and torch
# after its generic loop.
_GENERATED = re.compile(r"triton_\w+_fused|nvjet_|xmma|cutlass_\d+_|gemv|splitKreduce|at::native")


@lru_cache(4096)
def kind_of(name: str) -> KernelKind:
    words = " ".join([qualified_name(name), *_DECISIVE_ARGUMENTS.findall(name)])
    return next((kind for kind, regex in _KINDS if re.search(regex, words, re.I)), KernelKind.OTHER)


def is_generated(name: str) -> bool:
    """Return True if the same name may stand for another operation in the next release."""
    return bool(_GENERATED.search(qualified_name(name)))
