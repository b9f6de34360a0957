"""The settings of an endpoint: the flags of `raytst serve`, and the args of jobs/serve.yaml."""

from typing import Self

from pydantic import Field, model_validator

from raytst.checked import Checked

KEY_VARIABLE = "RAYTST_API_KEY"
MAX_BODY_BYTES = 4 << 20


class ServeConfig(Checked):
    model: str
    min_replicas: int = Field(1, ge=1)
    max_replicas: int | None = Field(None, ge=1)
    gpus: float | None = Field(None, ge=0, le=1)  # for each replica; None fits the cluster
    max_body_bytes: int = Field(MAX_BODY_BYTES, ge=1)
    max_texts: int = Field(1024, ge=1)  # in a request
    max_text_length: int = Field(20_000, ge=1)  # characters
    max_queued_requests: int = Field(64, ge=1)  # in a replica, and again in front of them all
    max_queued_texts: int = Field(4096, ge=1)  # in a replica
    max_seconds: float = Field(60, gt=0)  # for a request
    watch_seconds: float = Field(2, gt=0)  # between checks of the model folder
    teacher: str | None = Field(None, repr=False)  # the URL of a large model's API
    teacher_model: str | None = None
    max_requests: int | None = Field(None, ge=0)  # to the teacher, from all replicas together
    teacher_seconds: float = Field(15, gt=0, le=30)  # that a request waits for the teacher

    @model_validator(mode="after")
    def _replicas_in_order(self) -> Self:
        if self.replica_limit < self.min_replicas:
            raise ValueError("max_replicas cannot be less than min_replicas. Swap them")
        return self

    @property
    def replica_limit(self) -> int:
        return self.max_replicas or self.min_replicas
