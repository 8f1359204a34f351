"""The built-in kinds of personal data, and the column and type names that announce them."""

import re
from functools import lru_cache

from tpner.analysis.folding import fold_mention

NAME = "姓名"
ADDRESS = "地址"
PHONE = "电话"
IDENTITY = "身份证号"
CARD = "银行卡号"
EMAIL = "邮箱"
PLATE = "车牌号"
ACCOUNT = "账号"

_NAME_PATTERNS = {
    EMAIL: r"邮箱|电邮|邮件地址|电子邮件$|e ?mail(?: address)?$|^mail$",
    PHONE: r"(?:电话|手机|座机|固话|传真|主叫|被叫)号?码?$|(?:来电|联系|呼入|呼出|回电|预留)号码$"
    r"|^号码$|联系方式$|(?:phone|mobile|\btel|\bfax)(?: ?(?:no|num|number))?$",
    IDENTITY: r"(?:身份证件?|护照)号?码?$|证件号码?$|证件编号$|社保号$"
    r"|\b(?:id ?card|passport|ssn|national id)(?: ?(?:no|num|number))?$|^id (?:no|number)$",
    CARD: r"卡号码?$|银行卡$|card ?(?:no|num|number)$|bank ?card$",
    PLATE: r"车牌号?码?$|号牌号码$|\bplate(?: ?(?:no|num|number))?$",
    ACCOUNT: r"[账帐户]号$|[账帐]户号?码?$|(?:客户|用户|会员)(?:编号|编码| ?id)$|会员号$"
    r"|微信号$|qq号?$"
    r"|\baccount(?: ?(?:no|num|number|id))?$|(?:customer|user|member) ?(?:id|no|number)$",
    ADDRESS: r"(?:地址|住址|住所|门牌号?)$|\baddr(?:ess)?$",
    NAME: r"(?:姓名|人名|户名|户主|机主|车主|业主|昵称|称呼|(?:客户|用户|联系人)名[称字])$"
    r"|(?:联系|收件|寄件|收货|持卡|申请|投诉|来电|报修|受理|处理|经办|负责|被保|投保|受益|借款"
    r"|担保|收款|付款|开户|反映|诉求|当事)人$|^(?:per|person|nr)$"
    r"|\b(?:customer|client|user|full|first|last|real|sur|nick|contact|caller|agent|person) ?name$",
}
_ROLE = re.compile(r"^(?:客户|用户|顾客|患者|坐席|客服|名字|人物|name|customer|agent)$|[人员]$")
_NON_PERSONAL_NUMBER = re.compile(
    r"单号|单编号|流水|序号|^编号$|批次|金额|余额|额度|数量|电量|示数|时间|日期|价"
    r"|^(?:id|no|row|index)$|ticket|order|serial|amount|balance|price|count$|time|date"
)
_DECORATION = re.compile(r"\(.*\)|[\d_*:. ]+$")


@lru_cache(maxsize=4096)
def classify_name(name: str) -> str | None:
    """The kind of personal data that a column or type called `name` holds, if any."""
    folded = _fold_name(name)
    return next((k for k, pattern in _NAME_PATTERNS.items() if re.search(pattern, folded)), None)


@lru_cache(maxsize=4096)
def is_role_name(name: str) -> bool:
    """Whether a column such as 客户 holds either persons' names or something else about them."""
    return _ROLE.search(_fold_name(name)) is not None


@lru_cache(maxsize=4096)
def is_non_personal_number_name(name: str) -> bool:
    """Whether a column such as 工单号 or 金额 holds long numbers that identify no person."""
    return _NON_PERSONAL_NUMBER.search(_fold_name(name)) is not None


def _fold_name(name: str) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[-_]", " ", name.removeprefix("input_"))
    folded = _DECORATION.sub("", fold_mention(words)).strip()
    return folded if folded.isascii() else folded.replace(" ", "")
