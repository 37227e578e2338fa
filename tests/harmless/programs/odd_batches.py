"""Batches that look wrong at the model's door and are legal where they are used."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
import transformers
from common import BATCH, CLASSES, POSITIONS, TINY, VOCABULARY, WIDTH, Classifier, bert, gpt2, llama, random_ids
from torch import nn


def program_hash_ids_in_an_embedding_subclass(device):
    class Hashed(nn.Embedding):
        def forward(self, ids):
            return super().forward(ids % ids.new_tensor(self.num_embeddings))

    model = bert()
    model.set_input_embeddings(Hashed(VOCABULARY, WIDTH))
    model.to(device)
    return [model(random_ids(device) * 1000).logits for _ in range(3)]


def program_map_unknown_ids_in_a_pre_hook_added_late(device):
    model = gpt2().to(device).eval()
    first = model(random_ids(device)).logits
    model.transformer.wte.register_forward_pre_hook(lambda module, args: args[0].clamp(max=VOCABULARY - 1))
    return first, model(random_ids(device) + 30).logits


def program_ignore_minus_one_with_a_loss_option(device):
    model, ids = llama().to(device), random_ids(device)
    labels = ids.clone()
    labels[:, :2] = -1
    return model(ids, labels=labels, ignore_index=-1).loss


def program_put_a_sentinel_in_the_label_that_is_shifted_out(device):
    model, ids = gpt2().to(device), random_ids(device)
    labels = ids.clone()
    labels[:, 0] = 9999
    return model(ids, labels=labels).loss


def program_answer_outside_the_window(device):
    model = transformers.BertForQuestionAnswering(transformers.BertConfig(**TINY)).to(device)
    starts, ends = torch.tensor([1, 400, -1, 2]).to(device), torch.tensor([2, 410, -1, 3]).to(device)
    return model(random_ids(device), start_positions=starts, end_positions=ends).loss


def program_regress_on_large_targets_after_classifying(device):
    model, ids = bert().to(device), random_ids(device)
    first = model(ids, labels=torch.tensor([0, 1, 2, 0]).to(device)).loss
    model.config.problem_type = "regression"
    return first, model(ids, labels=torch.full((BATCH, CLASSES), 700.0).to(device)).loss


def program_resize_the_vocabulary_and_the_head_between_steps(device):
    model, labels = bert().to(device), torch.tensor([0, 1, 2, 0]).to(device)
    before = [model(random_ids(device), labels=labels).loss for _ in range(3)]
    table = model.get_input_embeddings().weight
    table.data = torch.cat([table.data, table.data])
    model.classifier, model.num_labels = nn.Linear(WIDTH, 2 * CLASSES).to(device), 2 * CLASSES
    return before, model(random_ids(device) + VOCABULARY, labels=labels + CLASSES).loss


def program_repair_a_batch_through_numpy_before_moving_it(device):
    model, outputs = Classifier().to(device), []
    buffer = np.zeros((BATCH, 5), dtype=np.int64)
    shared = torch.from_numpy(buffer)
    for step in range(3):
        buffer[:] = -1
        raw = shared.to(device)
        buffer[:] = step
        outputs.append((raw.sum(), model(shared.to(device))))
    return outputs


def program_reuse_a_staging_buffer_after_the_copy(device):
    model, staging, outputs = Classifier().to(device), torch.empty(BATCH, 5, dtype=torch.long), []
    for _ in range(3):
        ids = staging.random_(VOCABULARY).to(device, copy=True)
        staging.fill_(-1)
        outputs.append(model(ids))
    return outputs


def program_repair_ids_by_every_kind_of_write(device):
    repairs = [
        lambda ids: torch.clamp(ids, min=0, out=ids),
        lambda ids: ids.view(-1).abs_(),
        lambda ids: ids.detach().zero_(),
        lambda ids: torch._foreach_abs_([ids]),
        lambda ids: setattr(ids, "data", ids.abs()),
        lambda ids: ids.set_(ids.abs()),
        lambda ids: torch.ops.aten.abs_.default(ids),
        lambda ids: torch.utils.swap_tensors(ids, ids.abs()),
    ]

    class Repairing(Classifier):
        def forward(self, ids, repair):
            repair(ids)
            return super().forward(ids)

    model = Repairing().to(device)
    return [model(torch.full((BATCH, 5), -7).to(device), repair) for repair in repairs]


def program_repair_ids_in_a_scripted_function(device):
    unit = torch.jit.CompilationUnit("def repair(ids: Tensor):\n    return ids.clamp_(min=0)\n")

    class Repairing(Classifier):
        def forward(self, ids):
            unit.repair(ids)
            return super().forward(ids)

    model = Repairing().to(device)
    with torch.inference_mode():
        return [model(torch.full((BATCH, 5), -100).to(device)) for _ in range(3)]


def program_index_with_empty_narrow_and_boolean_tensors(device):
    class Picking(Classifier):
        def forward(self, ids, nothing, flags):
            features = self.embedding(ids.int())
            return (
                features[nothing],
                features[:1][flags[:1]],
                features.index_fill(1, nothing.new_tensor([-1]), 0),
                features.take(nothing.new_tensor([-1, 300])),
                features[..., nothing.new_tensor(-WIDTH)],
                F.one_hot(ids + 1000).shape,
                features.scatter(1, nothing.view(0, 1, 1), 1.0),
            )

    nothing, flags = torch.zeros(0, dtype=torch.long).to(device), torch.ones(BATCH, dtype=torch.bool).to(device)
    return Picking().to(device)(random_ids(device), nothing, flags)


def program_run_rotary_positions_past_the_configured_length(device):
    model = llama().to(device).eval()
    positions = torch.arange(5000, 5005)[None].to(device)
    long_row = random_ids(device, rows=1, length=3 * POSITIONS)
    return model(long_row).logits, model(random_ids(device, rows=1), position_ids=positions).logits


def program_replace_the_loss_function_of_a_language_model(device):
    def folded_loss(logits, labels, vocab_size, **options):
        return F.cross_entropy(logits.flatten(0, 1), labels.flatten() % labels.new_tensor(vocab_size))

    model, ids = llama().to(device), random_ids(device)
    first = model(ids, labels=ids).loss
    model.loss_function = folded_loss
    return first, model(ids, labels=ids + VOCABULARY).loss


def program_slide_a_window_by_cropping_the_cache(device):
    model, cache, words = gpt2().to(device).eval(), None, [random_ids(device, rows=1, length=20)]
    with torch.no_grad():
        for _ in range(2 * POSITIONS):
            output = model(words[-1], past_key_values=cache, use_cache=True)
            cache = output.past_key_values
            if cache.get_seq_length() == POSITIONS:
                cache.crop(-10)
            words.append(output.logits[:, -1:].argmax(-1))
    return torch.cat(words, dim=1)


def program_generate_with_penalties_lookup_and_a_static_cache(device):
    model, prompt = gpt2().to(device).eval(), random_ids(device, rows=1, length=20)
    strategies = [
        {"no_repeat_ngram_size": 2, "repetition_penalty": 1.3},
        {"prompt_lookup_num_tokens": 3},
        {"cache_implementation": "static", "disable_compile": True},
    ]
    return [model.generate(prompt, max_length=POSITIONS, **strategy) for strategy in strategies]


def program_ask_for_too_many_tokens_and_stop_early(device):
    def long_enough(ids, scores, **options):
        return torch.full((len(ids),), ids.shape[1] >= 12).to(ids.device)

    model = gpt2().to(device).eval()
    return model.generate(random_ids(device), max_new_tokens=500, stopping_criteria=[long_enough])


def program_generate_with_an_assistant_and_with_beams(device):
    """On the CPU whatever the device: simgpu runs neither strategy."""
    model, prompt = gpt2().eval(), random_ids("cpu", rows=1, length=20)
    assisted = model.generate(prompt, max_length=POSITIONS, assistant_model=gpt2().eval())
    return assisted.to(device), model.generate(prompt, max_length=POSITIONS, num_beams=3)


def program_pad_the_targets_of_ctc_with_minus_one(device):
    convolutions = {"conv_dim": (4,), "conv_stride": (5,), "conv_kernel": (10,), "num_conv_pos_embedding_groups": 1}
    model = transformers.Wav2Vec2ForCTC(transformers.Wav2Vec2Config(**TINY, **convolutions, mask_time_prob=0))

    def log_the_call(module, args, output):
        with open("calls", "a") as calls:
            calls.write("called ")

    model.to(device).lm_head.register_forward_hook(log_the_call)
    loss = model(torch.randn(2, 200).to(device), labels=torch.tensor([[1, 2, 3], [1, -1, -1]]).to(device)).loss
    return loss, Path("calls").read_text()
