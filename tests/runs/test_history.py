"""The history is what really happened, also on a device that is not waited for."""

import math
import random

import pytest
import torch

from hfdoctor_nb.watch.curves import MOST_POINTS, Curve, Point
from hfdoctor_nb.watch.history import Run
from tests import tiny

POISONED = """
class Poisoned(tiny.Trainer):
    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        return model(**inputs).loss * (float("nan") if self.state.global_step == 12 else 1)
    def _get_train_sampler(self, *given):
        return torch.utils.data.SequentialSampler(self.train_dataset)
trainer = tiny.trainer(tiny.classifier(), tiny.dataset(72), Poisoned, logging_steps=10)
trainer.train()
"""
SCALED = """
model, losses = torch.nn.Linear(2, 2), []
optimizer, scaler = torch.optim.SGD(model.parameters(), 0.1), torch.amp.GradScaler("cpu")
for step in range(6):
    optimizer.zero_grad()
    loss = F.cross_entropy(model(torch.randn(4, 2)), torch.tensor([0, 1, 0, 1]))
    scaler.scale(loss).backward()
    if step == 2:
        model.bias.grad.fill_(float("inf"))
    scaler.step(optimizer)
    scaler.update()
    losses.append(loss.item())
"""


def test_the_first_bad_step_is_exact_and_comes_with_its_batch(device):
    shell = tiny.notebook(POISONED, device=device)
    report, finding = shell.report(), shell.report().findings[0]
    assert (finding.code, finding.location.step) == ("loss-went-nan", 13), report
    assert "rows 48, 49, 50 and 51" in finding.explanation
    shown = [(batch.title, batch.dataset_rows) for batch in report.batches]
    assert shown[0][1] == (48, 49, 50, 51), (shown, report.skipped)
    assert [point.step for point in report.run.points if point.loss is None] == list(range(13, 19))


@pytest.mark.isolated
def test_a_scaled_loss_is_kept_unscaled_and_a_skipped_step_is_counted():
    shell = tiny.notebook(SCALED, "%hfdoctor")
    points = shell.report().run.points
    assert [(point.step, point.loss) for point in points] == list(enumerate(shell.user_ns["losses"], 1))


def test_a_loops_losses_arrive_from_the_device(device):
    loop = tiny.LOOP.replace(
        'F.cross_entropy(logits, batch["labels"]).backward()',
        "(loss := F.cross_entropy(logits, batch['labels'])).backward(); losses.append(loss.detach())",
    )
    shell = tiny.notebook(tiny.loop_set_up(), "losses = []", loop, "%hfdoctor", device=device)
    assert [point.loss for point in shell.report().run.points] == [loss.item() for loss in shell.user_ns["losses"]]


@pytest.mark.isolated
def test_a_resumed_run_keeps_its_earlier_steps_and_its_evaluations():
    shell = tiny.notebook(
        """
def make(epochs):
    settings = dict(save_strategy="epoch", eval_strategy="epoch", logging_steps=1, num_train_epochs=epochs)
    trainer = tiny.trainer(tiny.classifier(), tiny.dataset(8), eval_dataset=tiny.dataset(4), **settings)
    trainer.compute_metrics = lambda output: {"score": trainer.state.global_step}
    return trainer
first = make(1)
first.train()
trainer = make(2)
trainer.train(f"{first.args.output_dir}/checkpoint-2")
""",
        "%hfdoctor trainer",
    )
    run, logs = shell.report().run, shell.user_ns["trainer"].state.log_history
    assert [point.loss for point in run.points] == pytest.approx([log["loss"] for log in logs if "loss" in log], 1e-3)
    assert [(each.step, each.metrics["score"], "loss" in each.metrics) for each in run.evaluations] == [
        (2, 2, True),
        (4, 4, True),
    ]


@pytest.mark.any_stack
@pytest.mark.parametrize("seed", range(3))
def test_thinning_keeps_spikes_gaps_ends_and_means(seed):
    draws, curve = random.Random(seed), Curve()
    values = [draws.random() for _ in range(32_768)]
    spikes = {tick + draws.randrange(1000): 100.0 + tick for tick in range(0, 32_000, 2000)}
    values = [spikes.get(tick, value) for tick, value in enumerate(values)]
    for tick, value in enumerate([*values[:999], math.nan, *values[999:]]):
        curve.add(Point(tick, value, tick, None, None))
    assert len(curve.points) <= MOST_POINTS and set(spikes.values()) <= set(curve.values)
    assert (curve.values[0], curve.values[-1], sum(map(math.isnan, curve.values))) == (values[0], values[-1], 1)
    assert curve.means(8) == pytest.approx(torch.tensor(values).view(8, -1).mean(1).tolist(), 1e-4)


@pytest.mark.any_stack
def test_a_thinned_run_has_no_gap_where_only_a_gradient_norm_was_kept():
    draws, model = random.Random(0), torch.nn.Identity()
    run = Run(model, model, by_trainer=True, cell=0)
    run.reads_each_loss = True
    for step in range(1, 5000):
        run.add_loss(run.point_at(step, None, None), draws.random(), None)
        run.add_logs({"grad_norm": 99.0 if step == 1230 else 1.0} if step % 10 == 0 else {}, step)
    points = run.view(None).points
    assert all(point.loss is not None for point in points) and 99.0 in {point.grad_norm for point in points}
