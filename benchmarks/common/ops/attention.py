"""Attention over a KV cache. Requests lie end to end, and a token's heads lie together."""

from __future__ import annotations  # Listing the workloads must not import torch.

import math
from typing import NamedTuple

import torch

from kernreg import Cases

from .base import DENSE, HYBRID, MLA, TOKENS, Operation, lengths_of, size_of

# The reference takes this many queries at once, so that its scores fit in memory.
_ROWS = 512


class Pages(NamedTuple):
    """A cache in shuffled pages."""

    k: torch.Tensor
    """[page, token, head, dimension]"""
    v: torch.Tensor
    table: torch.Tensor
    """The page table is [request, page], padded with zeros."""
    indices: torch.Tensor
    """The pages of all requests lie end to end here."""
    starts: torch.Tensor
    """Each request's pages start at these offsets of `indices`."""
    last: torch.Tensor
    """The number of tokens in each request's last page."""


def attend(q, k, v, scale):
    """Compute the attention of one request, whose queries belong to its last keys."""
    prefix, kv_heads = len(k) - len(q), k.shape[1]
    k, v, places = k.double(), v.double(), torch.arange(len(k), device=q.device)
    outputs = []
    for rows, own in zip(q.split(_ROWS), places[prefix:].split(_ROWS), strict=True):
        scores = torch.einsum("qhgd,khd->hgqk", rows.double().unflatten(1, (kv_heads, -1)), k)
        weights = (scores * scale).masked_fill(places > own[:, None], -math.inf).softmax(-1)
        outputs.append(torch.einsum("hgqk,khd->qhgd", weights, v).flatten(1, 2))
    return torch.cat(outputs)


