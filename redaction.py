"""Taking passwords and signatures out of URLs, before they are stored or shown."""

import re

# Other schemes put a bare name before the @, such as a container or a login, which is no secret.
_LOGIN = re.compile(r"(?<=://)[^/\s:]*:[^/\s]*@|(?:(?<=http://)|(?<=https://))[^/\s?]*@", re.I)
_QUERY = re.compile(r"\?([^\s'\"]+?)(?=[:,.)]?(?:[\s'\"]|$))")
_SECRET = re.compile(
    r".*(?:signature|token|secret|passw|credential|api.?key|access.?(?:key|id)|hmac|auth(?!or$)).*"
    r"|l?sig|sign|(?:.*[-_]|rl|resource)?key|pwd?|pass|jwt|md5|hash|hdn\w+|policy|session(?:.?id)?",
    re.I,
)
# What is signed along with the address, and differs from one signature to the next.
_TERMS = re.compile(
    r"x-(?:amz|goog|oss)-.*|expires?|exp|e|key-pair-id|s[eiprstv]|s(?:pr|ip|rt|k\w{1,3})", re.I
)


def redact(text: str) -> str:
    """A URL or a message, less each URL's login and whatever of its query grants access."""
    if "://" not in text:
        return text
    text = _LOGIN.sub("", text)
    return _QUERY.sub(_public_query, text) if re.search("https?://", text, re.I) else text


def _public_query(query: re.Match[str]) -> str:
    fields = [(field.partition("=")[0], field) for field in query[1].split("&")]
    if not any(_SECRET.fullmatch(name) for name, _ in fields):
        return query[0]
    kept = [
        text for name, text in fields if not (_SECRET.fullmatch(name) or _TERMS.fullmatch(name))
    ]
    return "?" + "&".join(kept) if kept else ""


class RedactedError(Exception):
    """An error whose message is redacted."""

    def __init__(self, message: str) -> None:
        super().__init__(redact(message))
