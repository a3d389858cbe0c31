"""Merging the attention over two parts of a context."""

from common.ops import attention

from . import kernels


class MergeStates(attention.MergeStates):
    """sgl_kernel.merge_state_v2."""

    title = "merge of attention states"

    def load(self):
        return kernels.op("merge_state_v2")

    def bind(self, kernel):
        return lambda: kernel(self.outputs[0], self.lses[0], self.outputs[1], self.lses[1])
