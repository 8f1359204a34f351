"""A few labelled sentences, and settings under which a tiny random network learns them."""

from tpner.records import Entity, Record

_BRIEF = {"min_steps": 250, "head_learning_rate": 1e-2, "precision": "full", "crop_rate": 0}
FAST = _BRIEF | {"adapter_learning_rate": 5e-3}
"""For `tpner`, which trains adapters."""
FAST_TAGGER = _BRIEF | {"learning_rate": 3e-3}
FAST_GENERATIVE = FAST_TAGGER | {"decoder_learning_rate": 5e-3}
FAST_BY_METHOD = {"tpner": FAST, "tpner-paper": FAST_GENERATIVE, "bert-crf": FAST_TAGGER}
FAST_PRETRAINING = FAST | {"max_steps": 200, "batch_size": 1, "adapter_rank": 8}


def build_record(text, *mentions):
    """`build_record("查电费", ("电费", "FEE"))`: each mention is sought after the one before."""
    entities, done = [], 0
    for surface, label in mentions:
        start = text.index(surface, done)
        done = start + len(surface)
        entities.append(Entity(start, done, label))
    return Record(text, tuple(entities))


def list_entity_keys(record):
    return [(e.start, e.end, e.label) for e in record.entities]


POWER = [
    build_record("查电费", ("电费", "FEE")),
    build_record("电表坏了", ("电表", "DEV")),
    build_record("复电手续如何申请?", ("复电", "BIZ")),
    build_record("电表开关都坏了", ("电表", "DEV"), ("开关", "DEV")),
    build_record("APP上查10kV线路", ("APP", "CHANNEL"), ("10kV线路", "DEV")),
    build_record("用Alipay交电费", ("Alipay", "CHANNEL"), ("电费", "FEE")),
    build_record("20241月电费", ("2024", "YEAR"), ("1月", "MONTH"), ("电费", "FEE")),
    build_record("滨江区春晓路十八号三栋二单元停电", ("滨江区春晓路十八号三栋二单元", "ADDR")),
    build_record("办理过户手续", ("过户", "BIZ")),
    build_record("好的谢谢，没别的事了"),
]

ENGLISH = [
    build_record("Ada left New York", ("Ada", "person"), ("New York", "place")),
    build_record("Paris is where Grace lives", ("Paris", "place"), ("Grace", "person")),
    build_record("nobody went anywhere"),
]

CHINESE_NAMES = {"FEE": "费用", "DEV": "设备", "BIZ": "业务", "CHANNEL": "渠道"}
CHINESE_NAMES |= {"YEAR": "年", "MONTH": "月", "ADDR": "地址"}
NAMED = [
    Record(r.text, tuple(Entity(e.start, e.end, CHINESE_NAMES[e.label]) for e in r.entities))
    for r in POWER
]
"""`POWER` with Chinese type names, on which the tiny pre-trained model is trained."""
