"""Recording a U-Net's forward and backward pass as CUDA graphs.

A step of training launches thousands of small kernels, and a fast GPU waits for Python between them. Replaying a
recording runs the same kernels without that wait. Unlike compiling, recording takes only a second or two.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

Pass = Callable[..., Tensor]


class RecordedPasses:
    """Runs `function` from a recording for each shape of its inputs. It must use no parameters but the network's."""

    def __init__(self, network: nn.Module, function: Pass) -> None:
        self._network = network
        self._function = function
        self._recordings: dict[tuple[torch.Size, ...], Pass] = {}

    def __call__(self, *inputs: Tensor) -> Tensor:
        shapes = tuple(tensor.shape for tensor in inputs)
        if shapes not in self._recordings:
            examples = tuple(tensor.clone() for tensor in inputs)
            # torch refuses to record while autocast keeps a cache, whose tensors would not outlast the recording.
            with torch.autocast("cuda", enabled=False):
                recording = torch.cuda.make_graphed_callables(_Holder(self._network, self._function), examples)
            self._recordings[shapes] = recording  # type: ignore[assignment]
        return self._recordings[shapes](*inputs)


class _Holder(nn.Module):
    """torch finds the parameters that need gradients in a module, and replaces that module's `forward`."""

    def __init__(self, network: nn.Module, function: Pass) -> None:
        super().__init__()
        self.network = network
        self._function = function

    def forward(self, *inputs: Tensor) -> Tensor:
        return self._function(*inputs)
