"""Removing the channels that a network's other channels can stand in for.

Where one convolution feeds only another, the first stops computing such a channel, and the second
takes its least-squares estimate from those that stay. That needs no label and no training.
"""

import copy
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx

from demur.arrays import Floats, Ints
from demur.items import Feeds
from demur.variants.graphs import (
    Weights,
    add_constant,
    constant,
    drop_unused_constants,
    is_grouped,
    watch,
)

# Each of these treats every channel alike and by itself.
_BY_CHANNEL = ("Relu", "Clip", "LeakyRelu", "HardSwish", "MaxPool", "AveragePool")
# The processor computes channels in blocks of this many, so a part of one saves nothing.
_BLOCK = 16
# INT8 will add noise of about this share of the power, which an estimate must not magnify.
_NOISE = 1e-4
_PROBED_ITEMS = 24


@dataclass
class _Link:
    """Two convolutions, by their places in the graph, and the channels that pass between them."""

    source: int
    sink: int
    products_a_channel: int
    moments: Floats
    """The mean product of each two channels."""
    order: Ints
    """The channels, most needed first."""
    errors: Floats
    """What the sink's input lacks when 0, 1, 2 and so on of them stay."""


def can_be_pruned(model: onnx.ModelProto) -> bool:
    return any(_pairs(model.graph))


