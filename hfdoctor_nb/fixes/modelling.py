"""Code that changes the model and the optimizer."""

from __future__ import annotations

from torch import nn
from torch.amp import GradScaler

from hfdoctor_nb import internals
from hfdoctor_nb.fixes.remedy import Remedy, lines
from hfdoctor_nb.subject import models, trainers
from hfdoctor_nb.subject.names import attribute_path
from hfdoctor_nb.subject.subject import Subject
from hfdoctor_nb.subject.versions import dtype_keyword
from hfdoctor_nb.subject.weights import token_table_is_in_a_live_graph


def trainer_name(subject: Subject) -> str:
    return subject.names.of(subject.trainer, "trainer") or "trainer"


def model_name(subject: Subject, part: nn.Module | None = None) -> str:
    """An expression for the model without its wrappers, or for a part of it."""
    part = models.unwrap(subject.model) if part is None else part
    if found := subject.names.of(part, "model"):
        return found
    holders = [(name, each) for name, each in subject.names.variables.items() if isinstance(each, nn.Module)]
    fallback = "model"
    if subject.trainer is not None:
        fallback = f"{trainer_name(subject)}.model"
    elif subject.pipeline is not None:
        fallback = f"{subject.names.of(subject.pipeline) or 'pipe'}.model"
    own = [pair for pair in holders if pair[1] is subject.model or pair[1] is models.unwrap(subject.model)]
    for name, holder in [*sorted(own, key=lambda pair: pair[0] != "model"), *holders, (fallback, subject.model)]:
        path = next((path for path, module in holder.named_modules() if module is part), None)
        if path is not None:
            return name + (attribute_path(path) if path else "")
    return fallback


def part_name(subject: Subject, part: nn.Module) -> str:
    """An expression that can be assigned to, to replace a part of the model."""
    return model_name(subject) + attribute_path(models.module_name(subject.model, part) or "")


def pretrained_name(subject: Subject) -> str:
    return model_name(subject, models.pretrained_in(subject.model))


def tokenizer_name(subject: Subject) -> str:
    if found := subject.names.of(subject.tokenizer, "tokenizer"):
        return found
    for name, holder in subject.names.variables.items():
        if subject.tokenizer is not None and getattr(holder, "__dict__", {}).get("tokenizer") is subject.tokenizer:
            return f"{name}.tokenizer"
    if subject.trainer is not None and vars(subject.trainer).get("processing_class") is subject.tokenizer:
        return f"{trainer_name(subject)}.processing_class"
    return "tokenizer" if subject.trainer is None else f"{trainer_name(subject)}.data_collator.tokenizer"


def optimizer_name(subject: Subject) -> str:
    fallback = "optimizer" if subject.trainer is None else f"{trainer_name(subject)}.optimizer"
    return subject.names.of(subject.optimizer_as_held, "optimizer") or fallback


def renew_optimizer(subject: Subject, replaced: nn.Module | None = None) -> str:
    """After parameters have changed. The user's own optimizer is mended in place, so that its scheduler still holds."""
    scalers = dict(subject.names.variables)
    if subject.trainer is not None:
        scalers = {f"{trainer_name(subject)}.accelerator.scaler": subject.trainer.accelerator.scaler}
    in_mid_step = (
        name
        for name, each in scalers.items()
        if isinstance(each, GradScaler) and vars(each).get(internals.SCALERS_STEPS)
    )
    return lines(
        _regroup(subject, replaced),
        *(f"{name}.{internals.SCALERS_STEPS}.clear()  # forget the failed step" for name in in_mid_step),
    )


def _regroup(subject: Subject, replaced: nn.Module | None) -> str:
    if subject.trainer is not None and trainers.made_its_optimizer(subject.trainer):
        trainer = trainer_name(subject)
        return f"{trainer}.optimizer = {trainer}.lr_scheduler = None  # train() makes new ones"
    if subject.optimizer is None:
        return ""
    optimizer, model = optimizer_name(subject), model_name(subject)
    if swaps := _swaps(subject, replaced):
        regroup = lines(*swaps)
    elif len(subject.optimizer.param_groups) == 1:
        regroup = f"{optimizer}.param_groups[0]['params'] = [p for p in {model}.parameters() if p.requires_grad]"
    else:
        group, left = subject.names.fresh("group"), subject.names.fresh("ungrouped")
        regroup = lines(
            f"{left} = {{id(p): p for p in {model}.parameters() if p.requires_grad}}",
            f"for {group} in {optimizer}.param_groups:",
            f"    {group}['params'] = [{left}.pop(id(p)) for p in {group}['params'] if id(p) in {left}]",
            f"{optimizer}.param_groups[0]['params'] += {left}.values()",
        )
    return lines(regroup, f"{optimizer}.state.clear()", f"{model}.zero_grad()")


