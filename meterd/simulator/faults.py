"""What a bad line does to replies."""

from collections import Counter, deque
from collections.abc import Iterable, Mapping
from enum import StrEnum, auto
from random import Random
from typing import NamedTuple

from pymodbus.framer.base import FramerBase, FramerRTU

from meterd.errors import InputError, require_known
from meterd.field.modbus.request import EXCEPTION_FLAG

_PIECE_S = 0.001  # between the pieces of an echo
_COPY_S = 0.005  # the longest delay of a duplicate: enough for the next request to go out first
_MAX_NOISE_BYTES = 12
_DEVICE_BUSY = 6
_TCP_HEADER_BYTES = 8  # with the unit id and function


class Fault(StrEnum):
    LATE = auto()
    SHORT = auto()
    CORRUPT = auto()
    ECHO = auto()
    DUPLICATE = auto()
    FOREIGN = auto()
    NOISE = auto()
    SILENCE = auto()
    EXCEPTION = auto()
    DROP = auto()
    UNPLUG = auto()


class Burst(NamedTuple):
    delay_s: float  # after the one before
    data: bytes


class UnpluggedError(ConnectionError):
    """Tells the server to end the link, and to stay away for so long."""

    def __init__(self, for_s: float) -> None:
        self.for_s = for_s


def parse_shares(texts: Iterable[str]) -> dict[Fault, float]:
    """Each fault's share of replies, from per cents such as `late=5`. `all` is split evenly."""
    shares: dict[Fault, float] = {}
    for text in texts:
        name, _, percent = (part.strip() for part in text.lower().partition("="))
        require_known("fault", name, [*map(str, Fault), "all"])
        try:
            share = float(percent.removesuffix("%")) / 100
        except ValueError:
            raise InputError(f"give the fault a share in per cent, as in {name}=5") from None
        faults = list(Fault) if name == "all" else [Fault(name)]
        shares |= dict.fromkeys(faults, share / len(faults))
    return shares


class Faults:
    """Gives each reply one fault at most. The same seed and requests give the same faults."""

    def __init__(
        self,
        shares: Mapping[Fault, float] | None = None,
        seed: int = 0,
        late_s: float = 1.0,
        unplugged_s: float = 3.0,
    ) -> None:
        shares = shares or {}
        sound = round(1 - sum(shares.values()), 9)
        if not all(share >= 0 for share in (sound, *shares.values())):
            raise InputError(
                "the faults' shares should be from 0 to 100 %, and so should their sum"
            )
        self.injected: Counter[Fault] = Counter()
        self._choices, self._weights = [None, *shares], [sound, *shares.values()]
        self._next: deque[Fault | None] = deque()
        self._random = Random(seed)
        self._late_s = late_s
        self._unplugged_s = unplugged_s

    def inject(self, *faults: Fault | None) -> None:
        """Gives the next replies these faults, in order. None leaves a reply sound."""
        self._next.extend(faults)

    def spoil(
        self, message: bytes, reply: bytes, framer: FramerBase, transaction: int
    ) -> list[Burst]:
        """What is sent in place of the reply to a message. Raises `UnpluggedError`."""
        random, frame = self._random, framer.intern_encode(reply, transaction)
        rtu = isinstance(framer, FramerRTU)
        match fault := self._draw():
            case None:
                return [Burst(0, frame)]
            case Fault.LATE:
                return [Burst(self._late_s, frame)]
            case Fault.SHORT:
                return [Burst(0, frame[: random.randrange(1, len(frame))])]
            case Fault.CORRUPT:
                # Modbus TCP leaves its data to TCP's checksum, so no client could tell there.
                spoilt = bytearray(frame)
                position = random.randrange(len(frame) if rtu else _TCP_HEADER_BYTES)
                spoilt[position] ^= random.randrange(1, 256)
                return [Burst(0, bytes(spoilt))]
            case Fault.ECHO:
                echo = framer.intern_encode(message, transaction)
                cut = random.randint(1, len(echo))
                return [Burst(0, echo[:cut]), Burst(_PIECE_S, echo[cut:] + frame)]
            case Fault.DUPLICATE:
                return [Burst(0, frame), Burst(random.uniform(0, _COPY_S), frame)]
            case Fault.FOREIGN:
                # The hardest to tell apart: a neighbour's reply, of the same function and length.
                other = bytes([reply[0] % 247 + 1]) + reply[1:3] + random.randbytes(len(reply) - 3)
                return [Burst(0, framer.intern_encode(other, transaction ^ 0x8000) + frame)]
            case Fault.NOISE:
                return [Burst(0, random.randbytes(random.randint(1, _MAX_NOISE_BYTES)) + frame)]
            case Fault.SILENCE:
                return []
            case Fault.EXCEPTION:
                refusal = bytes([reply[0], reply[1] | EXCEPTION_FLAG, _DEVICE_BUSY])
                return [Burst(0, framer.intern_encode(refusal, transaction))]
            case Fault.DROP | Fault.UNPLUG:
                raise UnpluggedError(self._unplugged_s if fault is Fault.UNPLUG else 0)

    def _draw(self) -> Fault | None:
        if self._next:
            fault = self._next.popleft()
        else:
            (fault,) = self._random.choices(self._choices, self._weights)
        if fault:
            self.injected[fault] += 1
        return fault
