import copy
import gc
import pickle
import threading
import warnings
import weakref

import pytest
import torch

from tests import tiny

pytestmark = pytest.mark.isolated


def held_bytes():
    from hfdoctor_nb.session import session

    recorder = session.watcher.hooks.recorder
    batches = [each.fields for each in (*recorder.journal.steps, *recorder.loaders.recent)]
    kept = [getattr(value, "preview", value) for fields in batches for value in fields.values()]
    storages = {each.untyped_storage().data_ptr(): each.untyped_storage().nbytes() for each in kept if each is not None}
    return sum(storages.values()) + recorder.journal.uploads.bytes_held


def test_the_recorder_stays_under_64_mb_with_the_largest_batches():
    loop = """
class Model(torch.nn.Embedding):
    def forward(self, input_ids, labels, pixel_values): return self.weight.sum()
model = Model(2, 2)
row = {"input_ids": torch.ones(8192).long(), "labels": torch.ones(8192).long(), "pixel_values": torch.ones(3, 99, 99)}
for batch in torch.utils.data.DataLoader([row] * 64 * 30, batch_size=64):
    model(**batch)
"""
    tiny.notebook(loop)
    assert 8e6 < held_bytes() < 64e6


def test_no_model_is_kept_alive_even_by_a_report():
    import sys

    shell = tiny.notebook(tiny.BAD_TRAINER, "%hfdoctor trainer")
    shell.must_fail("trainer.train()")
    references = [weakref.ref(shell.user_ns["model"])]
    shell.must_run(tiny.loop_set_up() + tiny.LOOP + "\n%hfdoctor")
    references.append(weakref.ref(shell.user_ns["model"]))
    shell.must_run("del trainer, model, optimizer, logits")
    shell.must_fail("typo")  # IPython itself holds the last error's frames.
    assert type(sys.last_value) is NameError
    gc.collect()
    assert [reference() for reference in references] == [None, None] and shell.report() is not None


def test_nothing_stays_attached_to_a_model():
    shell = tiny.notebook(tiny.loop_set_up(), tiny.LOOP)
    model = shell.user_ns["model"]
    assert b"hfdoctor" not in pickle.dumps(copy.deepcopy(model))
    assert not torch.overrides._get_current_function_mode_stack()


def test_a_function_does_not_keep_the_last_steps_activations():
    function = """
import weakref
def train():
    ids = torch.full((2, 3), 5)
    output = model(ids).logits
    reference = weakref.ref(output)
    model(ids)
    del output
    return reference()
kept = train()
"""
    assert tiny.notebook("model = tiny.classifier()", function).user_ns["kept"] is None


@pytest.mark.parametrize("workers", [0, 1])
def test_a_streams_rows_are_counted(workers):
    stream = "data = tiny.dataset(bad={17: 2}).remove_columns('text').to_iterable_dataset()"
    shell = tiny.notebook(
        stream, f"trainer = tiny.trainer(tiny.classifier(), data, max_steps=6, dataloader_num_workers={workers})"
    )
    shell.must_fail("trainer.train()")
    assert (shell.problems()[0]["location"]["dataset_row"], shell.problems()[0]["location"]["step"]) == (17, 5)


def test_rows_are_right_when_the_batches_were_loaded_long_before():
    shell = tiny.notebook(tiny.loop_set_up({9: 5}))
    shell.must_fail(tiny.LOOP.replace("in loader", "in list(loader)"))
    assert shell.problems()[0]["location"]["dataset_row"] == 9


def test_a_loader_without_a_name_is_still_scanned():
    shell = tiny.notebook(tiny.loop_set_up())
    shell.must_fail(tiny.LOOP.replace("in loader", "in tiny.loader(tiny.dataset(bad={2: 5, 21: 5}))"))
    assert shell.problems()[0]["location"]["dataset_rows"] == [2, 21]


def test_replicas_that_run_in_threads_are_left_alone_and_the_whole_batch_is_recorded():
    from hfdoctor_nb.session import session

    class Parallel(torch.nn.DataParallel):
        def forward(self, input_ids):
            results = []
            threads = [
                threading.Thread(target=lambda part=part: results.append(self.module(part)))
                for part in input_ids.chunk(2)
            ]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
            return results

    tiny.notebook()
    assert len(Parallel(tiny.classifier())(torch.full((6, 3), 5))) == 2
    assert [step.fields["input_ids"].shape for step in session.watcher.hooks.recorder.journal.steps] == [(6, 3)]


COMPILED = {
    "module": "step = torch.compile(model, backend=backend, fullgraph=True)",
    "in place": "model.compile(backend=backend, fullgraph=True)\nstep = model",
    "forward": "model.forward = torch.compile(model.forward, backend=backend, fullgraph=True)\nstep = model",
    "function": "step = torch.compile(lambda ids: model(ids), backend=backend, fullgraph=True)",
}
COMPILED_LOOP = """
loss = torch.compile(lambda logits, labels: F.cross_entropy(logits, labels), backend=backend, fullgraph=True)
for ids, labels in torch.utils.data.DataLoader([(torch.tensor([1, 2]), 0)] * 12, batch_size=2):
    loss(step(ids), labels).backward()
"""


@pytest.mark.any_stack
@pytest.mark.parametrize("how", COMPILED)
def test_a_compiled_model_neither_breaks_nor_recompiles(how):
    model = """
graphs = []
def backend(graph, inputs):
    graphs.append(graph)
    return graph.forward
class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table = torch.nn.Embedding(4, 3)
    def forward(self, ids): return self.table(ids).sum(1)
model = Model()
"""
    warnings.filterwarnings("error", message=".*global hooks.*")
    shell = tiny.notebook(model, COMPILED[how], COMPILED_LOOP, "step(torch.tensor([[1, 2], [1, 2]]))")
    assert len(shell.user_ns["graphs"]) == 2  # the model and the loss
    shell.must_fail("step(torch.tensor([[1, 9], [1, 2]]))")
    if how in ("module", "forward"):  # A call inside compiled code is not seen.
        assert shell.problems()[0]["location"]["value"] == 9


@pytest.mark.any_stack
def test_a_trainers_batch_is_diagnosed_even_if_the_call_is_inside_compiled_code():
    shell = tiny.notebook(tiny.BAD_TRAINER, "model.compile(backend='eager')")
    shell.must_fail("trainer.train()")
    assert shell.problems()[0]["location"]["dataset_row"] == 13
