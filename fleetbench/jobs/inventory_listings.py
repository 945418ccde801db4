"""The listings of sinfo and nvidia-smi, as sources of the `--expect` file's facts."""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from fleetbench.plumbing import hostlist
from fleetbench.plumbing.errors import InputError
from fleetbench.plumbing.sheet import parse_sheet
from fleetbench.plumbing.text import abridge
from fleetbench.schemas.skus import Catalogue

Counts = dict[str, Counter[str | None]]
"""For each node, how many GPUs it has of each SKU."""

NODE_HEADINGS = ("node", "node_name", "host", "hostname")
MAX_GPUS = 256  # in a node; a larger count is a typo, and would flood the report with missing GPUs
TOTAL = re.compile(r"(grand )?totals?:?|sum", re.I)
"""The first cell of a spreadsheet's row of totals."""
_SINFO_NODES = ("nodelist", "hostnames")
_GRES = re.compile(r"(?:^|,)(?:gres/)?gpu(?::([^:,()]+))?:([0-9]{1,3})(?=$|[,(])", re.I)
_MODEL = re.compile(r"(NVIDIA|Tesla|Quadro|GeForce|GRID|AMD)\b[ -].+", re.I)
_HOST = re.compile(r"(?!GPU-)(?=.*[A-Za-z])[A-Za-z0-9][\w.-]*")
_NAME_FIELDS = {"name", "gpu_name"}
_NAMELESS_GPU = re.compile(r"[0-9.,]+ [MG]iB|\[.*Error\]|\[GPU .*\]|Unable to .*|ERR!")
_SINFO_CURE = "sinfo --Node --format '%N|%G'"


def read_listing(text: str, path: str, catalogue: Catalogue) -> Counts | None:
    """None if the text is no such listing."""
    if re.search(r"(?im)^(?=.*\b(nodelist|hostnames)\b)(?=.*\b(gres|partition)\b)", text):
        return _sinfo(text, path, catalogue)
    return _nvidia_smi(text, path, catalogue)


def is_model(cell: str, catalogue: Catalogue) -> bool:
    """Whether the cell reads as a driver's name for a GPU. Old drivers give an A100 no brand."""
    return bool(_MODEL.fullmatch(cell) or ("-" in cell and catalogue.find(cell)))


def _sinfo(text: str, path: str, catalogue: Catalogue) -> Counts:
    header = next(line for line in text.splitlines() if re.search("(?i)nodelist|hostnames", line))
    if not re.search("[|;,\t]", header):  # in columns
        text = re.sub(r"(?<=\S) +", "|", text)
    sheet = parse_sheet(text, path, (*_SINFO_NODES, "gres"))
    if "gres" not in sheet.columns:
        raise sheet.error(sheet.header_line, None, f"there is no column GRES; use {_SINFO_CURE}")
    counts: Counts = {}
    is_known = functools.cache(catalogue.has_model)
    for line, cells in sheet:
        gpus: Counter[str | None] = Counter()
        for model, count in (found := _GRES.findall(cells["gres"])):
            # A site names its types as it likes, and `a100l` tells nothing that can be checked.
            gpus[model if is_known(model) else None] += int(count)
        if len(found) < len(re.findall(r"(?i)(?:^|,)gpu(?:$|[:,(])", cells["gres"])):
            cut = f"{cells['gres']!r} has no count, as when sinfo cuts it short; use {_SINFO_CURE}"
            raise sheet.error(line, "gres", cut)
        listed = next(cells[name] for name in _SINFO_NODES if name in cells)
        for node in (name for item in hostlist.split(listed) for name in hostlist.expand(item)):
            # A node stands once for each of its partitions.
            if counts.setdefault(node, gpus) != gpus:
                raise sheet.error(line, "gres", f"{node} is listed twice, with different GPUs")
    return counts


def _nvidia_smi(text: str, path: str, catalogue: Catalogue) -> Counts | None:
    """A line for each GPU, with its node in a cell, or in front as pdsh and clush put it."""
    lines = list(_lines(text))
    names_gpu = functools.cache(lambda cell: is_model(cell, catalogue))
    headings = next((cells for _, cells in lines if _is_header(cells)), [])
    headings = [heading.lower() for heading in headings]
    node_at = next((at for at, name in enumerate(headings) if name in NODE_HEADINGS), 0)
    if not any(any(map(names_gpu, cells)) for _, cells in lines):
        return None
    if headings and not _NAME_FIELDS.intersection(headings):
        return None
    counts: Counts = {}
    spellings: dict[str, str] = {}
    last_lines, complaints = {}, {}
    is_below_title = not headings
    for number, cells in lines:
        is_below_title |= _is_header(cells)
        node = "".join(cells[node_at : node_at + 1])
        is_node = _HOST.fullmatch(node) and not (names_gpu(node) or TOTAL.fullmatch(node))
        if is_node:
            node = spellings.setdefault(node.casefold(), node)
        model = next(filter(names_gpu, cells), None)
        if model and is_node:
            counts.setdefault(node, Counter())[model] += 1
            last_lines[node] = number, cells
        elif model and is_below_title:
            raise InputError(
                f"{path}, line {number}: nvidia-smi names no node; "
                "put each node's name in front of its lines, as pdsh does"
            )
        elif not TOTAL.fullmatch(node) and any(map(_NAMELESS_GPU.fullmatch, cells)):
            raise InputError(
                f"{path}, line {number}: this GPU{f' of {node}' * bool(is_node)} has no name"
            )
        elif is_node and len(cells) > 1 and node.lower() not in NODE_HEADINGS:
            complaints[node] = number
    if silent := [node for node in complaints if node not in counts]:
        raise InputError(
            f"{path}, line {complaints[silent[0]]}: no GPU is listed for {abridge(silent, 20)}; "
            "give each a line for each GPU that it should have, or take its lines out"
        )
    for node, (number, cells) in last_lines.items():
        if counts[node].total() == 1 and (count := _likely_count(cells, headings)):
            raise InputError(
                f"{path}, line {number}: {count} may be the number of GPUs in {node}; "
                "if so, give the file a header that names the columns node and gpus"
            )
    return counts


def _lines(text: str) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(text.splitlines(), 1):
        # Less a comment, the UUID of `nvidia-smi -L`, and a parallel shell's own name.
        line = re.sub(r"#.*| \(UUID: .*|^(pdsh@\S+|clush): ", "", line)
        cells = [" ".join(cell.split()).strip('"') for cell in re.split(r"[,;\t|]|:(?:\s|$)", line)]
        yield number, cells


def _is_header(cells: Sequence[str]) -> bool:
    return any(cell.lower() in (*_NAME_FIELDS, *NODE_HEADINGS) for cell in cells)


def _likely_count(cells: Sequence[str], headings: Sequence[str]) -> str | None:
    """A small number that is under no heading of nvidia-smi's, such as `temperature.gpu`."""
    for cell, heading in itertools.zip_longest(cells, headings, fillvalue=""):
        is_field = re.fullmatch(r"index|\w+\.\w.*", heading)
        if re.fullmatch(r"[0-9]{1,3}", cell) and 1 < int(cell) <= MAX_GPUS and not is_field:
            return cell
    return None
