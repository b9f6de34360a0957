"""The settings that SA-MLM, RACoLN and the editor share."""

from raytst.methods.settings import Settings


class WordSettings(Settings):
    pass
