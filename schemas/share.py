"""A limit that is given as a share of a whole, or as a count."""

import re
from fractions import Fraction
from typing import NamedTuple

from fleetbench.plumbing.errors import InputError


class Share(NamedTuple):
    amount: Fraction
    is_percent: bool

    def of(self, whole: int) -> Fraction:
        return self.amount * whole / 100 if self.is_percent else self.amount


def parse_share(value: object, what: str) -> Share:
    text = str(value).strip()
    if text.casefold() == "all":
        return Share(Fraction(100), is_percent=True)
    if percent := re.fullmatch(r"([0-9]{1,3}(?:\.[0-9]{1,9})?)\s*%", text):
        if 0 < (amount := Fraction(percent[1])) <= 100:
            return Share(amount, is_percent=True)
    elif re.fullmatch(r"0*[1-9][0-9]{0,8}", text):
        return Share(Fraction(text), is_percent=False)
    raise InputError(f"{what} {value!r} is neither a share, such as 5%, nor a count, such as 3")
