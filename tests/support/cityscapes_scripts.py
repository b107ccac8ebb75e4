"""Access to the official Cityscapes evaluation code, as a reference for the metrics."""

import copy

import numpy as np
import pytest


def import_official_evaluator(module_name, monkeypatch):
    """Return a module of `cityscapesscripts.evaluation`, and a private copy of its global options."""
    module = pytest.importorskip(f"cityscapesscripts.evaluation.{module_name}")
    monkeypatch.setitem(vars(np), "in1d", np.isin)  # the module calls it, and numpy 2.4 removed it
    options = copy.deepcopy(module.args)
    options.quiet = True
    options.JSONOutput = False
    return module, options
