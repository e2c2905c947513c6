"""GPT-2 and its data, made up on the spot so that nothing is downloaded."""

import torch
from torch.utils.data import TensorDataset
from transformers import GPT2Config, GPT2LMHeadModel

VOCABULARY = 8192


def model() -> GPT2LMHeadModel:
    """Half as deep as the smallest published one."""
    config = GPT2Config(n_layer=6, vocab_size=VOCABULARY, bos_token_id=None, eos_token_id=None)
    return GPT2LMHeadModel(config)


def texts(count: int, tokens: int = 1024) -> TensorDataset:
    return TensorDataset(torch.randint(VOCABULARY, (count, tokens)))
