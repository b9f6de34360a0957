"""What SA-MLM, RACoLN and the editor share."""

from typing import TypeVar

from raytst.methods.base import Method
from raytst.methods.settings import Settings

S = TypeVar("S", bound=Settings)


class WordMethod(Method[S]):
    """A method that edits words of a vocabulary, helped by two classifiers."""
