"""The checker's network in torch: a pretrained encoder, embeddings for the marks, and a small head."""

from pathlib import Path
from typing import NamedTuple

import torch
import transformers
from peft import LoraConfig, LoraModel
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from halluguard.errors import ModelError
from halluguard.models.checker import bert, deberta
from halluguard.models.checker.manifest import WEIGHTS, Manifest
from halluguard.models.checker.pair import Mark, Tokens
from halluguard.models.checker.weights import LORA_SCALE
from halluguard.models.hub import Repository
from halluguard.models.pretrained import load_pretrained

_MASKED = -1e4


class Output(NamedTuple):
    """Logits for a batch of pairs."""

    risk: Tensor  # [batch]
    claim: Tensor  # [batch], that the sentence makes a claim at all
    tokens: Tensor  # [batch, length], that a token is unsupported
    hidden: Tensor  # [batch, length, hidden]


class Network(nn.Module):
    """A DeBERTa-v3 or a BERT, through our own forward pass, or the encoder of a T5 as the library has it."""

    def __init__(self, manifest: Manifest) -> None:
        super().__init__()
        self.backbone = _backbone(manifest.repository).requires_grad_(manifest.rank is None)
        self.backbone.get_input_embeddings().requires_grad_(False)
        self._kind = self.backbone.config.model_type
        size = self.backbone.config.hidden_size
        self.marks = nn.Embedding.from_pretrained(torch.zeros(len(Mark), size), freeze=False)
        self.head = nn.Linear(size, 4)
        nn.init.zeros_(self.head.weight)
        self.head.bias.data = torch.tensor([0.0, -3.0, 0.0, 2.0])
        self._tables: list[deberta.Positions] | None = None
        self._adapter: list[LoraModel] = []  # in a list, or torch would hold the backbone under two names
        if manifest.rank:
            layers = [name for name, layer in self.backbone.named_modules() if isinstance(layer, nn.Linear)]
            config = LoraConfig(r=manifest.rank, lora_alpha=LORA_SCALE * manifest.rank, target_modules=layers)
            self._adapter.append(LoraModel(self.backbone, config, "default"))

    @classmethod
    def load(cls, folder: Path) -> "Network":
        """A saved checker, ready to train further."""
        network = cls(Manifest.load(folder))
        try:
            weights = load_file(folder / WEIGHTS)
            complete = weights.keys() == network.trained().keys()
            network.load_state_dict(weights, strict=False)
        except (SafetensorError, RuntimeError):
            complete = False
        if not complete:
            raise ModelError(f"{folder / WEIGHTS} is damaged. Copy the folder again, or retrain.")
        return network

    def trained(self) -> dict[str, Tensor]:
        return {name: weight for name, weight in self.named_parameters() if weight.requires_grad}

    def save(self, folder: Path) -> None:
        weights = {name: weight.detach().to("cpu", torch.float16) for name, weight in self.trained().items()}
        (folder / WEIGHTS).write_bytes(save(weights))  # `save_file` would make it private to this user

    def freeze(self, device: str = "cpu", dtype: torch.dtype = torch.float32) -> "Network":
        """Merge the adapter and work out what no longer depends on the input."""
        if self._adapter:
            self._adapter.pop().merge_and_unload()
        self.requires_grad_(False).eval().to(device, dtype)
        if self._kind == "deberta-v2":
            encoder = self.backbone.encoder
            self._tables = [deberta.positions(encoder, layer) for layer in encoder.layer]
        return self

    def forward(self, ids: Tensor, marks: Tensor) -> Output:
        return self.read(self.backbone.get_input_embeddings()(ids), marks)

    def read(self, x: Tensor, marks: Tensor, keep: Tensor | None = None) -> Output:
        """Everything after the word embeddings.

        For one unpadded pair, `keep` may name the positions that the head reads: the first and the claim's.
        The last layer then skips the rest, and the output covers those positions alone.
        """
        present = marks != Mark.PADDING
        padding = (~present * _MASKED)[None, :, None] if keep is None else None
        if self._kind == "deberta-v2":
            x = self._deberta(x, marks, padding, keep)
        elif self._kind == "bert":
            x = self._bert(x, marks, padding, keep)
        else:
            x = self.backbone(inputs_embeds=x + self.marks(marks), attention_mask=present).last_hidden_state
            x = x if keep is None else x.index_select(1, keep)
        with torch.autocast(x.device.type, enabled=False):
            first, tokens, mean, claim = self.head(x.to(self.head.weight.dtype)).float().unbind(-1)
        inside = (marks if keep is None else marks.index_select(1, keep)) >= Mark.CLAIM
        share = inside / inside.sum(-1, keepdim=True).clamp(min=1)
        worst = tokens.masked_fill(~inside, -20.0).logsumexp(-1)
        return Output(first[:, 0] + (mean * share).sum(-1) + worst / 2, (claim * share).sum(-1), tokens, x)

    def _deberta(self, x: Tensor, marks: Tensor, padding: Tensor | None, keep: Tensor | None) -> Tensor:
        encoder = self.backbone.encoder
        x = self.backbone.embeddings.LayerNorm(x) + self.marks(marks).to(x.dtype)
        rows = deberta.buckets(encoder, x)
        for number, layer in enumerate(encoder.layer):
            table = self._tables[number] if self._tables else deberta.positions(encoder, layer)
            x = deberta.run_layer(
                layer, x, table, rows, padding, keep if layer is encoder.layer[-1] else None
            )
        return x

    def _bert(self, x: Tensor, marks: Tensor, padding: Tensor | None, keep: Tensor | None) -> Tensor:
        embeddings, layers = self.backbone.embeddings, self.backbone.encoder.layer
        x = embeddings.LayerNorm(bert.placed(embeddings, x, marks)) + self.marks(marks).to(x.dtype)
        for layer in layers:
            x = bert.run_layer(layer, x, padding, keep if layer is layers[-1] else None)
        return x


def pad(batch: list[Tokens]) -> tuple[Tensor, Tensor]:
    """The ids and the marks of a batch, as tensors."""
    ids = nn.utils.rnn.pad_sequence([torch.from_numpy(tokens.ids) for tokens in batch], batch_first=True)
    marks = nn.utils.rnn.pad_sequence([torch.from_numpy(tokens.marks) for tokens in batch], batch_first=True)
    return ids, marks


class _Headless:
    """An encoder alone. Loading it would else warn of the base's head, which we leave out on purpose."""

    _keys_to_ignore_on_load_unexpected = ["classifier", "pooler", "predictions", "position_"]  # noqa: RUF012


class _Deberta(_Headless, transformers.DebertaV2Model):
    pass


class _Bert(_Headless, transformers.BertModel):
    pass


def _backbone(base: Repository) -> nn.Module:
    config = load_pretrained(transformers.AutoConfig, base)
    if config.model_type == "t5":
        return load_pretrained(transformers.T5EncoderModel, base, dtype=torch.float32, dropout_rate=0.0)
    if config.model_type == "bert" and config.hidden_act == "gelu":
        return load_pretrained(_Bert, base, dtype=torch.float32, add_pooling_layer=False)
    if not _is_deberta_v3(config):
        raise ModelError(f"{base.name} cannot be a checker's base. Name a DeBERTa-v3, BERT or Flan-T5 model.")
    return load_pretrained(_Deberta, base, dtype=torch.float32)


def _is_deberta_v3(config: transformers.PretrainedConfig) -> bool:
    return (
        config.model_type == "deberta-v2"
        and getattr(config, "share_att_key", False)
        and not getattr(config, "conv_kernel_size", 0)
        and not config.position_biased_input
    )
