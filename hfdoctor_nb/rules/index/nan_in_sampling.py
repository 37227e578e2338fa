"""Sampling in `generate` meets probabilities that are NaN or infinite.

## Why it happens

- A model that was trained in bfloat16 or float32 overflows in float16, whose largest number is 65,504.
- Training has turned the weights into NaN.
- A very low `temperature` divides the logits into infinity.

`do_sample=False` only hides it: greedy decoding picks from the same NaNs without complaint.

## Example

    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float16)  # a bfloat16 checkpoint

## Fix

Load the model in bfloat16 or float32.
"""

from __future__ import annotations

from collections.abc import Iterator

import torch

from hfdoctor_nb.evidence.evidence import Evidence
from hfdoctor_nb.evidence.places import place_in
from hfdoctor_nb.fixes import modelling
from hfdoctor_nb.fixes.remedy import Remedy, edit, lines
from hfdoctor_nb.report import Basis
from hfdoctor_nb.rules.claim import Claim
from hfdoctor_nb.subject.versions import dtype_keyword
from hfdoctor_nb.subject.weights import first_nan_parameter

LOWEST_SANE_TEMPERATURE = 1e-3


def check(evidence: Evidence) -> Iterator[Claim]:
    trial, incident = evidence.failure, evidence.incident
    if trial is None or trial.step is None or incident is None or trial.outcome.faults:
        return
    settings = trial.step.generation.settings if trial.step.generation else {}
    seen = incident.refused_op == "multinomial" or incident.says("probability tensor|invalid multinomial")
    sampled = settings.get("do_sample") or any(each.op == "multinomial" for each in trial.outcome.float_checks)
    if not (seen or (sampled and incident.device_is_dead)):
        return
    is_half = any(parameter.dtype == torch.float16 for parameter in trial.model.parameters())
    nan_weight, temperature = first_nan_parameter(trial.model), settings.get("temperature", 1.0)
    too_cold = temperature < LOWEST_SANE_TEMPERATURE
    real = None if seen and (is_half or nan_weight or too_cold) else evidence.replay_for_real()
    module = real.outcome.first_non_finite if real else None
    reproduced = real is not None and not real.outcome.completed
    basis: Basis = "reproduced" if reproduced else "observed" if seen and nan_weight else "suspected"
    met = "was given" if seen or reproduced else "was probably given"
    paragraphs = [f"`multinomial`, which draws the next token, {met} NaN or infinite probabilities."]
    paragraphs.append(f"The first output that is not finite is that of `{module}`." if module else "")
    if nan_weight:
        title, why = "the weights are NaN", f"Why: `{nan_weight}` holds NaN, so training diverged before this."
        remedy = edit("Load the last good checkpoint, and examine the training run", "%hfdoctor trainer")
    elif too_cold and not module:
        title, why = (
            "the temperature is too low to sample with",
            f"Why: dividing by `temperature={temperature:g}` overflows the logits.",
        )
        remedy = edit("For the likeliest token every time, decode greedily", "model.generate(..., do_sample=False)")
    elif is_half:
        title = "the model overflows in float16"
        why = (
            "Why: the weights are float16, which ends at 65,504. Models trained in bfloat16 or float32 often go "
            "beyond that."
        )
        code = lines(
            "import torch",
            f"{modelling.model_name(evidence.subject)}.to(torch.bfloat16)  # or .float() on a T4 or P100",
        )
        lasting = f"Load the model with `{dtype_keyword()}=torch.bfloat16`, or in float32."
        remedy = Remedy("Run the model in bfloat16", code, "float32 takes twice the memory", lasting, provable=False)
    else:
        title, why = (
            "sampling meets invalid probabilities",
            "The cause is unknown. Weights that training turned into NaN are the usual one.",
        )
        remedy = edit(
            "After loading the model, check its weights",
            "[name for name, p in model.named_parameters() if not p.isfinite().all()]",
        )
    hidden = "" if too_cold else "Greedy decoding would only hide it."
    location = place_in(trial, None, None, None, module=module)
    yield Claim(title, [*paragraphs, f"{why} {hidden}".strip()], [remedy], basis=basis, location=location, trial=trial)
