"""Defaults that equal their plain values, and can be told from those values when given."""


class Usual:
    """`isinstance(value, Usual)` says that the caller left the argument out."""


class UsualInt(int, Usual):
    pass


class UsualText(str, Usual):
    pass
