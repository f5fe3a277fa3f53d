"""The training loop: the transformers Trainer, with our batches and objective."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from operator import itemgetter
from pathlib import Path
from typing import Any

import torch
from transformers import Trainer, TrainingArguments
from transformers.trainer_utils import get_last_checkpoint

from halluguard.models.checker.network import Network
from halluguard.models.checker.pair import PairTokenizer
from halluguard.models.devices import best_device, best_dtype
from halluguard.training.batches import Batches
from halluguard.training.cchd import CONSTRAINTS, Objective
from halluguard.training.examples import Example
from halluguard.training.settings import Method, Settings

_FRESH_RATE = 2e-3  # for the marks' embeddings, which start at zero and are few


class ConstraintTrainer(Trainer):
    """Logs each constraint's violation and each multiplier beside the loss."""

    def log(self, logs: dict[str, float], *args: Any, **kwargs: Any) -> None:
        if self.model.violations:
            violations = torch.stack(self.model.violations).nanmean(0)
            self.model.violations.clear()
            for view, (found, multipliers) in enumerate(
                zip(violations, self.model.multipliers, strict=True), 1
            ):
                for name, violation, multiplier in zip(CONSTRAINTS, found, multipliers, strict=True):
                    logs[f"violation {name} {view}"] = violation.item()
                    logs[f"multiplier {name} {view}"] = multiplier.item()
        super().log(logs, *args, **kwargs)


def fit(
    network: Network,
    examples: Sequence[Example],
    tokenize: PairTokenizer,
    settings: Settings,
    checkpoints: Path,
) -> list[dict[str, float]]:
    """Train in place, from the last checkpoint if there is one, and return the log."""
    views = 0 if settings.method == Method.CROSS_ENTROPY else max(len(example.views) for example in examples)
    batches = Batches(examples, tokenize, batch_tokens=settings.batch_tokens, views=views, seed=settings.seed)
    device = best_device()
    reduced = best_dtype(device) == torch.bfloat16
    if reduced:  # autocast would convert every frozen weight again at every step
        for weight in network.parameters():
            if not weight.requires_grad:
                weight.data = weight.data.bfloat16()

    weights = network.trained()
    marks = weights.pop("marks.weight")
    groups = [{"params": list(weights.values())}, {"params": [marks], "lr": _FRESH_RATE}]
    arguments = TrainingArguments(
        output_dir=str(checkpoints),
        per_device_train_batch_size=1,  # one item is a whole batch
        num_train_epochs=settings.epochs,
        warmup_steps=0.04,
        bf16=reduced,
        use_cpu=device == "cpu",
        logging_steps=max(1, min(20, len(batches) // 20)),
        save_steps=settings.checkpoint_steps,
        save_total_limit=2,
        seed=settings.seed,
        remove_unused_columns=False,
        dataloader_pin_memory=False,
        report_to="none",
    )
    arguments._n_gpu = min(arguments.n_gpu, 1)  # DataParallel would part views from their originals
    trainer = ConstraintTrainer(
        Objective(network, settings, views),
        arguments,
        data_collator=itemgetter(0),
        train_dataset=batches,
        optimizers=(torch.optim.AdamW(groups, lr=settings.learning_rate, weight_decay=0.0), None),
    )
    with redirect_stdout(sys.stderr):  # the Trainer prints its log, and standard output is for results
        trainer.train(
            resume_from_checkpoint=get_last_checkpoint(checkpoints) if checkpoints.is_dir() else None
        )
    return trainer.state.log_history
