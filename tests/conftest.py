"""Tiny random backbones, and models fitted to a few sentences. Nothing here needs a network."""

import os
import shutil
import string

os.environ["OMP_NUM_THREADS"] = "1"  # Tiny networks only lose time to threads.

import pytest
from samples import ENGLISH, FAST, FAST_PRETRAINING, NAMED, POWER

import tpner

CONTROL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
PROMPT_CHARACTERS = "是一个类型的实体与相关属于涉及有种不费用申请办理渠道嗯设备业务年地址"


def write_vocabulary(directory):
    """A WordPiece vocabulary that, like bert-base-chinese's, has no capitals."""
    text = "".join(record.text + "".join(e.label for e in record.entities) for record in POWER)
    chinese = sorted({c for c in text + PROMPT_CHARACTERS if "一" <= c <= "鿿"})
    latin = string.ascii_lowercase + string.digits
    subwords = [*CONTROL, *chinese, *string.punctuation, *latin, *(f"##{c}" for c in latin), "app"]
    (directory / "vocab.txt").write_text("\n".join(subwords) + "\n", encoding="utf-8")
    return len(subwords)


def save_bart(directory, vocab_size, **ids):
    import torch
    from transformers import BartConfig, BartForConditionalGeneration

    torch.manual_seed(0)
    config = BartConfig(
        vocab_size=vocab_size,
        d_model=64,
        encoder_layers=2,
        decoder_layers=2,
        encoder_attention_heads=2,
        decoder_attention_heads=2,
        encoder_ffn_dim=64,
        decoder_ffn_dim=64,
        max_position_embeddings=1024,
        init_std=0.1,
        **ids,
    )
    BartForConditionalGeneration(config).save_pretrained(directory)
    return directory


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    import torch
    from transformers import BertConfig, BertForMaskedLM

    directory = tmp_path_factory.mktemp("bert")
    torch.manual_seed(0)
    config = BertConfig(
        vocab_size=write_vocabulary(directory),
        hidden_size=64,
        initializer_range=0.1,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=64,
    )
    BertForMaskedLM(config).save_pretrained(directory)
    (directory / "tokenizer_config.json").write_text('{"do_lower_case": false}')
    return directory


@pytest.fixture(scope="session")
def tiny_chinese_bart(tmp_path_factory):
    """Laid out as Chinese BART is: only vocab.txt, and [SEP] to start the decoder."""
    directory = tmp_path_factory.mktemp("chinese-bart")
    ids = {"pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3, "decoder_start_token_id": 3}
    return save_bart(directory, write_vocabulary(directory), forced_eos_token_id=3, **ids)


@pytest.fixture(scope="session")
def tiny_english_bart(tmp_path_factory):
    from tokenizers import ByteLevelBPETokenizer

    directory = tmp_path_factory.mktemp("english-bart")
    tokenizer = ByteLevelBPETokenizer()
    corpus = [f" {record.text} is not an entity a related to" for record in ENGLISH]
    control = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    tokenizer.train_from_iterator(corpus, vocab_size=400, min_frequency=1, special_tokens=control)
    tokenizer.save_model(str(directory))
    return save_bart(directory, tokenizer.get_vocab_size())


@pytest.fixture(scope="session")
def model(tiny_bert):
    """`tpner`, fitted to `POWER` until it finds every entity there."""
    return tpner.train(POWER, backbone=tiny_bert, settings=FAST, device="cpu")


@pytest.fixture(scope="session")
def model_directory(model, tmp_path_factory):
    directory = tmp_path_factory.mktemp("saved") / "model"
    model.save(directory)
    return directory


@pytest.fixture(scope="session")
def pretrained_directory(tiny_bert, tmp_path_factory):
    """A tiny pre-trained model with no types, which has seen `NAMED`."""
    from tpner.training.corpus import Task

    directory = tmp_path_factory.mktemp("pretrained") / "model"
    tasks = [Task(records=NAMED, descriptions={"费用": "电费"})]
    tpner.pretrain(tasks, backbone=tiny_bert, settings=FAST_PRETRAINING, device="cpu").save(
        directory
    )
    return directory


@pytest.fixture(scope="session")
def tiny_cache(pretrained_directory, model, tmp_path_factory):
    from tpner.export.shipped import get_cache_directory

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TPNER_CACHE", str(cache := tmp_path_factory.mktemp("cache")))
        shutil.copytree(pretrained_directory, get_cache_directory("chinese"))
        model.save(get_cache_directory("power"))
    return cache


@pytest.fixture
def shipped_weights(tiny_cache, monkeypatch):
    """Replace the shipped weights by `pretrained_directory`, and the power model by `model`."""
    monkeypatch.setenv("TPNER_CACHE", str(tiny_cache))


@pytest.fixture
def cli(monkeypatch, capfd):
    """Run `tpner` in this process; returns (exit status, stdout, stderr)."""
    import logging

    from tpner.cli import main

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["tpner", *map(str, arguments)])
        monkeypatch.setattr(logging.getLogger("tpner"), "handlers", [])
        capfd.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capfd.readouterr()

    return run