def _swaps(subject: Subject, replaced: nn.Module | None) -> list[str]:
    """A new layer takes the old one's places, so it keeps its learning rate, and what was left out stays out."""
    if replaced is None:
        return []
    own = {id(each): f"{part_name(subject, replaced)}.{name}" for name, each in replaced.named_parameters()}
    return [
        f"{optimizer_name(subject)}.param_groups[{number}]['params'][{place}] = {own[id(each)]}"
        for number, group in enumerate(subject.optimizer.param_groups)
        for place, each in enumerate(group["params"])
        if id(each) in own
    ]


def widen_head(subject: Subject, head: nn.Module, classes: int) -> str:
    name, pretrained = part_name(subject, head), models.pretrained_in(subject.model)
    bias = "" if head.bias is not None else ", bias=False"
    counted = []
    for module in subject.model.modules():
        if vars(module).get("num_labels") == models.rows_of(head):
            counted.append(f"{model_name(subject, module)}.num_labels")
    if pretrained is not None and any(module is head for module in pretrained.modules()):
        counted += [f"{pretrained_name(subject)}.config.num_labels"] * (
            pretrained.config.num_labels == models.rows_of(head)
        )
    return lines(
        "import torch",
        f"{name} = torch.nn.Linear({head.in_features}, {classes}{bias}).to({name}.weight)",
        " = ".join([*counted, str(classes)]) if counted else "",
        renew_optimizer(subject, replaced=head),
    )


def resize_for_tokenizer(subject: Subject) -> str:
    table, fresh = models.token_table(subject.model), ""
    if table is not None and not subject.device_is_dead and token_table_is_in_a_live_graph(subject.model):
        # A resize keeps the Parameter, whose old shape lives on in any graph that a traceback or a variable holds.
        weight = f"{part_name(subject, table)}.weight"
        fresh = f"import torch\n{weight} = torch.nn.Parameter({weight}.data)  # leave the old graph"
    resize = f"{pretrained_name(subject)}.resize_token_embeddings(len({tokenizer_name(subject)}))"
    return lines(fresh, resize, renew_optimizer(subject))


def lengthen_table(subject: Subject, table: nn.Module, rows: int) -> str:
    """More rows for an embedding table. Those that it has keep what they learned."""
    name, added = part_name(subject, table), rows - models.rows_of(table)
    return lines(
        "import torch",
        f"{name}.weight = torch.nn.Parameter(torch.nn.functional.pad({name}.weight.data, (0, 0, 0, {added})))",
        f"{name}.num_embeddings = {rows}",
        renew_optimizer(subject),
    )


def set_trainable(subject: Subject, *patterns: str) -> str:
    """Let parameters train: those whose name holds one of the patterns, or with none, all."""
    name, parameter = subject.names.fresh("name"), subject.names.fresh("parameter")
    chosen = " or ".join(f"{pattern!r} in {name}" for pattern in patterns) or f"{parameter}.is_floating_point()"
    return lines(
        f"for {name}, {parameter} in {model_name(subject)}.named_parameters():",
        f"    if {chosen}:",
        f"        {parameter}.requires_grad = True",
        renew_optimizer(subject),
    )


def train_in_float32(subject: Subject) -> Remedy:
    model, parameter = model_name(subject), subject.names.fresh("parameter")
    convert = f"{model}.float()"
    if not all(each.requires_grad for each in subject.model.parameters()):
        convert = lines(
            f"for {parameter} in {model}.parameters():",
            f"    if {parameter}.requires_grad:",
            f"        {parameter}.data = {parameter}.data.float()",
        )
    code = lines(f"{model}.zero_grad()", convert, renew_optimizer(subject))
    lasting = f"Load the model with `{dtype_keyword()}=torch.float32`, and leave the rest to `fp16=True`."
    return Remedy("Keep the trainable weights in float32", code, "twice the memory for those weights", lasting)
