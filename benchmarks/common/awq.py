"""AWQ dequantisation: eight 4-bit weights in each int32, with a zero and a scale for each group.

A library's subclass gives `load`, which returns its function of (qweight, scales, qzeros).
"""

import torch

from kernreg import Workload

# The nibble that holds each of an int32's eight output columns.
_NIBBLES = (0, 4, 1, 5, 2, 6, 3, 7)


class _Awq(Workload):
    allclose = (1e-3, 1e-5)
    compile_ahead = True
    traffic = "bytes"

    def setup(self, rows, columns, group=None):
        def words(count):
            shape = (count, columns)
            return torch.randint(-(2**31), 2**31, shape, dtype=torch.int32, device=self.device)

        groups, rest = divmod(rows, group or rows)
        if rest:
            raise ValueError(f"a group of {group} does not divide {rows} rows")
        self.dequantize = self.load()
        self.qweight, self.qzeros = words(rows), words(groups)
        self.scales = torch.rand(groups, 8 * columns, dtype=torch.float16, device=self.device)

    def time_call(self, *shape):
        return self.dequantize(self.qweight, self.scales, self.qzeros)

    def reference(self, rows, columns, group=None):
        weights = self.qweight.view(len(self.qzeros), -1, columns)
        zeros, scales = self.qzeros[:, None], self.scales.view(-1, 1, columns, 8)
        lanes = [
            ((weights >> 4 * nibble & 15) - (zeros >> 4 * nibble & 15)).half() * scales[..., lane]
            for lane, nibble in enumerate(_NIBBLES)
        ]
        return torch.stack(lanes, dim=-1).view(rows, 8 * columns)

    def facts(self, rows, columns, group=None):
        read = self.qweight.nbytes + self.scales.nbytes + self.qzeros.nbytes
        return {"bytes": read + rows * 8 * columns * self.scales.itemsize}


class OneGroup(_Awq):
    operation = "AWQ dequantisation in one group"
    param_names = ("rows", "columns")
    params = ([128, 256, 512, 1024, 3584, 18944], [16, 32, 64, 128, 448, 576, 4736])


class Grouped(_Awq):
    operation = "AWQ dequantisation"
    param_names = ("rows", "columns", "group")
    params = ([3584, 18944], [448, 576, 4736], [128])
    first_calls = 0  # Its first call would compile the same kernel as OneGroup's.

    @classmethod
    def shapes_for(cls, model):
        """The two matrices of an MLP, with eight of their columns in each int32."""
        matrices = (model.hidden, 2 * model.intermediate), (model.intermediate, model.hidden)
        return [(k, n // 8, 128) for k, n in matrices if k % 128 == 0 and n % 8 == 0]
