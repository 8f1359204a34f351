"""Whether a text denies a mention, from cues next to it. The rules prefer precision to recall.

A negator does not always deny: 没降额 denies a complaint, but 没电了 and 没退款 are complaints. So
a bare negator counts only before an adverse event or an evaluation, and the absence of anything
else is left as affirmed.
"""

import re

from tpner.analysis.folding import fold_characters, fold_mention

_CONTEXT_CHARACTERS = 16
_ANY_NEGATOR = re.compile(r"[不没沒无無未非否]|\b(?i:no|not|never|without|denie[sd])\b|n['’]t")
_CLAUSE_BOUNDARY = re.compile(r"[,.;:!~。…\r\n]|(?<=\?)|(?<=[^ -~]) (?![a-z])")
_COORDINATOR = re.compile(r"\s*(?:[、/或和及]|或者|or|nor)\s*")

_DENIAL_BEFORE = re.compile(
    r"(?:(?:不是|并非)(?:因为|由于|要|想|来|什么|这个|那个|你们的?|我家?的)?"
    r"|不属于|不存在|不涉及|否认|无需|不需要|不用|不打算|不考虑|不想要?|我[就也]?不要|不办理?"
    r"|(?:没有?|未)(?:有|办|办理|申请|开通|用|使用|买|购买|订|订购|做)过"
    r"|(?:从来?没有?|从未)(?:办|办理|申请|开通|使用|购买|订购)"
    r"|(?:\bnot|n't) (?:about|because of|due to)(?: the| an?| my)?"
    r"|\b(?:is|was)(?: not|n't) (?:the|an?|my)|\bdenie[sd])(?:任何)? ?$"
)
_BARE_NEGATOR_BEFORE = re.compile(
    r"(?:(?:没有?|未|无|不(?!过)会?)(?:再|被|给我?|发现|出现|发生|产生|见|收取?)?过?(?:任何|什么|明显)?"
    r"|(?:\bno|\bnot|n't|\bnever|\bwithout)(?: been| any| an?)?) ?$"
)
_DENIAL_AFTER = re.compile(r"(?:倒是|是)没有的?$")
_UNRELATED_BEFORE = re.compile("[跟和与]$")
_UNRELATED_AFTER = re.compile("没有?关系|无关")
_ADVERSE_EVENT = re.compile(
    r"^(?:降[额级]|停[电水气机暖卡运]|断[电水气网线]|漏|欠|扣[费款钱分]|乱|丢|掉[线电]|封|盗|窃|跳闸"
    r"|冻结|逾期|违[约章规]|超[时速限]|延[误迟]|卡顿|短路|烧|爆|堵|坏|破|损|裂|涨价|套现|风控|拒"
    r"|投诉|报[警错]|发[热烧]|咳|呕|恶心|腹泻|出血|过敏|头晕|水肿|死机|闪退|黑屏|失败|罚)"
    r"|(?:故障|异常|异响|异味|噪音|问题|损坏|痛|年费|手续费|违约金|滞纳金|管理费|服务费)$"
    r"|\b(?:overcharg|outage|leak|damage|delay|error|fault|fever|pain|fees?\b|complain|fraud)"
)
_EVALUATION = re.compile("满意|方便|划算|靠谱|麻烦|好用?|[高低快慢贵难差多少]")
_CANCELLING_BEFORE = re.compile(
    r"如果|要是|假如|万一|只要|除非|难道|莫非|岂|为什么不|为啥不|怎么不|何不|这不是|不就是|\bif\b"
    r"|(.)[不没]\1|[不没]是?[不没]|不得不|不能不|(?<!只)要不|再不|可不是"
)
_QUESTION_AFTER = re.compile(r"(?:[吗么嘛吧?]|的话)$")


def is_negated(text: str, start: int, end: int) -> bool:
    """Whether the clause around `text[start:end]` denies that mention."""
    window_start = max(start - _CONTEXT_CHARACTERS, 0)
    if not _ANY_NEGATOR.search(text, window_start, end + 5):
        return False
    before = _CLAUSE_BOUNDARY.split(fold_characters(text[window_start:start]))[-1]
    after = _CLAUSE_BOUNDARY.split(fold_characters(text[end : end + _CONTEXT_CHARACTERS]))[0]
    mention = fold_mention(text[start:end])
    return (
        _has_denial(before, mention, after)
        and not _CANCELLING_BEFORE.search(before + mention[:1])
        and not _QUESTION_AFTER.search(after)
    )


def _has_denial(before: str, mention: str, after: str) -> bool:
    if _DENIAL_BEFORE.search(before):
        return True
    if _UNRELATED_BEFORE.search(before) and _UNRELATED_AFTER.match(after):
        return True
    if _BARE_NEGATOR_BEFORE.search(before):
        is_evaluation = before.endswith("不") and _EVALUATION.fullmatch(mention)
        return bool(is_evaluation or _ADVERSE_EVENT.search(mention))
    return bool(_DENIAL_AFTER.match(after) and _ADVERSE_EVENT.search(mention))


def is_coordinated(text: str, previous_end: int, start: int) -> bool:
    """Whether only a conjunction separates two mentions, which then share a negator."""
    return previous_end < start and _COORDINATOR.fullmatch(text, previous_end, start) is not None
