"""SetFit, in an environment of its own. It reads a task as JSON, and writes to the named file."""

import json
import sys
import time
from pathlib import Path

import torch
from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments, __version__

torch.set_num_threads(1)
path = Path(sys.argv[1])
task = json.load(sys.stdin)
model = SetFitModel.from_pretrained(
    task["model"], multi_target_strategy="one-vs-rest", head_params={"C": task["C"]}
)
arguments = TrainingArguments(
    output_dir=str(path.parent),
    num_iterations=task["iterations"],
    seed=task["seed"],
    save_strategy="no",
    report_to="none",
    show_progress_bar=False,
)
start = time.process_time()
Trainer(model, arguments, Dataset.from_dict({"text": task["X"], "label": task["Y"]})).train()
seconds = time.process_time() - start
found = model.predict_proba(task["unseen"], as_numpy=True).tolist()
path.write_text(json.dumps({"probabilities": found, "seconds": seconds, "version": __version__}))
