"""What the user must know about the state that they are left in."""

from __future__ import annotations

import multiprocessing
import sys

from hfdoctor_nb.evidence.evidence import Evidence
from hfdoctor_nb.fixes import modelling
from hfdoctor_nb.subject import models
from hfdoctor_nb.subject.tensors import device_error


def in_notebook() -> bool:
    """Not in a worker that the notebook forked, whose weights end with it."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and ipython.get_ipython() is not None and multiprocessing.parent_process() is None


def notices(evidence: Evidence) -> tuple[str, ...]:
    incident, subject = evidence.incident, evidence.subject
    if incident is not None and incident.kind == "guard":
        stopped = "The batch was stopped before it could kill the device. The weights and the optimizer are intact."
        if not in_notebook():
            return (f"{stopped} Catch `hfdoctor.BatchError` to save them before the program ends.",)
        if subject.trainer is not None:
            save = f"{modelling.trainer_name(subject)}.save_model('rescued')"
        else:
            save = f"torch.save({modelling.model_name(subject)}.state_dict(), 'rescued.pt')"
        again = " It trains on from these weights, counting steps from 0." * (
            subject.trainer is not None and subject.running is None
        )
        return (f"{stopped} To keep the weights: `{save}`. To go on, apply a fix and run the cell again.{again}",)
    dead = (
        incident.device_is_dead
        if incident
        else subject.model is not None and device_error(models.device_of(subject.model))
    )
    if dead and in_notebook():
        return (
            "The device is dead, and its weights are lost. Restart the kernel, then make the change below; "
            "`%hfdoctor last` will show this again.",
        )
    return ()
