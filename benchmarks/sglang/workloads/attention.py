"""The other kernels of the Triton attention backend."""

from common.ops import attention

from . import find
from .decode_attention import _Decode


class LatentDecode(_Decode, attention.LatentDecode):
    """decode_attention_fwd over an MLA cache. Not the default on Hopper."""

    title = "MLA decode"

    def bind(self, kernel):
        return super().bind(kernel, **find.accepted(kernel, has_mla=True))


class Prefill(attention.Prefill):
    """context_attention_fwd, which reads no cache. Not the default on Hopper."""

    title = "prefill attention"
    portable = True

    def load(self):
        return find.attention("prefill_attention").context_attention_fwd

    def bind(self, kernel):
        requests = (self.starts[:-1], self.int32(self.lengths), max(self.lengths))

        def call():
            kernel(self.q, self.k, self.v, self.out, *requests, is_causal=True)
            return self.out

        return call


class Extend(attention.Extend):
    """extend_attention_fwd, by which the Triton backend prefills. Not the default on Hopper."""

    title = "prefill after a prefix"
    portable = True

    def load(self):
        return find.attention("extend_attention").extend_attention_fwd

    def bind(self, kernel):
        cached, new = self.slots()
        arguments = (
            *(self.q, self.k[new], self.v[new], self.out, self.k, self.v),
            *(self.q_starts, self.bounds(self.prefixes), cached),
            *(None, True, None),  # causal, with no custom mask
            *(max(self.queries), 1.0, 1.0),  # K and V are not quantised
        )

        def call():
            kernel(*arguments, sm_scale=self.scale)
            return self.out

        return call


class MergeStates(attention.MergeStates):
    """merge_state_triton, which stands in for sgl-kernel's op. Not the default on Hopper."""

    title = "Triton merge of attention states"
    baseline = "sgl-kernel:attention.MergeStates"
    portable = True

    def load(self):
        return find.attention("merge_state").merge_state_triton

    def bind(self, kernel):
        return lambda: kernel(self.outputs[0], self.lses[0], self.outputs[1], self.lses[1])
