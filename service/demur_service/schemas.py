"""The bodies of the HTTP API, shared by the server and the client."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field, HttpUrl, JsonValue, StringConstraints

from demur.operating_point import OperatingPoint

Role = Literal["caller", "reviewer", "admin"]
ItemKind = Literal["image", "text", "values"]
CaseKind = Literal["deferred", "audit"]
CaseState = Literal["waiting", "claimed", "raised", "closed"]

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]
Note = Annotated[str, StringConstraints(max_length=2000)]
Lease = Annotated[str, StringConstraints(max_length=100)]
Readings = Annotated[int, Field(ge=1, le=9)]


class Request(BaseModel, extra="forbid", allow_inf_nan=False):
    """A misspelt field is an error, never a default."""


class Problem(BaseModel):
    """An error, after RFC 9457."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str


class NewToken(Request):
    name: Name
    role: Role


class Token(BaseModel):
    id: str
    name: str
    role: Role
    created_at: datetime
    revoked_at: datetime | None = None


class IssuedToken(Token):
    token: str = Field(description="The secret. It is shown only here.")


class HistoryStep(BaseModel):
    at: datetime
    source: Literal["model", "review", "audit", "truth"]
    label: str | None
    note: str | None = None


class Decision(BaseModel):
    id: str
    status: Literal["accepted", "deferred", "resolved"]
    label: str | None = Field(description="Null while deferred, and if no reviewer could tell.")
    confidence: float | None
    model: str
    version: str
    variant: str
    operating_point: str
    suggestion: str | None = None
    reason: str | None = None
    reference: str | None = None
    metadata: JsonValue = None
    created_at: datetime | None = None
    cannot_tell: bool = False
    note: str | None = None
    corrected: bool = False
    overdue: bool = False
    history: list[HistoryStep] = Field(default_factory=list)


class Truth(Request, coerce_numbers_to_str=True):
    label: str


class Claim(BaseModel):
    """A leased case. Nothing here shows the model's opinion, or whether this is an audit."""

    id: str
    lease: str
    expires_at: datetime
    lease_seconds: float
    model: str
    item_kind: ItemKind
    classes: tuple[str, ...]
    columns: tuple[str, ...] = ()


class Held(Request):
    lease: Lease


class Renewal(BaseModel):
    expires_at: datetime


class Answer(Request, coerce_numbers_to_str=True):
    label: str | None = Field(description='A class, or null for "cannot tell".')
    note: Note | None = None


class NewVerdict(Answer, Held):
    pass


class Receipt(BaseModel):
    id: str


class Queue(BaseModel):
    """One model's queue, as a reviewer sees it."""

    model: str
    item_kind: ItemKind
    instructions: str
    waiting: int = Field(description="The cases that this reviewer may take.")


class QueueDepth(BaseModel):
    waiting: int
    claimed: int
    raised: int
    overdue: int
    oldest_seconds: float


class GivenVerdict(BaseModel):
    reviewer: str
    reviewer_id: str
    label: str | None
    note: str | None
    at: datetime
    seconds: float | None
    ruling: bool = Field(description="An admin's word, which closed the case.")


class Case(BaseModel):
    """A case, as an admin sees it."""

    id: str
    kind: CaseKind
    state: CaseState
    raised_for: Literal["skipped", "expired", "disagreement"] | None
    created_at: datetime
    overdue: bool
    item_kind: ItemKind
    classes: tuple[str, ...]
    columns: tuple[str, ...]
    verdicts: list[GivenVerdict]


class ReviewerRecord(BaseModel):
    id: str
    name: str
    verdicts: int
    cannot_tell: int
    mean_seconds: float
    compared: int = Field(description="Others' verdicts on the same cases.")
    agreement: float | None
    last_verdict_at: datetime


class ReviewSettings(Request):
    instructions: str = Field(default="", max_length=20_000)
    readings: Readings = Field(default=1, description="Different reviewers for each deferral.")
    class_readings: dict[str, Readings] = Field(
        default_factory=dict, description="Readings when the model suggests this class."
    )
    lease_seconds: float = Field(default=120, ge=0.1, le=86_400)
    max_setbacks: int = Field(
        default=3, ge=1, le=1000, description="Skips and expiries that raise a case."
    )
    deadline_seconds: float | None = Field(default=None, gt=0, le=1e9)
    retention_days: float | None = Field(
        default=90, ge=0, le=36_500, description="How long a closed case keeps its item."
    )
    max_open_cases: int = Field(default=500_000, ge=1, le=10**9)
    max_open_bytes: int = Field(default=200 * 10**9, ge=1, le=10**14)

    def erase_before(self, now: float) -> float:
        """Cases that closed before this lose their items. Both are Unix times in milliseconds."""
        return 0 if self.retention_days is None else now - self.retention_days * 86_400_000


class PointInForce(OperatingPoint, frozen=True):
    id: str
    version: str
    author: str | None = Field(description="Null for the point that came with the bundle.")
    created_at: datetime


class ModelVersion(BaseModel):
    version: str
    created_at: datetime
    item_kind: ItemKind
    classes: tuple[str, ...]
    columns: tuple[str, ...] = ()
    operating_point: str


class Model(BaseModel):
    name: str
    live: str
    shadow: str | None
    versions: list[ModelVersion]


class ChosenVersion(Request, coerce_numbers_to_str=True):
    version: str


class Change(BaseModel):
    at: datetime
    author: str | None
    author_id: str | None
    what: str


class NewWebhook(Request):
    url: HttpUrl
    model: str | None = Field(default=None, description="Only this model's events.")
    caller: str | None = Field(default=None, description="Only the events of this token's id.")


class Webhook(BaseModel):
    id: str
    url: str
    model: str | None = None
    caller: str | None = None
    created_at: datetime


class IssuedWebhook(Webhook):
    secret: str = Field(description="Signs each delivery. It is shown only here.")


class Delivery(BaseModel):
    id: str
    decision: str
    state: Literal["retrying", "failed"]
    attempts: int
    error: str


class Replay(Request):
    deliveries: list[str] | None = Field(default=None, description="By default, all of them.")


class Replayed(BaseModel):
    replayed: int


class ExportedDecision(BaseModel):
    """All that is on record about a decision."""

    id: str
    created_at: datetime
    model: str
    version: str
    bundle_sha256: str
    variant: str
    operating_point: str
    caller: str
    caller_id: str
    reference: str | None
    metadata: str | None
    decision: Literal["accepted", "deferred"]
    reason: str | None
    suggestion: str
    confidence: float | None
    score: float | None
    review_probability: float
    audited: bool
    set_aside: bool
    case_state: CaseState | None
    verdicts: list[GivenVerdict]
    reviewed_label: str | None
    recheck_label: str | None
    cannot_tell: bool
    truth: str | None
    label: str | None
    answered_at: datetime | None
    has_item: bool
    shadow_version: str | None
    shadow_suggestion: str | None
    shadow_confidence: float | None
    shadow_accepted: bool | None


class ExportPage(BaseModel):
    decisions: list[ExportedDecision]
    next: str | None = Field(description="Pass it as `after`. Null on the last page.")
