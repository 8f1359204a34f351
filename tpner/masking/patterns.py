"""The personal data that patterns find, with no model."""

import re
from collections.abc import Iterator

from tpner.analysis.folding import fold_characters
from tpner.masking.kinds import ADDRESS, EMAIL, NAME, PLATE
from tpner.masking.numbers import find_number_spans
from tpner.text.spans import Span

_COMMON_SURNAMES = (
    "王李张刘陈杨黄赵吴周徐孙马朱胡郭何林罗高郑梁谢宋唐许韩邓冯曹彭曾肖田董潘袁蔡蒋余杜叶程魏苏吕丁卢姚"
    "沈钟姜崔谭陆范汪廖石金韦贾夏傅方邹熊白孟秦邱侯江尹薛闫雷龙黎史陶贺毛郝顾龚邵万覃武钱戴严莫孔汤温康施"
    "牛樊葛邢齐易乔伍庞颜倪庄聂章鲁岳翟殷詹申耿兰焦俞左柳甘祝宁尚符舒阮柯纪梅童凌毕季裴霍涂苗谷盛曲翁冉骆"
    "蓝游辛靳柴蒙鲍华喻祁蒲滕屈饶牟艾穆卓古吉缪芦褚娄窦戚岑宫卜冷晏席卫柏宗瞿桂佟臧闵苟邬卞姬仇栾隋刁沙荣"
    "巫寇桑郎甄丛仲虞敖巩佘池麻苑迟邝封匡鞠惠荆冀郁胥储栗燕楚鄢谌奚皮粟冼蔺萧阎欧洪赖狄邰祖廉宓郜卿禹"
)
_FUNCTION_WORD_SURNAMES = (
    "于任付段向常文安关包单成路管房解阳司简车项连麦党景费米应师商明查官谈乐南班原和时全"
)
"""Surnames that more often end or start another word, as in 向经理 and 空调师傅."""
_COMPOUND_SURNAMES = (
    "欧阳|司马|上官|诸葛|东方|皇甫|尉迟|公孙|慕容|令狐|夏侯|司徒|宇文|长孙|端木|南宫"
)
_SURNAME = f"(?:{_COMPOUND_SURNAMES}|[{_COMMON_SURNAMES}{_FUNCTION_WORD_SURNAMES}])"
_HAN = "\u3400-\u9fff"
_GIVEN = f"(?![的了是在和与跟说要想我你他她们吗呢啊呀吧嘛就也都不没有请已这那把被给对])[{_HAN}]"
_COURTESY_TITLE = "先生|女士|小姐|太太"
_TITLE = (
    "师傅|阿姨|大爷|大妈|大姐|大哥|奶奶|爷爷|叔叔|老师|经理|主任|医生|大夫|律师|老板|同学|同志|警官"
    "|[局处科所行院校队站店]长|书记|总(?![是共额计部行结体数算价会要在能得有不说线闸表量分之归])"
)
_NAME = re.compile(
    rf"(?<![感多谢])(?:{_SURNAME}(?:{_COURTESY_TITLE})"
    rf"|(?:{_COMPOUND_SURNAMES}|[{_COMMON_SURNAMES}])(?:{_TITLE}))"
    rf"|(?:[我他她]叫|名叫|名字[是叫]|(?:姓名|户名|联系人|收件人|户主|机主)[是为: ])[: ]?"
    rf"(?P<full>{_SURNAME}(?:{_GIVEN}){{1,2}})"
    rf"|(?:免贵|[我他她位个])姓(?P<surname>{_SURNAME})"
)
_PLAUSIBLE_NAME = re.compile(
    rf"[老小阿]?{_SURNAME}[{_HAN}]{{0,2}}(?:{_COURTESY_TITLE}|{_TITLE})?|[{_HAN}]+[·•.][{_HAN}·•.]+"
)

_EMAIL = re.compile(
    r"(?<![a-z\d._%+-])[a-z\d._%+-]+ ?(?:@|艾特|\(at\)|\[at\]) ?"
    r"[a-z\d-]+(?:[.点。][a-z\d-]+)*[.点。][a-z]{2,}"
)
_PLATE = re.compile(
    r"[京津沪渝冀豫云辽黑湘皖鲁新苏浙赣鄂桂甘晋蒙陕吉闽贵粤青藏川宁琼] ?[a-z][ ·•.-]?"
    r"(?=[a-z]{0,4}\d)(?:[a-z\d]{5,6}|[a-z\d]{4}[挂学警港澳])(?![a-z\d])"
)

