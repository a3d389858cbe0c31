"""The workloads of this workspace only say what their stored results mean. They cannot run."""

from kernreg import Skip, Workload


class Declared(Workload):
    arithmetic = "bfloat16"
    traffic = "bytes"
    first_calls = 1

    def setup(self, *shape):
        raise Skip("this workload only describes stored results")

    def reference(self, *shape): ...


class Call(Declared):
    def time_call(self, *shape): ...


class Awq(Call):
    operation = "AWQ dequantisation"
    param_names = ("rows", "columns", "group")
    params = ([18944], [448, 4736], [128])
    arithmetic = ""
    first_calls = 0
