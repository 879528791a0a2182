"""What a command has to tell beside its result."""


class Notes(list[str]):
    """Each once, in the order in which they came up."""

    def add(self, note: object) -> None:
        if str(note) not in self:
            self.append(str(note))