_PLACE_NAME = f"(?:(?![在到是住于往寄送至的我你他她们址为了请去从给把说映称叫个])[{_HAN}])"
_NUMBER = r"(?:[a-z]?\d{1,5}(?:-\d{1,4}){0,3}[a-z]?|[a-z]|[零一二三四五六七八九十百]{1,5})"
_STREET_OR_ESTATE = (
    "[路街巷弄村屯苑园里庄城湾庭府]|大道|胡同|小区|社区|公寓|大厦|广场|中心|家属院|宿舍"
)
_BUILDING_PART = f"附?{_NUMBER}(?:号[楼院]?(?!线)|[栋幢座弄室塔]|单元)"
_OTHER_PART = f"(?:{_NUMBER}(?:[楼层期区段组队社门户房条街巷]|组团)|[东南西北][户楼区街])"
_ROOM = r"\d{1,4}(?:-\d{1,4}){0,3}[a-z]?(?![\d月日点年元块度个次天])|[零一二三四五六七八九]{3,4}"
_ADDRESS_ANCHOR = re.compile(
    rf"(?:{_STREET_OR_ESTATE})(?:{_OTHER_PART}){{0,3}}(?:{_BUILDING_PART}|\d{{1,2}}-\d{{1,2}}-\d{{3,4}})"
    rf"|村{_OTHER_PART}|[县镇乡]{_PLACE_NAME}{{1,5}}村|{_NUMBER}(?:号楼|[栋幢])(?=\d|{_BUILDING_PART})"
)
_ADDRESS_TAIL = re.compile(
    rf"(?:{_BUILDING_PART}|{_OTHER_PART}"
    rf"|{_PLACE_NAME}{{1,7}}?(?:{_STREET_OR_ESTATE}|国际)(?={_BUILDING_PART}|{_OTHER_PART})"
    rf"){{0,10}}(?:{_ROOM})?"
)
_ADDRESS_HEAD = re.compile(
    rf"(?:{_PLACE_NAME}{{2,6}}(?:[省市区县镇乡路街]|街道|{_OTHER_PART})){{0,5}}{_PLACE_NAME}{{0,6}}$"
)
_ADDRESS_WINDOW = 28


def find_personal_spans(text: str, *, verified_numbers_only: bool = False) -> list[Span]:
    """Numbers, e-mail addresses, plates, and the names and addresses that have a clear cue.

    Offsets are in characters, and spans may overlap.
    """
    folded = fold_characters(text)
    spans = list(find_number_spans(folded, verified_only=verified_numbers_only))
    spans += (Span(*match.span(), EMAIL) for match in _EMAIL.finditer(folded))
    if not folded.isascii():
        spans += (Span(*match.span(), PLATE) for match in _PLATE.finditer(folded))
        spans += (Span(*match.span(match.lastgroup or 0), NAME) for match in _NAME.finditer(folded))
        spans += _find_addresses(folded)
    return spans


def is_plausible_name(mention: str) -> bool:
    """Whether `mention` has the form of a Chinese personal name."""
    return _PLAUSIBLE_NAME.fullmatch(fold_characters(mention).replace(" ", "")) is not None


def extend_address(text: str, end: int) -> int:
    """The end of the building and room numbers that follow an address at `end`."""
    tail = _ADDRESS_TAIL.match(fold_characters(text[end : end + _ADDRESS_WINDOW]))
    return end + (tail.end() if tail else 0)


def _find_addresses(folded: str) -> Iterator[Span]:
    """Find a house number or a village, and extend it over the districts and the room number."""
    for anchor in _ADDRESS_ANCHOR.finditer(folded):
        start = anchor.start()
        head = _ADDRESS_HEAD.search(folded, max(start - _ADDRESS_WINDOW, 0), start)
        yield Span(head.start() if head else start, extend_address(folded, anchor.end()), ADDRESS)