class Pruner:
    """Two thirds of `examples` choose the channels, and the others measure the harm."""

    def __init__(self, model: onnx.ModelProto, examples: Sequence[Feeds]) -> None:
        self._model = model
        self._checked = examples[: len(examples) // 3]
        self._products = _products(model, examples[0])
        self._links = self._study(list(_pairs(model.graph)), examples[len(self._checked) :])
        self._logits = self._run(model, self._checked)
        self._cuts = list(self._ever_deeper_cuts())
        self._harms: dict[int, float] = {}

    def within(self, most_harm: float) -> tuple[onnx.ModelProto, float]:
        """The smallest model that does no more harm, and the share of the arithmetic that it saves.

        Harm is how far the logits move, as a share of how far they differ between items.
        """
        widths: dict[int, int] = {}
        low, high = 0, len(self._cuts)
        while low < high:
            middle = (low + high) // 2
            if middle not in self._harms:
                self._harms[middle] = self._harm(self._cuts[middle], len(self._checked))
            if self._harms[middle] <= most_harm:
                widths, low = self._cuts[middle], middle + 1
            else:
                high = middle
        return self._narrowed(widths), self._saved(widths)

    def _study(self, pairs: list[tuple[int, int]], examples: Sequence[Feeds]) -> list[_Link]:
        graph = self._model.graph
        sums: dict[int, Floats] = defaultdict(lambda: np.zeros(()))
        for maps in watch(self._model, [graph.node[sink].input[0] for _, sink in pairs], examples):
            for number, values in enumerate(maps):
                channels = values.swapaxes(0, 1).reshape(values.shape[1], -1)
                sums[number] = sums[number] + channels @ channels.T
        links = []
        for (source, sink), total in zip(pairs, sums.values(), strict=True):
            moments = total / (total.diagonal().mean() or 1) + _NOISE * np.eye(len(total))
            order, errors = rank_channels(moments, constant(graph, graph.node[sink].input[1]))
            products = (self._products[source] + self._products[sink]) // len(order)
            links.append(_Link(source, sink, products, moments, order, errors))
        return links

    def _ever_deeper_cuts(self) -> Iterator[dict[int, int]]:
        """The widths of the links, as blocks go in the order of their harm for the work saved."""
        steps = []
        for number, link in enumerate(self._links):
            widths = np.r_[np.arange(_BLOCK, len(link.order), _BLOCK), len(link.order)][::-1]
            # Links differ a hundredfold in how much of their error reaches the logits.
            probe = int(widths[len(widths) // 2])
            reach = self._harm({number: probe}, _PROBED_ITEMS) ** 2 / link.errors[probe]
            saved = -np.diff(widths) * link.products_a_channel
            prices = np.maximum.accumulate(reach * np.diff(link.errors[widths]) / saved)
            steps += [(price, number, -int(w)) for price, w in zip(prices, widths[1:], strict=True)]
        cut: dict[int, int] = {}
        for _, number, width in sorted(steps):
            cut = cut | {number: -width}
            yield cut

    def _harm(self, widths: Mapping[int, int], items: int) -> float:
        logits = self._run(self._narrowed(widths), self._checked[:items])
        moved = np.mean((logits - self._logits[: len(logits)]) ** 2)
        return float(np.sqrt(moved / (self._logits.var(axis=0).mean() or 1)))

    def _saved(self, widths: Mapping[int, int]) -> float:
        left = {place: float(products) for place, products in self._products.items()}
        for number, width in widths.items():
            link = self._links[number]
            for place in (link.source, link.sink):
                left[place] *= width / len(link.order)
        return 1 - sum(left.values()) / sum(self._products.values())

    def _narrowed(self, widths: Mapping[int, int]) -> onnx.ModelProto:
        model = copy.deepcopy(self._model)
        graph = model.graph
        del graph.value_info[:]  # Their shapes hold the old widths.
        for number, width in widths.items():
            link = self._links[number]
            kept = np.sort(link.order[:width])
            source, sink = graph.node[link.source], graph.node[link.sink]
            source.input[1:] = [
                add_constant(graph, f"{source.name}.kept{at}", constant(graph, name)[kept])
                for at, name in enumerate(filter(None, source.input[1:]))
            ]
            estimates = np.linalg.solve(link.moments[np.ix_(kept, kept)], link.moments[kept])
            mixed = np.tensordot(
                estimates.astype(np.float32), constant(graph, sink.input[1]), (1, 1)
            )
            sink.input[1] = add_constant(graph, f"{sink.name}.mixed", mixed.swapaxes(0, 1))
        drop_unused_constants(graph)
        return model

    @staticmethod
    def _run(model: onnx.ModelProto, examples: Sequence[Feeds]) -> Weights:
        """Centred logits, one row for each example: a shift of them all changes nothing."""
        outputs = watch(model, [model.graph.output[0].name], examples)
        logits = np.array([logits[0] for (logits,) in outputs])
        return np.asarray(logits - logits.mean(axis=1, keepdims=True))


def rank_channels(moments: Floats, sink_weights: Weights) -> tuple[Ints, Floats]:
    """Pick in turn the channel that explains most of what the sink still lacks.

    This is a Cholesky factorisation that pivots on the error after the sink's weights.
    """
    taps = sink_weights.swapaxes(0, 1).reshape(len(moments), -1)
    unexplained = moments.copy()
    weighted = (taps @ taps.T) @ unexplained
    waiting = np.ones(len(moments), bool)
    order, errors = [], [weighted.trace()]
    for _ in moments:
        power = np.where(waiting, unexplained.diagonal(), 1)
        gains = np.einsum("ij,ij->j", unexplained, weighted) / power
        order.append(best := int(np.where(waiting, gains, -np.inf).argmax()))
        waiting[best] = False
        slopes = unexplained[best] / power[best]
        weighted -= np.outer(weighted[:, best], slopes)
        unexplained -= np.outer(unexplained[:, best], slopes)
        errors.append(weighted.trace())
    return np.array(order), np.maximum(errors, np.finfo(np.float32).tiny)


def _pairs(graph: onnx.GraphProto) -> Iterator[tuple[int, int]]:
    """The places of each convolution with more than a block of channels, and of its only reader."""
    shapes = {tensor.name: tensor.dims for tensor in graph.initializer}
    readers = defaultdict(list, {output.name: [-1, -1] for output in graph.output})
    for place, node in enumerate(graph.node):
        for name in node.input:
            readers[name].append(place)

    def is_plain(node: onnx.NodeProto) -> bool:
        is_fixed = all(name in shapes for name in node.input[1:] if name)
        return node.op_type == "Conv" and is_fixed and not is_grouped(node)

    for source, node in enumerate(graph.node):
        if not is_plain(node) or shapes[node.input[1]][0] <= _BLOCK:
            continue
        while len(node.output) == len(found := readers[node.output[0]]) == 1:
            node = graph.node[found[0]]
            if is_plain(node):
                yield source, found[0]
            if node.op_type not in _BY_CHANNEL:
                break


def _products(model: onnx.ModelProto, example: Feeds) -> dict[int, int]:
    """How many multiplications each convolution takes, by its place."""
    graph = model.graph
    sizes = {tensor.name: int(np.prod(tensor.dims)) for tensor in graph.initializer}
    nodes = {at: node for at, node in enumerate(graph.node) if node.op_type == "Conv"}
    (maps,) = watch(model, [node.output[0] for node in nodes.values()], [example])
    return {
        place: sizes.get(node.input[1], 0) * values[:, 0].size
        for (place, node), values in zip(nodes.items(), maps, strict=True)
    }
