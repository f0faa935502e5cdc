"""The machine's figures. The GPUs here are stand-ins behind the real NVML module."""

import itertools
import sys
from types import SimpleNamespace

import pynvml
import pytest
import tensorflow as tf

from kerasmt.reporting import system
from kerasmt.reporting.system import SystemMeter


@pytest.fixture
def loads(monkeypatch):
    """The load of four cards, in percent, of which TensorFlow sees two."""
    loads = {0: 10, 1: 20, 2: 40, 3: 80}
    devices = [SimpleNamespace(name=f"/device:GPU:{number}") for number in (0, 1)]
    peaks = {"/device:GPU:0": {"peak": 2e9}, "/device:GPU:1": {"peak": 3e9}}
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: devices)
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: devices)
    monkeypatch.setattr(tf.config.experimental, "get_memory_info", peaks.__getitem__)
    monkeypatch.setattr(pynvml, "nvmlInit", lambda: None)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetHandleByIndex", lambda index: index)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetHandleByUUID", {"GPU-c": 2, "GPU-d": 3}.__getitem__)
    monkeypatch.setattr(
        pynvml,
        "nvmlDeviceGetUtilizationRates",
        lambda card: pynvml.c_nvmlUtilization_t(loads[card]),
    )
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    return loads


def test_without_a_gpu_there_is_only_host_memory():
    assert list(SystemMeter().read()) == ["host_memory_gb"]


@pytest.mark.parametrize(("visible", "load"), [(None, 0.15), ("3, 1", 0.5), ("GPU-c,GPU-d", 0.6)])
def test_only_this_processs_gpus_count(loads, monkeypatch, visible, load):
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    figures = SystemMeter().read()
    assert (figures["gpu_load"], figures["gpu_memory_gb"]) == (pytest.approx(load), 3)


def test_load_is_the_mean_over_the_interval(loads, monkeypatch):
    monkeypatch.setattr(system, "time", SimpleNamespace(monotonic=itertools.count().__next__))
    meter = SystemMeter()
    meter.sample()
    loads.update({0: 100, 1: 100})
    assert meter.read()["gpu_load"] == pytest.approx((0.15 + 1) / 2)
    assert meter.read()["gpu_load"] == 1


@pytest.mark.parametrize("missing", ["package", "support"])
def test_without_nvml_there_is_still_memory(loads, monkeypatch, missing):
    def refuse(card):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)

    if missing == "package":
        monkeypatch.setitem(sys.modules, "pynvml", None)
    else:
        monkeypatch.setattr(pynvml, "nvmlDeviceGetUtilizationRates", refuse)
    assert list(SystemMeter().read()) == ["host_memory_gb", "gpu_memory_gb"]


def test_cards_that_devices_left_out_do_not_count(loads, monkeypatch):
    in_use = tf.config.get_visible_devices("GPU")
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: ["a", "b", *in_use])
    assert SystemMeter().read()["gpu_load"] == pytest.approx(0.6)
