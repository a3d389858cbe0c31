from common.declared import Awq


class CudaGrouped(Awq):
    title = "grouped CUDA AWQ"
    baseline = "vllm:awq.CudaGrouped"
