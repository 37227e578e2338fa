import pytest
import transformers

import hfdoctor
from hfdoctor_nb.render.inspector.configs_view import matching
from tests import tiny
from tests.views import scenes

pytestmark = pytest.mark.isolated
TEMPLATE = "{% for message in messages %}\n" + "{{ message.content }} " * 30 + "<b>the end</b>{% endfor %}"


def test_the_filter_finds_the_settings_that_users_know_by_name():
    trainer = scenes.packed()
    trainer.processing_class.chat_template = TEMPLATE
    configs = hfdoctor.diagnose(trainer).configs
    for query, section, name, value in [
        ("num_labels", "Model config", "num_labels", "2"),
        ("attn_impl", "Model config", "attn_implementation", "sdpa"),
        ("chat_template", "Tokenizer", "chat_template", TEMPLATE),
        ("generation", "Generation config", "eos_token_id", "3"),
        ("generation_config", "Generation config", "eos_token_id", "3"),
        ("pad_token_id", "Tokenizer", "pad_token_id", "3"),
    ]:
        assert matching(configs, query).sections[section][name] == value
    page = scenes.soup("configs", "sections", matching(configs, "the end"), "the end", whole=True)
    assert page.select_one("details[open] details[open] pre").text == TEMPLATE


@pytest.mark.parametrize("is_watched", [True, False])
@pytest.mark.parametrize("own", [True, False])
def test_berts_tokenizer_on_gpt2_is_a_disagreement_and_a_finding(own, is_watched):
    shell = tiny.notebook(extension=is_watched)
    name = "distilbert/distilgpt2"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name if own else "google-bert/bert-base-uncased")
    shell.must_run(f"import transformers\nmodel = transformers.AutoModelForCausalLM.from_pretrained({name!r})")
    rows = tokenizer(tiny.texts(8), truncation=True, max_length=3, return_token_type_ids=False)
    data, model = tiny.Dataset.from_dict({**rows, "labels": rows["input_ids"]}), shell.user_ns["model"]
    collator = transformers.default_data_collator
    report = hfdoctor.diagnose(
        transformers.Trainer(model, tiny.arguments(), collator, data, processing_class=tokenizer)
    )
    disagreeing = {setting.name for setting in report.configs.settings if setting.disagrees}
    assert disagreeing == (set() if own else {"Vocabulary size", "Loaded from", "Start id", "End id"})
    assert ("tokenizer-of-other-model" in [finding.code for finding in report.problems]) != own


def test_a_new_model_with_a_checkpoints_config_and_a_tokenizer_of_its_size_is_let_be():
    tokenizer = transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    tokenizer.name_or_path = "my-own-tokenizer"
    config = transformers.AutoConfig.from_pretrained("distilbert/distilgpt2", n_layer=1, n_embd=12)
    data = tiny.Dataset.from_dict({"input_ids": [[5, 6, 50256]] * 4, "labels": [[5, 6, 50256]] * 4})
    model, collator = transformers.GPT2LMHeadModel(config), transformers.default_data_collator
    report = hfdoctor.diagnose(
        transformers.Trainer(model, tiny.arguments(), collator, data, processing_class=tokenizer)
    )
    assert not report.problems and not any(setting.disagrees for setting in report.configs.settings)