class _Attention(Operation):
    kv_dtype = None
    traffic = "kv_bytes"

    def fill(self, queries, lengths, heads, kv_heads, head_dim):
        self.queries, self.lengths, self.scale = queries, lengths, head_dim**-0.5
        self.q_starts, self.starts = self.bounds(queries), self.bounds(lengths)
        self.q = self.normal(sum(queries), heads, head_dim)
        self.k = self.normal(sum(lengths), kv_heads, head_dim, dtype=self.kv_dtype)
        self.v = self.values()
        self.out = self.q.new_empty(sum(queries), heads, self.v.shape[-1])

    def values(self):
        return self.normal(*self.k.shape, dtype=self.kv_dtype)

    def paged(self, size=16):
        counts = [math.ceil(length / size) for length in self.lengths]
        indices = self.shuffled(sum(counts))
        own = indices.split(counts)
        slots = (
            numbers[:, None] * size + torch.arange(size, device=self.device) for numbers in own
        )
        slots = torch.cat([s.flatten()[:n] for s, n in zip(slots, self.lengths, strict=True)])

        def pages(tokens):
            # Values are moved as bytes, since not every torch can index FP8.
            rows = tokens.contiguous().view(torch.uint8)
            cache = rows.new_zeros(len(indices) * size, *rows.shape[1:]).index_copy_(0, slots, rows)
            return cache.view(tokens.dtype).unflatten(0, (-1, size))

        table = torch.nn.utils.rnn.pad_sequence(own, batch_first=True).int()
        last = self.int32((length - 1) % size + 1 for length in self.lengths)
        return Pages(pages(self.k), pages(self.v), table, indices.int(), self.bounds(counts), last)

    def reference(self, *shape):
        keys, values = self.k.split(self.lengths), self.v.split(self.lengths)
        requests = zip(self.q.split(self.queries), keys, values, strict=True)
        return torch.cat([attend(q, k, v, self.scale) for q, k, v in requests])

    def cache_bytes(self):
        return size_of(self.k, self.v)

    def facts(self, *shape):
        sizes = zip(self.queries, self.lengths, strict=True)
        pairs = sum(new * length - new * (new - 1) // 2 for new, length in sizes)
        flops = 2 * pairs * self.q.shape[1] * (self.k.shape[-1] + self.v.shape[-1])
        return {"kv_bytes": self.cache_bytes(), "flops": flops}


class Decode(_Attention):
    """One new token of each request."""

    operation = "decode attention"
    param_names = ("batch", "context", "heads", "kv_heads", "head_dim")
    params = Cases([(8, (1, 17, 2049, 8191), 32, 8, 128)])
    presets = DENSE | HYBRID

    @classmethod
    def shapes_for(cls, model):
        return [(*load, *model.attention) for load in ((32, 2048), (1, 16384))]

    def make(self, batch, context, *heads):
        self.fill([1] * batch, lengths_of(batch, context), *heads)


class LatentDecode(_Attention):
    """MLA with its projections absorbed: one KV head, whose values are the start of its keys."""

    operation = "MLA decode"
    param_names = ("batch", "context", "heads", "rank", "rope_dim")
    presets = MLA

    @classmethod
    def shapes_for(cls, model):
        return [(*load, *model.latent_attention) for load in ((32, 2048), (1, 16384))]

    def make(self, batch, context, heads, rank, rope_dim):
        self.rank = rank
        self.fill([1] * batch, lengths_of(batch, context), heads, 1, rank + rope_dim)

    def values(self):
        return self.k[..., : self.rank]

    def cache_bytes(self):
        return self.k.nbytes


class Prefill(_Attention):
    """Whole prompts, under a causal mask."""

    operation = "prefill attention"
    param_names = ("batch", "tokens", "heads", "kv_heads", "head_dim")
    params = Cases([(4, (1, 17, 1023, 2049), 32, 8, 128)])
    presets = DENSE | HYBRID

    @classmethod
    def shapes_for(cls, model):
        return [(*load, *model.attention) for load in ((1, 4096), (16, 128))]

    def make(self, batch, tokens, *heads):
        self.fill(lengths := lengths_of(batch, tokens), lengths, *heads)


class Extend(_Attention):
    """New tokens after a cached prefix."""

    operation = "extend attention"
    param_names = ("batch", "tokens", "prefix", "heads", "kv_heads", "head_dim")
    params = Cases([(4, (1, 17, 1023), (0, 2049), 32, 8, 128)])
    presets = DENSE

    @classmethod
    def shapes_for(cls, model):
        return [(*load, *model.attention) for load in ((1, 2048, 2048), (16, 16, 2048))]

    def make(self, batch, tokens, prefix, *heads):
        queries, self.prefixes = lengths_of(batch, tokens), lengths_of(batch, prefix)
        self.fill(queries, [sum(pair) for pair in zip(queries, self.prefixes, strict=True)], *heads)

    def slots(self):
        """Return the indices of the prefixes' tokens in `k` and `v`, and of the new tokens."""
        sizes = [size for pair in zip(self.prefixes, self.queries, strict=True) for size in pair]
        runs = torch.arange(len(self.k), device=self.device).split(sizes)
        return torch.cat(runs[::2]), torch.cat(runs[1::2])


class MergeStates(Operation):
    """The attention over two halves of a context, from each half's output and log-sum-exp."""

    operation = "merge of attention states"
    param_names = ("tokens", "heads", "head_dim")
    presets = DENSE

    @classmethod
    def shapes_for(cls, model):
        return [(tokens, model.attention.heads, model.attention.head_dim) for tokens in TOKENS]

    def make(self, *shape):
        self.outputs = [self.normal(*shape) for _ in range(2)]
        self.lses = [self.normal(*shape[:2], dtype="float32") for _ in range(2)]

    def reference(self, *shape):
        lses = torch.stack(self.lses).double()
        return (lses.softmax(0)[..., None] * torch.stack(self.outputs)).sum(0), lses.logsumexp(0)

    def facts(self, *shape):
        return {"bytes": size_of(*self.outputs, *self.lses) * 3 // 2}


class CacheWrite(Operation):
    """New keys and values go to scattered slots. The output is both caches, whole."""

    operation = "KV-cache write"
    param_names = ("tokens", "kv_heads", "head_dim")
    presets = DENSE
    in_place = True
    tolerance = 0
    page = 16

    @classmethod
    def shapes_for(cls, model):
        return [(tokens, *model.attention[1:]) for tokens in TOKENS]

    def make(self, tokens, *head):
        self.k, self.v = (self.normal(tokens, *head) for _ in "kv")
        pages = 2 * math.ceil(tokens / self.page)
        self.caches = [self.normal(pages, self.page, *head) for _ in "kv"]
        self.slots = self.shuffled(pages * self.page)[:tokens]

    def reference(self, *shape):
        return [
            cache.flatten(0, 1).index_copy(0, self.slots, new).view_as(cache)
            for cache, new in zip(self.caches, (self.k, self.v), strict=True)
        ]

    def facts(self, *shape):
        return {"bytes": 2 * size_of(self.k, self.v)}
