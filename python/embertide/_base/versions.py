"""Every stored format has a version, and a release refuses one that is newer than its own."""


def check_version(what: object, found: int, newest: int) -> None:
    if found > newest:
        raise ValueError(
            f"{what} has version {found}, of a newer release; this one reads up to version "
            f"{newest}, so upgrade Embertide"
        )
