import pytest

pytest.importorskip("torch")

import torch

from sitesynth.common.errors import SitesynthError
from sitesynth.common.training import device as device_module
from sitesynth.common.training.device import select_device, select_precision

pytestmark = pytest.mark.torch


@pytest.mark.parametrize(
    ("option", "has_gpu", "expected"), [("auto", True, "cuda"), ("auto", False, "cpu"), ("cpu", True, "cpu")]
)
def test_select_device_resolves_option(monkeypatch, option, has_gpu, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_gpu)
    assert select_device(option).type == expected


@pytest.mark.parametrize(("option", "expected_message"), [("gpu", "no CUDA or ROCm GPU"), ("tpu", "got 'tpu'")])
def test_select_device_rejects_unavailable_device(monkeypatch, option, expected_message):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SitesynthError, match=expected_message):
        select_device(option)


@pytest.mark.parametrize(
    ("option", "device_type", "has_bfloat16", "expected"),
    [
        ("auto", "cpu", True, "bf16"),
        ("auto", "cpu", False, "no"),
        ("auto", "cuda", False, "fp16"),
        ("fp32", "cuda", True, "no"),
    ],
)
def test_select_precision_resolves_option(monkeypatch, option, device_type, has_bfloat16, expected):
    monkeypatch.setattr(device_module, "has_native_bfloat16", lambda device: has_bfloat16)
    assert select_precision(option, torch.device(device_type)) == expected


@pytest.mark.parametrize(("option", "expected_message"), [("fp16", "needs a GPU"), ("int8", "got 'int8'")])
def test_select_precision_rejects_unsupported_precision(option, expected_message):
    with pytest.raises(SitesynthError, match=expected_message):
        select_precision(option, torch.device("cpu"))
