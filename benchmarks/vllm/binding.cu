// Registers vllm's awq_dequantize under the name and schema that its wheel gives it.
#include "gemm_kernels.cu"

#define SCHEMA                                                                  \
  "awq_dequantize(Tensor _kernel, Tensor _scaling_factors, Tensor _zeros, " \
  "SymInt split_k_iters, int thx, int thy) -> Tensor"

#ifdef TORCH_TARGET_VERSION
#include <torch/csrc/stable/library.h>
STABLE_TORCH_LIBRARY_FRAGMENT(_C, ops) { ops.def(SCHEMA); }
STABLE_TORCH_LIBRARY_IMPL(_C, CUDA, ops) { ops.impl("awq_dequantize", TORCH_BOX(&awq_dequantize)); }
#else
#include <torch/library.h>
TORCH_LIBRARY_FRAGMENT(_C, ops) {
  ops.def(SCHEMA);
  ops.impl("awq_dequantize", torch::kCUDA, &awq_dequantize);
}
#endif
