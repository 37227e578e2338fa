"""The ways into Dynamo, which traces `Module.__call__` wherever a module has hooks or a `__call__` of its own."""

import torch
import torch.nn.functional as F
from common import CLASSES, WIDTH, Classifier, CountingBackend, llama, only_on, random_batch, random_ids, train
from torch import nn
from torch.utils.data import DataLoader


def program_compile_a_model_with_hooks(device):
    model, backend = Classifier(), CountingBackend()
    model.head.register_forward_hook(lambda module, args, logits: logits * 2)
    model.register_forward_pre_hook(lambda module, args: (args[0].flip(0),))
    return train(model, device, forward=torch.compile(model, backend=backend, fullgraph=True)), backend.graphs


def program_compile_a_model_with_its_own_call(device):
    class Doubling(nn.Linear):
        def __call__(self, features):
            return super().__call__(features) * 2

    model, backend = Classifier(), CountingBackend()
    model.head = Doubling(WIDTH, CLASSES)
    compiled = torch.compile(lambda ids: model(ids), backend=backend, fullgraph=True)
    return train(model, device, forward=compiled), backend.graphs


def program_call_one_compiled_function_inside_and_outside_a_model(device):
    layer, backend = nn.Linear(WIDTH, WIDTH).to(device), CountingBackend()
    layer.register_forward_hook(lambda module, args, features: features + 1)
    compiled = torch.compile(lambda features: layer(features), backend=backend, fullgraph=True)

    class Calling(Classifier):
        def refine(self, features):
            return compiled(features)

    with torch.no_grad():
        return compiled(torch.ones(4, WIDTH).to(device)), Calling().to(device)(random_ids(device)), backend.graphs


def program_compile_in_place(device):
    model, backend = Classifier(), CountingBackend()
    model.compile(backend=backend, fullgraph=True)
    return train(model, device), backend.graphs


def program_compile_twelve_kinds_of_layer(device):
    backend, features = CountingBackend(), torch.ones(2, 2).to(device)
    for number in range(12):
        space = {}
        exec(f"def forward(self, features): return self.weight * features + {number}", space)
        layer = type(f"Layer{number}", (nn.Linear,), {"forward": space["forward"]})(2, 2).to(device)
        layer.compile(backend=backend)
        features = layer(features).detach()
    return features, backend.graphs


def program_compile_a_whole_loop_with_graph_breaks(device):
    class Breaking(Classifier):
        def refine(self, features):
            torch._dynamo.graph_break()
            return features

    model, backend = Breaking().to(device), CountingBackend()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    model(random_ids(device))

    @torch.compile(backend=backend)
    def step(batches):
        ids, labels = next(batches)
        F.cross_entropy(model(ids.to(device)), labels.to(device)).backward()
        optimizer.step()

    batches = iter(DataLoader([random_batch("cpu") for _ in range(3)], batch_size=None))
    for _ in range(3):
        step(batches)
    return model, backend.graphs


def program_compile_a_loss_after_an_eager_model(device):
    model, backend = Classifier().to(device), CountingBackend()

    @torch.compile(backend=backend, fullgraph=True)
    def loss(logits, labels):
        return F.cross_entropy(logits, labels) + logits.gather(1, labels[:, None]).sum()

    for _ in range(3):
        ids, labels = random_batch(device)
        loss(model(ids), labels).backward()
    return model, backend.graphs


@only_on("cpu", "AOTAutograd cannot trace for the simulated GPU")
def program_trace_the_backward_of_an_embedding(device):
    model, (ids, labels) = Classifier(), random_batch(device)
    model(ids)
    F.cross_entropy(torch.compile(model, backend="aot_eager", fullgraph=True)(ids), labels).backward()
    return model


def program_compile_a_llama(device):
    model, backend, ids = llama().to(device), CountingBackend(), random_ids(device)
    compiled = torch.compile(model, backend=backend)
    return [compiled(ids, labels=ids, use_cache=False).loss for _ in range(2)], backend.graphs


def program_trace_symbolically_and_compile(device):
    model, backend, ids = Classifier().to(device).eval(), CountingBackend(), random_ids(device)
    model(ids)
    traced = torch.fx.symbolic_trace(model)
    return traced.code, traced(ids), torch.compile(traced, backend=backend, fullgraph=True)(ids), backend.graphs


def program_export_after_a_call(device):
    model, ids = Classifier().to(device).eval(), random_ids(device)
    model(ids)
    exported = torch.export.export(model, (ids,), strict=False)
    return [str(node.target) for node in exported.graph.nodes], exported.module()(ids)
