"""The client of a Replisome cluster, and `Evo2`, a drop-in for Arc Institute's class of that name."""

from ._batch import Results
from ._client import Client
from ._errors import (
    CancelledError,
    DeadlineExceededError,
    Error,
    InvalidRequestError,
    OverloadedError,
    ServerStartError,
    UnavailableError,
    WorkerFailureError,
)
from ._evo2 import Evo2, GenerationOutput, Tokenizer
from ._generation import GenerateOptions, Stream
from ._scoring import ScoreOptions, reverse_complement
from ._terms import Terms
from ._types import (
    Candidate,
    Description,
    Embedding,
    Generation,
    Model,
    Rows,
    Score,
    Speculation,
    Timing,
    Token,
    Usage,
    VariantScore,
    Worker,
)

__all__ = [
    "CancelledError",
    "Candidate",
    "Client",
    "DeadlineExceededError",
    "Description",
    "Embedding",
    "Error",
    "Evo2",
    "GenerateOptions",
    "Generation",
    "GenerationOutput",
    "InvalidRequestError",
    "Model",
    "OverloadedError",
    "Results",
    "Rows",
    "Score",
    "ScoreOptions",
    "ServerStartError",
    "Speculation",
    "Stream",
    "Terms",
    "Timing",
    "Token",
    "Tokenizer",
    "UnavailableError",
    "Usage",
    "VariantScore",
    "Worker",
    "WorkerFailureError",
    "reverse_complement",
]
