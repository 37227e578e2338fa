"""SmolLM2 on conversations, with TRL's SFTTrainer and a LoRA adapter. The pad token is EOS."""

# %%
import torch
from datasets import Dataset
from peft import LoraConfig
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import SFTConfig, SFTTrainer

replies = {"What colour is a ripe banana?": "Yellow.", "Name a tree that grows near water.": "The willow often does."}
chats = Dataset.from_list(
    [
        {"messages": [{"role": "user", "content": question}, {"role": "assistant", "content": reply}]}
        for question, reply in replies.items()
    ]
)
# %%
checkpoint = "HuggingFaceTB/SmolLM2-135M-Instruct"
tokenizer = AutoTokenizer.from_pretrained(checkpoint)
model = AutoModelForCausalLM.from_pretrained(checkpoint, dtype=torch.float32)
args = SFTConfig(
    output_dir="out", report_to="none", save_strategy="no", learning_rate=1e-4, num_train_epochs=1, bf16=False
)
trainer = SFTTrainer(
    model=model,
    args=args,
    train_dataset=chats,
    processing_class=tokenizer,
    peft_config=LoraConfig(task_type="CAUSAL_LM"),
)
# %%
trainer.train()
