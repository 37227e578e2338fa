"""What the Batch view says of images, packed texts and targets, held against the tensors."""

import base64
import io
import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import hfdoctor
from hfdoctor_nb.examine.batches import batch_view
from hfdoctor_nb.examine.pictures import thumbnails_of
from hfdoctor_nb.store.redact import redact
from hfdoctor_nb.subject.names import Names
from hfdoctor_nb.subject.subject import Subject
from hfdoctor_nb.watch.copies import PREVIEW_ROWS, copies_of
from tests import tiny
from tests.views import scenes

pytestmark = pytest.mark.any_stack
SPOTS = st.tuples(st.integers(0, 69), st.integers(0, 49), st.sampled_from([math.nan, math.inf, -math.inf, 255, -9]))


def shade_of(thumbnail):
    pixels = Image.open(io.BytesIO(base64.b64decode(thumbnail.source.partition(",")[2])))
    return int(np.median(pixels))


def view_of(pixels, is_recorded):
    fields = {"pixel_values": pixels}
    return batch_view(Subject(Names({})), "batch", copies_of(fields) if is_recorded else fields)


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.integers(2, 70), st.lists(SPOTS, max_size=3), st.booleans())
def test_the_range_and_the_nans_are_those_of_every_pixel(rows, spots, is_recorded):
    pixels = scenes.images(rows, side=50)
    for row, place, value in spots:
        pixels[row % rows, 1, place, place] = value
    (field,), finite = view_of(pixels, is_recorded).fields, pixels.isfinite()
    assert (field.low, field.high) == (pixels[finite].min().item(), pixels[finite].max().item())
    assert field.non_finite == (~finite).sum()
    assert list(field.non_finite_rows) == [row for row in range(rows) if not finite[row].all()]


@pytest.mark.parametrize("is_recorded", [False, True])
@pytest.mark.parametrize("rows", [16, 70])
def test_each_row_shows_its_own_picture_or_says_that_none_was_kept(rows, is_recorded):
    batch = view_of(scenes.images(rows, side=50), is_recorded)
    for row in range(rows):
        (own,) = [shown for shown in scenes.picture(batch, row, "pixel_values").thumbnails if shown.row == row]
        if is_recorded and row >= PREVIEW_ROWS:
            assert own.source is None
        else:  # The rows that were kept span less than the whole scale, and are drawn on it all the same.
            assert shade_of(own) == pytest.approx(255 * row / (rows - 1), abs=1)


@pytest.mark.parametrize(
    ("values", "shades"),
    [
        ([1.0], [255]),
        ([0.0, 1.0], [0, 255]),
        ([-1.0, 0.0, 1.0], [0, 128, 255]),
        ([0.0, 10.0, 51.0, 200.0, 255.0], [0, 10, 51, 200, 255]),
        ([-2.0, 2.5], [0, 255]),
        ([-1.0, 1.0, 255.0], [0, 255, 255]),
    ],
)
def test_white_is_white_on_each_usual_scale(values, shades):
    images = torch.tensor(values).reshape(-1, 1, 1, 1).repeat(1, 3, 4, 4)
    assert thumbnails_of(images)[:, 0, 0, 0].tolist() == shades


@pytest.mark.isolated
@pytest.mark.parametrize("rows", [16, 48])
def test_one_nan_pixel_is_found_before_the_run(rows):
    pixels = scenes.images(rows)
    assert not hfdoctor.diagnose(scenes.on_images(pixels)).problems
    pixels[rows - 4, 0, 101, 7] = math.nan
    report = hfdoctor.diagnose(scenes.on_images(pixels))
    assert (report.findings[0].code, report.findings[0].location.dataset_rows) == ("nan-in-data", (rows - 4,))
    batch = report.batches[0]
    shown = scenes.picture(batch, batch.dataset_rows.index(rows - 4), "pixel_values").thumbnails
    assert {batch.dataset_rows[own.row] for own in shown if own.offending and "NaN" in own.label} == {rows - 4}


