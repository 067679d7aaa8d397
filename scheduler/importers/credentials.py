"""Recognises what looks like a secret, so that it stays out of the database."""

import re
from typing import Any

NAME = re.compile(
    r"pass(word|wd|phrase)|secret|token(?!s)|credential|webhook|(?<![a-z])(pass|pw|auth|dsn|pat)(?![a-z])"
    r"|.pwd|sshpass|(^|[_-]|api)key(?![a-z])",
    re.IGNORECASE,
)
HARMLESS = re.compile(r"|(/|~/|\./)[\w./-]*|[01]|true|false|yes|no", re.IGNORECASE)
VALUE = re.compile(
    r"://[^\s/:@]{0,200}:(?!\$)[^\s/@]{1,200}@"  # a password in an address
    r"|\b(sk-|sk_live_|gh[pousr]_|github_pat_|glpat-|xox[abp]-|AKIA|AIza|eyJ)(?=[\w-]{0,100}\d)[\w-]{16}"
    r"|hooks\.slack\.com/services/\w|discord(app)?\.com/api/webhooks/\w|/bot\d+:[\w-]{20}"
    r"|(?i:\bbearer +[\w.~+/-]{8}|authorization: *(basic|token) +\w)"
)
RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[A-Za-z0-9+=]{24,}")
OPTION = re.compile(
    r"(?i:(--[\w-]{0,20}(password|token|secret|api-key)[= ]|[?&][\w-]{0,20}(key|token|secret|password)="
    r"|(api-key|-token): *))[\"']?[^\s\"'$`/-]"
    r"|\b(mysql\w{0,10}|mariadb[\w-]{0,10})\b[^|;&]{0,300} -p[\"']?[^\s\"'$`]|\bsshpass -p *[\"']?[^\s\"'$`]"
    r"|\bcurl\b[^|;&]{0,300} (-u|--user) +[\"']?[^\s:]{1,100}:[^\s$`]"
)
ASSIGNMENT = re.compile(r"""(?<![^\s;&|(])([A-Za-z_]\w*)=('[^']*'|"[^"$`]*"|[^\s"'$`;&|()]+)(?![^\s;&|)])""")


def is_secret(name: str, value: str) -> bool:
    if HARMLESS.fullmatch(value):
        return False
    return bool(NAME.search(name) or RANDOM.fullmatch(value) or VALUE.search(value) or OPTION.search(value))


def mentions_secret(text: str) -> bool:
    """For a command or a comment."""
    assigned = (is_secret(name, value.strip("'\"")) for name, value in ASSIGNMENT.findall(text))
    return bool(VALUE.search(text) or OPTION.search(text) or any(assigned))


def refuse_secret_params(value: Any, name: str = "") -> None:
    if isinstance(value, dict):
        for key, item in value.items():
            refuse_secret_params(item, key)
    elif isinstance(value, list):
        for item in value:
            refuse_secret_params(item, name)
    # A plain `key` is more often a cache's or a sort's.
    elif isinstance(value, str) and is_secret("" if name == "key" else name, value):
        raise ValueError(f"its argument {name} looks like a secret: have the function read it from ctx.secrets")
