"""Fixes fit the libraries that are installed, however old."""

import re

import pytest

from tests import tiny
from tests.rules.scenes import Scene

pytestmark = pytest.mark.isolated
HALF = "model = tiny.classifier().half()\ntrainer = tiny.trainer(model, tiny.dataset())"
RUINED = HALF + "\nmodel.classifier.weight.data.fill_(float('nan'))"
OVERFLOW = """
model = tiny.gpt2().half()
model.transformer.ln_f.weight.data.fill_(6e4)
model.lm_head.weight.data.fill_(6e4)
model.generate(torch.tensor([[2, 5]]), do_sample=True, max_new_tokens=2)
"""


@pytest.mark.parametrize("draws_bars", [True, False])
@pytest.mark.parametrize(
    ("method", "labels"), [("filter", {4: -1}), ("map", {row: 1 + row % 2 for row in range(24)})], ids=["filter", "map"]
)
def test_a_fix_to_a_dataset_is_proved_without_leaving_a_trace(method, labels, draws_bars, tmp_path):
    import datasets

    tiny.dataset(bad=labels).save_to_disk(str(tmp_path))
    files = sorted(tmp_path.iterdir())
    (datasets.enable_progress_bar if draws_bars else datasets.disable_progress_bar)()
    shell = tiny.notebook(
        f"import datasets\nrows = datasets.load_from_disk({str(tmp_path)!r})",
        "trainer = tiny.trainer(tiny.classifier(), rows)",
        "%hfdoctor trainer",
    )
    fix = shell.report().fixes[0]
    assert f".{method}(" in fix.code and fix.verified
    assert sorted(tmp_path.iterdir()) == files
    assert datasets.is_caching_enabled() and datasets.is_progress_bar_enabled() == draws_bars


@pytest.mark.parametrize("fault", ["will go NaN", "have gone NaN", "overflows in float16"])
def test_the_advised_keyword_loads_a_model_in_that_precision(fault):
    import torch

    scene = Scene(tiny.notebook())
    if fault == "overflows in float16":
        findings = [scene.failed(OVERFLOW)]
    else:
        findings = scene.examined(HALF if fault == "will go NaN" else RUINED)
    (fix,) = [finding["fixes"][0] for finding in findings if fault in finding["title"]]
    keyword, precision = re.search(r"(\w*dtype)=torch\.(\w+)", f"{fix['code']} {fix.get('lasting')}").groups()
    model, wanted = tiny.classifier().half(), getattr(torch, precision)
    model.save_pretrained("saved")
    assert type(model).from_pretrained("saved", **{keyword: wanted}).dtype == wanted