@pytest.mark.isolated
@pytest.mark.parametrize("cleaning", ["pixels[pixels.isnan()] = 0", "pixels = pixels[..., 4:, 4:]"])
def test_nans_that_the_model_clears_or_crops_raise_no_alarm(cleaning):
    shell = tiny.notebook(
        "class Model(torch.nn.Linear):\n"
        f"    def forward(self, pixels, labels):\n        {cleaning}\n"
        "        return {'loss': F.cross_entropy(super().forward(pixels.mean((2, 3))), labels)}",
        "rows = [{'pixels': torch.rand(3, 224, 224), 'labels': row % 2} for row in range(8)]\n"
        "rows[2]['pixels'][0, 0, 0] = float('nan')\n"
        "trainer = tiny.Trainer(Model(3, 2), tiny.arguments(), train_dataset=rows)",
        "%hfdoctor trainer",
    )
    assert not shell.problems()


def test_recording_reads_no_mask_and_no_large_batch_in_full():
    mask, large = torch.full((2, 1, 64, 64), -math.inf), torch.zeros(()).expand(64, 3, 224, 224)
    assert [kept.extent for kept in copies_of({"attention_mask": mask, "pixel_values": large}).values()] == [None] * 2


def test_the_range_of_images_that_were_made_on_the_device_outlives_it(device):
    shell = tiny.notebook(
        "%hfdoctor guard off",
        "from tests.views import scenes\npixels = scenes.images()\n"
        "model, labels = scenes.on_images(pixels).model, torch.arange(16) % 3\n"
        "pixels[12, 0, 101, 7], pixels[14, 1, 3, 3] = float('nan'), 255",
        device=device,
    )
    shell.must_fail("model(pixel_values=pixels.to(DEVICE) * 1, labels=labels.to(DEVICE)).loss.item()")
    field = shell.report().batches[0].fields[0]
    assert tiny.is_dead(device) and (field.low, field.high, field.non_finite_rows) == (-1, 255, (12,))


@pytest.mark.isolated
def test_a_packed_batch_shows_its_rows_and_no_padding():
    trainer = scenes.packed()
    report, data = hfdoctor.diagnose(trainer), trainer.train_dataset
    picture, rows = scenes.picture(report.batches[0]), data[:4]
    starts = np.cumsum([0, *map(len, rows["input_ids"])])[:-1].tolist()
    assert {cell.position: cell.begins for cell in picture.stretch.cells if cell.begins} == {
        start: f"train row {row}" for row, start in enumerate(starts)
    }
    assert "padding" not in picture.stretch.totals and picture.stretch.totals["special"] == 8
    assert [text for _, text in picture.texts] == rows["text"]
    assert "night" not in str(redact(report).to_dict())


@pytest.mark.isolated
def test_a_fault_in_a_packed_batch_is_laid_on_the_row_that_holds_it():
    report = hfdoctor.diagnose(scenes.packed(bad={2: 99}))
    location = report.findings[0].location
    assert (location.dataset_row, location.dataset_rows) == (2, (2,))
    assert report.to_dataframe()[["row", "position", "text"]].values.tolist() == [
        [2, 1, f"{tiny.texts()[2]} [SEP] at night"]
    ]


@pytest.mark.isolated
@pytest.mark.parametrize("kind", [float, int])
def test_multi_label_targets_are_classes_though_they_are_as_many_as_the_tokens(kind):
    batch = hfdoctor.diagnose(scenes.multi_label(kind)).batches[0]
    assert [value.text for value in scenes.picture(batch).row_values] == ["class 0 (joy) and 2 (anger)"]
    assert scenes.picture(batch).stretch.under is None and scenes.picture(batch, field="labels").stretch.top == "labels"


@pytest.mark.isolated
def test_tags_stay_under_their_tokens_though_they_are_as_many_as_the_classes():
    from transformers import BertForTokenClassification

    data = tiny.Dataset.from_dict({"input_ids": [[2, 5, 6, 7, 3]] * 4, "labels": [[0, 1, 0, 1, 0]] * 4})
    report = hfdoctor.diagnose(tiny.trainer(BertForTokenClassification(tiny.bert_config(num_labels=5)), data))
    assert scenes.picture(report.batches[0]).stretch.under == "labels"
