"""The listings of sinfo and nvidia-smi, as sources of the `--expect` file's facts."""

import re
from collections import Counter
from collections.abc import Iterator

from fleetbench.plumbing import hostlist
from fleetbench.plumbing.errors import InputError
from fleetbench.plumbing.sheet import parse_sheet

Counts = dict[str, Counter[str | None]]
"""For each node, how many GPUs it has of each SKU."""

NODE_HEADINGS = ("node", "node_name", "host", "hostname")
_SINFO_NODES = ("nodelist", "hostnames")
_GRES = re.compile(r"(?:^|,)(?:gres/)?gpu(?::([^:,()]+))?:([0-9]{1,3})(?=$|[,(])", re.I)
_MODEL = re.compile(r"(NVIDIA|Tesla|Quadro|GeForce)\b[ -].+", re.I)
_HOST = re.compile(r"(?!GPU-)(?=.*[A-Za-z])[A-Za-z0-9][\w.-]*")
_SINFO_CURE = "sinfo --Node --format '%N|%G'"


def read_listing(text: str, path: str) -> Counts | None:
    """None if the text is no such listing."""
    if re.search(r"(?im)^(?=.*\b(nodelist|hostnames)\b)(?=.*\b(gres|partition)\b)", text):
        return _sinfo(text, path)
    # nvidia-smi prints no header, or one with `name`. Any other is that of a sheet with counts.
    if not (first := _MODEL.search(text)):
        return None
    above = text[: text.rfind("\n", 0, first.start()) + 1].splitlines()
    headers = [line for line in above if len(list(filter(None, _cells(line)))) > 1]
    if headers and "name" not in map(str.lower, _cells(headers[-1])):
        return None
    headings = [cell.lower() for cell in _cells(headers[-1])] if headers else []
    node_at = next((at for at, name in enumerate(headings) if name in NODE_HEADINGS), 0)
    counts: Counts = {}
    spellings: dict[str, str] = {}
    for node, model in _nvidia_smi(text, path, node_at):
        counts.setdefault(spellings.setdefault(node.casefold(), node), Counter())[model] += 1
    return counts


def _sinfo(text: str, path: str) -> Counts:
    header = next(line for line in text.splitlines() if re.search("(?i)nodelist|hostnames", line))
    if not re.search("[|;,\t]", header):  # in columns
        text = re.sub(r"(?<=\S) +", "|", text)
    sheet = parse_sheet(text, path, (*_SINFO_NODES, "gres"))
    if "gres" not in sheet.columns:
        raise sheet.error(sheet.header_line, None, f"there is no column GRES; use {_SINFO_CURE}")
    counts: Counts = {}
    for line, cells in sheet:
        gpus: Counter[str | None] = Counter()
        for model, count in _GRES.findall(cells["gres"]):
            gpus[model or None] += int(count)
        if not gpus and re.search(r"(?i)(^|,)gpu\b", cells["gres"]):
            cut = f"{cells['gres']!r} has no count, as when sinfo cuts it short; use {_SINFO_CURE}"
            raise sheet.error(line, "gres", cut)
        listed = next(cells[name] for name in _SINFO_NODES if name in cells)
        for node in (name for item in hostlist.split(listed) for name in hostlist.expand(item)):
            # A node stands once for each of its partitions.
            if counts.setdefault(node, gpus) != gpus:
                raise sheet.error(line, "gres", f"{node} is listed twice, with different GPUs")
    return counts


def _cells(line: str) -> list[str]:
    cells = re.split(r"[,;\t|]|: ", line.partition("#")[0])
    return [" ".join(cell.split()).strip('"') for cell in cells]


def _nvidia_smi(text: str, path: str, node_at: int) -> Iterator[tuple[str, str]]:
    """A line for each GPU, with its node in a cell, or in front as pdsh and clush put it."""
    for number, line in enumerate(text.splitlines(), 1):
        cells = _cells(line)
        model = next((cell for cell in cells if _MODEL.fullmatch(cell)), None)
        node = "".join(cells[node_at : node_at + 1])
        if model and not _HOST.fullmatch(node):
            raise InputError(
                f"{path}, line {number}: nvidia-smi names no node; "
                "put each node's name in front of its lines, as pdsh does"
            )
        if model:
            yield node, model
        elif any(re.fullmatch(r"[0-9.,]+ [MG]iB|\[.*Error\]|Unable to .*", cell) for cell in cells):
            raise InputError(f"{path}, line {number}: this GPU has no name")
