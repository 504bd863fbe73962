"""Names that a model knows without being told, or would choose by itself."""

import re
import sys

from cachebench.scoring.words import parts_of

# What a dotted name of a language's own library, or of a very common one, begins with.
_LIBRARIES = sys.stdlib_module_names | frozenset(
    """fmt strings strconv filepath errors bytes bufio context exec sort slices maps sync atomic regexp slog log http
    url ioutil reflect runtime testing utf8 hex require assert console process document window fs path util crypto
    globalThis navigator Object Array Math Date JSON Promise Number String Buffer Reflect Symbol Intl Map Set React
    vscode vi jest expect screen np numpy pd pandas plt torch tf scipy sklearn pytest pytz requests django models
    timezone flask std System Console Arrays Collections Objects java""".split()  # noqa: SIM905
)
# What a dotted name ends with when it only uses a built-in type.
_MEMBERS = frozenset(
    """length size push pop shift unshift slice splice concat join split map filter find findindex foreach some every
    reduce sort reverse includes indexof has get set add delete clear keys values items entries append extend update
    copy format strip trim lower upper tolowercase touppercase startswith endswith replace match test tostring then
    catch close read write end on emit message stack error string run fatal fatalf errorf logf helper tempdir
    cleanup stoppropagation preventdefault localecompare stdout stderr ok json objects""".split()  # noqa: SIM905
)
_NAMES = frozenset(
    """readme.md changelog.md license contributing.md agents.md claude.md package.json package-lock.json tsconfig.json
    pyproject.toml setup.py setup.cfg requirements.txt __init__.py __init__ __main__ __name__ __pycache__ conftest.py
    manage.py go.mod go.sum main.go cargo.toml index.ts index.js index.html main.py node_modules gitignore origin/main
    origin/master github.com localhost 127.0.0.1 0.0.0.0 utf-8 utf8 base64 sha256 sha1 python3 sqlite3 int32 int64
    uint8 uint32 uint64 float32 float64 x86_64 arm64 amd64 oauth oauth2 i18n ipv4 ipv6 typescript javascript github
    gitlab postgresql mysql sqlite graphql macos node.js next.js vue.js openai eslint youtube linkedin mastercard
    paypal usestate useeffect usememo usecallback useref classname onclick onchange onkeydown onsubmit settimeout
    cleartimeout setinterval clearinterval parseint parsefloat abortcontroller abortsignal beforeeach aftereach
    beforeall afterall readfilesync writefilesync existssync mkdirsync statsync readdirsync rmsync execsync spawnsync
    createwritestream createreadstream writestream foreignkey on_delete verbose_name max_length primary_key
    db_column innerhtml textcontent addeventlistener queryselector devdependencies noemit console.log
    select insert update delete create alter column table where limit collate engine debug error openai_api_key
    anthropic_api_key github_token database_url node_env""".split()  # noqa: SIM905
)
_FAMILIES = re.compile(
    r"(?:Value|Type|Key|Name|Index|Attribute|Import|Runtime|Assertion|Syntax|OS|IO|NotImplemented|\w+NotFound)Error$"
    r"|(?:to(?:Be|Have|Equal|Contain|Match|Throw)|(?:get|query|find)(?:All)?By|assert[A-Z]|mock(?:Re|Impl))\w*$"
    r"|/?(?:dev|bin|usr/bin)/\w+$|node:|.*\bexample\.(?:com|org)\b|(?:19|20)\d\d(?:[-/](?:19|20)\d\d)?$"
    r"|0+:0+|0[0-7]{3}$|0o[0-7]+$|12345?6?$|1024$|2048$|4096$|ES(?:20\d\d|Next)$"
)
_TRIMMINGS = re.compile(r"^[ab]/|-(?:compatible|based|specific|style|like|only)$")
# Two of these make a name that any programmer might choose, such as `exitCode` or `file_path`.
_EVERYDAY_WORDS = parts_of(
    """id name path dir file data text content message msg error err result response request value key type index idx
    count total size length line list item entry state status code exit time date start end at created updated new old
    current last first next max min is has on get set base root url user session config options args input output
    tmp temp test cmd command api default open close full mime tool call model field prefix token context ctx repo
    event agent self this show load save branch author email display script found parsed mode chunk change my view
    settings system prompt level initial modified enabled connection execute ui client server handler logger"""
)


def is_common_knowledge(value: str) -> bool:
    # A diff puts a/ or b/ before a file's name, and English joins an adjective to a name.
    value = _TRIMMINGS.sub("", value)
    if value.lower() in _NAMES or value.lower() in _MEMBERS or _FAMILIES.match(value):
        return True
    first, dot, _ = value.partition(".")
    last = value.rpartition(".")[2].lower()
    if dot and "/" not in value and not re.search(r"\.(?:py|go|[jt]sx?|jsonl?|md|txt|rs|log)$", value):
        return first in _LIBRARIES or last in _MEMBERS or parts_of(value) <= _EVERYDAY_WORDS
    return (
        not dot and not any(map(str.isdigit, value)) and len(parts := parts_of(value)) <= 2 and parts <= _EVERYDAY_WORDS
    )
