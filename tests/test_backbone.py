import json
import shutil

import numpy as np
import pytest
import torch
from samples import POWER
from transformers import AutoModel, RobertaConfig, RobertaModel

import tpner
from tpner.errors import ModelError
from tpner.inference.hub import locate_backbone
from tpner.nn.backbone import load_backbone, load_bart, save_bart
from tpner.nn.text_encoder import TextEncoder
from tpner.text.tokens import tokenize

TEXTS = [tokenize("复电手续如何申请?"), tokenize("查电费")]


def assert_same_states(bart, subwords, name):
    """Compare the unpadded encoder with the stock model, which reads each text alone."""
    batch, stock = subwords.encode_batch(TEXTS), AutoModel.from_pretrained(name)
    texts = torch.from_numpy(batch.ids).split(np.diff(batch.offsets).tolist())
    with torch.no_grad():
        expected = torch.cat([stock(ids[None]).last_hidden_state[0] for ids in texts])
        torch.testing.assert_close(TextEncoder(bart)(batch), expected, atol=1e-4, rtol=0)


def test_copied_encoder_gives_berts_states_also_after_saving(tiny_bert, tmp_path):
    bart, subwords, _ = load_backbone(tiny_bert, decoder_layers=1)
    assert_same_states(bart, subwords, tiny_bert)
    save_bart(bart, tmp_path)
    assert_same_states(load_bart(tmp_path), subwords, tiny_bert)


def test_copied_encoder_gives_robertas_states(tiny_english_bart, tmp_path):
    for name in "vocab.json", "merges.txt":
        shutil.copy(tiny_english_bart / name, tmp_path)
    size = len(json.loads((tmp_path / "vocab.json").read_bytes()))
    shape = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    RobertaModel(RobertaConfig(vocab_size=size, intermediate_size=64, **shape)).save_pretrained(
        tmp_path
    )
    bart, subwords, _ = load_backbone(tmp_path, decoder_layers=1)
    assert_same_states(bart, subwords, tmp_path)


@pytest.mark.hub
def test_real_bert_base_chinese():
    name = "google-bert/bert-base-chinese"
    bart, subwords, _ = load_backbone(locate_backbone(name), decoder_layers=1)
    assert_same_states(bart, subwords, locate_backbone(name))
    ids = subwords.encode_batch([tokenize("APP上查２２０ｋＶ“線路”—…")]).ids
    assert subwords.special_ids.unknown not in ids


def test_chinese_bart_layout(tiny_chinese_bart):
    _, subwords, pretrained_decoder = load_backbone(tiny_chinese_bart, decoder_layers=1)
    ids = subwords.encode_batch([tokenize("电费")]).ids.tolist()
    assert [subwords.tokenizer.id_to_token(i) for i in ids] == ["[CLS]", "电", "费", "[SEP]"]
    assert pretrained_decoder


def test_control_tokens_in_text_stay_text(tiny_bert):
    subwords = load_backbone(tiny_bert, decoder_layers=1).subwords
    ids = subwords.encode_batch([tokenize("[SEP][MASK] APP")]).ids[1:-1]
    assert ids.min() > subwords.tokenizer.token_to_id("[MASK]")


def test_a_window_with_too_many_pieces_keeps_every_token(tiny_bert):
    subwords = load_backbone(tiny_bert, decoder_layers=1).subwords
    batch = subwords.encode_batch([tokenize("abcdefghij " * 128)])
    assert len(batch.ids) <= 512
    assert len(set(batch.first_subword_indices[0].tolist())) == 128


@pytest.mark.parametrize(
    "change", [lambda lines: lines + list("甲乙丙丁"), lambda lines: lines[:20]]
)
def test_a_vocabulary_that_does_not_fit_is_refused(tiny_chinese_bart, tmp_path, change):
    vocabulary = shutil.copytree(tiny_chinese_bart, tmp_path / "bart") / "vocab.txt"
    lines = change(vocabulary.read_text(encoding="utf-8").splitlines())
    vocabulary.write_text("\n".join(lines), encoding="utf-8")
    with pytest.raises(ModelError, match="embeddings"):
        load_backbone(vocabulary.parent, decoder_layers=1)


def test_weights_that_lack_a_layer_are_refused(tiny_bert, tmp_path):
    config = shutil.copytree(tiny_bert, tmp_path / "bert") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"num_hidden_layers": 3}))
    with pytest.raises(ModelError, match="lack"):
        load_backbone(config.parent, decoder_layers=1)


def test_what_is_no_backbone_is_refused(tmp_path):
    tpner.train(POWER, method="crf").save(tmp_path / "crf")
    for path, cause in [
        (tmp_path, "no config.json"),
        (tmp_path / "missing", "Unknown backbone"),
        (tmp_path / "crf", "is a trained tagger"),
    ]:
        with pytest.raises(ModelError, match=cause):
            tpner.train(POWER, backbone=path)
