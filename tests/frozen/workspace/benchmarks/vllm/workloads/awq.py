from common.declared import Awq


class CudaGrouped(Awq):
    title = "grouped CUDA AWQ"
    baseline = "sgl-kernel:awq.CudaGrouped"
