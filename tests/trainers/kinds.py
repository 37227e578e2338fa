"""A notebook for each kind of trainer. With `BAD` true, one row holds an id or a label that the model lacks."""

import importlib.util
from dataclasses import dataclass

PRELUDE = """
from datasets import Dataset, DatasetDict
from torch import nn
from torch.utils.data import DataLoader
from tests.trainers import parts
"""


@dataclass(frozen=True)
class Kind:
    needs: str
    set_up: str
    code: str
    column: str = ""  # that the finding must name
    run: str = "trainer.train()"
    target: str = "trainer"
    split: str = "train"
    shows_before: bool = True
    knows_batch_rows: bool = True
    has_verified_fix: bool = True

    @property
    def is_installed(self):
        return importlib.util.find_spec(self.needs) is not None


TOKEN, LABEL = "token-out-of-range", "label-out-of-range"


def _trl(name, data, column, model="parts.language_model()", options="", more="", **facts):
    set_up = f"""
from trl import {name}Config, {name}Trainer
tokenizer, model, data = parts.tokenizer(), {model}, {data}
args = {name}Config(pad_to_multiple_of=None, **parts.settings({options}))  # On an H100 it would be 128.
trainer = {name}Trainer(model=model, args=args, train_dataset=data, processing_class=tokenizer{more})
"""
    return Kind("trl", set_up, TOKEN, column, **facts)


def _sentences(data, loss, code, column="", **facts):
    set_up = f"""
from sentence_transformers import SentenceTransformerTrainer, SentenceTransformerTrainingArguments
from sentence_transformers.sentence_transformer import losses
model, data = parts.sentence_model(), {data}
trainer = SentenceTransformerTrainer(model, SentenceTransformerTrainingArguments(**parts.settings()), data, loss={loss})
"""
    return Kind("sentence_transformers", set_up, code, column, **facts)


def _cross(classes, data, loss, code, **facts):
    set_up = f"""
from sentence_transformers.cross_encoder import CrossEncoderTrainer, CrossEncoderTrainingArguments, losses
model, data = parts.cross_encoder({classes}), {data}
trainer = CrossEncoderTrainer(model, CrossEncoderTrainingArguments(**parts.settings()), data, loss=losses.{loss}(model))
"""
    return Kind("sentence_transformers", set_up, code, **facts)


ROWS = "data = tiny.dataset(16, {13: -1} if BAD else {})\n"
LIGHTNING = """
import lightning
class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = tiny.classifier()
    def training_step(self, batch, index):
        loss = self.net(**batch).loss
        self.log("loss", loss)
        return loss
    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters())
module, trainer = Classifier(), parts.lightning_trainer(DEVICE)
"""
PLAIN_LIGHTNING = """
import lightning
class Tagger(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.body, self.head = nn.Linear(4, 8), nn.Linear(8, 2)
    def forward(self, features):
        return self.head(self.body(features))
    def training_step(self, batch):
        features, targets = batch
        return F.cross_entropy(self(features), targets)
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)
module, trainer = Tagger(), parts.lightning_trainer(DEVICE)
"""
DATA_MODULE = """
class Reviews(lightning.LightningDataModule):
    def setup(self, stage):
        self.rows = tiny.dataset(16, {13: -1} if BAD else {})
    def train_dataloader(self):
        return tiny.loader(self.rows)
reviews = Reviews()
"""
TENSORS = """
data = torch.utils.data.TensorDataset(torch.randn(16, 4), torch.tensor(parts.labels(bad=BAD)))
loader = DataLoader(data, 4, shuffle=True)
"""
INSTALLED = '''
import pathlib, sys
folder = pathlib.Path("site-packages").resolve()
folder.mkdir(exist_ok=True)
(folder / "focal.py").write_text("""
from transformers import Trainer
class FocalTrainer(Trainer):
    def compute_loss(self, model, inputs, return_outputs=False, **options):
        labels = inputs.pop("labels")
        chances = model(**inputs).logits.softmax(-1).gather(1, labels[:, None])
        return -((1 - chances) ** 2 * chances.log()).mean()
""")
sys.path.insert(0, str(folder))
from focal import FocalTrainer
'''
OWN_LOADER = """
from transformers import Trainer
class Renaming(Trainer):
    def get_train_dataloader(self):
        def collate(rows):
            return self.data_collator([{"input_ids": row["input_ids"], "label": row["stars"]} for row in rows])
        return self.accelerator.prepare(DataLoader(self.train_dataset, 4, shuffle=True, collate_fn=collate))
trainer = tiny.trainer(tiny.classifier(), data := data.rename_column("label", "stars"), Renaming)
"""
PLAIN_LOOP = """
for features, targets in loader:
    F.cross_entropy(model(features.to(DEVICE)), targets.to(DEVICE)).backward()
    optimizer.step()
    optimizer.zero_grad()
"""
DISTILLING = """
for batch in loader:
    batch = batch.to(DEVICE)
    labels = batch.pop("labels")
    logits = student(**batch).logits
    with torch.no_grad():
        wanted = teacher(**batch).logits.softmax(-1)
    (F.cross_entropy(logits, labels) + F.kl_div(logits.log_softmax(-1), wanted, reduction="batchmean")).backward()
    optimizer.step()
    optimizer.zero_grad()
"""

