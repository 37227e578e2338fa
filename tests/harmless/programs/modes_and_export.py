"""Default devices, fast paths, tracing and compiling: what depends on torch's modes and on the call stack."""

import torch
from common import (
    BATCH,
    CLASSES,
    LENGTH,
    VOCABULARY,
    WIDTH,
    Classifier,
    CountingBackend,
    only_on,
    random_batch,
    random_ids,
    train,
)
from torch import nn


def program_call_the_model_in_a_device_block(device):
    model = Classifier()

    def forward(ids):
        with torch.device(device):
            return model(ids)

    return train(model, device, forward), torch.ones(1).device


def program_probe_shapes_on_the_meta_device(device):
    with torch.device("meta"):
        shape = Classifier()(torch.ones(BATCH, LENGTH, dtype=torch.long)).shape
    return shape, train(Classifier(), device)


def program_set_and_clear_the_default_device(device):
    model, ids = Classifier().to(device), random_ids(device)
    seen = []
    for default in (device, "cpu", None):
        torch.set_default_device(default)
        seen.append((model(ids), torch.ones(1).device))
    return seen


@only_on("cpu", "simgpu has no nested tensors")
def program_evaluate_an_encoder_on_padded_rows(device):
    embedding = nn.Embedding(VOCABULARY, WIDTH).to(device)
    layer = nn.TransformerEncoderLayer(WIDTH, nhead=2, dim_feedforward=32, batch_first=True)
    encoder = nn.TransformerEncoder(layer, num_layers=2).to(device).eval()
    padding = torch.tensor([[False, False, False, True, True], [False] * 5]).to(device)
    with torch.no_grad():
        return encoder(embedding(random_ids(device, rows=2)), src_key_padding_mask=padding).mean(1)


@only_on("cpu", "simgpu has no nested tensors")
def program_attend_over_nested_tensors(device):
    attention = nn.MultiheadAttention(WIDTH, num_heads=2, batch_first=True).to(device).eval()
    rows = torch.nested.nested_tensor([torch.randn(3, WIDTH), torch.randn(5, WIDTH)], device=device)
    with torch.no_grad():
        return [attention(rows, rows, rows, need_weights=False)[0].unbind() for _ in range(2)]


def program_trace_a_fresh_model(device):
    model, ids = Classifier().to(device).eval(), random_ids(device)
    return torch.jit.trace(model, ids)(ids)


def program_script_a_model_after_a_call(device):
    model, ids = nn.Sequential(nn.Embedding(VOCABULARY, WIDTH), nn.Flatten()).to(device), random_ids(device)
    expected = model(ids)
    scripted = torch.jit.script(model)
    scripted(ids).sum().backward()
    scripted.save("model.pt")
    return expected, scripted(ids)


def program_export_strictly(device):
    model, ids = Classifier().to(device).eval(), random_ids(device)
    return torch.export.export(model, (ids,), strict=True).module()(ids)


def program_compile_the_model(device):
    model, backend = Classifier(), CountingBackend()
    train(model, device, forward=torch.compile(model, backend=backend, fullgraph=True))
    return model, backend.graphs


def program_compile_a_loss_once(device):
    model, backend = Classifier().to(device), CountingBackend()
    penalty = torch.compile(lambda logits: logits.square().mean(), backend=backend)
    penalty(torch.ones(BATCH, CLASSES).to(device))
    return penalty(model(random_ids(device)).detach()), backend.graphs


def program_call_a_compiled_function_in_forward(device):
    backend = CountingBackend()

    @torch.compile(backend=backend, dynamic=True)
    def activation(features):
        return features.sin() * 2

    class Fused(Classifier):
        def refine(self, features):
            return activation(features)

    return train(Fused(), device), backend.graphs


def program_be_warned_of_an_implicit_dimension(device):
    model = Classifier().to(device)
    ids, labels = random_batch(device)
    return nn.functional.nll_loss(nn.functional.log_softmax(model(ids)), labels)
