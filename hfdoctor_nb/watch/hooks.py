"""Every place at which the recorder is attached to torch, accelerate and transformers."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.utils.data.dataloader import DataLoader, _BaseDataLoaderIter

from hfdoctor_nb.subject.isolation import looking
from hfdoctor_nb.watch.chronicler import Chronicler
from hfdoctor_nb.watch.doorway import Doorway
from hfdoctor_nb.watch.guard import Stop
from hfdoctor_nb.watch.patches import Patches
from hfdoctor_nb.watch.recorder import Recorder


class Hooks:
    def __init__(self, patches: Patches, stop: Stop, guarding: Callable[[], bool]) -> None:
        self._patches, self._thread = patches, threading.get_ident()
        self.recorder = recorder = Recorder(stop, guarding, patches.safely)
        self.chronicler = Chronicler(recorder)
        entering, left = (functools.partial(patches.safely, each) for each in (recorder.entering, recorder.left))
        self._doorway = Doorway(self._wanted, entering, left)
        self._doorway.install(patches)
        patches.on_undo(recorder.close)
        self._attach_to_torch()
        patches.on_import("accelerate.data_loader", self._attach_to_accelerate)
        patches.on_import("transformers.trainer", self._attach_to_trainer)
        patches.on_import("transformers.generation.utils", self._attach_to_generate)

    def begin_cell(self) -> None:
        self._thread = threading.get_ident()

    def pause(self) -> None:
        """No model is running, and no loss is being computed."""
        self.recorder.close()
        self._doorway.reset()

    def _wanted(self) -> bool:
        if torch.compiler.is_compiling() or looking.active or threading.get_ident() != self._thread:
            return False
        return not (torch._C._get_tracing_state() or torch._C._are_functorch_transforms_active())

    def _outside_model(self) -> bool:
        return self._wanted() and not self._doorway.inside

    def _attach_to_torch(self) -> None:
        observe, loaders = functools.partial(self._patches.observe, wanted=self._outside_model), self.recorder.loaders
        observe(DataLoader, "_get_iterator", before=self._fetch_begins, after=loaders.made)
        observe(_BaseDataLoaderIter, "_reset", before=loaders.started)
        observe(_BaseDataLoaderIter, "_next_index", after=loaders.drew)
        observe(_BaseDataLoaderIter, "__next__", before=self._fetch_begins, after=self._fetch_ends)
        observe(torch.Tensor, "backward", before=self._backward_begins, after=lambda *_, **__: self._doorway.arm())

        def step_begins(optimizer: Any, args: Any, kwargs: Any) -> None:
            if not torch.compiler.is_compiling() and self._wanted():
                self._patches.safely(self._optimizer_steps, optimizer)

        self._patches.on_undo(register_optimizer_step_pre_hook(step_begins).remove)

    def _fetch_begins(self, iterator: Any) -> None:
        self.recorder.close()

    def _fetch_ends(self, batch: Any, iterator: Any) -> None:
        self.recorder.close()  # A collator may have called a model.
        self.recorder.loaders.fetched(batch, iterator)

    def _backward_begins(self, loss: torch.Tensor, *args: Any, **kwargs: Any) -> None:
        self.recorder.backward(loss)
        self.chronicler.backward(loss)
        self._doorway.disarm()  # Checkpointing calls each layer again, from outside the model.

    def _optimizer_steps(self, optimizer: Any) -> None:
        self.recorder.close()
        self.chronicler.optimizer_steps(optimizer)

    def _attach_to_accelerate(self, module: ModuleType) -> None:
        loaders = self.recorder.loaders
        self._patches.observe(module, "send_to_device", self._wanted, loaders.sending, loaders.sent)

    def _attach_to_trainer(self, module: Any) -> None:
        # Not `training_step`, `compute_loss` or the loop: Unsloth rewrites those from their source.
        self._patches.observe(module.Trainer, "_prepare_inputs", self._wanted, after=self.recorder.trainer_prepared)
        self._patches.observe(module.CallbackHandler, "call_event", self._wanted, before=self._trainer_event)

    def _trainer_event(self, handler: Any, event: str, *args: Any, **details: Any) -> None:
        if event not in ("on_step_begin", "on_substep_end", "on_optimizer_step"):  # `backward` has seen to those.
            self.pause()
            self.chronicler.trainer_event(handler, event, *args, **details)

    def _attach_to_generate(self, module: Any) -> None:
        begins, ends = self.recorder.generation_begins, self.recorder.generation_ends
        self._patches.observe(module.GenerationMixin, "generate", self._outside_model, begins, ends)
