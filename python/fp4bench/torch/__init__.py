"""The tuned kernels as PyTorch operators and layers, with the builds and launches that the benchmark times.

>>> layer = fp4bench.torch.Linear.quantize(linear, "nvfp4")
>>> y = layer(x)
"""

from fp4bench.torch._convert import convert
from fp4bench.torch._experts import Experts
from fp4bench.torch._linear import Linear
from fp4bench.torch._operators import cast
from fp4bench.torch._pretrained import from_pretrained, save_pretrained
from fp4bench.torch._quantize import Quantized, quantize

__all__ = [
    "Experts",
    "Linear",
    "Quantized",
    "cast",
    "convert",
    "from_pretrained",
    "quantize",
    "save_pretrained",
]
