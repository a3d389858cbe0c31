"""The steps of top-k and top-p sampling, over Llama 3's vocabulary in float32."""

from common.inputs import Inputs

from .base import _Torch, array, softmax, tensor


class _OverLogits(_Torch):
    param_names = ("batch", "vocabulary")
    params = ([1, 64], [128256])
    tolerance = 1e-4

    @classmethod
    def shapes_for(cls, model):
        return [(batch, model.vocabulary) for batch in (1, 64)]

    def setup(self, batch, vocabulary):
        self.logits = Inputs(self.device).normal(batch, vocabulary, dtype="float32", scale=3)


class Softmax(_OverLogits):
    """torch.softmax."""

    title = "softmax"

    def time_call(self, *shape):
        return self.logits.softmax(-1)

    def reference(self, *shape):
        return tensor(softmax(array(self.logits).astype("float64")))


class Cumsum(_OverLogits):
    """torch.cumsum."""

    title = "cumsum"

    def time_call(self, *shape):
        return self.logits.cumsum(-1)

    def reference(self, *shape):
        return tensor(array(self.logits).cumsum(-1, dtype="float64"))


class Sort(_OverLogits):
    """torch.sort, descending."""

    title = "sort"
    tolerance = 0
    kept = None

    def time_call(self, *shape):
        return self.logits.sort(descending=True)

    def interpret(self, output):
        """Equal values may come in any order, so an index counts by the value that it points to."""
        return output.values, self.logits.gather(-1, output.indices % self.logits.shape[-1])

    def reference(self, *shape):
        (negated := -array(self.logits)).sort(-1)
        return [tensor(-negated[:, : self.kept])] * 2


class TopK(Sort):
    """torch.topk, for the 50 largest."""

    title = "top-k"
    kept = 50

    def time_call(self, *shape):
        return self.logits.topk(self.kept)
