"""Stand-ins for the kernels, so that what fp4bench.torch does around them is tested with no GPU.

They pack by the index arithmetic of kernels/weights, and leave activations in 16 bits.
"""

import json

import torch
from torch.nn import functional

from fp4bench.torch import Experts, _layer, _linear, _weights
from fp4bench.torch._experts import PROJECTIONS
from fp4bench.torch._formats import E4M3, Format, Matrix, from_bytes, to_bytes
from fp4bench.torch._joined import tiles_of
from fp4bench.torch._operators import shape_of
from fp4bench.torch._transformers import GLU
from fp4bench.torch._unpack import unpacked

E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])


def stand_in(monkeypatch):
    for module in _layer, _weights:
        monkeypatch.setattr(module, "packing_device", lambda _: torch.device("cpu"))
    monkeypatch.setattr(_layer, "pack", pack)
    monkeypatch.setattr(_linear, "linear", linear)
    monkeypatch.setattr(Experts, "forward", experts_forward)


def values(matrix, k, form):
    """A matrix's weights in f32, by docs/formats.md."""
    codes, scales = from_bytes(matrix.codes, form.bits)[:, :k], matrix.scales
    group = torch.arange(k, device=codes.device) // form.group_in(k)
    if form.is_integer:
        return (codes.float() - matrix.zeros[:, group]) * scales[:, group]
    levels = (
        codes.view(E4M3).float()
        if form.bits == 8
        else torch.cat([E2M1, -E2M1]).to(codes.device)[codes.long()]
    )
    if form.name == "nvfp4":
        scales = scales.view(E4M3).float() * matrix.global_scale
    elif form.name.startswith("mx"):
        scales = 2 ** (scales.float() - 127)
    elif form.name == "fp8":
        scales = scales.repeat_interleave(128, 0)[: len(codes)]
    return levels * scales[:, group]


def matrices(workload, flags, buffers):
    """The f32 weights of a layer, as [experts, N, K] by the prefix of their tensors."""
    shape = shape_of(workload, flags)
    form, all_weights = Format.of(shape.params), {}
    for prefix, (count, k, n) in sizes_of(shape.params).items():
        each = [unpacked(own, k, n, form) for own in buffers[prefix + "packed"].view(count, -1)]
        if form.name == "nvfp4":
            scales = buffers[prefix + "global_scale"].view(torch.float32)
            each = [own._replace(global_scale=scale) for own, scale in zip(each, scales, strict=True)]
        all_weights[prefix] = torch.stack([values(own, k, form) for own in each])
    return all_weights


def sizes_of(params):
    if "k" in params:
        return {"": (1, int(params["k"]), int(params["n"]))}
    count, hidden, inter = (int(params[name]) for name in ("experts", "hidden", "inter"))
    gate = {} if params["activation"] == "relu2" else {"gate_": (count, hidden, inter)}
    return gate | {"up_": (count, hidden, inter), "down_": (count, inter, hidden)}


def linear(x, weights, flags, bias=None, gated=False):
    buffers = dict(zip(shape_of("gemv", flags).weights, weights, strict=True))
    if "order" in buffers:
        x = x[..., buffers["order"].view(torch.int32)]
    if gated:  # puts all of gate's tiles before up's
        rows = [torch.cat([each[:, ::2], each[:, 1::2]], 1) for each in tiles_of(buffers["packed"], flags)]
        buffers["packed"] = torch.cat([each.flatten() for each in rows])
    weight = matrices("gemv", flags, buffers)[""][0]
    output = functional.linear(x.float(), weight, None if bias is None else bias.float())
    return (GLU("silu", 0, None, False)(output) if gated else output).to(x.dtype)


def experts_forward(self, x, ids, shares):
    flags, output = json.loads(self.flags), torch.zeros_like(x, dtype=torch.float32)
    is_oai = flags["activation"] in ("gpt-oss", "swigluoai")
    limit, alpha = float(flags.get("swiglu-limit", 7 * is_oai)), float(flags.get("swiglu-alpha", 1.702))
    glu = GLU(flags["activation"], limit, alpha if is_oai else None, False)
    stacks = matrices("moe", self.flags, self._buffers)

    def project(rows, name, expert):
        bias = self._buffers.get(name + "_bias")
        weight = stacks[name + "_"][expert]
        if bias is not None:
            bias = bias.view(self.kernel_dtype).view(-1, len(weight))[expert].float()
        return functional.linear(rows.float(), weight, bias)

    for expert in range(int(flags["experts"])):
        gate_up = torch.cat(
            [project(x, name, expert) for name in PROJECTIONS[:2] if f"{name}_" in stacks], -1
        )
        gated = glu(gate_up) if "gate_" in stacks else gate_up.relu().square()
        output += (shares * (ids == expert)).sum(-1, keepdim=True) * project(gated, "down", expert)
    return output.to(x.dtype)


