"""The tokenizer is another checkpoint's, and its ids happen to fit the model.

## Why it happens

The model's name was changed and the tokenizer's was not, or one is cased and the other uncased. Each id then stands for
another word than in pretraining. The two vocabularies are compared if the checkpoint's is on this disk. Otherwise it is
suspected when the model has many more tokens. A model whose embeddings were resized is left alone. If hfdoctor
did not see the model being loaded, it speaks only where the model has many more tokens.

## Example

    tokenizer = AutoTokenizer.from_pretrained("google-bert/bert-base-uncased")
    model = AutoModelForSequenceClassification.from_pretrained("FacebookAI/roberta-base")

## Fix

Load both from one name, and tokenize again.
"""

from hfdoctor_nb.fixes import naming
from hfdoctor_nb.rules.kit import Claim, Claims, Evidence, Rule, Sketch
from hfdoctor_nb.subject import checkpoints, models
from hfdoctor_nb.subject.limits import MOST_SPARE_ROWS
from hfdoctor_nb.subject.tokenizers import token_of
from hfdoctor_nb.wording import quote


@Rule("tokenizer-of-other-model")
def check(evidence: Evidence) -> Claims:
    model, tokenizer = evidence.model, evidence.tokenizer
    checkpoint, table = checkpoints.checkpoint_of(model), models.token_table(model)
    if tokenizer is None or table is None or checkpoint in (None, tokenizer.name_or_path):
        return
    rows, trial = models.rows_of(table), next(iter(evidence.trials), None)
    was_loaded = "checkpoint" in evidence.activity.sources.values()
    may_be_loaded = was_loaded or (not evidence.activity.sources and checkpoints.has_local_weights(str(checkpoint)))
    if not may_be_loaded or evidence.subject.tokenizer_is_a_guess or rows != checkpoints.saved_vocabulary_size(model):
        return
    if (
        trial is None
        or (ids := trial.integers("input_ids")) is None
        or not 0 <= ids.min() <= ids.max() < min(rows, len(tokenizer))
    ):
        return
    used, vocabulary = ids.unique().tolist(), checkpoints.saved_vocabulary(model)
    others = [number for number in used if vocabulary and vocabulary.get(number) != token_of(tokenizer, number)]
    if not was_loaded and rows - len(tokenizer) <= MOST_SPARE_ROWS:
        return  # It may be a new model with the checkpoint's config, and a tokenizer that was trained to that size.
    if 2 * len(others) > len(used):
        found = (
            f"{len(others):,} of the {len(used):,} ids in a batch mean another token to `{checkpoint}`. Id "
            f"{others[-1]} is {quote(token_of(tokenizer, others[-1]))} to this tokenizer, and "
            f"{quote(vocabulary.get(others[-1]))} in the model's vocabulary."
        )
    elif not vocabulary and rows - len(tokenizer) > MOST_SPARE_ROWS:
        found = f"The tokenizer has {len(tokenizer):,} tokens, and the vocabulary of `{checkpoint}` has {rows:,}."
    else:
        return
    code = f"{naming.tokenizer(evidence.subject)} = AutoTokenizer.from_pretrained({checkpoint!r})"
    by_hand = Sketch("Use the model's own tokenizer, and tokenize again", code)
    yield Claim(
        "the tokenizer does not match the model",
        [found],
        [by_hand],
        "warning",
        "observed" if vocabulary and was_loaded else "suspected",
    )
