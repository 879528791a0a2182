"""Remarks that a command reports beside its result."""


class Notes(list[str]):
    """A list of remarks without repeats, in the order in which they were added."""

    def add(self, note: object) -> None:
        if str(note) not in self:
            self.append(str(note))