def pack(workload, flags, sources):
    shape = shape_of(workload, flags)
    form = Format.of(shape.params)
    sources = {
        name: tensor.detach().contiguous().view(-1).view(torch.uint8) for name, tensor in sources.items()
    }
    weights = {name: sources[name].clone() for name in shape.weights if name in sources}
    for prefix, (count, k, n) in sizes_of(shape.params).items():
        weights[prefix + "packed"] = torch.zeros(shape.weights[prefix + "packed"], dtype=torch.uint8)
        for expert, into in enumerate(weights[prefix + "packed"].view(count, -1)):
            own = {name.removeprefix(prefix): each for name, each in sources.items()}
            names = ("qweight", "scales", "qzeros") if form.is_integer else ("codes", "scales")
            packed = repack(
                source([own[name].view(count, -1)[expert] for name in names], n, form), k, n, form
            )
            into[: len(packed)] = packed
    return weights


def source(tensors, n, form):
    """A format's tensors as a Matrix with one code to a byte."""
    if form.is_integer:
        codes, zeros = (each.view(-1, n, 4).transpose(0, 1).reshape(n, -1) for each in tensors[::2])
        scales = tensors[1].view(form.dtype).view(-1, n).T
        return Matrix(from_bytes(codes, form.bits), scales, from_bytes(zeros, form.bits))
    codes, scales = from_bytes(tensors[0].view(n, -1), form.bits), tensors[1]
    if form.name == "fp8":
        return Matrix(codes, scales.view(torch.float32).view(-(-n // 128), -1).repeat_interleave(128, 0))
    return Matrix(codes, (scales.view(torch.float32) if form.name == "fp8-channel" else scales).view(n, -1))


def grid(*extents):
    return torch.meshgrid(*map(torch.arange, extents), indexing="ij")


def repack(w, k, n, form):
    tiles, k_tiles, group = -(-n // 32) * 2, -(-k // 128), form.group_in(k)
    groups, places = -(-k // group), 16 // form.bits
    per_tile = max(128 // group, 1) if groups > 1 or form.name.endswith(("fp4", "mxfp8")) else 1

    k_tile, tile, vector, lane, j, half, place = grid(k_tiles, tiles, form.bits // 2, 32, 4, 2, places)
    run, lower = (vector * places + place) // 2, (vector * places + place) % 2
    if form.name in ("fp8", "fp8-channel"):
        lane, lower = lane ^ lane // 8, vector // 2
        row = vector % 2 * 64 + lane % 4 * 16 + 4 * j + 2 * half + place
    elif form.is_integer and per_tile < 4:
        row = run // 2 * 64 + lane % 4 * 16 + run % 2 * 8 + 2 * j + half
    else:
        row = 32 * run + lane % 4 * 8 + 2 * j + half
    row, column = row + 128 * k_tile, (tile * 16 + lane // 4 + 8 * lower).clamp(max=n - 1)
    past_k = w.zeros[column, groups - 1] if form.is_integer else 0
    codes = torch.where(row < k, w.codes[column, row.clamp(max=k - 1)], past_k)
    if form.name.endswith("fp4"):
        lowest = 9 if form.dtype == torch.float16 else 6
        magnitude_at = torch.where(place < 3, (lowest + 6 - 3 * place) % 9 + 3, 0)
        placed = codes.long() >> 3 << torch.tensor([15, 12, 14, 13]) | (codes.long() & 7) << magnitude_at
        codes = placed.sum(-1).to(torch.int16)
    else:
        codes = to_bytes(codes, form.bits)

    scale_row, tile, row, index, lower = grid(-(-groups // per_tile), tiles, 8, per_tile, 2)
    if form.name == "nvfp4":
        index = index // 4 + index % 4 * 2
    at = (tile * 16 + row + 8 * lower).clamp(max=n - 1), (scale_row * per_tile + index).clamp(max=groups - 1)
    scales = w.scales[at]
    if form.is_integer:
        zeros = w.zeros[at] if form.bits == 8 else w.zeros[at][..., :1] | w.zeros[at][..., 1:] << form.bits
        scales = torch.cat([scales.flatten(2).view(torch.uint8), zeros.flatten(2)], 2)
    elif form.name == "nvfp4":
        scales = ((scales.view(E4M3).float() * 128).half().view(torch.int16) >> 7).to(torch.uint8)
    elif form.name == "fp8":
        scales = functional.pad(scales[:, :, 0, :, 0], (0, 1))
    elif form.name == "fp8-channel":
        scales = scales.transpose(2, 4)
    return torch.cat([each.flatten().view(torch.uint8) for each in (codes, scales)])
