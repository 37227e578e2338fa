"""Measures `hfdoctor.diagnose` on very large models, built on `meta`, with one bad label in a 4 x 2048 batch.

python -m benchmarks.large_models [--repeats 3]
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile

from benchmarks.usage import cpu_seconds, extra_megabytes

LLAMA_70B = {
    "vocab_size": 128256,
    "hidden_size": 8192,
    "intermediate_size": 28672,
    "num_hidden_layers": 80,
    "num_attention_heads": 64,
    "num_key_value_heads": 8,
    "max_position_embeddings": 8192,
}
MODELS = {"Llama 3 70B": ("llama", LLAMA_70B), "Mixtral 8x7B": ("mixtral", {})}  # Mixtral's defaults are the 8x7B's.
SHAPE = (4, 2048)
PLANTED = {"field": "labels", "batch_row": 2, "position": 77, "value": -1}


def measure(name: str) -> dict[str, float]:
    """The first call of a process, which pays for hfdoctor's imports, and a second one."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    import hfdoctor

    model_type, settings = MODELS[name]
    config = AutoConfig.for_model(model_type, **settings)
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(config).to(torch.bfloat16)
    ids = torch.randint(3, config.vocab_size, SHAPE, generator=torch.Generator().manual_seed(0))
    batch = {"input_ids": ids, "attention_mask": torch.ones_like(ids), "labels": ids.clone()}
    batch["labels"][PLANTED["batch_row"], PLANTED["position"]] = PLANTED["value"]
    figures = {"parameters": model.num_parameters()}

    def diagnose(call: str) -> None:
        started = cpu_seconds()
        report = hfdoctor.diagnose(model, batch=batch).to_dict()
        figures[call] = cpu_seconds() - started
        if not (PLANTED.items() <= report["findings"][0]["location"].items() and report["replay"]["reproduced"]):
            raise SystemExit(f"{name}: the replay did not locate the label: {report['findings']}")

    figures["megabytes"] = extra_megabytes(lambda: [diagnose(call) for call in ("first", "second")])
    return figures


def measure_in_fresh_process(name: str) -> dict[str, float]:
    command = [sys.executable, "-m", "benchmarks.large_models", "--child", name]
    with tempfile.TemporaryDirectory() as cache:  # The user's own last report stays as it is.
        environment = {**os.environ, "OMP_NUM_THREADS": "1", "XDG_CACHE_HOME": cache}
        output = subprocess.check_output(command, env=environment, text=True)
    return json.loads(output.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="fresh processes for each model; medians are shown")
    parser.add_argument("--child", choices=MODELS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        print(json.dumps(measure(options.child)))
        return
    print(f"{'model':14}{'parameters':>12}{'first call':>16}{'second call':>16}{'extra memory':>15}")
    for name in MODELS:
        runs = [measure_in_fresh_process(name) for _ in range(options.repeats)]
        parameters, first, second, size = (statistics.median(run[key] for run in runs) for key in runs[0])
        print(f"{name:14}{parameters / 1e9:10.1f} B{first:10.2f} CPU s{second:10.2f} CPU s{size:12.0f} MB")


if __name__ == "__main__":
    main()
