// Registers sgl-kernel's awq_dequantize under the name that its wheel gives it.
#include <ATen/cuda/CUDAContext.h>
#include <cuda_bf16.h>
#include <torch/library.h>

#include "awq_kernel.cu"

TORCH_LIBRARY_FRAGMENT(sgl_kernel, ops) {
  ops.def("awq_dequantize(Tensor qweight, Tensor scales, Tensor qzeros) -> Tensor");
  ops.impl("awq_dequantize", torch::kCUDA, &awq_dequantize);
}
