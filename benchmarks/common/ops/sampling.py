"""Drawing one token for each request, from `logits` or from their softmax, `probabilities`."""

import torch

from .base import Operation


class Sampling(Operation):
    """With both cut-offs, top-p applies to what top-k leaves."""

    param_names = ("batch", "vocabulary")
    presets = {"llama-3.1-8b": 1}  # noqa: RUF012
    top_k = top_p = None
    tolerance = 0.002  # sums in float32 may move the cut-off of top-p by a few tokens

    @classmethod
    def shapes_for(cls, model):
        return [(batch, model.vocabulary) for batch in (16, 256)]

    def make(self, batch, vocabulary):
        # Each input is a multiple of one small step, so two are combined to avoid ties.
        coarse, fine = (self.normal(batch, vocabulary, dtype="float32") for _ in range(2))
        self.logits = 4 * coarse + fine / 7
        self.probabilities = self.logits.softmax(-1)

    def reference(self, *shape):
        ranked, tokens = self.logits.double().sort(descending=True)
        kept = ranked[:, : self.top_k].softmax(-1)
        if self.top_p:
            kept *= kept.cumsum(-1) - kept < self.top_p
        chances = torch.zeros_like(ranked).scatter_(-1, tokens[:, : self.top_k], kept)
        return torch.distributions.Categorical(chances)

    def facts(self, *shape):
        return {"bytes": self.logits.nbytes}
