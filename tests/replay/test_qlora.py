"""Models as they are loaded for QLoRA: replayed without their kernels, or else checked directly."""

import pytest
import torch
import transformers

from tests.replay.helpers import VOCABULARY, diagnosis, first_place, text_batch, tiny_llama


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    tiny_llama().save_pretrained(folder)
    return folder


def with_lora(model):
    peft = pytest.importorskip("peft")
    return peft.get_peft_model(model, peft.LoraConfig(task_type="CAUSAL_LM", r=2, target_modules="all-linear"))


def assert_replayed(model):
    healthy = diagnosis(model, text_batch())
    assert healthy["findings"] == []
    assert not any("replay" in line for line in healthy["skipped"])
    for field, value, code in [("labels", -1, "label-out-of-range"), ("input_ids", VOCABULARY, "token-out-of-range")]:
        report = diagnosis(model, text_batch(field, value))
        assert first_place(report) == (code, field, 1, 5, value)
        assert (report["replay"]["on"], report["replay"]["reproduced"]) == ("weightless", True)


def assert_checked_directly(model, reason):
    assert diagnosis(model, text_batch())["findings"] == []
    report = diagnosis(model, text_batch("labels", -1))
    assert first_place(report) == ("label-out-of-range", "labels", 1, 5, -1)
    assert (report["findings"][0]["basis"], report["replay"]) == ("observed", None)
    assert any(reason in line and "checked directly" in line for line in report["skipped"])


@pytest.mark.parametrize(
    "options",
    [{"load_in_4bit": True, "bnb_4bit_quant_type": "nf4", "bnb_4bit_use_double_quant": True}, {"load_in_8bit": True}],
    ids=["4-bit", "8-bit"],
)
def test_quantized_layers_under_adapters(checkpoint, options):
    bitsandbytes, peft = pytest.importorskip("bitsandbytes"), pytest.importorskip("peft")
    quantization = transformers.BitsAndBytesConfig(**options)
    model = transformers.AutoModelForCausalLM.from_pretrained(
        checkpoint, quantization_config=quantization, device_map={"": "cpu"}
    )
    assert isinstance(model.model.layers[0].mlp.up_proj, bitsandbytes.nn.Linear4bit | bitsandbytes.nn.Linear8bitLt)
    model = with_lora(peft.prepare_model_for_kbit_training(model)).train()
    loss = model(**text_batch()).loss
    assert_replayed(model)
    assert model(**text_batch()).loss == loss


def test_layers_offloaded_to_disk(checkpoint, tmp_path):
    places = {"model.embed_tokens": "disk", "model.layers.0": "cpu", "model.layers.1": "disk", "lm_head": "disk"}
    places |= {"model.norm": "cpu", "model.rotary_emb": "cpu"}
    model = transformers.AutoModelForCausalLM.from_pretrained(checkpoint, device_map=places, offload_folder=tmp_path)
    assert model.lm_head.weight.is_meta
    loss = model(**text_batch()).loss
    assert_replayed(model)
    assert model(**text_batch()).loss == loss
    assert_replayed(with_lora(model))


def test_layers_offloaded_to_the_cpu():
    from accelerate import cpu_offload

    model = cpu_offload(tiny_llama(), torch.device("cpu"))
    assert model.lm_head.weight.is_meta
    assert_replayed(model)


@pytest.mark.parametrize("attention", ["flash_attention_2", "flash_attention_3", "flex_attention"])
def test_a_fused_attention_that_cannot_run_here(attention):
    model = tiny_llama()
    model.config._attn_implementation_internal = attention  # Loading refuses it without a GPU.
    assert_replayed(model)


@torch.library.custom_op("hfdoctor_tests::fused_loss", mutates_args=())
def fused_loss(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    raise AssertionError("a replay must not launch this kernel")


@torch.library.custom_op("hfdoctor_tests::fused_loss_with_shape", mutates_args=())
def fused_loss_with_shape(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    raise AssertionError("a replay must not launch this kernel")


fused_loss_with_shape.register_fake(lambda logits, labels: logits.new_empty(()))


def test_a_fused_loss_that_cannot_be_replayed():
    model = tiny_llama()
    model.loss_function = lambda logits, labels, **options: fused_loss(logits, labels)
    assert_checked_directly(model, "fused_loss")


def test_a_fused_loss_that_replays_but_shows_no_index():
    model = tiny_llama()
    model.loss_function = lambda logits, labels, **options: fused_loss_with_shape(logits, labels)
    assert_checked_directly(model, "fused_loss_with_shape")


def test_a_kernel_that_is_launched_from_python():
    def launch(hidden):
        raise ValueError("Pointer argument (at 0) cannot be accessed from Triton (cpu tensor?)")

    model = tiny_llama()
    model.model.norm.forward = launch
    assert_checked_directly(model, "Triton")


def test_a_model_that_runs_too_many_ops(monkeypatch):
    monkeypatch.setattr("hfdoctor_nb.replay.tracer.MOST_OPS", 50)
    assert_checked_directly(tiny_llama(), "more than 50 ops")


def test_a_model_that_cannot_be_copied():
    model = tiny_llama()
    model.model.norm = torch.jit.script(torch.nn.LayerNorm(64))
    assert_checked_directly(model, "TorchScript")
