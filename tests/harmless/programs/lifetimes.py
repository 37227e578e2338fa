"""What the user drops is freed at once, and threads, signals and copies work as ever."""

import contextlib
import copy
import gc
import pickle
import signal
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import torch
import torch.nn.functional as F
from common import (
    VOCABULARY,
    Classifier,
    FailsOnce,
    bert,
    fit,
    gpt2,
    labelled_rows,
    make_trainer,
    random_batch,
    random_ids,
    train,
)
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils.data import DataLoader, IterableDataset
from transformers import TrainerCallback


def program_free_a_batch_and_its_storage(device):
    gc.disable()
    model, host = Classifier().to(device), random_ids("cpu")
    ids = host.to(device)
    with torch.no_grad():
        model(ids)
    tensors, storage = (weakref.ref(host), weakref.ref(ids)), StorageWeakRef(ids.untyped_storage())
    del host, ids
    return [reference() is None for reference in tensors], storage.expired()


def program_free_activations_after_a_caught_error(device):
    class Leaky(FailsOnce):
        def refine(self, features):
            references.append(weakref.ref(features))
            return super().refine(features)

    gc.disable()
    references, model = [], Leaky().to(device)
    model.error = torch.OutOfMemoryError
    with contextlib.suppress(torch.OutOfMemoryError):
        model(random_ids(device))
    return references[0]() is None


def program_free_an_interrupted_trainer(device):
    class Interrupting(TrainerCallback):
        def on_step_end(self, args, state, control, **objects):
            signal.raise_signal(signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    trainer = make_trainer(bert(), device, labelled_rows())
    trainer.add_callback(Interrupting)
    with contextlib.suppress(KeyboardInterrupt):
        trainer.train()
    references = weakref.ref(trainer), weakref.ref(trainer.model), weakref.ref(trainer.optimizer)
    del trainer
    gc.collect()
    return [reference() is None for reference in references]


def program_close_a_stream_by_leaving_the_loop(device):
    class Stream(IterableDataset):
        def __iter__(self):
            try:
                while True:
                    yield random_ids("cpu")[0]
            finally:
                print("stream closed")

        def __del__(self):
            print("stream freed")

    gc.disable()
    model = Classifier().to(device)
    for ids in DataLoader(Stream(), batch_size=4):
        logits = model(ids.to(device))
        break
    print("after the loop")
    return logits


def program_swap_tensors_after_a_step(device):
    torch.__future__.set_swap_module_params_on_conversion(True)
    model, ids = Classifier().to(device), random_ids(device)
    with torch.no_grad():
        first = model(ids)
    model.load_state_dict(Classifier().state_dict())
    torch.utils.swap_tensors(ids, random_ids(device))
    return first, model(ids)


def program_pickle_batches_and_loaders_after_use(device):
    model, loader = Classifier().to(device), DataLoader(random_ids("cpu", rows=8).tolist(), 4, collate_fn=torch.tensor)
    iterator = iter(loader)
    host = next(iterator)
    ids = host.to(device)
    logits = model(ids)
    attributes = [sorted(vars(thing)) for thing in (host, ids, logits, loader, iterator, model)]
    return attributes, type(iterator).__name__, len(iterator), list(pickle.loads(pickle.dumps(loader)))


def program_serve_two_models_from_overlapping_threads(device):
    class Meeting(Classifier):
        def forward(self, ids):
            meeting.wait(timeout=20)
            return super().forward(ids)

    meeting, small, large = threading.Barrier(2), Meeting(), Meeting()
    large.embedding = torch.nn.Embedding(10 * VOCABULARY, large.embedding.embedding_dim)
    jobs = [(small.to(device).eval(), random_ids(device)), (large.to(device).eval(), random_ids(device) * 10)]
    with ThreadPoolExecutor(2) as pool:
        return [list(pool.map(lambda job: job[0](job[1]), jobs)) for _ in range(3)]


def program_enter_a_device_block_in_one_hook_and_leave_it_in_another(device):
    model, scope = Classifier(), contextlib.ExitStack()

    def enter(module, args):
        scope.enter_context(torch.device(device))

    model.register_forward_pre_hook(enter)
    model.register_forward_hook(lambda module, args, output: scope.close())
    return train(model, device), torch.ones(1).device


def program_set_the_default_device_in_forward(device):
    class Settling(Classifier):
        def refine(self, features):
            torch.set_default_device(features.device)
            return features + torch.ones(1)

    model = train(Settling(), device)
    during = torch.get_default_device()
    torch.set_default_device(None)
    return model, during


def program_yield_from_forward_inside_a_device_block(device):
    class Streaming(Classifier):
        def forward(self, ids):
            with torch.device(device):
                for length in range(1, 4):
                    yield super().forward(ids[:, :length])

    stream, other = Streaming().to(device)(random_ids(device)), Classifier().to(device)
    ids, labels = random_batch(device)
    return [F.cross_entropy(logits + other(ids), labels) for logits in stream], torch.ones(1).device


def program_copy_a_model_and_its_cache_after_generating(device):
    model, prompt = gpt2().eval(), random_ids("cpu", rows=1)
    first = model.generate(prompt, max_new_tokens=3, return_dict_in_generate=True)
    twin, cache = copy.deepcopy(model), copy.deepcopy(first.past_key_values)
    return twin.to(device).generate(prompt.to(device), max_new_tokens=3), sorted(vars(cache)), sorted(vars(twin))


def program_fall_back_when_a_probe_on_the_cpu_fails(device):
    model, length = gpt2().eval(), 128
    while True:
        try:
            model(random_ids("cpu", length=length))
            break
        except IndexError as error:
            print(length, repr(error))
            length //= 2
    return model.to(device)(random_ids(device, length=length)).logits


def program_find_callbacks_and_attributes_unchanged(device):
    trainer = make_trainer(bert(), device, labelled_rows(), save_strategy="steps", save_steps=4)
    fit(trainer)
    callbacks = trainer.callback_handler.callback_list, sorted(trainer.state.stateful_callbacks)
    return callbacks, sorted(vars(trainer)), sorted(vars(trainer.model)), sorted(vars(trainer.args))


def program_free_a_parametrized_layer(device):
    layer = torch.nn.utils.parametrizations.weight_norm(torch.nn.Linear(4, 4))
    layer(torch.ones(1, 4))
    reference = weakref.ref(layer)
    del layer
    gc.collect()
    return reference() is None
