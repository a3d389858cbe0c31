"""The prefill of a gated delta net. On Hopper it is C++ up to 0.6.13, and CuTe DSL from then on."""

from common import from_source
from common.ops import delta_net
from kernreg import Skip, import_first

from .base import _Jit


class Chunked(_Jit, delta_net.ChunkedDeltaRule):
    """gdn_prefill.chunk_gated_delta_rule."""

    title = "gated delta net prefill"
    capability = (9, 0)

    @classmethod
    def shapes_for(cls, model):
        if not model.delta_net.k_dim == model.delta_net.v_dim == 128:
            raise Skip("flashinfer's gated delta net needs heads of 128")
        return super().shapes_for(model)

    def load(self):
        from_source.flashinfer()
        return import_first("flashinfer.gdn_prefill").chunk_gated_delta_rule

    def bind(self, kernel):
        # Older releases accept use_qk_l2norm_in_kernel, and ignore it.
        q, k = (self.unit(x).to(x.dtype) for x in (self.q, self.k))
        inputs = [x.flatten(0, 1) for x in (q, k, self.v, self.log_decay.exp(), self.beta.float())]
        starts = self.starts.long()
        return lambda: kernel(
            *inputs, initial_state=self.state, output_final_state=True, cu_seqlens=starts
        )

    def interpret(self, output):
        tokens, state = output
        return tokens.view_as(self.v), state
