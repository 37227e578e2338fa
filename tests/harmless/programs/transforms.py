"""Function transforms and graph capture see the user's program and nothing more."""

import torch
import torch.nn.functional as F
from common import (
    CLASSES,
    VOCABULARY,
    WIDTH,
    Classifier,
    CountingBackend,
    bert,
    random_batch,
    random_ids,
    train,
)
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.checkpoint import CheckpointPolicy, checkpoint, create_selective_checkpoint_contexts


def program_take_per_sample_gradients_with_vmap(device):
    model = Classifier().to(device).eval()

    def loss(parameters, row, label):
        return F.cross_entropy(torch.func.functional_call(model, parameters, (row[None],)), label[None])

    return torch.vmap(torch.func.grad(loss), (None, 0, 0))(dict(model.named_parameters()), *random_batch(device))


def program_vmap_inside_forward(device):
    class Picking(Classifier):
        def forward(self, ids, places):
            return torch.vmap(lambda row, place: self.embedding(row).index_select(0, place))(ids, places)

    return Picking().to(device)(random_ids(device), torch.randint(5, (4, 2)).to(device))


def program_call_with_a_larger_table_than_the_modules_own(device):
    model = Classifier().to(device).eval()
    first = model(random_ids(device))
    table = {"embedding.weight": torch.randn(2 * VOCABULARY, WIDTH).to(device)}
    return first, torch.func.functional_call(model, table, (random_ids(device) + VOCABULARY,))


def program_capture_graphs_with_fx(device):
    model, ids = Classifier().to(device).eval(), random_ids(device)
    model(ids)
    return torch.fx.symbolic_trace(model).code, make_fx(model)(ids).code, make_fx(model, pre_dispatch=True)(ids).code


def program_export_with_a_dynamic_batch(device):
    model, ids = Classifier().to(device).eval(), random_ids(device)
    model(ids)
    exported = torch.export.export(model, (ids,), dynamic_shapes=({0: torch.export.Dim("rows", min=2)},))
    return exported.graph_module.code, [node.meta.get("stack_trace") for node in exported.graph.nodes]


def program_estimate_shapes_with_fake_tensors(device):
    with FakeTensorMode():
        ids, labels = random_batch("cpu")
        shape = F.cross_entropy(Classifier()(ids), labels, reduction="none").shape
    return tuple(shape), train(Classifier(), device)


def program_compile_in_place_and_forbid_recompiling(device):
    model, backend = Classifier(), CountingBackend()
    model.compile(backend=backend)
    train(model, device, steps=1)
    with torch.compiler.set_stance("fail_on_recompile"):
        train(Classifier(), device)
        train(model, device)
    return model, backend.graphs


def program_compile_a_step_with_a_graph_break(device):
    class Reporting(Classifier):
        def refine(self, features):
            print("rows:", len(features))
            return features

    def backend(graph, example_inputs):
        graphs.append(graph.code)
        return graph.forward

    graphs, model = [], Reporting().to(device)
    step = torch.compile(lambda ids, labels: F.cross_entropy(model(ids), labels), backend=backend)
    return [step(*random_batch(device)) for _ in range(3)], graphs


def program_compile_one_block_and_call_it_alone_too(device):
    model, backend = bert().to(device).eval(), CountingBackend()
    model.classifier = torch.compile(model.classifier, backend=backend, fullgraph=True)
    with torch.no_grad():
        alone = model.classifier(torch.ones(4, WIDTH).to(device))
        return alone, [model(random_ids(device)).logits for _ in range(3)], backend.graphs


def program_branch_with_torch_cond_in_forward(device):
    class Branching(Classifier):
        def refine(self, features):
            return torch.cond(features.sum() > 0, lambda x: x.sin(), lambda x: x.cos(), (features,))

    with torch.no_grad():
        return Branching().to(device)(random_ids(device))


def program_checkpoint_selectively(device):
    def policy(context, operator, *args, **options):
        return CheckpointPolicy.MUST_SAVE if operator.is_view is False else CheckpointPolicy.PREFER_RECOMPUTE

    def contexts():
        return create_selective_checkpoint_contexts(policy)

    model = nn.Sequential(nn.Embedding(VOCABULARY, WIDTH), nn.Flatten(), nn.Linear(5 * WIDTH, CLASSES), nn.Tanh())
    return train(model, device, lambda ids: checkpoint(model, ids, use_reentrant=False, context_fn=contexts))


def program_materialise_lazy_layers_and_renormalise_rows(device):
    model = nn.Sequential(nn.Embedding(VOCABULARY, WIDTH, max_norm=1.0), nn.Flatten(), nn.LazyLinear(CLASSES))
    model(random_ids("cpu"))
    return train(model, device), model[0].weight._version
