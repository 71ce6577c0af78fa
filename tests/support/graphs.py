"""Small ONNX classifiers, written by hand."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "bad", "good", "film"]


def write_graph(path, steps, shape, *, dtype=TensorProto.FLOAT, name="x", **save_options):
    """A chain of steps, each (operator, constant inputs, attributes)."""
    nodes, weights, current = [], [], name
    for number, (operator, constants, attributes) in enumerate(steps):
        names = [f"w{number}_{position}" for position in range(len(constants))]
        weights += map(numpy_helper.from_array, map(np.asarray, constants), names)
        nodes.append(helper.make_node(operator, [current, *names], [f"y{number}"], **attributes))
        current = f"y{number}"
    graph = helper.make_graph(
        nodes,
        "classifier",
        [helper.make_tensor_value_info(name, dtype, shape)],
        [helper.make_tensor_value_info(current, TensorProto.FLOAT, None)],
        weights,
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    onnx.save(model, path, **save_options)
    return path


def step(operator, *constants, **attributes):
    return operator, constants, attributes


def write_word_counter(path, shape=("batch", "length")):
    """Scores "bad" against "good" by counting them, with its tokenizer beside it."""
    votes = np.zeros((len(WORDS), 2), np.float32)
    votes[WORDS.index("bad"), 0] = votes[WORDS.index("good"), 1] = 4
    steps = [
        step("OneHot", np.array([len(WORDS)]), np.array([0, 1], np.float32)),
        step("MatMul", votes),
        step("ReduceSum", np.array([1]), keepdims=0),
    ]
    write_tokenizer(path.parent)
    return write_graph(path, steps, shape, dtype=TensorProto.INT64, name="input_ids")


def write_tokenizer(folder):
    vocabulary = {word: number for number, word in enumerate(WORDS)}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="[UNK]"))
    tokenizer.add_special_tokens(WORDS[:4])
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder / "tokenizer.json"


def write_reviews(path, count=300):
    """Distinct texts that say "good" or "bad", labelled with that word."""
    words = ["bad", "good"] * (count // 2)
    rows = [f"{'film ' * (n % 3)}{word} number{n},{word}" for n, word in enumerate(words)]
    path.write_text("\n".join(["text,label", *rows]))
    return path
