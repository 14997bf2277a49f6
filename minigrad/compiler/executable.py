"""An `Executable`: a recording that has been through all the stages, and can be called."""

from __future__ import annotations

from typing import Any

from minigrad.autograd.leaves import without_graph
from minigrad.compiler import source
from minigrad.compiler.arguments import Arguments
from minigrad.compiler.program import AsTensor, Value, map_nested, values_in
from minigrad.compiler.record import Recording
from minigrad.compiler.run import GpuRunner, Runner, in_form
from minigrad.compiler.tidy import tidy


class Executable:
    def __init__(self, recording: Recording, name: str, input_names: list[str]) -> None:
        self.recorded, self.name, self.input_names = recording.program, name, input_names
        self.program = program = tidy(recording.program)
        self.runner = GpuRunner(program) if program.uses_gpu() else Runner(program, name)
        written = program.written()
        self._written_inputs = [i for i, v in enumerate(program.arguments) if v.buffer in written]
        self._written_leaves = recording.written_leaves
        self._positions = {value: i for i, value in enumerate(values_in(program.returned))}

    def __call__(self, arguments: Arguments) -> Any:
        self.runner(arguments.inputs)
        for i in self._written_inputs:
            arguments.write_back(i, self.runner.arguments[i])
        for leaf in self._written_leaves:
            leaf.data = leaf.data  # copies nothing, but marks the graphs that used it as outdated
        returned = self.program.returned
        return (
            self._result(returned)
            if type(returned) is AsTensor
            else map_nested(self._result, returned)
        )

    def _result(self, x: Any) -> Any:
        """Copy a result out of the program's memory, which the next call will use again."""
        if type(x) is AsTensor:
            return without_graph(
                self.runner.results[self._positions[x.value]].copy(), x.had_gradient
            )
        if type(x) is Value:
            result = in_form(self.runner.results[self._positions[x]], x)
            return result.copy() if x.form == "array" else result
        return x

    def numpy(self, labels: dict[int, str]) -> source.NumpySource:
        return source.NumpySource(self.program, self.name, self.input_names, labels)

    def kernels(self) -> str:
        if isinstance(self.runner, GpuRunner):
            raise RuntimeError(
                "on a GPU a program has no kernels of its own: source() is what runs"
            )
        return source.kernel_source(self.runner.listing)