KINDS = {
    "installed subclass": Kind(
        "transformers", f"{INSTALLED}{ROWS}trainer = tiny.trainer(tiny.classifier(), data, FocalTrainer)", LABEL
    ),
    "own loader": Kind("transformers", ROWS + OWN_LOADER, LABEL, has_verified_fix=False),
    "sft": _trl("SFT", "parts.texts('prompt', 'completion', bad=BAD and 'completion')", ""),
    "dpo": _trl("DPO", "parts.texts('prompt', 'chosen', 'rejected', bad=BAD and 'rejected')", "rejected"),
    "kto": _trl(
        "KTO", "parts.texts('prompt', 'completion', bad=BAD and 'completion', label=[True, False] * 8)", "completion"
    ),
    "reward": _trl(
        "Reward", "parts.texts('chosen', 'rejected', bad=BAD and 'chosen')", "chosen", "parts.reward_model()"
    ),
    "grpo": _trl(
        "GRPO",
        "parts.texts('prompt', bad=BAD and 'prompt')",
        "prompt",
        options="num_generations=2, max_completion_length=3, per_device_train_batch_size=8",
        more=", reward_funcs=lambda completions, **_: [float(len(text)) for text in completions]",
        knows_batch_rows=False,
    ),
    "sentence pairs": _sentences(
        "parts.texts('anchor', 'positive', bad=BAD and 'positive')",
        "losses.MultipleNegativesRankingLoss(model)",
        TOKEN,
        "positive",
    ),
    "sentence dict": _sentences(
        "DatasetDict(sts=parts.texts('a', 'b', label=[4.5, -1.0] * 8), "
        "nli=parts.texts('premise', 'guess', label=parts.labels(3, BAD)))",
        "{'sts': losses.CoSENTLoss(model), 'nli': losses.SoftmaxLoss(model, 8, 3)}",
        LABEL,
        split="train nli",
    ),
    "cross-encoder label": _cross(3, "parts.texts('a', 'b', label=parts.labels(3, BAD))", "CrossEntropyLoss", LABEL),
    "cross-encoder token": _cross(
        1, "parts.texts('query', 'answer', bad=BAD and 'answer', label=[0.0, 1.0] * 8)", "BinaryCrossEntropyLoss", TOKEN
    ),
    "lightning": Kind(
        "lightning",
        f"{ROWS}{LIGHTNING}loader = tiny.loader(data, shuffle=True)",
        LABEL,
        run="trainer.fit(module, loader)",
    ),
    "lightning without transformers": Kind(
        "lightning", PLAIN_LIGHTNING + TENSORS, LABEL, run="trainer.fit(module, loader)", target="module"
    ),
    "lightning data module": Kind(
        "lightning", LIGHTNING + DATA_MODULE, LABEL, run="trainer.fit(module, reviews)", has_verified_fix=False
    ),
    "accelerate loop": Kind(
        "accelerate",
        f"""from accelerate import Accelerator
{ROWS}accelerator, model = Accelerator(), tiny.classifier().to(DEVICE)
model, optimizer, loader = accelerator.prepare(model, torch.optim.AdamW(model.parameters()), tiny.loader(data))""",
        LABEL,
        run="for batch in loader:\n    accelerator.backward(model(**batch).loss)\n    optimizer.step()\n"
        "    optimizer.zero_grad()",
        target="model",
    ),
    "plain torch loop": Kind(
        "torch",
        f"{TENSORS}model = nn.Linear(4, 2).to(DEVICE)\noptimizer = torch.optim.SGD(model.parameters(), 0.1)",
        LABEL,
        run=PLAIN_LOOP,
        target="model",
        shows_before=False,
    ),
    "loop with a teacher": Kind(
        "transformers",
        f"""{ROWS}student, teacher = tiny.classifier().to(DEVICE), tiny.classifier().to(DEVICE)
loader, optimizer = tiny.loader(data), torch.optim.AdamW(student.parameters())""",
        LABEL,
        run=DISTILLING,
        target="student --dataset loader",
    ),
}
