"""Binding and buckets run on the CPU provider anywhere. The rest needs the CUDA provider."""

import numpy as np
import pytest

from demur.classifier import BUCKETS, Classifier
from demur.deciding import decide, rule_for
from demur.items import TextPreprocessing
from demur.runtime import Session, cuda_usable
from demur.scores import probability_of
from demur.variants import open_classifier
from demur.variants.ways import write_float16
from tests.support.convolutional import PREPROCESSING, photos, publish_photos, write_network
from tests.support.graphs import write_word_counter

needs_cuda = pytest.mark.skipif(not cuda_usable(), reason="needs onnxruntime's CUDA provider")


def logits_of(classifier, items):
    return classifier.logits([classifier.prepare(item).array for item in items])


def test_every_batch_is_padded_to_a_size_that_was_warmed(tmp_path, monkeypatch):
    model, sizes, run_bound = write_network(tmp_path / "m.onnx"), [], Session.run_bound

    def watched(session, feeds):
        sizes.append(len(feeds["x"]))
        return run_bound(session, feeds)

    monkeypatch.setattr(Session, "run_bound", watched)
    bucketed = Classifier(model, PREPROCESSING, "cpu", as_on_gpu=True)
    assert sorted(sizes) == list(BUCKETS)

    files = photos(70)[0]
    expected = logits_of(Classifier(model, PREPROCESSING, "cpu"), files)
    sizes.clear()
    found = {count: logits_of(bucketed, files[-count:]) for count in (1, 3, 4, 33, 70)}
    assert sizes == [1, 4, 4, 64, 64, 8]
    for count, logits in found.items():  # No later run has written over an earlier result.
        assert logits == pytest.approx(expected[-count:], abs=1e-4)


def test_texts_run_through_the_binding(tmp_path):
    model = write_word_counter(tmp_path / "m.onnx")
    classifier = Classifier(model, TextPreprocessing(max_tokens=9), "cpu", as_on_gpu=True)
    assert logits_of(classifier, ["good good bad", "bad"]).tolist() == [[4, 8], [4, 0]]


def test_a_float16_file_takes_and_gives_float32(tmp_path):
    model, files = write_network(tmp_path / "m.onnx"), photos(8)[0]
    halved = write_float16(model, tmp_path / "half.onnx")
    assert halved.stat().st_size < 0.6 * model.stat().st_size
    expected, found = (
        logits_of(Classifier(x, PREPROCESSING, "cpu"), files) for x in (model, halved)
    )
    assert found == pytest.approx(expected, abs=0.05)


@pytest.mark.gpu
@needs_cuda
def test_cuda_decides_as_the_cpu_does_except_at_the_threshold(tmp_path):
    bundle, files = publish_photos(tmp_path, "none").bundle, photos(1_000, seed=7)[0]
    manifest = bundle.manifest
    calibration = manifest.variants["float32"].calibration.ranking_by("top_probability")
    rule = rule_for(calibration, manifest.operating_point, "float32", bundle.classes)
    cpu, cuda = (
        decide(logits_of(Classifier.of(bundle, device=device), files), rule)
        for device in ("cpu", "cuda")
    )
    clear = np.abs(cpu.confidence - probability_of(rule.threshold)) > 0.001
    assert cpu.accepted[clear].tolist() == cuda.accepted[clear].tolist()
    assert cpu.predicted[cpu.accepted].tolist() == cuda.predicted[cpu.accepted].tolist()
    assert cuda.confidence == pytest.approx(cpu.confidence, abs=0.001)


@pytest.mark.gpu
@needs_cuda
def test_float16_is_certified_on_the_card_and_runs_only_there(tmp_path):
    bundle = publish_photos(tmp_path).bundle
    assert bundle.manifest.variants["float16"].trial.agreement > 0.99
    variant, classifier = open_classifier(bundle, wanted="float16", device="cuda")
    assert (variant, classifier.device) == ("float16", "cuda")
    assert open_classifier(bundle, wanted="float16", device="cpu").variant == "float32"
